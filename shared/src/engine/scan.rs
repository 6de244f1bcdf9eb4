//! Finds drift in bulk: one list for a scope, the planner for each resource, and a write only for what differs.

use futures::future::join_all;

use super::observe::observable;
use super::{Action, Observed, observe_scope, plan};
use crate::Result;
use crate::cloud::{Class, CloudError};
use crate::function::{Invocation, WakeUp};
use crate::metrics::Metric;
use crate::model::{ConditionStatus, Kind, Record, Request, ResourceId, Scope, SyncState};
use crate::records::{self, Identity};

/// What no list shows, and was well when last read, is read again in one scan of this many.
const SCANS_PER_CONDITION: u32 = 12;

/// How much a scan reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The list, and a share of the conditions that need a call each.
    Routine,
    /// The list and every condition.
    Thorough,
}

/// What a scan found.
#[derive(Debug, Default)]
pub struct Scanned {
    /// The resources that need a turn, or have one ahead.
    pub woken: Vec<ResourceId>,
    /// The resources that could not be read.
    pub failures: Vec<(ResourceId, CloudError)>,
}

/// Compares everything in `scope` with its spec, and wakes what needs a turn. It takes no lease.
pub async fn scan(invocation: &Invocation, scope: &Scope, depth: Depth) -> Result<Scanned> {
    let context = &invocation.context;
    let owner = &Identity::of_active_store(context).await?.unwrap_or_default();
    let stored = records::get_each(context, &records::claimants(context, scope).await?).await?;
    let unreadable = stored.iter().find_map(|record| record.as_ref().err()).cloned();
    let all: Vec<&Record> = stored.iter().flatten().flatten().map(|stored| &stored.value).collect();
    // One that has a turn ahead will be looked at then. A person who asks does not wait out a back-off.
    let backing_off = |record: &Record| depth == Depth::Thorough && record.status.failures > 0;
    let (busy, idle): (Vec<&Record>, Vec<&Record>) = all
        .iter()
        .partition(|record| (record.status.due.is_some() && !backing_off(record)) || !record.inbox.is_empty());
    let observed = observe_scope(invocation, &idle).await;
    let judged =
        idle.iter().zip(&observed).map(|(record, observed)| needs_turn(invocation, record, observed, owner, depth));
    let needs = join_all(judged.collect::<Vec<_>>()).await;
    let stale: Vec<_> = idle.iter().zip(needs).filter_map(|(record, needs)| needs.then_some(&record.id)).collect();
    let asked = stale.iter().map(|id| Box::pin(crate::operate::ask(context, id, Request::Look)));
    let asked = join_all(asked.collect::<Vec<_>>()).await.into_iter().collect::<Result<Vec<_>>>()?;
    invocation.wake(asked.iter().flatten().filter_map(WakeUp::of).collect::<Vec<_>>()).await?;

    // An apply that died before it woke a policy leaves clusters waiting for nobody.
    let policies: std::collections::BTreeSet<_> = all.iter().filter_map(|record| record.rollout.clone()).collect();
    for name in policies {
        crate::operate::nudge(invocation, &ResourceId { kind: Kind::RolloutPolicy, name }).await?;
    }
    let failure =
        |(record, observed): (&&Record, &Observed)| Some((record.id.clone(), observed.objects.as_ref().err()?.clone()));
    let failures: Vec<_> = idle.iter().zip(&observed).filter_map(failure).collect();
    if let Some((_, error)) = failures.first() {
        tracing::warn!(%scope, %error, resources = failures.len(), "could not look for drift");
    }
    let woken = stale.into_iter().chain(busy.iter().map(|record| &record.id)).cloned().collect();
    unreadable.map_or(Ok(Scanned { woken, failures }), Err)
}

async fn needs_turn(invocation: &Invocation, record: &Record, observed: &Observed, owner: &str, depth: Depth) -> bool {
    let (context, status) = (&invocation.context, &record.status);
    let Some(spec) = observable(record) else { return false };
    let plan = plan(record, observed, owner, context.settings.settling);
    if status.state == SyncState::Ready
        && !matches!(plan.action, Action::Keep | Action::Unseen(_) | Action::Report(SyncState::Ready, _))
    {
        context.metrics.add(Metric::DriftFound, 1);
    }
    if plan.would_change(spec, status) {
        return true;
    }
    let scan_number = (observed.at.as_second() as u64 / context.settings.drift_interval.as_secs().max(1)) as u32;
    let its_scan =
        crc32fast::hash(record.id.name.as_bytes()).wrapping_add(scan_number).is_multiple_of(SCANS_PER_CONDITION);
    let all_well =
        !status.conditions.is_empty() && status.conditions.iter().all(|known| known.status == ConditionStatus::True);
    match plan.object.filter(|_| plan.action == Action::Keep && (depth == Depth::Thorough || its_scan || !all_well)) {
        Some(object) => spec.condition(invocation, object).await.is_some_and(|condition| {
            !status.conditions.iter().any(|known| known.r#type == condition.r#type && known.status == condition.status)
        }),
        None => false,
    }
}

impl super::Plan<'_> {
    /// Whether a turn that came to this plan would write to the cloud or change `status`.
    pub fn would_change(&self, spec: &dyn crate::kinds::CloudSpec, status: &crate::model::Status) -> bool {
        match &self.action {
            // A failure that passes is the next scan's business; one that stays must show.
            Action::Unseen(error) => {
                matches!(error.class, Class::Denied | Class::SignIn | Class::Blocked | Class::Permanent)
                    && status.state == SyncState::Ready
            }
            Action::Keep | Action::Report(..) | Action::Park(_) | Action::Rest => {
                let mut after = status.clone();
                self.record(spec, &mut after);
                after != *status
            }
            _ => true,
        }
    }
}
