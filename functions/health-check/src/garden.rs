//! `GardenerGarden`: the status word of each Shoot and Seed, and the labels that show it.

use std::collections::BTreeSet;

use fleetward_shared::Result;
use fleetward_shared::function::Invocation;
use fleetward_shared::health::shoot::{API_VERSIONS, GARDEN_NAMESPACE, Shoot};
use fleetward_shared::health::stored::Judgement;
use fleetward_shared::health::{GardenerGardenSpec, Note};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::json;

use crate::kubernetes::{Api, Clients, Collection, Fault};
use crate::ledger::Ledger;
use crate::summary;

/// What the garden holds.
struct Garden<'a> {
    api: Api<'a>,
    api_version: &'static str,
    shoots: Vec<Shoot>,
    seeds: Vec<Shoot>,
    managed_seeds: Vec<ManagedSeed>,
}

/// Makes the Shoot that it names the Seed of its own name.
#[derive(Deserialize)]
struct ManagedSeed {
    metadata: Named,
    #[serde(default)]
    spec: ManagedSeedSpec,
}

#[derive(Default, Deserialize)]
struct ManagedSeedSpec {
    shoot: Option<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// Judges and stores every Shoot and Seed, and returns the judgement of the garden.
pub async fn judge(
    clients: &Clients,
    invocation: &Invocation,
    spec: &GardenerGardenSpec,
    ledger: &Ledger<'_>,
) -> Result<Judgement> {
    let stored = ledger.shoots().await?;
    let garden = match Garden::read(clients, invocation, spec).await {
        Ok(garden) => garden,
        Err(fault) => return Ok(summary::blind(&fault, ledger.now)),
    };
    let shoots: Vec<_> = garden.shoots.iter().map(|shoot| garden.judge_shoot(shoot, spec, ledger)).collect();
    let seeds: Vec<_> = garden.seeds.iter().map(|seed| garden.judge_seed(seed, ledger)).collect();

    let noting = shoots.iter().chain(&seeds).map(|(name, judgement)| ledger.note_shoot(name, &stored, judgement));
    let noting: Vec<_> = noting.collect();
    join_all(noting).await.into_iter().collect::<Result<()>>()?;
    let names: BTreeSet<_> = shoots.iter().chain(&seeds).map(|(name, _)| name.as_str()).collect();
    ledger.keep_shoots(&stored, |name| names.contains(name)).await?;

    let mut labelling = Vec::new();
    if spec.write_back && !ledger.is_paused() {
        labelling
            .extend(garden.shoots.iter().zip(&shoots).map(|(shoot, (_, judgement))| garden.label(shoot, judgement)));
    }
    let refusals =
        join_all(labelling).await.into_iter().filter_map(|outcome| Some(outcome.err()?.to_string())).collect();
    let shoots = shoots.iter().map(|(name, judgement)| (name.as_str(), judgement)).collect();
    Ok(summary::of(shoots, "the garden has no Shoot", refusals, ledger.now))
}

impl<'a> Garden<'a> {
    async fn read(clients: &Clients, invocation: &'a Invocation, spec: &GardenerGardenSpec) -> Result<Self, Fault> {
        let api = clients.by_reference(invocation, &spec.kubeconfig, spec.context.as_deref()).await?;
        let [mut api_version, of_2019] = API_VERSIONS;
        let shoots = match api.list(&Collection::new(api_version, "Shoot")).await {
            Err(fault) if fault.is_not_found() => {
                api_version = of_2019;
                api.list(&Collection::new(api_version, "Shoot")).await?
            }
            listed => listed?,
        };
        let managed_seeds =
            Collection::new("seedmanagement.gardener.cloud/v1alpha1", "ManagedSeed").within(GARDEN_NAMESPACE);
        let managed_seeds = if_installed(api.list(&managed_seeds).await)?;
        let seeds = if_installed(api.list(&Collection::new(api_version, "Seed")).await)?;
        Ok(Self { api, api_version, shoots, seeds, managed_seeds })
    }

    fn judge_shoot(&self, shoot: &Shoot, spec: &GardenerGardenSpec, ledger: &Ledger) -> (String, Judgement) {
        let (name, namespace) = (&shoot.metadata.name, &shoot.metadata.namespace);
        let mut managed = self.managed_seeds.iter().filter_map(|seed| seed.spec.shoot.as_ref());
        let is_seed =
            shoot.is_annotated_as_seed() || (namespace == GARDEN_NAMESPACE && managed.any(|named| named.name == *name));
        let mut judgement = shoot.judge(ledger.now);
        judgement.notes.extend(shoot.is_ignored(spec.respect_sync_period_overwrite).then_some(Note::Ignored));
        judgement.notes.extend(is_seed.then_some(Note::Seed));
        (format!("{namespace}/{name}"), judgement)
    }

    fn judge_seed(&self, seed: &Shoot, ledger: &Ledger) -> (String, Judgement) {
        let is_managed = self.managed_seeds.iter().any(|managed| managed.metadata.name == seed.metadata.name);
        let mut judgement = seed.judge_as_seed(ledger.now);
        judgement.notes.extend((is_managed || seed.is_owned_by_shoot()).then_some(Note::Shoot));
        // No namespace has a capital letter, so this is never the name of a Shoot.
        (format!("Seed/{}", seed.metadata.name), judgement)
    }

    async fn label(&self, shoot: &Shoot, judgement: &Judgement) -> Result<(), Fault> {
        let (metadata, changes) = (&shoot.metadata, shoot.label_changes(judgement.health));
        if changes.is_empty() {
            return Ok(());
        }
        let patch = json!({"metadata": {"resourceVersion": metadata.resource_version, "labels": changes}});
        self.api
            .patch(&Collection::new(self.api_version, "Shoot").within(&metadata.namespace), &metadata.name, patch)
            .await
    }
}

fn if_installed<T>(listed: Result<Vec<T>, Fault>) -> Result<Vec<T>, Fault> {
    listed.or_else(|fault| if fault.is_not_found() { Ok(Vec::new()) } else { Err(fault) })
}
