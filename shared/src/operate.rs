//! What a person can ask of a stored resource. Each request is stored first and queued second, so none is lost.

use std::sync::Arc;

use crate::events::{Event, Reason};
use crate::function::{Invocation, WakeUp};
use crate::kinds::ocean::RollRequest;
use crate::model::{Kind, Record, Request, ResourceId};
use crate::records::{self, Identity};
use crate::store::{Expect, Write};
use crate::{Context, Error, Result};

/// Deletes the cloud object and forgets the resource; with `orphan`, only forgets it.
pub async fn delete(context: &Arc<Context>, id: &ResourceId, orphan: bool) -> Result<()> {
    Identity::of_active_store(context).await?;
    let stored = records::get(context, id).await?.ok_or_else(|| Error::NotFound(id.clone()))?;
    if stored.value.spec.cloud().is_none() {
        refuse_if_needed(context, id).await?;
        let mut writes = vec![Write::Delete(records::key(id), Expect::Anything)];
        writes.extend(Event::new(context, &stored.value, Reason::Deleted, "deleted").writes());
        context.store.write(writes).await?;
        return if Kind::HEALTH.contains(&id.kind) { crate::health::forget(context, id).await } else { Ok(()) };
    }
    request(context, id, if orphan { "asked to forget it" } else { "asked to delete it" }, |record| {
        if let Some(bar) = bar_to_deletion(record, orphan) {
            return Err(format!("{id} {bar}"));
        }
        record.ask(if orphan { Request::Orphan } else { Request::Delete });
        Ok(())
    })
    .await
}

/// Why a cloud resource may not be deleted, worded to follow its name.
pub fn bar_to_deletion(record: &Record, orphan: bool) -> Option<&'static str> {
    if record.spec.cloud()?.controls().protected {
        return Some("is protected; apply it with protected: false first");
    }
    (record.is_paused() && !orphan).then_some("is paused; resume it first, or only forget it with --orphan")
}

/// Refuses to delete a policy or a health check that clusters still depend on.
async fn refuse_if_needed(context: &Context, id: &ResourceId) -> Result<()> {
    let needs = |cluster: &Record| match id.kind {
        // Should its deletion be refused, it rolls no more until what it names is back.
        _ if cluster.is_deleting() => false,
        Kind::RolloutPolicy => cluster.rollout.as_ref() == Some(&id.name),
        Kind::ClusterHealth => {
            cluster.spec.ocean().is_some_and(|spec| spec.settings.health_ref.as_ref() == Some(&id.name))
        }
        _ => false,
    };
    let remedy = match id.kind {
        Kind::RolloutPolicy => "is in its unfinished rollout; finish that, or apply the last good specs",
        Kind::ClusterHealth => "names it as healthRef; remove that first",
        _ => return Ok(()),
    };
    match records::list(context, &[Kind::OceanCluster]).await?.iter().find(|cluster| needs(&cluster.value)) {
        Some(cluster) => Err(Error::Refused(format!("{id} cannot be deleted: {} {remedy}", cluster.value.id))),
        None => Ok(()),
    }
}

/// Tries again what was parked, refused or failed.
pub async fn retry(context: &Arc<Context>, id: &ResourceId) -> Result<()> {
    request(context, id, "asked to retry", |record| {
        if !record.takes_turns() {
            return Err(format!("{id} has nothing to retry: it changes nothing in a cloud"));
        }
        record.ask(Request::Retry);
        Ok(())
    })
    .await
}

/// Makes Fleetward leave the resource alone. A roll that is running is still followed.
pub async fn pause(context: &Arc<Context>, id: &ResourceId) -> Result<()> {
    request(context, id, "paused", |record| {
        if !record.takes_turns() {
            return Err(format!("{id} cannot be paused: it changes nothing in a cloud"));
        }
        record.held = true;
        Ok(())
    })
    .await
}

