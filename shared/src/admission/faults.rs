//! Manifest errors that show only beside the other manifests and the store.

use std::collections::{BTreeMap, BTreeSet};

use super::Policies;
use crate::kinds::notifier::MAX_NOTIFIERS;
use crate::model::{Address, Kind, Labels, Manifest, Name, Problem, Record, ResourceId, Spec};
use crate::store::Versioned;
use crate::{Context, Result, records};

/// A manifest error, and the resource that it is in.
pub(super) type Fault = (ResourceId, Problem);

/// Writes the Spot account into a spec that names none, so that a later change of `SPOTINST_ACCOUNT` moves nothing.
pub(super) fn pin_account(context: &Context, manifest: &mut Manifest, stored: Option<&Record>) -> Result<(), Problem> {
    fn account_of(spec: &mut Spec) -> Option<(&'static str, &mut Option<String>)> {
        match spec {
            Spec::OceanCluster(spec) => Some(("account", &mut spec.settings.account)),
            Spec::ImportRule(rule) => Some(("template.account", &mut rule.template.account)),
            _ => None,
        }
    }
    let Some((path, account @ None)) = account_of(&mut manifest.spec) else { return Ok(()) };
    let bound = stored
        .filter(|stored| stored.status.has_object() || !stored.takes_turns() || context.clouds.spot_account.is_none());
    let pinned = bound.and_then(|stored| account_of(&mut stored.spec.clone())?.1.take());
    *account = pinned.or_else(|| context.clouds.spot_account.clone());
    account
        .as_ref()
        .map(drop)
        .ok_or_else(|| Problem::at(path, format!("field is required: {path} (or set SPOTINST_ACCOUNT)")))
}

/// Secret references that the workers could never resolve.
pub(super) fn secrets(context: &Context, manifest: &mut Manifest) -> Vec<Problem> {
    let refused =
        |(path, reference): (&str, &mut _)| Some(Problem::at(path, context.secrets.admit(reference).err()?.0));
    manifest.spec.secrets_mut().into_iter().filter_map(refused).collect()
}

/// Two resources that name one cloud object. `moving` are the manifests whose address the store has yet to learn.
pub(super) async fn claims(context: &Context, moving: Vec<(&ResourceId, Address)>) -> Result<Vec<Fault>> {
    let keys: Vec<_> = moving.iter().map(|(_, address)| records::claim_key(address)).collect();
    let (mut claimed, mut faults) = (BTreeMap::<&Address, ResourceId>::new(), Vec::new());
    for ((id, address), stored) in moving.iter().zip(context.store.get(&keys).await?) {
        let stored = stored.map(|claim| claim.value.decode()).transpose()?;
        let claimant = claimed.entry(address).or_insert_with(|| stored.unwrap_or_else(|| (*id).clone()));
        if claimant != *id {
            let message =
                format!("{claimant} names {address} already, and two resources cannot claim one cloud object");
            faults.push(((*id).clone(), Problem::at("", message)));
        }
    }
    Ok(faults)
}

/// The resources that others refer to, as they will be once the manifests are stored.
struct Fleet<'a> {
    all: BTreeMap<&'a ResourceId, (&'a Labels, &'a Spec)>,
    /// Those of the manifests. Only they can be blamed.
    applied: BTreeSet<&'a ResourceId>,
}

/// Faults in the references between resources, and warnings of them.
pub(super) async fn relations(
    context: &Context,
    manifests: &[&Manifest],
    policies: &Policies,
) -> Result<(Vec<Fault>, Vec<(ResourceId, String)>)> {
    let related = |manifest: &&Manifest| match manifest.id.kind {
        Kind::RolloutPolicy => Some(Kind::OceanCluster),
        kind @ (Kind::ImportRule | Kind::Notifier) => Some(kind),
        _ => None,
    };
    let mut kinds: BTreeSet<_> = manifests.iter().filter_map(related).collect();
    kinds.extend(manifests.iter().any(|manifest| health_ref(&manifest.spec).is_some()).then_some(Kind::ClusterHealth));
    let stored = records::list(context, &Vec::from_iter(kinds)).await?;
    let mut all: BTreeMap<_, _> =
        stored.iter().map(|Versioned { value, .. }| (&value.id, (&value.labels, &value.spec))).collect();
    all.extend(manifests.iter().map(|manifest| (&manifest.id, (&manifest.labels, &manifest.spec))));
    let fleet = Fleet { all, applied: manifests.iter().map(|manifest| &manifest.id).collect() };
    let guards = manifests.iter().filter_map(|manifest| fleet.missing_guard(manifest));
    let rules = manifests.iter().filter_map(|manifest| fleet.crossed_rule(manifest));
    let clusters = fleet.all.iter().filter_map(|(id, (labels, _))| fleet.second_policy(id, labels, policies));
    let faults = guards.chain(rules).chain(clusters).chain(fleet.one_notifier_too_many()).collect();
    Ok((faults, manifests.iter().filter_map(|manifest| fleet.empty_stage(manifest)).collect()))
}

