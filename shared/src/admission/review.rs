//! What applying some manifests would do. It writes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;

use super::change::{Change, change, warning};
use super::faults;
use super::preview::{RolloutPreview, preview};
use super::revise::{Policies, revise};
use crate::cloud::Class;
use crate::engine::{Action, Observed, backoff, observe_scope, plan};
use crate::function::Invocation;
use crate::model::{Kind, Manifest, Problem, Record, ResourceId, Scope};
use crate::records::{self, Identity};
use crate::store::Versioned;
use crate::{Context, Result};

/// How many scopes are read at once.
const SCOPES_AT_ONCE: usize = 64;

/// How often a read that failed in passing is tried.
const TRIES: u32 = 4;

/// What applying some manifests would do.
#[derive(Debug, Default)]
pub struct Review {
    /// Manifest errors. If there are any, nothing may be stored, and the rest is empty.
    pub faults: Vec<(ResourceId, Problem)>,
    /// What differs, in the order of the manifests.
    pub changes: Vec<Change>,
    /// The order in which the changes that wait will be released.
    pub rollouts: Vec<RolloutPreview>,
    /// What the user should know, though it changes nothing.
    pub warnings: Vec<(ResourceId, String)>,
    /// Every resource of the manifests.
    pub ids: Vec<ResourceId>,
    pub(super) entries: Vec<Entry>,
    pub(super) policies: Policies,
}

/// One manifest, and the record that it was reviewed against.
#[derive(Debug)]
pub(super) struct Entry {
    pub manifest: Manifest,
    pub stored: Option<Box<Versioned<Record>>>,
    /// Whether it needs a turn even if the manifest changes nothing.
    pub stale: bool,
}

/// Reviews `manifests`, each of which has passed [`crate::model::Spec::complete`].
pub async fn review(context: &Arc<Context>, manifests: Vec<Manifest>) -> Result<Review> {
    let ids: Vec<_> = manifests.iter().map(|manifest| manifest.id.clone()).collect();
    let (owner, stored, mut policies) = futures::try_join!(
        Identity::of_active_store(context),
        records::get_each(context, &ids),
        Policies::stored(context)
    )?;
    let now = context.clock.now();
    for manifest in manifests.iter().filter(|manifest| manifest.id.kind == Kind::RolloutPolicy) {
        policies.0.retain(|policy| policy.id != manifest.id);
        policies.0.push(Record::new(manifest.clone(), "", now));
    }
    let mut review = Review { ids, policies, ..Review::default() };
    let mut revised = Vec::new();
    for (mut manifest, stored) in manifests.into_iter().zip(stored) {
        let stored = stored?.map(Box::new);
        let before = stored.as_ref().map(|stored| &stored.value);
        let mut problems = faults::secrets(context, &mut manifest);
        let pinned = faults::pin_account(context, &mut manifest, before);
        let record = pinned.and_then(|()| revise(before, &manifest, &review.policies, "", now));
        revised.push(record.map_err(|problem| problems.push(problem)).ok().flatten().map(Box::new));
        review.faults.extend(problems.into_iter().map(|problem| (manifest.id.clone(), problem)));
        review.entries.push(Entry { manifest, stored, stale: false });
    }
    let moving = review.entries.iter().filter_map(|Entry { manifest, stored, .. }| {
        let claimed = stored.as_ref().and_then(|stored| stored.value.spec.address());
        manifest
            .spec
            .address()
            .filter(|address| Some(address) != claimed.as_ref())
            .map(|address| (&manifest.id, address))
    });
    let manifests: Vec<_> = review.entries.iter().map(|entry| &entry.manifest).collect();
    let (claims, (relations, warnings)) = futures::try_join!(
        faults::claims(context, moving.collect()),
        faults::relations(context, &manifests, &review.policies)
    )?;
    review.faults.extend(claims.into_iter().chain(relations));
    if !review.faults.is_empty() {
        return Ok(Review { faults: review.faults, ..Review::default() });
    }
    review.warnings = warnings;
    review.compare_with_clouds(context, revised, &owner.unwrap_or_default()).await;
    Ok(review)
}

