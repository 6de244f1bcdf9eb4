//! The `roll` function starts, follows and stops Ocean rolls, and sequences them across the fleet.

mod follow;
mod gate;
pub mod rollout;
mod start;

use async_trait::async_trait;
use fleetward_shared::Result;
use fleetward_shared::cloud::{Class, CloudError};
use fleetward_shared::engine::{FAILURES_BEFORE_REPORTING, Setback, Turn, Worker, backoff, take_turns};
use fleetward_shared::function::{Function, Invocation, WakeUp};
use fleetward_shared::kinds::ocean::{Obstacle, OceanClusterSpec};
use fleetward_shared::model::Spec;
use fleetward_shared::queue::{Lane, Work};
use futures::future::join_all;
use tracing::Instrument;

/// The handler.
#[derive(Clone, Copy, Debug, Default)]
pub struct Roll;

#[async_trait]
impl Function for Roll {
    async fn handle(&self, invocation: &Invocation, work: Vec<Work>) -> Vec<Result<()>> {
        take_turns(self, invocation, work).await
    }
}

#[async_trait]
impl Worker for Roll {
    fn lane(&self) -> Lane {
        Lane::Roll
    }

    async fn work<'a>(&self, turns: Vec<Turn<'a>>) -> Vec<Result<Option<WakeUp>>> {
        let run = |mut turn: Turn<'a>| {
            let span = turn.span();
            let run = async move {
                let outcome = match turn.record.in_force().clone() {
                    Spec::OceanCluster(spec) => roll(&mut turn, &spec).await,
                    Spec::RolloutPolicy(policy) => rollout::advance(&mut turn, &policy).await,
                    _ => Ok(()),
                };
                let released = turn.release().await;
                outcome.and(released)
            };
            run.instrument(span)
        };
        join_all(turns.into_iter().map(run).collect::<Vec<_>>()).await
    }
}

/// One turn at a cluster's rolls. `roll.due` stays in the past until there is an outcome, so a turn cut short is taken again.
async fn roll(turn: &mut Turn<'_>, spec: &OceanClusterSpec) -> Result<()> {
    let Some(cluster) = turn.record.status.id.clone() else {
        turn.record.status.roll.due = None;
        return Ok(());
    };
    let spot = spec.spot(turn.invocation);
    let outcome = async {
        follow::follow(turn, spot, &cluster).await?;
        if turn.record.status.roll.running.is_none() {
            start::start(turn, spot, &cluster).await?;
        }
        Ok(())
    };
    match outcome.await {
        Ok(()) | Err(Setback::Superseded) => Ok(()),
        Err(Setback::Own(error)) => Err(error),
        Err(Setback::Cloud(error)) => {
            try_again(turn, error);
            Ok(())
        }
    }
}

/// No failed call ends a roll or cancels one that is owed.
fn try_again(turn: &mut Turn, error: CloudError) {
    tracing::warn!(%error, "a call failed");
    let (now, entropy) = (turn.now(), &turn.invocation.context.entropy);
    let roll = &mut turn.record.status.roll;
    let due = match error.class {
        Class::Throttled(until) => until.max(now) + entropy.jitter(backoff(2)),
        _ => {
            roll.failures += 1;
            now + entropy.jitter(backoff(roll.failures))
        }
    };
    let lasting = roll.failures >= FAILURES_BEFORE_REPORTING || matches!(error.class, Class::Denied | Class::SignIn);
    roll.wait(if lasting { Obstacle::Person } else { Obstacle::Passing }, format!("{error}; trying again"), now);
    roll.due = Some(due);
}
