//! Stores reviewed manifests, and wakes the workers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;

use super::review::{Entry, Review};
use super::revise::{Policies, revise};
use crate::events::{Event, Reason};
use crate::function::{Invocation, WakeUp};
use crate::model::{Kind, Name, Record, Request, ResourceId};
use crate::queue::{Lane, Work};
use crate::records::{self, Identity, MAX_CONFLICTS};
use crate::store::{Expect, Item, StoreError, Write};
use crate::{Context, Error, Result};

/// How many records are written at once.
const WRITES_AT_ONCE: usize = 256;

/// How many health resources one message names.
const CHECKS_PER_MESSAGE: usize = 50;

/// Stores what `review` found changed, wakes whatever is unsettled, and returns the id of the change.
pub async fn commit(context: &Arc<Context>, review: Review) -> Result<String> {
    let Review { faults, entries, policies, .. } = review;
    if let Some((id, problem)) = faults.first() {
        return Err(Error::Refused(format!("{id}: {}", problem.message)));
    }
    Identity::ensure(context).await?;
    let change = context.entropy.token();
    let scopes: BTreeSet<_> = entries.iter().filter_map(|entry| Some(entry.manifest.spec.address()?.scope)).collect();
    let known: BTreeSet<_> = records::scopes(context).await?.into_iter().collect();
    let new_scopes: Vec<_> =
        scopes.difference(&known).map(|scope| Write::Put(records::scope_item(scope), Expect::Anything)).collect();
    for writes in new_scopes.chunks(crate::store::MAX_WRITES) {
        context.store.write(writes.to_vec()).await?;
    }

    let checks: Vec<_> =
        entries.iter().map(|entry| entry.manifest.id.clone()).filter(|id| Kind::HEALTH.contains(&id.kind)).collect();
    // Rules come before the clusters that they govern, and each stage before the next: wherever this is cut short, no
    // later stage has a change that an earlier one lacks.
    let mut waves = BTreeMap::<usize, Vec<Entry>>::new();
    for entry in entries {
        let stage = policies.selecting(&entry.manifest.labels).next().map_or(0, |(_, stage)| stage);
        let wave = if entry.manifest.id.kind == Kind::OceanCluster { 1 + stage } else { 0 };
        waves.entry(wave).or_default().push(entry);
    }
    let (mut wake_ups, mut rollouts, mut failure) = (Vec::new(), BTreeSet::<Name>::new(), None);
    for wave in waves.into_values() {
        let mut stored = futures::stream::iter(wave)
            .map(|entry| store(context, entry, &policies, &change))
            .buffer_unordered(WRITES_AT_ONCE);
        while let Some(outcome) = stored.next().await {
            match outcome {
                Ok(Stored { wake_up, rollouts: touched }) => {
                    wake_ups.extend(wake_up);
                    rollouts.extend(touched.into_iter().flatten());
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if failure.is_some() {
            break;
        }
    }
    let invocation = Invocation::begin(context.clone());
    invocation.wake(wake_ups).await?;
    failure.map_or(Ok(()), Err)?;
    for name in rollouts {
        crate::operate::nudge(&invocation, &ResourceId { kind: Kind::RolloutPolicy, name }).await?;
    }
    let checks: Vec<_> =
        checks.chunks(CHECKS_PER_MESSAGE).map(|ids| (Work::Turn(ids.to_vec()), Duration::ZERO)).collect();
    invocation.send(Lane::HealthCheck, checks).await?;
    Ok(change)
}

struct Stored {
    wake_up: Option<WakeUp>,
    /// The rollouts that the resource was in and is in.
    rollouts: [Option<Name>; 2],
}

/// Stores one manifest, against the record as it is now if a worker has written it since the review.
async fn store(context: &Context, entry: Entry, policies: &Policies, change: &str) -> Result<Stored> {
    let Entry { manifest, stored, stale } = entry;
    let mut stored = stored.map(|stored| *stored);
    for _ in 0..MAX_CONFLICTS {
        let before = stored.as_ref().map(|stored| &stored.value);
        let refused = |message: String| Error::Refused(format!("{}: {message}", manifest.id));
        let revised = revise(before, &manifest, policies, change, context.clock.now())
            .map_err(|problem| refused(problem.message))?;
        let mut writes = revised.as_ref().map(|record| companions(context, record, before)).unwrap_or_default();
        let Some(mut record) = revised.or_else(|| before.cloned()) else { break };
        if stale && record.inbox.is_empty() {
            record.ask(Request::Look);
        }
        let done = Stored {
            wake_up: WakeUp::of(&record),
            rollouts: [before.and_then(|before| before.rollout.clone()), record.rollout.clone()],
        };
        if Some(&record) == before {
            return Ok(done);
        }
        writes.push(records::put(&record, Expect::unchanged(stored.as_ref())));
        match context.store.write(writes).await {
            Ok(_) => return Ok(done),
            Err(StoreError::Conflict) => {}
            Err(error) => return Err(error.into()),
        }
        if let Some(address) = record.spec.address()
            && let Some(claimant) = context.store.read::<ResourceId>(records::claim_key(&address)).await?
            && claimant.value != manifest.id
        {
            return Err(refused(format!("{} has just claimed {address}", claimant.value)));
        }
        stored = records::get(context, &manifest.id).await?;
    }
    Err(StoreError::Conflict.into())
}

/// What is written together with a new or revised record: its event, and the claim on its cloud object.
fn companions(context: &Context, record: &Record, before: Option<&Record>) -> Vec<Write> {
    let told = match &record.origin {
        crate::model::Origin::Manifest => format!("generation {} applied", record.generation),
        crate::model::Origin::Rule(rule) => format!("declared by ImportRule/{rule}"),
    };
    let mut writes: Vec<_> = Event::new(context, record, Reason::Applied, told).writes().collect();
    let (address, earlier) = (record.spec.address(), before.and_then(|before| before.spec.address()));
    if address != earlier {
        writes.extend(earlier.map(|earlier| Write::Delete(records::claim_key(&earlier), Expect::Anything)));
        writes.extend(
            address.map(|address| Write::Put(Item::new(records::claim_key(&address), &record.id), Expect::Absent)),
        );
    }
    writes
}

/// Stores one new record together with `extra`, and wakes it. False, with nothing written, if its name or its cloud
/// object is taken or a condition of `extra` does not hold.
pub async fn declare(invocation: &Invocation, mut record: Record, mut extra: Vec<Write>) -> Result<bool> {
    let context = &invocation.context;
    Identity::ensure(context).await?;
    record.ask(Request::Converge);
    extra.extend(companions(context, &record, None));
    extra
        .extend(record.spec.address().map(|address| Write::Put(records::scope_item(&address.scope), Expect::Anything)));
    extra.push(records::put(&record, Expect::Absent));
    match context.store.write(extra).await {
        Ok(_) => invocation.wake(WakeUp::of(&record)).await.map(|()| true),
        Err(StoreError::Conflict) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
