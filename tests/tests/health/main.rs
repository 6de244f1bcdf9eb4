//! Cluster health, from the function's messages to the verdicts that everyone reads.

mod connections;
mod kube_apiserver_cluster;
mod kube_apiserver_garden;
mod kube_apiserver_seed;
mod offline;
mod rounds;
mod scale;
mod scripted;

use fleetward_shared::health::Verdict;
use fleetward_shared::model::Health;

#[track_caller]
fn expect(verdict: &Verdict, health: Health, text: &str) {
    assert!(verdict.health == health && verdict.message.contains(text), "not {health} with {text:?}: {verdict:#?}");
}

/// `Type=Status` of each condition.
fn statuses(verdict: &Verdict) -> String {
    let each = verdict.conditions.iter().map(|condition| format!("{}={}", condition.r#type, condition.status));
    each.collect::<Vec<_>>().join(" ")
}
