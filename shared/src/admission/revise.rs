//! What a manifest makes of the stored record, and whether its change must wait for a rollout. No I/O.

use jiff::Timestamp;

use crate::kinds::rollout_policy::RolloutPolicySpec;
use crate::model::{Kind, Labels, Manifest, Name, Origin, Problem, Record, Request, Spec};
use crate::{Context, Result, records};

/// The rollout policies of a fleet.
#[derive(Clone, Debug, Default)]
pub struct Policies(pub Vec<Record>);

impl Policies {
    /// Those that are stored.
    pub async fn stored(context: &Context) -> Result<Self> {
        Ok(Self(records::list(context, &[Kind::RolloutPolicy]).await?.into_iter().map(|policy| policy.value).collect()))
    }

    /// Each with its spec.
    pub fn iter(&self) -> impl Iterator<Item = (&Record, &RolloutPolicySpec)> {
        self.0.iter().filter_map(|record| {
            if let Spec::RolloutPolicy(spec) = &record.spec { Some((record, &**spec)) } else { None }
        })
    }

    /// Those that select a cluster with `labels`, each with the cluster's stage.
    pub fn selecting<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = (&'a Name, usize)> {
        self.iter().filter_map(|(record, spec)| Some((&record.id.name, spec.stage_of(labels)?)))
    }

    /// The policy whose rollout `cluster` is in, or else the one that selects it.
    pub fn governing(&self, cluster: &Record) -> Option<(&Record, &RolloutPolicySpec)> {
        let name = cluster.rollout.as_ref().or_else(|| self.selecting(&cluster.labels).next().map(|(name, _)| name))?;
        self.iter().find(|(record, _)| record.id.name == *name)
    }
}

/// The record that `manifest` makes of `stored`; none if that is as it stands.
pub(super) fn revise(
    stored: Option<&Record>,
    manifest: &Manifest,
    policies: &Policies,
    change: &str,
    now: Timestamp,
) -> Result<Option<Record>, Problem> {
    let mut record = match stored {
        None => Record::new(manifest.clone(), change, now),
        Some(stored) if stored.is_deleting() => {
            return Err(Problem::at("", "it is being deleted; apply it again once that has ended"));
        }
        Some(stored)
            if (&stored.spec, &stored.labels, &stored.origin)
                == (&manifest.spec, &manifest.labels, &Origin::Manifest) =>
        {
            return Ok(None);
        }
        Some(stored) => {
            keep_fixed_fields(stored, &manifest.spec)?;
            let mut record = Record {
                labels: manifest.labels.clone(),
                generation: stored.generation + 1,
                change: change.to_owned(),
                origin: Origin::Manifest,
                spec: manifest.spec.clone(),
                ..stored.clone()
            };
            hold_for_rollout(&mut record, stored, policies);
            record
        }
    };
    if stored.is_none_or(|stored| stored.in_force() != record.in_force()) {
        record.ask(Request::Converge);
    }
    Ok(Some(record))
}

/// Once there is an object, the fields that name it or that the cloud cannot change stay as they are.
fn keep_fixed_fields(stored: &Record, spec: &Spec) -> Result<(), Problem> {
    let Some((old, new)) = stored.spec.cloud().zip(spec.cloud()).filter(|_| stored.status.has_object()) else {
        return Ok(());
    };
    for ((path, old), (_, new)) in old.fixed().into_iter().zip(new.fixed()) {
        let known = if path == "id" { stored.status.id.as_ref() } else { stored.status.outputs.get(path) };
        if let (Some(old), Some(new)) = (known.map(String::as_str).or(old), new)
            && old.to_lowercase() != new.to_lowercase()
        {
            let remedy = "delete the resource and apply it again";
            return Err(Problem::at(
                path,
                format!("field cannot be changed: {path} (from {old:?} to {new:?}); {remedy}"),
            ));
        }
    }
    Ok(())
}

/// Keeps the spec that is in force if the new one would roll a cluster that a policy selects.
fn hold_for_rollout(record: &mut Record, stored: &Record, policies: &Policies) {
    let status = &stored.status;
    let (Some(new), Some(old), Some(in_force)) = (record.spec.ocean(), stored.spec.ocean(), stored.in_force().ocean())
    else {
        return;
    };
    let policy = policies.selecting(&record.labels).next().map(|(name, _)| name.clone());
    // Nothing rolls if the cluster is yet to be made, or if its nodes have this spec already.
    let differs_from_cloud =
        status.applied.as_ref().and_then(Spec::ocean).is_some_and(|applied| !new.rolls_alike(applied));
    let rolls = differs_from_cloud && new.settings.controls.lifecycle.writes() && new.can_roll_from(in_force, status);
    if policy.is_some() && rolls {
        (record.released, record.rollout) =
            (Some(Spec::OceanCluster(Box::new(new.while_waiting(old, in_force)))), policy);
    } else {
        // A cluster that the rollout has changed, or is about to, stays part of it and is watched until it ends.
        let touched = stored.released.is_none() || status.roll.good.is_some() || differs_from_cloud;
        (record.released, record.rollout) =
            (None, policy.filter(|name| touched && stored.rollout.as_ref() == Some(name)));
        if stored.rollout.is_some() && record.rollout.is_none() && !rolls {
            record.ask(Request::RolloutFinished);
        }
    }
}