impl Fleet<'_> {
    fn missing_guard(&self, manifest: &Manifest) -> Option<Fault> {
        let (path, name) = health_ref(&manifest.spec)?;
        let exists = self.all.contains_key(&ResourceId { kind: Kind::ClusterHealth, name: name.clone() });
        (!exists).then(|| (manifest.id.clone(), Problem::at(path, format!("there is no ClusterHealth named {name}"))))
    }

    /// Spot's import names no project, so an event from the wrong one would import its namesake.
    fn crossed_rule(&self, manifest: &Manifest) -> Option<Fault> {
        let Spec::ImportRule(rule) = &manifest.spec else { return None };
        let (other, _) = self.all.iter().find(|(_, (_, spec))| {
            matches!(spec, Spec::ImportRule(other)
                if (other.r#match.project == rule.r#match.project) != (other.template.account == rule.template.account))
        })?;
        let message =
            format!("a Spot account stands for one project, and {other} pairs this project or this account otherwise");
        Some((manifest.id.clone(), Problem::at("match.project", message)))
    }

    /// A rule counts as a cluster, since those that it imports have its labels.
    fn second_policy(&self, id: &ResourceId, labels: &Labels, policies: &Policies) -> Option<Fault> {
        let selecting = policies.selecting(labels).filter(|_| matches!(id.kind, Kind::OceanCluster | Kind::ImportRule));
        let mut selecting = selecting.map(|(name, _)| ResourceId { kind: Kind::RolloutPolicy, name: name.clone() });
        let (one, other) = (selecting.next()?, selecting.next()?);
        let culprit = [id, &one, &other].into_iter().find(|culprit| self.applied.contains(culprit))?;
        let message = format!("{id} is selected by both {one} and {other}; a cluster follows one policy");
        Some((culprit.clone(), Problem::at("", message)))
    }

    /// A slip in a canary's selector would let production go first.
    fn empty_stage(&self, manifest: &Manifest) -> Option<(ResourceId, String)> {
        let Spec::RolloutPolicy(policy) = &manifest.spec else { return None };
        let clusters = self.all.iter().filter(|(id, _)| matches!(id.kind, Kind::OceanCluster | Kind::ImportRule));
        let filled: BTreeSet<_> = clusters.filter_map(|(_, (labels, _))| policy.stage_of(labels)).collect();
        let number = 1 + (0..policy.stages.len()).find(|place| !filled.contains(place))?;
        Some((manifest.id.clone(), format!("stage {number} selects no cluster, so rollouts pass over it")))
    }

    fn one_notifier_too_many(&self) -> Option<Fault> {
        let is_notifier = |id: &&&ResourceId| id.kind == Kind::Notifier;
        self.all.keys().filter(is_notifier).nth(MAX_NOTIFIERS)?;
        let culprit = self.applied.iter().rfind(is_notifier)?;
        Some(((*culprit).clone(), Problem::at("", format!("a state can have at most {MAX_NOTIFIERS} notifiers"))))
    }
}

fn health_ref(spec: &Spec) -> Option<(&'static str, &Name)> {
    match spec {
        Spec::OceanCluster(spec) => Some(("healthRef", spec.settings.health_ref.as_ref()?)),
        Spec::ImportRule(rule) => Some(("template.healthRef", rule.template.health_ref.as_ref()?)),
        _ => None,
    }
}
