//! One turn of a cloud resource: observe, plan and act until it matches its spec or must wait.

use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use jiff::Timestamp;
use tracing::Instrument;

use super::observe::{Observed, observable, observe_scope};
use super::{Action, Plan, Setback, Turn, Worker, backoff, plan, take_turns};
use crate::Result;
use crate::events::Reason;
use crate::function::{Invocation, WakeUp};
use crate::kinds::CloudSpec;
use crate::kinds::fields::FieldChange;
use crate::metrics::Metric;
use crate::model::{Record, Step, SyncState};
use crate::queue::{Lane, Work};
use crate::records::Identity;

/// How often to look for an object that is late in showing, and for one that is going.
const POLL: Duration = Duration::from_secs(1);

/// Carries out the writes that belong to one function.
#[async_trait]
pub trait Executor: Sync {
    /// Carries out `step` of `plan`, for the state whose id is `owner`.
    async fn execute(
        &self,
        turn: &mut Turn<'_>,
        spec: &dyn CloudSpec,
        step: Step,
        plan: &Plan<'_>,
        owner: &str,
    ) -> Result<(), Setback>;
}

/// The function that makes the writes of `step`.
fn lane_of(step: Step) -> Lane {
    match step {
        Step::Create | Step::Adopt => Lane::Import,
        Step::Update | Step::Delete => Lane::Update,
    }
}

/// Handles a batch of work for the function of `lane`.
pub async fn converge(
    lane: Lane,
    executor: &dyn Executor,
    invocation: &Invocation,
    work: Vec<Work>,
) -> Vec<Result<()>> {
    match Identity::of_active_store(&invocation.context).await {
        Ok(owner) => {
            take_turns(&Converger { lane, executor, owner: owner.unwrap_or_default() }, invocation, work).await
        }
        Err(error) => vec![Err(error); work.len()],
    }
}

struct Converger<'a> {
    lane: Lane,
    executor: &'a dyn Executor,
    owner: String,
}

#[async_trait]
impl Worker for Converger<'_> {
    fn lane(&self) -> Lane {
        self.lane
    }

    async fn work<'a>(&self, turns: Vec<Turn<'a>>) -> Vec<Result<Option<WakeUp>>> {
        let Some(invocation) = turns.first().map(|turn| turn.invocation) else { return Vec::new() };
        // What is read before a running operation has ended would be stale.
        let ready: Vec<_> = turns.iter().filter(|turn| operation(turn).is_none()).map(|turn| &turn.record).collect();
        let mut observed = observe_scope(invocation, &ready).await.into_iter();
        let runs = turns.into_iter().map(|turn| {
            let observed = operation(&turn).is_none().then(|| observed.next()).flatten();
            let span = turn.span();
            self.run(Box::new(turn), observed).instrument(span)
        });
        join_all(runs.collect::<Vec<_>>()).await
    }
}

fn operation(turn: &Turn) -> Option<String> {
    turn.record.status.intent.as_ref()?.operation.clone().filter(|_| observable(&turn.record).is_some())
}

/// Until when an update of unknown outcome may yet take effect. If it landed after a later one, a roll would give the
/// nodes the earlier spec, and repairing that as drift would not roll them again.
fn update_in_doubt(record: &Record, settling: Duration) -> Option<Timestamp> {
    let intent = record.status.intent.as_ref().filter(|intent| intent.step == Step::Update)?;
    let can_roll = record.in_force().ocean().is_some_and(|spec| spec.roll_config().is_some());
    (can_roll && !record.status.deleting).then(|| intent.at + settling)
}