/// Ends a pause; or else the halt of the rollout that the resource is, or is part of; or else accepts a failed roll.
pub async fn resume(context: &Arc<Context>, id: &ResourceId) -> Result<()> {
    let mut halted_policy = None;
    request(context, id, "resumed", |record| {
        if !record.takes_turns() {
            return Err(format!("{id} cannot be resumed: it is never paused"));
        }
        halted_policy = record.rollout.clone().filter(|_| !record.is_paused());
        if !record.is_paused() && record.rollout.is_none() && record.status.roll.failure().is_some() {
            record.ask(Request::AcceptRoll);
        }
        record.held = false;
        record.generation += u64::from(record.is_paused());
        for controls in record.released.iter_mut().chain([&mut record.spec]).filter_map(|spec| spec.controls_mut()) {
            controls.paused = false;
        }
        record.ask(if id.kind == Kind::RolloutPolicy { Request::Retry } else { Request::Converge });
        Ok(())
    })
    .await?;
    match halted_policy {
        Some(name) => retry(context, &ResourceId { kind: Kind::RolloutPolicy, name }).await,
        None => Ok(()),
    }
}

/// Rolls a cluster: the virtual node groups given, or else those of its `rollConfig`, or else all of it.
pub async fn roll(context: &Arc<Context>, id: &ResourceId, launch_spec_ids: Vec<String>, force: bool) -> Result<()> {
    request(context, id, if force { "asked to roll, by force" } else { "asked to roll" }, |record| {
        let spec =
            record.in_force().ocean().ok_or_else(|| format!("{id} cannot be rolled: only an OceanCluster can"))?;
        if !spec.settings.controls.lifecycle.writes() {
            return Err(format!("{id} cannot be rolled: its lifecycle allows no writes"));
        } else if record.status.id.is_none() || record.is_deleting() {
            return Err(format!("{id} cannot be rolled: it has no Ocean cluster of ours, or is being deleted"));
        } else if record.is_paused() {
            return Err(format!("{id} is paused; resume it first"));
        }
        let configured =
            spec.roll_config().map(|config| &config.launch_spec_ids).filter(|_| launch_spec_ids.is_empty());
        let launch_spec_ids = configured.unwrap_or(&launch_spec_ids).clone();
        record.ask(Request::Roll(RollRequest::by_hand(launch_spec_ids, force)));
        Ok(())
    })
    .await
}

/// Stops the cluster's roll, and drops any that is owed.
pub async fn stop_roll(context: &Arc<Context>, id: &ResourceId) -> Result<()> {
    request(context, id, "asked to stop the roll", |record| {
        if !record.status.roll.is_busy() && !record.inbox.iter().any(|asked| matches!(asked, Request::Roll(_))) {
            return Err(format!("{id} has no roll of Fleetward's running or owed"));
        }
        record.ask(Request::StopRoll);
        Ok(())
    })
    .await
}

/// Stores what `edit` asks as a change of its own, and wakes the resource.
async fn request(
    context: &Arc<Context>,
    id: &ResourceId,
    told: &str,
    mut edit: impl FnMut(&mut Record) -> Result<(), String> + Send,
) -> Result<()> {
    Identity::of_active_store(context).await?;
    let change = context.entropy.token();
    let record = records::modify(context, id, |record| {
        edit(record).map_err(Error::Refused)?;
        record.change.clone_from(&change);
        Ok(vec![Event::new(context, record, Reason::Requested, told)])
    })
    .await?;
    Invocation::begin(context.clone()).wake(WakeUp::of(&record)).await
}

/// Adds `request` to the inbox of a resource, if it still exists.
pub async fn ask(context: &Context, id: &ResourceId, request: Request) -> Result<Option<Record>> {
    let ask = |record: &mut Record| {
        record.ask(request.clone());
        Ok(Vec::new())
    };
    match records::modify(context, id, ask).await {
        Err(Error::NotFound(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Makes a resource take a turn soon, if it still exists.
pub async fn nudge(invocation: &Invocation, id: &ResourceId) -> Result<()> {
    let record = ask(&invocation.context, id, Request::Look).await?;
    invocation.wake(record.as_ref().and_then(WakeUp::of)).await
}
