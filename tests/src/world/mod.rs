//! A deployment on a virtual clock: the production handlers, driven as Lambda drives them, over a store and a queue in
//! memory and the sandbox in process. Use it under `#[tokio::test(start_paused = true)]`.

mod clouds;
mod queue;
mod store;

use std::sync::Arc;
use std::time::Duration;

use fleetward_sandbox::Sandbox;
use fleetward_shared::admission::{self, Review};
use fleetward_shared::clock::Clock;
use fleetward_shared::context::Settings;
use fleetward_shared::engine::{Depth, scan};
use fleetward_shared::entropy::Entropy;
use fleetward_shared::events::{self, Event, Reason};
use fleetward_shared::function::{Function, Invocation, deliver};
use fleetward_shared::model::{Record, ResourceId};
use fleetward_shared::progress::{Outlook, Standing, standings};
use fleetward_shared::queue::Lane;
use fleetward_shared::secrets::LocalSecrets;
use fleetward_shared::{Context, operate, records};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinSet;

pub use self::clouds::{BASE_URL, InProcess, SandboxTokens, clouds};
pub use self::queue::MemoryQueue;
pub use self::store::MemoryStore;

/// When every world begins: a Monday, at noon.
pub const ORIGIN: Timestamp = Timestamp::constant(1_799_064_000, 0);

/// How many instances of each function run.
const INSTANCES: usize = 3;

/// How long a wait may take before the test fails.
const PATIENCE: Duration = Duration::from_secs(6 * 3600);

/// A deployment, and the clouds that it manages.
pub struct World {
    /// The clouds.
    pub sandbox: Sandbox,
    /// What the operator's CLI and the functions share.
    pub context: Arc<Context>,
    /// The store in it.
    pub store: Arc<MemoryStore>,
    functions: Mutex<JoinSet<()>>,
}

impl Default for World {
    fn default() -> Self {
        Self::on(Sandbox::seeded(1, ORIGIN), 1)
    }
}

/// The id that `text` spells.
pub fn id(text: &str) -> ResourceId {
    text.parse().expect("it is KIND/NAME")
}

/// A manifest. `head` is `Kind/name`, then any labels as `key=value`; `spec` is the inside of a YAML flow mapping.
pub fn manifest(head: &str, spec: &str) -> String {
    let mut words = head.split(' ');
    let ResourceId { kind, name } = id(words.next().unwrap_or_default());
    let labels = words.map(|label| label.replace('=', ": ")).collect::<Vec<_>>().join(", ");
    format!(
        "---\napiVersion: fleetward/v1\nkind: {kind}\nmetadata: {{name: {name}, labels: {{{labels}}}}}\nspec: {{{spec}}}\n"
    )
}

impl World {
    /// A running deployment, with a state of its own, on `sandbox`.
    pub fn on(sandbox: Sandbox, seed: u64) -> Self {
        let store = Arc::new(MemoryStore::default());
        let context = Context {
            store: store.clone(),
            queue: Arc::new(MemoryQueue::default()),
            clouds: clouds(&sandbox),
            secrets: Arc::new(LocalSecrets::default()),
            clock: Clock::starting_at(sandbox.now()),
            entropy: Entropy::seeded(seed),
            metrics: Default::default(),
            settings: Settings::default(),
        };
        let world = Self { sandbox, context: Arc::new(context), store, functions: Mutex::default() };
        world.start();
        world
    }

    /// Starts the functions and the schedule.
    pub fn start(&self) {
        let mut running = self.functions.lock();
        let functions: [(Lane, Arc<dyn Function>); 4] = [
            (Lane::Import, Arc::new(fleetward_import::Import)),
            (Lane::Update, Arc::new(fleetward_update::Update)),
            (Lane::Roll, Arc::new(fleetward_roll::Roll)),
            (Lane::HealthCheck, Arc::new(fleetward_health_check::HealthCheck::over_transport())),
        ];
        for (lane, function) in functions.iter().flat_map(|function| std::iter::repeat_n(function, INSTANCES)) {
            running.spawn(poll(self.context.clone(), *lane, function.clone()));
        }
        let context = self.context.clone();
        running.spawn(async move {
            let mut minutes = tokio::time::interval(Duration::from_secs(60));
            loop {
                minutes.tick().await;
                fleetward_sweep::tick(&Invocation::begin(context.clone())).await.expect("the sweep works");
            }
        });
    }

    /// Kills every function where it stands, and stops the schedule.
    pub fn crash(&self) {
        self.functions.lock().abort_all();
    }

