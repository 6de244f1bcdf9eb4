//! Takes rolling changes through a policy's stages.
//!
//! Only the holder of the policy's lease releases a cluster, and each release is written together with the policy's
//! own record. That is why `maxConcurrent` holds however many instances of the function run.

mod decide;
mod members;

use fleetward_shared::engine::Turn;
use fleetward_shared::events::{Event, Reason};
use fleetward_shared::function::WakeUp;
use fleetward_shared::kinds::rollout_policy::RolloutPolicySpec;
use fleetward_shared::model::{Kind, Record, Request, SyncState};
use fleetward_shared::store::{Expect, Versioned};
use fleetward_shared::{Result, records};

use self::decide::{Decision, Member, Move, decide};
pub use self::members::{MemberLine, MemberState, StageBoard, board};
use crate::gate::{self, Guard};

/// One turn of a policy.
pub(crate) async fn advance(turn: &mut Turn<'_>, policy: &RolloutPolicySpec) -> Result<()> {
    if turn.record.is_paused() {
        (turn.record.status.due, turn.record.status.rollout.soak_seen) = (None, None);
        return Ok(());
    }
    let (clusters, decision) = look(turn, policy).await?;
    // A list is not one snapshot. An apply stores the stages in order, so a second list that shows the same changes has
    // also shown every change that was stored before them.
    if decision.moves.iter().any(|(_, how)| *how == Move::Release)
        && generations(&clusters) != generations(&governed(turn, policy).await?)
    {
        return Ok(());
    }
    let Decision { status, state, message, moves, mut checks, next } = decision;
    let (invocation, before) = (turn.invocation, turn.record.status.clone());
    let (mut writes, mut wake_ups) = (Vec::new(), Vec::new());
    for (place, how) in &moves {
        let Versioned { value: mut cluster, version } = clusters[*place].clone();
        match how {
            Move::Release => {
                cluster.released = None;
                cluster.ask(Request::Converge);
                let told = format!("released by {}", turn.record.id);
                writes.extend(Event::new(&invocation.context, &cluster, Reason::Rollout, told).writes());
            }
            Move::Retry => cluster.ask(Request::Retry),
            Move::Dismiss => {
                cluster.rollout = None;
                cluster.ask(Request::RolloutFinished);
            }
        }
        writes.push(records::put(&cluster, Expect::Version(version)));
        wake_ups.extend(WakeUp::of(&cluster));
    }
    turn.record.status.set(state, &message);
    turn.record.status.rollout = status;
    if !writes.is_empty() {
        match turn.save_with(writes).await {
            Ok(true) => {}
            // A cluster was written meanwhile. The policy is still due, and looks again.
            outcome => {
                turn.record.status = before;
                return outcome.map(drop);
            }
        }
    }
    turn.record.status.due = next;
    if turn.record.status.rollout.halt.is_some() && before.rollout.halt.is_none() {
        turn.tell(Reason::RolloutHalted, message);
    } else if state == SyncState::Ready && !before.message.is_empty() {
        turn.tell(Reason::Rollout, "the rollout is over");
    }
    checks.sort();
    checks.dedup();
    invocation.wake(wake_ups).await?;
    gate::check_now(invocation, checks).await
}

async fn look(turn: &Turn<'_>, policy: &RolloutPolicySpec) -> Result<(Vec<Versioned<Record>>, Decision)> {
    let clusters = governed(turn, policy).await?;
    let records: Vec<_> = clusters.iter().map(|cluster| &cluster.value).collect();
    let in_rollout: Vec<_> = records.iter().copied().filter(|record| record.rollout.is_some()).collect();
    let mut guards = Guard::of_each(&turn.invocation.context, &in_rollout).await?.into_iter();
    let members: Vec<_> = records
        .into_iter()
        .map(|record| Member {
            record,
            guard: record.rollout.as_ref().and_then(|_| guards.next().flatten()),
            stage: policy.place_of(&record.labels),
        })
        .collect();
    let decision = decide(policy, &turn.record.status.rollout, &members, turn.now());
    Ok((clusters, decision))
}

/// The clusters that are in the policy's rollout, or that it selects and are in none.
async fn governed(turn: &Turn<'_>, policy: &RolloutPolicySpec) -> Result<Vec<Versioned<Record>>> {
    let mut clusters = records::list(&turn.invocation.context, &[Kind::OceanCluster]).await?;
    clusters.retain(|Versioned { value: cluster, .. }| {
        let own = cluster
            .rollout
            .as_ref()
            .map_or(policy.stage_of(&cluster.labels).is_some(), |name| *name == turn.record.id.name);
        own && !cluster.is_deleting()
    });
    Ok(clusters)
}

fn generations(clusters: &[Versioned<Record>]) -> Vec<(&str, u64)> {
    clusters.iter().map(|cluster| (&*cluster.value.id.name, cluster.value.generation)).collect()
}