impl Converger<'_> {
    async fn run(&self, mut turn: Box<Turn<'_>>, observed: Option<Observed>) -> Result<Option<WakeUp>> {
        turn.record.status.lane = None;
        let outcome = self.drive(&mut turn, observed).await;
        let own_failure = match outcome {
            Ok(()) | Err(Setback::Superseded) => None,
            Err(Setback::Cloud(error)) => {
                turn.fail(error);
                None
            }
            Err(Setback::Own(error)) => Some(error),
        };
        let (state, message) = (turn.record.status.state, turn.record.status.message.clone());
        let metrics = &turn.invocation.context.metrics;
        match state {
            SyncState::Ready | SyncState::Drifted => metrics.add(Metric::ReconcilesSucceeded, 1),
            SyncState::Blocked | SyncState::Failed => metrics.add(Metric::ReconcilesFailed, 1),
            SyncState::Pending | SyncState::Working => {}
        }
        match state {
            _ if state == turn.state_before => {}
            SyncState::Blocked | SyncState::Failed => turn.tell(Reason::Failure, message),
            SyncState::Drifted => turn.tell(Reason::Drift, message),
            _ => {}
        }
        tracing::info!(?state, "turn ended");
        let released = Box::pin(turn.release()).await;
        own_failure.map_or(released, Err)
    }

    /// `status.due` stays in the past until the turn has an outcome, so that a turn cut short is taken again.
    async fn drive(&self, turn: &mut Turn<'_>, mut observed: Option<Observed>) -> Result<(), Setback> {
        let (invocation, spec) = (turn.invocation, turn.record.in_force().clone());
        let Some(spec) = spec.cloud() else { return Ok(()) };
        if let Some(operation) = operation(turn) {
            let progress = spec.follow(invocation, &operation).await?;
            turn.note(progress)?;
        }
        if let Some(until) = update_in_doubt(&turn.record, invocation.context.settings.settling)
            && observed.as_ref().is_some_and(|observed| observed.at < until)
        {
            turn.record.status.due = Some(until);
            return Ok(());
        }
        let mut last_step = None;
        while operation(turn).is_none() {
            let observed = match observed.take() {
                Some(observed) => observed,
                None => Observed::of(invocation, &turn.record).await,
            };
            let plan = plan(&turn.record, &observed, &self.owner, invocation.context.settings.settling);
            announce_drift(turn, &plan);
            plan.record(spec, &mut turn.record.status);
            let (now, status) = (turn.now(), &mut turn.record.status);
            status.due = match plan.action {
                Action::Write(step) if lane_of(step) != self.lane => {
                    status.lane = Some(lane_of(step));
                    Some(now)
                }
                // The write was accepted and does not show yet.
                Action::Write(step) if last_step == Some(step) => Some(now + backoff(status.writes + 1)),
                Action::Write(step) => {
                    last_step = Some(step);
                    let _room =
                        invocation.context.clouds.pace.make_room(invocation, &spec.address().scope, step).await?;
                    self.executor.execute(turn, spec, step, &plan, &self.owner).await?;
                    continue;
                }
                Action::Refuse(why) => {
                    turn.refuse_deletion(why);
                    continue;
                }
                Action::Unseen(error) => return Err(error.into()),
                Action::Settle(until) => {
                    status.set(SyncState::Working, "waiting to see whether an earlier create shows");
                    Some(until.min(now + POLL))
                }
                Action::Outwait => {
                    status.set(SyncState::Working, "the cloud is deleting it");
                    Some(now + 5 * POLL)
                }
                Action::Forget => {
                    let kept = status.orphaning || plan.object.is_some() || observable(&turn.record).is_none();
                    turn.tell(
                        Reason::Deleted,
                        if kept { "forgotten; nothing was deleted in the cloud" } else { "deleted" },
                    );
                    turn.forget();
                    return Ok(());
                }
                Action::Keep => {
                    // An owed roll starts only from a cluster that matches its spec.
                    if status.roll.is_busy() {
                        status.roll.due.get_or_insert(now);
                    }
                    if let Some(object) = plan.object
                        && let Some(condition) = spec.condition(invocation, object).await
                    {
                        condition.set_in(&mut status.conditions);
                    }
                    None
                }
                Action::Report(..) | Action::Park(_) | Action::Rest => None,
            };
            break;
        }
        Ok(())
    }
}

/// A difference that no change of spec explains is drift.
fn announce_drift(turn: &mut Turn, plan: &Plan) {
    let status = &turn.record.status;
    if status.state != SyncState::Ready || status.changed || status.deleting {
        return;
    }
    let message = match plan.action {
        Action::Write(Step::Update) => format!("drifted: {}", FieldChange::findings(&plan.fields)),
        Action::Write(Step::Create) | Action::Settle(_) => "drifted: the object is gone".to_owned(),
        _ => return,
    };
    turn.record.status.set(SyncState::Working, &message);
    turn.tell(Reason::Drift, message);
}
