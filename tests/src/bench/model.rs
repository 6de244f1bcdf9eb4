//! A deployment on the virtual clock in which, as on Lambda, each instance of a function is a process of its own: it
//! shares only the store and the queue. The work of every invocation is counted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetward_shared::Context;
use fleetward_shared::clock::Clock;
use fleetward_shared::cloud::Company;
use fleetward_shared::entropy::Entropy;
use fleetward_shared::function::{Function, Invocation, deliver};
use fleetward_shared::queue::Lane;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::deployment::LANES;
use crate::health::{Load, Meter, Usage};
use crate::world::{World, clouds};

/// `max_concurrency` in `infra/`.
pub const INSTANCES: usize = 10;

/// What the functions have done.
#[derive(Debug, Default)]
pub struct Counted {
    /// The time and the use of the store of each invocation, by function.
    pub invocations: BTreeMap<&'static str, Vec<(Duration, Usage)>>,
    /// What they asked of each partition key.
    pub load: Load,
}

/// The running functions of a [`World`]. They stop when it is dropped.
pub struct Processes {
    counted: Arc<Mutex<Counted>>,
    _tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Process {
    context: Arc<Context>,
    meter: Arc<Meter>,
    counted: Arc<Mutex<Counted>>,
}

impl Processes {
    /// Takes the place of the functions of `world`. With [`Company::Alone`] all are one process, as in the CLI.
    pub fn replace(world: &World, company: Company) -> Self {
        world.crash();
        let (counted, mut tasks) = (Arc::new(Mutex::default()), JoinSet::new());
        let new = |seed| {
            let (meter, mut clouds) = (Arc::new(Meter::new(world.store.clone())), clouds(&world.sandbox));
            clouds.keep_company(company);
            let context = Context {
                store: meter.clone(),
                queue: world.context.queue.clone(),
                clouds,
                secrets: world.context.secrets.clone(),
                clock: Clock::starting_at(world.sandbox.now()),
                entropy: Entropy::seeded(seed),
                metrics: Default::default(),
                settings: world.context.settings,
            };
            Process { context: Arc::new(context), meter, counted: counted.clone() }
        };
        let first = new(100);
        for (seed, lane) in (101..).zip(LANES.repeat(INSTANCES)) {
            tasks.spawn(if company == Company::Alone { first.clone() } else { new(seed) }.poll(lane));
        }
        tasks.spawn(first.schedule());
        Self { counted, _tasks: tasks }
    }

    /// What was done since this was last asked.
    pub fn take(&self) -> Counted {
        std::mem::take(&mut self.counted.lock())
    }
}

impl Process {
    async fn count<T>(&self, function: &'static str, run: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let outcome = tokio::time::timeout(self.context.settings.timeout, run).await;
        let mut counted = self.counted.lock();
        counted.invocations.entry(function).or_default().push((began.elapsed(), self.meter.take()));
        for (place, [read, written]) in self.meter.take_load() {
            let units = counted.load.entry(place).or_default();
            *units = [units[0] + read, units[1] + written];
        }
        outcome.unwrap_or_else(|_| panic!("{function} timed out"))
    }

    async fn schedule(self) {
        let mut minutes = tokio::time::interval(Duration::from_secs(60));
        loop {
            minutes.tick().await;
            let invocation = Invocation::begin(self.context.clone());
            self.count("sweep", fleetward_sweep::tick(&invocation)).await.expect("the sweep works");
        }
    }

    async fn poll(self, lane: Lane) {
        let function: Box<dyn Function> = match lane {
            Lane::Import => Box::new(fleetward_import::Import),
            Lane::Update => Box::new(fleetward_update::Update),
            Lane::Roll => Box::new(fleetward_roll::Roll),
            Lane::HealthCheck => Box::new(fleetward_health_check::HealthCheck::over_transport()),
        };
        let (queue, long) = (&self.context.queue, Duration::from_secs(3600));
        loop {
            let messages = queue.receive(lane, long, long).await.expect("the queue works");
            for some in messages.chunks(if lane == Lane::HealthCheck { 1 } else { 10 }) {
                let bodies: Vec<_> = some.iter().map(|message| &*message.body).collect();
                let run = deliver(&*function, Invocation::begin(self.context.clone()), "request", &bodies);
                assert!(self.count(lane.into(), run).await.into_iter().all(|done| done), "{lane} failed");
            }
            let receipts = messages.into_iter().map(|message| message.receipt).collect();
            queue.acknowledge(lane, receipts).await.expect("the queue works");
        }
    }
}