impl Review {
    async fn compare_with_clouds(
        &mut self,
        context: &Arc<Context>,
        mut revised: Vec<Option<Box<Record>>>,
        owner: &str,
    ) {
        let now = context.clock.now();
        let mut waiting = Vec::new();
        let edited: Vec<_> = revised.iter().map(Option::is_some).collect();
        for (entry, revised) in self.entries.iter().zip(&mut revised) {
            if revised.is_none() {
                *revised = entry
                    .stored
                    .as_ref()
                    .filter(|stored| stored.value.released.is_some())
                    .map(|stored| Box::new(stored.value.clone()));
            }
            if let Some(record) = revised {
                // A rollback keeps to no order of stages.
                let in_order = record.released.is_some() && !record.is_waiting_to_roll_back();
                waiting.extend(in_order.then(|| Record::clone(record)));
                // The plan is of the desired spec, whenever its turn comes, and as a worker will take it in.
                record.released = None;
                std::mem::take(&mut record.inbox).into_iter().for_each(|request| record.status.take_in(request, now));
            }
        }
        let after = |place: usize| {
            revised[place].as_deref().or(self.entries[place].stored.as_ref().map(|stored| &stored.value))
        };
        let mut scopes = BTreeMap::<Option<Scope>, Vec<(usize, &Record)>>::new();
        for (place, record) in (0..self.entries.len()).filter_map(|place| Some((place, after(place)?))) {
            scopes.entry(record.spec.address().map(|address| address.scope)).or_default().push((place, record));
        }
        let (entries, edited, policies) = (&self.entries, &edited, &self.policies);
        let judging = scopes.values().map(|members| async move {
            let observed =
                observe_patiently(context, &members.iter().map(|(_, record)| *record).collect::<Vec<_>>()).await;
            let judge = |((place, record), observed): ((usize, &Record), Observed)| {
                let before = entries[place].stored.as_ref().map(|stored| &stored.value);
                let plan = record.spec.cloud().map(|_| plan(record, &observed, owner, context.settings.settling));
                let stale = plan.as_ref().zip(record.spec.cloud()).is_some_and(|(plan, spec)| {
                    matches!(plan.action, Action::Unseen(_)) || plan.would_change(spec, &record.status)
                });
                let warning = warning(before, record, plan.as_ref(), policies);
                (place, stale, change(before, record, edited[place], plan), warning)
            };
            members.iter().copied().zip(observed).map(judge).collect::<Vec<_>>()
        });
        let judging: Vec<_> = judging.collect();
        let mut judged: Vec<_> = futures::stream::iter(judging).buffer_unordered(SCOPES_AT_ONCE).concat().await;
        judged.sort_unstable_by_key(|(place, ..)| *place);
        for (place, stale, change, warning) in judged {
            self.entries[place].stale = stale;
            self.changes.extend(change);
            self.warnings.extend(warning.map(|warning| (self.ids[place].clone(), warning)));
        }
        self.rollouts =
            self.policies.iter().filter_map(|(policy, spec)| preview(&policy.id.name, spec, &waiting, now)).collect();
    }
}

/// Observes a scope, sitting out throttling and a few passing failures.
async fn observe_patiently(context: &Arc<Context>, records: &[&Record]) -> Vec<Observed> {
    let mut observed = observe_scope(&Invocation::begin(context.clone()), records).await;
    for tries in 1..TRIES {
        let wait = |observed: &Observed| match observed.objects.as_ref().err()?.class {
            Class::Throttled(until) => Some(context.clock.until(until)),
            Class::Retry => Some(backoff(tries)),
            _ => None,
        };
        let Some(longest) = observed.iter().filter_map(wait).max() else { break };
        tracing::info!(seconds = longest.as_secs(), "a cloud could not be read; trying again");
        let failed: Vec<_> = (0..records.len()).filter(|place| wait(&observed[*place]).is_some()).collect();
        tokio::time::sleep(longest).await;
        let again: Vec<_> = failed.iter().map(|place| records[*place]).collect();
        for (place, again) in failed.into_iter().zip(observe_scope(&Invocation::begin(context.clone()), &again).await) {
            observed[place] = again;
        }
    }
    observed
}
