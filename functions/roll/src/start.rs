//! Starts the roll that is owed, exactly once.

use std::time::Duration;

use fleetward_shared::admission::Policies;
use fleetward_shared::cloud::{Class, CloudError};
use fleetward_shared::engine::{MAX_UNEXPLAINED, Setback, Turn};
use fleetward_shared::events::Reason;
use fleetward_shared::kinds::ocean::{Obstacle, RollRequest, RollResult, RunningRoll, Spot, SpotRoll, is_gone};
use fleetward_shared::model::{Request, SyncState};

use crate::follow;
use crate::gate::{self, Guard};

const LONGEST_POLL: Duration = Duration::from_secs(15);

/// A closed window is looked at again this often, in case the policy has changed.
const WINDOW_POLL: Duration = Duration::from_secs(300);

/// Starts the owed roll, or records what it waits for.
pub async fn start(turn: &mut Turn<'_>, spot: Spot<'_>, cluster: &str) -> Result<(), Setback> {
    let status = &turn.record.status;
    let converged = status.state == SyncState::Ready && !status.changed && !status.deleting;
    let allowed = converged && !turn.record.is_paused() && spot.spec.settings.controls.lifecycle.writes();
    let refused = status.roll.waiting.as_ref().is_some_and(|waiting| waiting.on == Obstacle::Refusal);
    // Convergence, a resume or a retry makes it due again.
    let Some(mut request) = status.roll.owed.clone().filter(|_| allowed && !refused) else {
        turn.record.status.roll.due = None;
        return Ok(());
    };
    if status.roll.failures >= MAX_UNEXPLAINED && status.roll.refusal.is_some() {
        refuse(turn);
        return Ok(());
    }
    if !request.force
        && let Some((on, message)) = obstacle(turn).await?
    {
        wait(turn, on, message);
        return Ok(());
    }
    let rolls = match spot.rolls(cluster).await {
        Err(error) if is_gone(&error) => {
            let now = turn.now();
            turn.record.status.take_in(Request::Converge, now);
            turn.record.status.roll.due = None;
            return Ok(());
        }
        outcome => outcome?,
    };
    // An earlier send has shown up after all.
    if let Some(ours) = rolls.iter().find(|roll| roll.answers(&request)) {
        record_intent(turn, request);
        follow::started(turn, ours);
        return Ok(());
    }
    if waits_behind(turn, &rolls) {
        return Ok(());
    }
    if request.token.is_empty() {
        request.token = turn.invocation.context.entropy.token();
    }
    let before = turn.record.status.roll.clone();
    record_intent(turn, request.clone());
    let outcome = match turn.save_before_call().await {
        Ok(()) => spot.start_roll(cluster, &request).await,
        Err(setback) => {
            turn.record.status.roll = before;
            return Err(setback);
        }
    };
    match outcome {
        Ok(roll) => follow::started(turn, &roll),
        Err(error) if error.code == "CLUSTER_HAS_NO_ACTIVE_INSTANCES" => {
            follow::end(turn, RollResult::NothingToRoll, "nothing to roll: the cluster has no nodes".to_owned());
        }
        Err(error) if error.uncertain => {
            let now = turn.now();
            let roll = &mut turn.record.status.roll;
            roll.running.iter_mut().for_each(|running| running.at = now);
            roll.refusal = (error.class == Class::Unexplained).then(|| error.message.clone());
            return Err(error.into());
        }
        Err(error) => {
            turn.record.status.roll = before;
            return rejected(turn, spot, cluster, error).await;
        }
    }
    Ok(())
}

/// From here the roll counts as perhaps started, until Spot's list says which.
fn record_intent(turn: &mut Turn, request: RollRequest) {
    let at = turn.now();
    let roll = &mut turn.record.status.roll;
    (roll.owed, roll.waiting) = (None, None);
    roll.running = Some(RunningRoll { request, at, id: None, progress: Default::default(), stopping: None });
}