    /// What applying `yaml` would do.
    pub async fn plan(&self, yaml: &str) -> Review {
        let input = fleetward::manifests::read_text("fleet.yaml", yaml).unwrap_or_else(|error| panic!("{error}"));
        admission::review(&self.context, input.manifests).await.expect("the review works")
    }

    /// Stores `yaml`, and does not wait.
    pub async fn submit(&self, yaml: &str) -> Vec<ResourceId> {
        let review = self.plan(yaml).await;
        let ids = review.ids.clone();
        admission::commit(&self.context, review).await.expect("the manifests are stored");
        ids
    }

    /// Applies `yaml` and waits, as `fleetward apply` does.
    pub async fn apply(&self, yaml: &str) -> Vec<Standing> {
        self.settle(&self.submit(yaml).await).await
    }

    /// The same, for manifests that must all end well.
    pub async fn converge(&self, yaml: &str) {
        let standings = self.apply(yaml).await;
        assert!(standings.iter().all(|standing| standing.outlook == Outlook::Settled), "{standings:#?}");
    }

    /// Waits until none of `ids` is busy.
    pub async fn settle(&self, ids: &[ResourceId]) -> Vec<Standing> {
        let began = tokio::time::Instant::now();
        loop {
            let standings = standings(&self.context, ids).await.expect("the store works");
            if standings.iter().all(|standing| standing.outlook != Outlook::Busy) {
                return standings;
            }
            assert!(began.elapsed() < PATIENCE, "never settled: {standings:#?}");
            tokio::time::sleep((began.elapsed() / 20).clamp(Duration::from_millis(50), Duration::from_secs(30))).await;
        }
    }

    /// Waits until one resource is not busy.
    pub async fn standing(&self, resource: &str) -> Standing {
        self.settle(&[id(resource)]).await.remove(0)
    }

    /// Waits until the record of `resource` is as `wanted`.
    pub async fn until(&self, resource: &str, wanted: impl Fn(&Record) -> bool) -> Record {
        let began = tokio::time::Instant::now();
        loop {
            let record = self.record(resource).await;
            if wanted(&record) {
                return record;
            }
            assert!(began.elapsed() < PATIENCE, "never came about: {record:#?}");
            tokio::time::sleep((began.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_secs(5))).await;
        }
    }

    /// Scans every scope and waits for the repairs, as `fleetward sweep` does.
    pub async fn sweep(&self) -> Vec<Standing> {
        let mut woken = Vec::new();
        for scope in records::scopes(&self.context).await.expect("the store works") {
            let invocation = Invocation::begin(self.context.clone());
            woken.extend(scan(&invocation, &scope, Depth::Thorough).await.expect("the scan works").woken);
        }
        self.settle(&woken).await
    }

    /// Deletes a resource, and waits.
    pub async fn delete(&self, resource: &str) -> Standing {
        operate::delete(&self.context, &id(resource), false).await.expect("the deletion is asked for");
        self.standing(resource).await
    }

    /// Retries a resource, and waits.
    pub async fn retry(&self, resource: &str) -> Standing {
        operate::retry(&self.context, &id(resource)).await.expect("the retry is asked for");
        self.standing(resource).await
    }

    /// The record of `resource`.
    pub async fn record(&self, resource: &str) -> Record {
        records::get(&self.context, &id(resource)).await.expect("the store works").expect("it exists").value
    }

    /// The events of `resource` that have `reason`.
    pub async fn events(&self, resource: &str, reason: Reason) -> Vec<Event> {
        let history = events::history(&self.context, Some(&id(resource))).await.expect("the store works");
        history.into_iter().filter(|event| event.reason == reason).collect()
    }

    /// Lets this many seconds go by.
    pub async fn pass(&self, seconds: u64) {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    }
}

/// One instance of a function behind an event source mapping.
async fn poll(context: Arc<Context>, lane: Lane, function: Arc<dyn Function>) {
    let timeout = context.settings.timeout;
    loop {
        let batch = context.queue.receive(lane, PATIENCE, 6 * timeout).await.expect("the queue works");
        let bodies: Vec<_> = batch.iter().map(|delivery| &*delivery.body).collect();
        let run = deliver(&*function, Invocation::begin(context.clone()), "request", &bodies);
        let done = tokio::time::timeout(timeout, run).await.unwrap_or_default();
        let receipts = batch.into_iter().zip(done).filter_map(|(delivery, done)| done.then_some(delivery.receipt));
        context.queue.acknowledge(lane, receipts.collect()).await.expect("the queue works");
    }
}
