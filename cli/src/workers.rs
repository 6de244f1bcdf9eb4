//! Runs the functions in this process, doing for them what Lambda and its scheduler do on AWS.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fleetward_health_check::HealthCheck;
use fleetward_shared::function::{Function, Invocation, deliver};
use fleetward_shared::queue::{Delivery, Lane, Work};
use fleetward_shared::store::StoreError;
use fleetward_shared::{Context, Error, Result};
use fleetward_sweep::{notify, start_round, start_scans, wake_due};
use strum::IntoEnumIterator;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How many batches of one lane are handled at once.
const BATCHES_PER_LANE: usize = 8;

/// How long one receive waits for a message.
const RECEIVE_WAIT: Duration = Duration::from_secs(20);

/// How often the schedule runs.
const TICK: Duration = Duration::from_secs(1);

/// How long a backlog may put off the search for what is due.
const MAX_POSTPONEMENT: Duration = Duration::from_secs(30);

/// How long turns in flight get to finish. One cut off later is taken up again, as after a crash.
const GRACE: Duration = Duration::from_secs(10);

/// How much the workers take on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// What is queued or due, and health rounds: enough to see a command through.
    Command,
    /// Scans for drift as well.
    Service,
}

/// The running functions.
pub struct Workers(Arc<Crew>);

struct Crew {
    context: Arc<Context>,
    tasks: TaskTracker,
    stopping: CancellationToken,
    /// One for each lane.
    slots: Vec<Arc<Semaphore>>,
    /// One for the process: it holds the clients, and knows which checks are in flight.
    health_check: HealthCheck,
    progress: Notify,
    /// The latest failure of the store or the queue.
    breakdown: watch::Sender<Option<(Instant, Error)>>,
}

impl Workers {
    /// Starts every lane and the schedule.
    pub fn start(context: Arc<Context>, duty: Duty) -> Self {
        let crew = Arc::new(Crew {
            context,
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            slots: Lane::iter().map(|_| Arc::new(Semaphore::new(BATCHES_PER_LANE))).collect(),
            health_check: HealthCheck::default(),
            progress: Notify::new(),
            breakdown: watch::Sender::new(None),
        });
        for (lane, slots) in Lane::iter().zip(&crew.slots) {
            crew.tasks.spawn(crew.stopping.clone().run_until_cancelled_owned(crew.clone().read(lane, slots.clone())));
        }
        crew.tasks.spawn(crew.stopping.clone().run_until_cancelled_owned(crew.clone().schedule(duty)));
        crew.tasks.spawn(crew.clone().send_notifications());
        Self(crew)
    }

    /// Waits until a batch has been handled since the last call.
    pub async fn progressed(&self) {
        self.0.progress.notified().await;
    }

    /// Waits until the store or the queue fails. The workers go on trying.
    pub async fn broken(&self) -> Error {
        let mut changes = self.0.breakdown.subscribe();
        loop {
            if let Some((_, error)) = &*changes.borrow_and_update() {
                return error.clone();
            }
            let _ = changes.changed().await;
        }
    }

    /// Whether the store or the queue has failed within `period`.
    pub fn has_failed_within(&self, period: Duration) -> bool {
        self.0.breakdown.borrow().as_ref().is_some_and(|(at, _)| at.elapsed() < period)
    }

    /// Takes no more work, lets turns in flight finish, and sends the notifications that are waiting.
    pub async fn stop(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        let _ = timeout(GRACE, self.0.tasks.wait()).await;
        self.0.note(notify::drain(&self.0.invocation()).await);
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.stopping.cancel();
    }
}

impl Crew {
    fn invocation(&self) -> Invocation {
        Invocation::begin(self.context.clone())
    }

    fn note<T>(&self, result: Result<T>) -> Option<T> {
        result
            .inspect_err(|error| tracing::warn!(%error, "the workers will try again"))
            .inspect_err(|error| self.watch(error))
            .ok()
    }

    fn watch(&self, error: &Error) {
        if matches!(error, Error::Store(StoreError::Failed(_)) | Error::Queue(_) | Error::Inactive(_)) {
            self.breakdown.send_replace(Some((Instant::now(), error.clone())));
        }
    }

    async fn read(self: Arc<Self>, lane: Lane, slots: Arc<Semaphore>) {
        let visibility = self.context.settings.timeout + GRACE;
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let received = self.context.queue.receive(lane, RECEIVE_WAIT, visibility).await;
            match self.note(received.map_err(Error::from)) {
                Some(batch) if batch.is_empty() => {}
                Some(batch) => {
                    let crew = self.clone();
                    self.tasks.spawn(async move {
                        crew.handle(lane, batch).await;
                        drop(slot);
                    });
                }
                None => sleep(TICK).await,
            }
        }
    }

    async fn handle(&self, lane: Lane, batch: Vec<Delivery>) {
        let bodies: Vec<_> = batch.iter().map(|delivery| delivery.body.as_str()).collect();
        let (function, request_id) = (Watched { lane, crew: self }, self.context.entropy.token());
        // Leases are safe only if an invocation is cut off at its deadline, as Lambda does.
        let invocation = deliver(&function, self.invocation(), &request_id, &bodies);
        let done = tokio::select! {
            done = timeout(self.context.settings.timeout, invocation) => done.unwrap_or_default(),
            // A check holds no lease and the next round repeats it, so a cluster that hangs need not delay the exit.
            () = self.stopping.cancelled(), if lane == Lane::HealthCheck => vec![true; batch.len()],
        };
        self.progress.notify_one();
        let receipts: Vec<_> =
            batch.into_iter().zip(done).filter(|(_, done)| *done).map(|(it, _)| it.receipt).collect();
        if !receipts.is_empty() {
            self.note(self.context.queue.acknowledge(lane, receipts).await.map_err(Error::from));
        }
    }

    async fn schedule(self: Arc<Self>, duty: Duty) {
        let mut woken = Instant::now();
        // A command queues its own work, and most are over before the first tick.
        if duty == Duty::Command {
            sleep(TICK).await;
        }
        loop {
            let (began, invocation) = (Instant::now(), self.invocation());
            // What is due during a backlog is nearly all queued already, and queuing it again would only lengthen it.
            let backlog = self.slots.iter().any(|slots| slots.available_permits() == 0);
            if !backlog || woken.elapsed() > MAX_POSTPONEMENT {
                self.note(wake_due(&invocation).await);
                self.note(start_round(&invocation).await);
                woken = Instant::now();
            }
            if duty == Duty::Service {
                self.note(start_scans(&invocation).await);
            }
            sleep(TICK.max(began.elapsed() * 10)).await;
        }
    }

    async fn send_notifications(self: Arc<Self>) {
        while self.stopping.run_until_cancelled(sleep(2 * TICK)).await.is_some() {
            self.note(notify::flush(&self.invocation()).await);
        }
    }
}

/// A lane's function, with an eye on the errors that no redelivery will mend.
struct Watched<'a> {
    lane: Lane,
    crew: &'a Crew,
}

#[async_trait]
impl Function for Watched<'_> {
    async fn handle(&self, invocation: &Invocation, work: Vec<Work>) -> Vec<Result<()>> {
        let function: &dyn Function = match self.lane {
            Lane::Import => &fleetward_import::Import,
            Lane::Update => &fleetward_update::Update,
            Lane::Roll => &fleetward_roll::Roll,
            Lane::HealthCheck => &self.crew.health_check,
        };
        let results = function.handle(invocation, work).await;
        results.iter().filter_map(|result| result.as_ref().err()).for_each(|error| self.crew.watch(error));
        results
    }
}