/// The health gate, a halt, and maintenance windows.
async fn obstacle(turn: &Turn<'_>) -> Result<Option<(Obstacle, String)>, Setback> {
    let (context, record, now) = (&turn.invocation.context, &turn.record, turn.now());
    if let Some((policy, spec)) = Policies::stored(context).await?.governing(record) {
        if record.rollout.is_some() && (policy.status.rollout.halt.is_some() || policy.held) {
            return Ok(Some((
                Obstacle::Person,
                format!("the roll waits: {0} is halted or paused; `fleetward resume {0}` continues", policy.id),
            )));
        }
        match spec.next_opening(now) {
            Some(opens) if opens <= now => {}
            Some(opens) => {
                return Ok(Some((
                    Obstacle::Window(opens),
                    format!("the roll waits for the window of {} at {opens}", policy.id),
                )));
            }
            None => {
                return Ok(Some((
                    Obstacle::Person,
                    format!("the roll waits: {} has no window within two years", policy.id),
                )));
            }
        }
    }
    let Some(guard) = Guard::of(context, record).await? else { return Ok(None) };
    let since = record.status.roll.waiting.as_ref().map_or(now, |waiting| waiting.since);
    let Some(on) = guard.obstacle(since, now) else { return Ok(None) };
    if on == Obstacle::Passing && !(guard.checked_since(since) && guard.is_fresh(now)) {
        gate::check_now(turn.invocation, vec![guard.id.clone()]).await?;
        return Ok(Some((on, format!("the roll waits for a fresh check of {}", guard.id))));
    }
    Ok(Some((on, format!("the roll waits for good health, unless `fleetward roll --force`: {}", guard.says()))))
}

fn wait(turn: &mut Turn, on: Obstacle, message: String) {
    let now = turn.now();
    let roll = &mut turn.record.status.roll;
    let newly_stuck = on == Obstacle::Person && roll.waiting.as_ref().is_none_or(|waiting| waiting.on != on);
    let since = roll.wait(on, message.clone(), now);
    roll.due = Some(match on {
        Obstacle::Window(opens) => opens.min(now + WINDOW_POLL),
        _ => gate::next_poll(since, now, LONGEST_POLL),
    });
    if newly_stuck {
        turn.tell(Reason::Requested, message);
    }
}

/// Spot runs one roll of a cluster at a time.
fn waits_behind(turn: &mut Turn, rolls: &[SpotRoll]) -> bool {
    let other = rolls.iter().find(|roll| roll.result.is_none());
    other
        .map(|other| wait(turn, Obstacle::Passing, format!("the roll waits behind {}, which is running", other.id)))
        .is_some()
}

/// Spot surely did not start the roll.
async fn rejected(turn: &mut Turn<'_>, spot: Spot<'_>, cluster: &str, error: CloudError) -> Result<(), Setback> {
    if error.code == "CLUSTER_ROLL_ALREADY_IN_PROGRESS" {
        wait(turn, Obstacle::Passing, "the roll waits behind another, which is running".to_owned());
    } else if !matches!(error.class, Class::Permanent | Class::Denied | Class::Blocked) || is_gone(&error) {
        return Err(error.into());
    } else if !waits_behind(turn, &spot.rolls(cluster).await?) {
        // The code for a roll that is in the way is not documented, hence that second look.
        turn.record.status.roll.refusal = Some(error.message);
        refuse(turn);
    }
    Ok(())
}

/// The roll stays owed, and is not asked for again until a person says so.
fn refuse(turn: &mut Turn) {
    let now = turn.now();
    let roll = &mut turn.record.status.roll;
    let message = format!(
        "{}; the roll is still owed, and `fleetward retry` tries it again",
        roll.refusal.take().unwrap_or_default()
    );
    roll.wait(Obstacle::Refusal, message.clone(), now);
    roll.due = None;
    turn.tell(Reason::Failure, message);
}
