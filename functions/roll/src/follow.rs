//! Follows a roll that was, or may have been, started, to its end.

use std::time::Duration;

use fleetward_shared::cloud::Class;
use fleetward_shared::engine::{Setback, Turn};
use fleetward_shared::events::Reason;
use fleetward_shared::kinds::ocean::{EndedRoll, RollResult, RunningRoll, Spot, SpotRoll, is_gone};
use fleetward_shared::metrics::Metric;
use fleetward_shared::model::{Health, clip};

use crate::gate::{Guard, next_poll};

/// The longest wait between polls. Where health can stop the roll, it is shorter than a health round.
const LONGEST_POLL: Duration = Duration::from_secs(30);
const LONGEST_GUARDED_POLL: Duration = Duration::from_secs(10);

/// How many unreplaced nodes a message names.
const NODES_NAMED: usize = 20;

/// Reads the running roll, if there is one; stops it if it must be; and records its progress or its end.
pub async fn follow(turn: &mut Turn<'_>, spot: Spot<'_>, cluster: &str) -> Result<(), Setback> {
    let Some(running) = turn.record.status.roll.running.clone() else { return Ok(()) };
    let settled = turn.now() >= running.at + turn.invocation.context.settings.settling;
    let found = match &running.id {
        Some(id) => spot.roll(cluster, id).await.map(Some),
        None => spot.rolls(cluster).await.map(|rolls| rolls.into_iter().find(|roll| roll.answers(&running.request))),
    };
    let roll = match found {
        Ok(Some(roll)) => roll,
        Ok(None) => {
            not_found(turn, running, settled);
            return Ok(());
        }
        Err(error) if is_gone(&error) || (error.class == Class::Permanent && settled) => {
            end(turn, RollResult::Failed, format!("the roll was lost: {error}"));
            return Ok(());
        }
        Err(error) => return Err(error.into()),
    };
    match running.id {
        Some(_) => progressed(turn, &roll),
        None => started(turn, &roll),
    }
    // A forced roll may be the cure for bad health.
    if turn
        .record
        .status
        .roll
        .running
        .as_ref()
        .is_some_and(|running| running.stopping.is_none() && !running.request.force)
        && let Some(guard) = Guard::of(&turn.invocation.context, &turn.record).await?
        && guard.health() == Health::Unhealthy
    {
        let reason = Some(clip(format!("stopped because {}", guard.says())));
        turn.record.status.roll.running.iter_mut().for_each(|running| running.stopping.clone_from(&reason));
    }
    if turn.record.status.roll.running.as_ref().is_some_and(|running| running.stopping.is_some()) {
        let now = turn.now();
        turn.record.status.roll.due = Some(now);
        // The reason is stored first, so that it survives a crash after the call.
        turn.save_before_call().await?;
        spot.stop_roll(cluster, &roll.id).await?;
        let stopped = spot.roll(cluster, &roll.id).await?;
        progressed(turn, &stopped);
    }
    Ok(())
}

/// Spot's list lacks a roll that may have been sent. Only a look-up made a settling time later proves that it was not.
fn not_found(turn: &mut Turn, running: RunningRoll, settled: bool) {
    let now = turn.now();
    let roll = &mut turn.record.status.roll;
    if !settled {
        roll.due = Some(next_poll(running.at, now, Duration::from_secs(2)));
    } else if let Some(reason) = running.stopping {
        end(turn, RollResult::Stopped, format!("the roll was {reason} before it began"));
    } else {
        roll.running = None;
        match roll.owed.replace(running.request) {
            Some(newer) => roll.ask(newer, now),
            None => roll.due = Some(now),
        }
    }
}

/// Spot has the roll that was perhaps started.
pub fn started(turn: &mut Turn, roll: &SpotRoll) {
    let Some(running) = &mut turn.record.status.roll.running else { return };
    running.id = Some(roll.id.clone());
    let message = format!("roll {} started: {}", roll.id, running.request.reason);
    turn.tell(Reason::RollStarted, message);
    progressed(turn, roll);
}

fn progressed(turn: &mut Turn, roll: &SpotRoll) {
    let guarded = turn.record.spec.ocean().is_some_and(|spec| spec.settings.health_ref.is_some());
    let (now, status) = (turn.now(), &mut turn.record.status.roll);
    let Some(running) = &mut status.running else { return };
    (status.failures, status.waiting, status.refusal) = (0, None, None);
    let Some(result) = roll.result else {
        running.progress = roll.progress;
        status.due = Some(next_poll(running.at, now, if guarded { LONGEST_GUARDED_POLL } else { LONGEST_POLL }));
        return;
    };
    let how = match (result, &running.stopping) {
        (RollResult::Stopped, Some(reason)) => format!("was {reason}"),
        (RollResult::Stopped, None) => "was stopped in Spot".to_owned(),
        (RollResult::Failed, _) => "failed; the cluster's log in Spot has the reason".to_owned(),
        _ => "completed".to_owned(),
    };
    let left = match roll.unreplaced.split_at(roll.unreplaced.len().min(NODES_NAMED)) {
        ([], _) => String::new(),
        (named, []) => format!("; not replaced: {}", named.join(", ")),
        (named, more) => format!("; not replaced: {} and {} more", named.join(", "), more.len()),
    };
    end(turn, result, format!("roll {} {how}{left}", roll.id));
}

/// The running roll is over.
pub fn end(turn: &mut Turn, result: RollResult, message: String) {
    let (at, in_rollout) = (turn.now(), turn.record.rollout.is_some());
    let roll = &mut turn.record.status.roll;
    let Some(RunningRoll { request, id, .. }) = roll.running.take() else { return };
    let EndedRoll { result, message, .. } =
        roll.end(EndedRoll { request, id, result, message: clip(message), at }).clone();
    // In a rollout, a spec has proved good only once the whole rollout has.
    roll.good.take_if(|_| result.is_success() && roll.owed.is_none() && !in_rollout);
    let metric = if result.is_success() { Metric::RollsCompleted } else { Metric::RollsFailed };
    turn.invocation.context.metrics.add(metric, 1);
    turn.tell(Reason::RollEnded, message);
}
