//! `ClusterHealth`: fetches what each check of one cluster looks at, and hands it to the rules.

use std::time::Duration;

use fleetward_shared::function::Invocation;
use fleetward_shared::health::ClusterHealthSpec;
use fleetward_shared::health::conditions::aggregate;
use fleetward_shared::health::finding::{Finding, Trouble};
use fleetward_shared::health::grace::{Grace, Graded, Timers};
use fleetward_shared::health::objects::{Object, ObjectKind};
use fleetward_shared::health::rules::{self, Need};
use fleetward_shared::health::stored::Judgement;
use fleetward_shared::health::table::{Check, Target};
use fleetward_shared::model::Health;
use jiff::Timestamp;

use crate::kubernetes::{Api, Clients, Collection, Fault};
use crate::ledger::Ledger;

/// Makes every check of the cluster, one after another, so that a cluster takes one connection.
pub async fn judge(
    clients: &Clients,
    invocation: &Invocation,
    spec: &ClusterHealthSpec,
    ledger: &Ledger<'_>,
) -> Judgement {
    let checks = spec.checks.as_deref().unwrap_or(Check::defaults());
    let none = Timers::default();
    let mut grace =
        Grace::new(ledger.earlier().map_or(&none, |earlier| &earlier.timers), spec.grace_period, ledger.now);
    let mut order: Vec<_> =
        checks.iter().enumerate().filter_map(|(place, check)| Some((place, check.target()?))).collect();
    // What the nodes are doing bears on how DaemonSets are judged.
    order.sort_by_key(|(_, target)| !matches!(target, Target::ApiServer | Target::Nodes));

    let (mut graded, mut skipped) = (vec![Vec::new(); checks.len()], 0);
    let looking = async {
        let api = match (&spec.kubeconfig, &spec.gke) {
            (Some(kubeconfig), _) => clients.by_reference(invocation, kubeconfig, spec.context.as_deref()).await,
            (_, Some(gke)) => clients.by_gke_name(invocation, gke).await,
            _ => Err(Fault::new("the spec names no cluster")),
        };
        let version = match &api {
            Ok(api) if checks.iter().any(|check| check.when.is_some()) => api.version().await,
            _ => Ok(String::new()),
        };
        let mut in_flux = 0;
        for (place, target) in order {
            let check = &checks[place];
            let applies = match (&api, &version) {
                (Err(fault), _) => Err(fault.to_string()),
                (_, Err(fault)) if check.when.is_some() => Err(fault.to_string()),
                (Ok(api), version) => {
                    check.applies_to(version.as_deref().unwrap_or_default()).map(|yes| yes.then_some(api))
                }
            };
            graded[place] = match applies {
                Ok(Some(api)) if target == Target::Nodes => {
                    let nodes;
                    (nodes, in_flux) = grade_nodes(api, &mut grace, ledger.now).await;
                    nodes
                }
                Ok(Some(api)) => grace.grade(target, look(api, target, in_flux).await),
                Ok(None) => {
                    skipped += 1;
                    Vec::new()
                }
                Err(cause) => grace.grade(target, Finding::unchecked(cause)),
            };
        }
    };
    clients.in_turn(looking).await;

    let counted = checks.iter().zip(&graded).map(|(check, graded)| (check.condition.as_str(), &graded[..]));
    Judgement {
        timers: grace.finish(),
        presumed: skipped == checks.len(),
        ..Judgement::of(aggregate(counted, ledger.now))
    }
}

/// What is amiss with `target` in the cluster behind `api`.
pub async fn look(api: &Api<'_>, target: Target<'_>, nodes_in_flux: usize) -> Vec<Finding> {
    let mut findings = Vec::new();
    match target {
        Target::ApiServer => match api.readiness().await {
            Ok(()) => {}
            Err(fault) if fault.status.is_some_and(|status| status >= 500) => {
                findings.push(Finding::new("", Trouble::Failing, format!("APIServerDown: {fault}")));
            }
            // Silence may as well be our own network, so it is no evidence against the cluster.
            Err(fault) => findings = Finding::unchecked(fault),
        },
        Target::Nodes => findings = all_found(ObjectKind::Node, &api.list(&ObjectKind::Node.into()).await, 0),
        Target::Workloads(namespace) => {
            for kind in [ObjectKind::Deployment, ObjectKind::StatefulSet, ObjectKind::DaemonSet] {
                findings.extend(all_found(
                    kind,
                    &api.list(&Collection::from(kind).within(namespace)).await,
                    nodes_in_flux,
                ));
            }
        }
        Target::Object(kind, namespace, name) => {
            let namespace = namespace.unwrap_or_default();
            findings = match api.get(&Collection::from(kind).within(namespace), name).await {
                Ok(Some(object)) => rules::judge(kind, &object, Need::Required, nodes_in_flux),
                Ok(None) => rules::missing(kind, namespace, name),
                Err(fault) => Finding::unchecked(fault),
            };
        }
    }
    findings
}

/// Grades every node, and counts those that are within their grace, for being new or for failing.
async fn grade_nodes(api: &Api<'_>, grace: &mut Grace<'_>, now: Timestamp) -> (Vec<Graded>, usize) {
    let nodes = api.list(&ObjectKind::Node.into()).await;
    let graded = grace.grade(Target::Nodes, all_found(ObjectKind::Node, &nodes, 0));
    let age = |node: &Object| match node.metadata.creation_timestamp.parse() {
        Ok(created) => now.duration_since(created).unsigned_abs(),
        Err(_) => Duration::MAX,
    };
    let new = nodes.iter().flatten().filter(|node| node.is("Ready") && age(node) < grace.period(Target::Nodes)).count();
    let failing = graded.iter().filter(|graded| graded.health == Health::Progressing).count();
    (graded, new + failing)
}

fn all_found(kind: ObjectKind, objects: &Result<Vec<Object>, Fault>, nodes_in_flux: usize) -> Vec<Finding> {
    match objects {
        Ok(objects) => {
            objects.iter().flat_map(|object| rules::judge(kind, object, Need::Found, nodes_in_flux)).collect()
        }
        Err(fault) => Finding::unchecked(fault),
    }
}
