//! `GardenerSeed`: the profile's checks of each shoot, and the conditions that are written back.

mod inventory;

use std::collections::BTreeSet;

use fleetward_shared::Result;
use fleetward_shared::function::Invocation;
use fleetward_shared::health::conditions::{self, aggregate};
use fleetward_shared::health::finding::{Finding, Trouble};
use fleetward_shared::health::grace::{Grace, Graded, Timers};
use fleetward_shared::health::machines::{self, Pool};
use fleetward_shared::health::objects::{Extension, Object, ObjectKind};
use fleetward_shared::health::rules::{self, Need};
use fleetward_shared::health::stored::Judgement;
use fleetward_shared::health::table::{ExtensionKind, SeedCheck, Target};
use fleetward_shared::health::{GardenerSeedSpec, Note};
use fleetward_shared::model::{Condition, Health};
use futures::future::join_all;
use serde_json::json;

use crate::kubernetes::{Api, Clients, Fault};
use crate::ledger::{Ledger, Shoots};
use crate::{cluster, summary};
use inventory::Inventory;

/// One round of one seed.
struct Round<'a> {
    clients: &'a Clients,
    invocation: &'a Invocation,
    spec: &'a GardenerSeedSpec,
    ledger: &'a Ledger<'a>,
    stored: Shoots,
    seed: Inventory<'a>,
}

/// What each check of one shoot came to.
struct Results<'a> {
    rows: Vec<(&'a SeedCheck, Vec<Graded>)>,
    hibernated: bool,
}

/// Judges and stores every shoot, each as soon as it has answered, and returns the judgement of the seed.
pub async fn judge(
    clients: &Clients,
    invocation: &Invocation,
    spec: &GardenerSeedSpec,
    ledger: &Ledger<'_>,
) -> Result<Judgement> {
    let stored = ledger.shoots().await?;
    let reading = async {
        Inventory::read(clients.by_reference(invocation, &spec.kubeconfig, spec.context.as_deref()).await?, spec).await
    };
    let round = match reading.await {
        Ok(seed) => Round { clients, invocation, spec, ledger, stored, seed },
        Err(fault) => return Ok(summary::blind(&fault, ledger.now)),
    };
    let mut namespaces: Vec<_> = round.seed.extensions.keys().map(String::as_str).collect();
    // Shoots that were out of reach last time are likely to be slow, so they start last.
    namespaces
        .sort_by_key(|namespace| round.earlier(namespace).is_some_and(|earlier| earlier.health == Health::Unknown));
    let settling: Vec<_> = namespaces.iter().map(|namespace| round.settle(namespace)).collect();
    let settled = join_all(settling).await.into_iter().collect::<Result<Vec<_>>>()?;
    ledger.keep_shoots(&round.stored, |namespace| round.seed.extensions.contains_key(namespace)).await?;

    let refusals = settled.iter().flat_map(|(_, refusals)| refusals.iter().map(Fault::to_string)).collect();
    let shoots = namespaces.into_iter().zip(&settled).map(|(namespace, (judgement, _))| (namespace, judgement));
    let checked = shoots.filter(|(_, judgement)| !judgement.conditions.is_empty()).collect();
    let if_none = format!("no ControlPlane or Worker of type {} is there to check", spec.profile.table().provider_type);
    Ok(summary::of(checked, &if_none, refusals, ledger.now))
}

impl<'a> Round<'a> {
    fn earlier(&self, namespace: &str) -> Option<&Judgement> {
        self.ledger.judgement_in(self.stored.get(namespace))
    }

