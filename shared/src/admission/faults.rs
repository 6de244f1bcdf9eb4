//! Manifest errors that show only beside the other manifests and the store.

use std::collections::{BTreeMap, BTreeSet};

use super::Policies;
use crate::model::{Address, Kind, Manifest, Problem, Record, ResourceId, Spec};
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

/// References between resources, as they will be once `manifests` are stored.
pub(super) async fn relations(context: &Context, manifests: &[&Manifest], policies: &Policies) -> Result<Vec<Fault>> {
    let has = |kind| manifests.iter().any(|manifest| manifest.id.kind == kind);
    let guarded = manifests.iter().any(|manifest| health_ref(&manifest.spec).is_some());
    let wanted = [
        (Kind::OceanCluster, has(Kind::RolloutPolicy)),
        (Kind::ImportRule, has(Kind::ImportRule)),
        (Kind::ClusterHealth, guarded),
    ];
    let stored = records::list(
        context,
        &wanted.into_iter().filter_map(|(kind, needed)| needed.then_some(kind)).collect::<Vec<_>>(),
    )
    .await?;
    let applied: BTreeSet<_> = manifests.iter().map(|manifest| &manifest.id).collect();
    let others = stored.iter().map(|stored| &stored.value).filter(|record| !applied.contains(&record.id));
    let all: BTreeMap<_, _> = (others.map(|record| (&record.id, (&record.labels, &record.spec))))
        .chain(manifests.iter().map(|manifest| (&manifest.id, (&manifest.labels, &manifest.spec))))
        .collect();
    let rules: Vec<_> = all
        .iter()
        .filter_map(|(id, (_, spec))| if let Spec::ImportRule(rule) = spec { Some((*id, rule)) } else { None })
        .collect();

    let mut faults = Vec::new();
    for (id, (labels, spec)) in &all {
        if let Some((path, name)) = health_ref(spec).filter(|_| applied.contains(id))
            && !all.contains_key(&ResourceId { kind: Kind::ClusterHealth, name: name.clone() })
        {
            faults.push(((*id).clone(), Problem::at(path, format!("there is no ClusterHealth named {name}"))));
        }
        let selecting: Vec<_> = policies
            .selecting(labels)
            .map(|(name, _)| ResourceId { kind: Kind::RolloutPolicy, name: name.clone() })
            .collect();
        if let [one, other, ..] = &selecting[..]
            && matches!(id.kind, Kind::OceanCluster | Kind::ImportRule)
            && let Some(culprit) = [*id, one, other].into_iter().find(|culprit| applied.contains(culprit))
        {
            faults.push((
                culprit.clone(),
                Problem::at("", format!("{id} is selected by both {one} and {other}; a cluster follows one policy")),
            ));
        }
    }
    for (id, rule) in rules.iter().filter(|(id, _)| applied.contains(id)) {
        // Spot's import names no project, so an event from the wrong one would import its namesake.
        let crossed = |other: &&crate::kinds::import_rule::ImportRuleSpec| {
            (other.r#match.project == rule.r#match.project) != (other.template.account == rule.template.account)
        };
        if let Some((other, _)) = rules.iter().find(|(_, other)| crossed(&&***other)) {
            let message = format!(
                "a Spot account stands for one project, and {other} pairs this project or this account otherwise"
            );
            faults.push(((*id).clone(), Problem::at("match.project", message)));
        }
    }
    Ok(faults)
}

fn health_ref(spec: &Spec) -> Option<(&'static str, &crate::model::Name)> {
    match spec {
        Spec::OceanCluster(spec) => Some(("healthRef", spec.settings.health_ref.as_ref()?)),
        Spec::ImportRule(rule) => Some(("template.healthRef", rule.template.health_ref.as_ref()?)),
        _ => None,
    }
}
