//! Runs the `health-check` function by hand: a state file whose use is counted, and a clock that can jump ahead.

mod gardener;
mod meter;
mod server;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use fleetward_health_check::HealthCheck;
use fleetward_sandbox::{GOOGLE_TOKEN, Sandbox};
use fleetward_shared::clock::Clock;
use fleetward_shared::cloud::{Api, CloudError, Clouds, Endpoints, HttpTransport, SignIn, Transport};
use fleetward_shared::function::{Function, Invocation};
use fleetward_shared::health::{self, ShootVerdict, Verdict};
use fleetward_shared::model::{Kind, Manifest, Record, ResourceId, Spec};
use fleetward_shared::queue::Work;
use fleetward_shared::secrets::LocalSecrets;
use fleetward_shared::state_file::StateFile;
use fleetward_shared::store::{Expect, MAX_WRITES};
use fleetward_shared::{Context, events, records};
use secrecy::SecretString;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use gardener::{garden_shoot, install_gardener, seed_shoot};
pub(crate) use meter::Meter;
pub use meter::{Load, Usage};
pub use server::{Cluster, READER_TOKEN, deployment, node};

/// The function, its state, and a sandbox for GKE's API.
pub struct Rig {
    /// The world as the function sees it.
    pub context: Arc<Context>,
    /// The function.
    pub function: HealthCheck,
    /// The simulated clouds.
    pub sandbox: Sandbox,
    /// Where the state file and kubeconfigs lie.
    pub folder: TempDir,
    meter: Arc<meter::Meter>,
    _server: fleetward_sandbox::Server,
}

struct SandboxToken;

#[async_trait]
impl SignIn for SandboxToken {
    async fn token(&self, _: Api) -> Result<SecretString, CloudError> {
        Ok(GOOGLE_TOKEN.into())
    }

    async fn rejected(&self, _: Api, _: &SecretString) {}
}

impl Rig {
    /// An empty state.
    pub async fn start() -> Result<Self> {
        let (folder, sandbox) = (TempDir::new()?, Sandbox::new());
        let server = sandbox.serve(([127, 0, 0, 1], 0).into()).await?;
        let file = StateFile::open(&folder.path().join("state.db"))?;
        let meter = Arc::new(meter::Meter::new(file.clone()));
        let endpoints = Endpoints::all_at(&server.url().parse()?);
        let context = Arc::new(Context {
            store: meter.clone(),
            queue: file,
            clouds: Clouds::new(endpoints, Arc::new(HttpTransport::default()), Arc::new(SandboxToken), None),
            secrets: Arc::new(LocalSecrets::default()),
            clock: Clock::starting_at(jiff::Timestamp::now()),
            entropy: fleetward_shared::entropy::Entropy::seeded(1),
            metrics: Default::default(),
            settings: Default::default(),
        });
        Ok(Self { context, function: HealthCheck::default(), sandbox, folder, meter, _server: server })
    }

    fn context_mut(&mut self) -> &mut Context {
        Arc::get_mut(&mut self.context).expect("no invocation is running")
    }

    /// Moves the clock ahead.
    pub fn skip(&mut self, seconds: u64) {
        self.context_mut().clock = Clock::starting_at(self.context.clock.now() + Duration::from_secs(seconds));
    }

    /// Gives the calls of each invocation this long.
    pub fn allow(&mut self, calls: Duration) {
        let invocation = Invocation::begin(self.context.clone());
        let reserved = fleetward_shared::clock::between(invocation.call_deadline(), invocation.deadline);
        drop(invocation);
        self.context_mut().settings.timeout = calls + reserved;
    }

    /// Sends every call, to Kubernetes too, through `transport`.
    pub fn route_through(&mut self, transport: Arc<dyn Transport>) {
        self.context_mut().clouds.transport = transport;
        self.function = HealthCheck::over_transport();
    }

    /// Writes a kubeconfig, and gives the reference to it.
    pub fn kubeconfig(&self, text: &str) -> Result<Value> {
        let path = self.folder.path().join("kubeconfig");
        std::fs::write(&path, text)?;
        Ok(json!({"file": path}))
    }

    /// Stores each `Kind/name` with its spec, as a new resource or as the next generation.
    pub async fn declare(&self, resources: impl IntoIterator<Item = (String, Value)>) -> Result<()> {
        let mut writes = Vec::new();
        for (id, spec) in resources {
            let id: ResourceId = id.parse().map_err(anyhow::Error::msg)?;
            let mut spec = Spec::from_value(id.kind, spec)?;
            assert_eq!(spec.complete(&id.name), []);
            let record = match records::get(&self.context, &id).await? {
                Some(stored) => Record { generation: stored.value.generation + 1, spec, ..stored.value },
                None => {
                    Record::new(Manifest { id, labels: Default::default(), spec }, "test", self.context.clock.now())
                }
            };
            writes.push(records::put(&record, Expect::Anything));
        }
        for some in writes.chunks(MAX_WRITES) {
            self.context.store.write(some.to_vec()).await?;
        }
        Ok(())
    }

    /// Stores one resource, checks it, and gives its verdict.
    pub async fn apply(&self, id: &str, spec: Value) -> Result<Verdict> {
        self.declare([(id.to_owned(), spec)]).await?;
        self.check(id).await
    }

    /// Hands the function one message.
    pub async fn handle(&self, work: Work) -> Result<()> {
        Ok(self.function.handle(&Invocation::begin(self.context.clone()), vec![work]).await.remove(0)?)
    }

    /// The message that the sweep sends.
    pub async fn round(&self) -> Result<()> {
        self.handle(Work::Round(Kind::HEALTH.iter().copied().flat_map(records::partitions).collect())).await
    }

    /// Checks one resource now, and gives its verdict.
    pub async fn check(&self, id: &str) -> Result<Verdict> {
        self.handle(Work::Turn(vec![self.record(id).await?.id])).await?;
        self.verdict(id).await
    }

    /// The stored record.
    pub async fn record(&self, id: &str) -> Result<Record> {
        let id = id.parse().map_err(anyhow::Error::msg)?;
        Ok(records::get(&self.context, &id).await?.ok_or(fleetward_shared::Error::NotFound(id))?.value)
    }

    /// The verdict as `get` reads it.
    pub async fn verdict(&self, id: &str) -> Result<Verdict> {
        Ok(health::verdicts(&self.context, &[&self.record(id).await?]).await?.remove(0))
    }

    /// The verdicts on the clusters of a seed or garden.
    pub async fn shoots(&self, id: &str) -> Result<Vec<ShootVerdict>> {
        Ok(health::shoots(&self.context, &self.record(id).await?).await?)
    }

    /// The words that history holds of resources themselves, or of the shoot `subject`.
    pub async fn words(&self, subject: Option<&str>) -> Result<Vec<String>> {
        let history = events::history(&self.context, None).await?.into_iter();
        Ok(history
            .filter(|event| event.subject.as_deref() == subject)
            .filter_map(|event| Some(event.health?.to_string()))
            .collect())
    }

    /// What the store was asked since the last call of this.
    pub fn usage(&self) -> Usage {
        self.meter.take()
    }
}