    /// Judges one shoot, stores that, and writes it back. Returns the judgement, and the writes that were refused.
    async fn settle(&self, namespace: &str) -> Result<(Judgement, Vec<Fault>)> {
        let extensions = &self.seed.extensions[namespace];
        let active: Vec<_> = extensions.iter().filter(|(_, extension)| extension.exemption().is_none()).collect();
        let kinds: Vec<_> = active.iter().map(|(kind, _)| *kind).collect();
        let (mut judgement, results) = self.clients.in_turn(self.judge(namespace, &kinds)).await;
        if let Some(note) = extensions.iter().find_map(|(_, extension)| extension.exemption()) {
            judgement.notes.push(note);
            if active.is_empty() {
                judgement.message = format!("not checked while {note}");
            }
        }

        let writing = self.spec.write_back && !self.ledger.is_paused();
        let is_present = |(kind, r#type): &&(ExtensionKind, String)| {
            let of_kind = extensions.iter().filter(|extension| extension.0 == *kind);
            of_kind.flat_map(|extension| &extension.1.status.conditions).any(|condition| condition["type"] == *r#type)
        };
        let earlier = self.earlier(namespace).into_iter().flat_map(|earlier| &earlier.written);
        judgement.written = earlier.filter(is_present).cloned().collect();
        if writing {
            judgement.written.extend(results.rows.iter().map(|(row, _)| (row.resource, row.check.condition.clone())));
        }
        // Stored first, so that no condition is written that we could forget is ours.
        self.ledger.note_shoot(namespace, &self.stored, &judgement).await?;

        let mut refusals = Vec::new();
        if writing {
            for (kind, extension) in active {
                let ours = results.conditions(Some(*kind), self.ledger);
                refusals.extend(self.write_back(*kind, extension, &ours, &judgement.written).await.err());
            }
        }
        Ok((judgement, refusals))
    }

    /// Makes the checks of the resources of `kinds`.
    async fn judge(&self, namespace: &str, kinds: &[ExtensionKind]) -> (Judgement, Results<'a>) {
        let (table, shoot, none) = (self.spec.profile.table(), self.seed.shoot(namespace), Timers::default());
        let timers = self.earlier(namespace).map_or(&none, |earlier| &earlier.timers);
        let mut grace = Grace::new(timers, self.spec.grace_period, self.ledger.now);
        let hibernated = shoot.as_ref().is_ok_and(|shoot| shoot.spec.hibernation.enabled);
        let (mut results, mut api) = (Results { rows: Vec::new(), hibernated }, None);
        for row in &table.checks {
            let Some(target) = row.check.target().filter(|_| kinds.contains(&row.resource)) else { continue };
            let mut findings = match shoot.as_ref().map_err(Fault::to_string).and_then(|shoot| shoot.needs(row)) {
                _ if hibernated => Vec::new(),
                Ok(false) => Vec::new(),
                Ok(true) => self.look(namespace, target, &mut api).await.unwrap_or_else(Finding::unchecked),
                Err(cause) => Finding::unchecked(cause),
            };
            for finding in findings.iter_mut().filter(|finding| finding.trouble != Trouble::Unchecked) {
                finding.codes.extend(table.codes(&finding.message));
            }
            results.rows.push((row, grace.grade(target, findings)));
        }

        let conditions = results.conditions(None, self.ledger);
        let by_conditions = conditions::word(&conditions);
        // Gardener's table can overlook conditions, but these are our own evidence: the worse word wins.
        let by_operation = shoot.ok().filter(|_| !conditions.is_empty()).map(|shoot| shoot.word(by_conditions.clone()));
        let word = by_operation.filter(|word| word.0 > by_conditions.0).unwrap_or(by_conditions);
        let judgement = Judgement {
            presumed: hibernated && word.0 == Health::Healthy,
            notes: Vec::from_iter(hibernated.then_some(Note::Hibernated)),
            timers: grace.finish(),
            ..Judgement::new(word, conditions)
        };
        (judgement, results)
    }

    /// What is amiss with `target`. `api` holds the way into the shoot, once a check has needed it.
    async fn look(
        &self,
        namespace: &str,
        target: Target<'a>,
        api: &mut Option<Api<'a>>,
    ) -> Result<Vec<Finding>, Fault> {
        match target {
            Target::Object(kind, None, name) => Ok(match self.seed.object(kind, namespace, name)? {
                Some(object) => rules::judge(kind, object, Need::Required, 0),
                None => rules::missing(kind, namespace, name),
            }),
            Target::Nodes => {
                let deployments = self.seed.machine_deployments(namespace).await?;
                if let Some(failed) = machines::failed(deployments) {
                    return Ok(vec![failed]);
                }
                let nodes: Vec<Object> = self.enter(namespace, api).await?.list(&ObjectKind::Node.into()).await?;
                let pool = Pool::new(deployments, &nodes);
                Ok(pool.judge(if pool.needs_machines() { self.seed.machines(namespace).await? } else { &[] }))
            }
            _ => Ok(cluster::look(self.enter(namespace, api).await?, target, 0).await),
        }
    }

    async fn enter<'s>(&self, namespace: &str, api: &'s mut Option<Api<'a>>) -> Result<&'s Api<'a>, Fault> {
        let entered = match api.take() {
            Some(entered) => entered,
            None => self.clients.by_text(self.invocation, self.seed.kubeconfig(namespace).await?).await?,
        };
        Ok(api.insert(entered))
    }

    async fn write_back(
        &self,
        kind: ExtensionKind,
        extension: &Extension,
        ours: &[Condition],
        written: &BTreeSet<(ExtensionKind, String)>,
    ) -> Result<(), Fault> {
        let retired =
            self.spec.profile.table().retired_worker_conditions.iter().filter(|_| kind == ExtensionKind::Worker);
        let former = written.iter().filter(|written| written.0 == kind).map(|written| &written.1).chain(retired);
        let removed: Vec<_> = former
            .filter(|former| ours.iter().all(|condition| condition.r#type != **former))
            .map(String::as_str)
            .collect();
        let (metadata, present) = (&extension.metadata, &extension.status.conditions);
        let merged = conditions::merge(present, ours, &removed);
        if merged == *present {
            return Ok(());
        }
        // The list is replaced whole, so the version guards what other writers have put in it since.
        let patch =
            json!({"metadata": {"resourceVersion": metadata.resource_version}, "status": {"conditions": merged}});
        let collection = inventory::collection(kind).within(&metadata.namespace);
        self.seed.api.patch(&collection, &format!("{}/status", metadata.name), patch).await
    }
}

impl Results<'_> {
    /// The conditions of one kind of resource, or of the whole shoot.
    fn conditions(&self, of: Option<ExtensionKind>, ledger: &Ledger) -> Vec<Condition> {
        let rows = self.rows.iter().filter(|(row, _)| of.is_none_or(|kind| kind == row.resource));
        let mut conditions =
            aggregate(rows.map(|(row, graded)| (row.check.condition.as_str(), &graded[..])), ledger.now);
        if self.hibernated {
            conditions.iter_mut().for_each(|condition| condition.message = "Shoot is hibernated".into());
        }
        conditions
    }
}
