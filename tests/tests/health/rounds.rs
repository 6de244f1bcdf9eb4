//! Rounds, timers, freshness and what is stored, on the sandbox's GKE clusters.

use std::time::Duration;

use anyhow::Result;
use fleetward_health_check::HealthCheck;
use fleetward_sandbox::{Cloud, Failure, Fault, Object, PROJECT, ZONE};
use fleetward_shared::function::{Function, Invocation};
use fleetward_shared::health::{forget, stored, verdicts};
use fleetward_shared::metrics::Metric;
use fleetward_shared::model::Health::*;
use fleetward_shared::model::Kind;
use fleetward_shared::queue::{Lane, Message, Work};
use fleetward_shared::records;
use fleetward_shared::store::{Expect, Item, Write};
use fleetward_tests::health::Rig;
use serde_json::{Value, json};

use crate::{expect, statuses};

const WEB: &str = "ClusterHealth/web";
const COREDNS: &str = "deployment/kube-system/coredns";

fn gke(name: &str, mut spec: Value) -> Value {
    spec["gke"] = json!({"project": PROJECT, "location": ZONE, "name": name});
    spec
}

/// A rig with the healthy cluster `web`, checked once.
async fn with_web(spec: Value) -> Result<(Rig, Object)> {
    let (rig, web) = (Rig::start().await?, Object::gke_cluster(PROJECT, ZONE, "web"));
    rig.sandbox.add_gke_cluster(&web);
    assert!(rig.apply(WEB, gke("web", spec)).await?.opens_gate());
    Ok((rig, web))
}

#[tokio::test]
async fn a_cluster_goes_from_healthy_through_progressing_to_unhealthy_and_back() -> Result<()> {
    let (mut rig, web) = with_web(json!({})).await?;
    rig.sandbox.break_part(&web, COREDNS)?;
    for (wait, health) in [(30, Progressing), (25, Progressing), (25, Progressing), (30, Unhealthy)] {
        rig.skip(wait);
        rig.round().await?;
        expect(&rig.verdict(WEB).await?, health, "Deployment kube-system/coredns: 0 of 2 replicas are available");
    }
    let verdict = rig.verdict(WEB).await?;
    assert_eq!(statuses(&verdict), "APIServerAvailable=True EveryNodeReady=True SystemComponentsHealthy=False");
    assert!(verdict.conditions[0].last_transition_time < verdict.conditions[2].last_transition_time);
    rig.sandbox.mend_part(&web, COREDNS)?;
    assert!(rig.check(WEB).await?.opens_gate());
    assert_eq!(rig.words(None).await?, ["healthy", "progressing", "unhealthy", "healthy"]);
    let notifications = rig.context.store.due(rig.context.clock.now()).await?;
    assert_eq!(notifications.len(), 3, "being healthy at first sight is no news");
    assert_eq!(rig.context.metrics.take()[&Metric::ClustersProgressing], 3);
    Ok(())
}

#[tokio::test]
async fn rounds_in_many_processes_at_once_record_one_transition_and_restart_no_timer() -> Result<()> {
    let (mut rig, web) = with_web(json!({})).await?;
    rig.sandbox.break_part(&web, COREDNS)?;
    for (wait, health) in [(0, Progressing), (40, Progressing), (40, Unhealthy)] {
        rig.skip(wait);
        let (invocation, turn) = (Invocation::begin(rig.context.clone()), Work::Turn(vec![rig.record(WEB).await?.id]));
        let processes = [(); 4].map(|()| HealthCheck::default());
        let handled = processes.iter().map(|process| process.handle(&invocation, vec![turn.clone(), turn.clone()]));
        futures::future::join_all(handled).await.into_iter().flatten().collect::<Result<(), _>>()?;
        expect(&rig.verdict(WEB).await?, health, "coredns");
    }
    assert_eq!(rig.words(None).await?, ["healthy", "progressing", "unhealthy"]);
    Ok(())
}

#[tokio::test]
async fn a_round_checks_only_what_is_due_and_an_unchanged_one_writes_only_its_heartbeat() -> Result<()> {
    let (mut rig, _) = with_web(json!({"interval": "1m"})).await?;
    for (wait, checks) in [(0, 0), (30, 0), (22, 1), (0, 0), (1, 0)] {
        rig.skip(wait);
        rig.sandbox.reset_calls();
        rig.usage();
        rig.round().await?;
        assert_eq!(
            (rig.sandbox.counts().calls as usize, rig.usage().items_written),
            (5 * checks, checks),
            "after {wait} s"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_verdict_reads_unknown_after_five_minutes_or_three_intervals_if_longer() -> Result<()> {
    for (interval, limit) in [("30s", 300), ("10m", 1800)] {
        let (mut rig, _) = with_web(json!({"interval": interval})).await?;
        rig.skip(limit - 20);
        let first = rig.check(WEB).await?.since;
        rig.skip(limit - 20);
        assert_eq!((rig.verdict(WEB).await?.health, rig.verdict(WEB).await?.since), (Healthy, first));
        rig.skip(21);
        let stale = rig.verdict(WEB).await?;
        expect(&stale, Unknown, "when it was healthy");
        assert!(!stale.opens_gate() && !statuses(&stale).contains("True"));
        assert!(rig.check(WEB).await?.since > stale.since, "a soak cannot count the gap");
        assert_eq!(rig.words(None).await?, ["healthy", "unknown", "healthy"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_verdict_says_nothing_of_a_later_spec_or_a_later_resource_of_the_same_name() -> Result<()> {
    let (mut rig, _) = with_web(json!({})).await?;
    rig.context.store.write(vec![Write::Delete(records::key(&rig.record(WEB).await?.id), Expect::Anything)]).await?;
    rig.skip(1);
    for name in ["web", "gone"] {
        rig.declare([(WEB.into(), gke(name, json!({})))]).await?;
        let verdict = rig.verdict(WEB).await?;
        assert_eq!((verdict.health, verdict.checked), (Unknown, None));
        rig.round().await?;
    }
    expect(
        &rig.verdict(WEB).await?,
        Unknown,
        "could not find the GKE cluster acme-prod/us-central1-a/gone: GKE answered 404",
    );
    Ok(())
}

#[tokio::test]
async fn a_check_that_uses_up_the_deadline_is_recorded_as_a_timeout() -> Result<()> {
    let (mut rig, _) = with_web(json!({})).await?;
    rig.sandbox.inject(Fault::new(Failure::Hang).cloud(Cloud::Kubernetes));
    rig.allow(Duration::from_millis(300));
    expect(&rig.check(WEB).await?, Unknown, "timed out");
    Ok(())
}

#[tokio::test]
async fn a_failing_page_is_never_read_as_healthy_and_a_real_failure_outranks_it() -> Result<()> {
    let (rig, web) = with_web(json!({"gracePeriod": "0s"})).await?;
    rig.sandbox.edit_gke_cluster(&web, |cluster| cluster.nodes = 501)?;
    for failure in
        [Failure::Status(410), Failure::Truncated, Failure::NotJson, Failure::Body { status: 200, body: "{}".into() }]
    {
        rig.sandbox.clear_faults();
        rig.sandbox.inject(Fault::new(failure).path("/nodes").skip(1));
        expect(&rig.check(WEB).await?, Unknown, "could not list the nodes");
    }
    rig.sandbox.inject(Fault::new(Failure::Denied).path("/statefulsets"));
    rig.sandbox.break_part(&web, COREDNS)?;
    let verdict = rig.check(WEB).await?;
    expect(&verdict, Unhealthy, "could not list the statefulsets in kube-system: the API server answered 403");
    assert_eq!(statuses(&verdict), "APIServerAvailable=True EveryNodeReady=Unknown SystemComponentsHealthy=False");
    Ok(())
}

#[tokio::test]
async fn an_api_server_that_says_it_is_not_ready_fails_after_its_grace() -> Result<()> {
    let (mut rig, web) = with_web(json!({})).await?;
    rig.sandbox.break_part(&web, "apiserver")?;
    expect(&rig.check(WEB).await?, Unknown, "503");
    rig.skip(61);
    expect(&rig.check(WEB).await?, Unhealthy, "APIServerDown");
    Ok(())
}

#[tokio::test]
async fn a_version_gate_skips_its_check_and_an_unreadable_version_does_not_pass_it() -> Result<()> {
    let (rig, web) = with_web(json!({})).await?;
    let checks = json!([{"condition": "Gated", "deployment": "default/absent", "when": ">= 1.19"}]);
    rig.declare([(WEB.into(), gke("web", json!({"checks": checks, "gracePeriod": "0s"})))]).await?;
    for (version, health, text) in [
        ("1.18.20", Healthy, ""),
        ("1.19.0-gke.100", Unhealthy, "Deployment default/absent: not found"),
        ("latest", Unknown, "is not a Kubernetes version"),
    ] {
        rig.sandbox.edit_gke_cluster(&web, |cluster| cluster.version = version.into())?;
        let verdict = rig.check(WEB).await?;
        expect(&verdict, health, text);
        assert_eq!(verdict.conditions.len(), 1, "the conditions of removed checks are gone");
        assert!(!verdict.opens_gate(), "skipping every check is no evidence");
    }
    Ok(())
}

#[tokio::test]
async fn a_resource_that_is_deleted_during_its_first_check_leaves_no_verdict() -> Result<()> {
    let (rig, _) = with_web(json!({})).await?;
    let id = rig.record(WEB).await?.id;
    forget(&rig.context, &id).await?;
    let slow = rig.sandbox.inject(Fault::new(Failure::Delay(Duration::from_millis(500))).path("/readyz"));
    let deleting = async {
        fleetward_tests::cli::eventually("the check is under way", async || rig.sandbox.fault_hits(slow) > 0).await;
        rig.context.store.write(vec![Write::Delete(records::key(&id), Expect::Anything)]).await
    };
    let (checked, deleted) = tokio::join!(rig.handle(Work::Turn(vec![id.clone()])), deleting);
    checked?;
    deleted?;
    assert_eq!(rig.context.store.get(&[stored::key(&id)]).await?, [None]);
    Ok(())
}

#[tokio::test]
async fn a_verdict_of_a_newer_format_is_left_alone_and_fails_no_other() -> Result<()> {
    let (rig, _) = with_web(json!({})).await?;
    rig.declare([("ClusterHealth/odd".into(), gke("web", json!({})))]).await?;
    let newer = Item { format: 99, ..Item::new(stored::key(&rig.record("ClusterHealth/odd").await?.id), &"?") };
    rig.context.store.write(vec![Write::Put(newer.clone(), Expect::Absent)]).await?;
    rig.round().await?;
    expect(&rig.verdict("ClusterHealth/odd").await?, Unknown, "upgrade Fleetward");
    assert_eq!(
        rig.context.store.get(std::slice::from_ref(&newer.key)).await?.remove(0).map(|item| item.value),
        Some(newer)
    );
    Ok(())
}

#[tokio::test]
async fn a_large_fleet_is_spread_over_messages_and_each_resource_is_checked_once() -> Result<()> {
    let rig = Rig::start().await?;
    let spec = json!({"kubeconfig": {"env": "FLEETWARD_NO_SUCH_KUBECONFIG"}});
    let seed = json!({"kubeconfig": spec["kubeconfig"], "profile": "gcp-2026"});
    let seeds = (0..9).map(|n| (format!("GardenerSeed/s{n}"), seed.clone()));
    rig.declare((0..1000).map(|n| (format!("ClusterHealth/c{n}"), spec.clone())).chain(seeds)).await?;
    rig.round().await?;
    let mut loads = vec![rig.context.metrics.take()[&Metric::ClustersUnknown]];
    loop {
        let deliveries = rig.context.queue.receive(Lane::HealthCheck, Duration::ZERO, Duration::from_secs(600)).await?;
        if deliveries.is_empty() {
            break;
        }
        for delivery in deliveries {
            rig.handle(Message::decode(&delivery.body)?.work).await?;
            loads.extend(rig.context.metrics.take().get(&Metric::ClustersUnknown));
        }
    }
    assert!(loads.iter().sum::<u64>() == 1009 && loads.len() > 5 && loads.iter().all(|load| *load < 450), "{loads:?}");
    let records = records::list(&rig.context, Kind::HEALTH).await?;
    for verdict in verdicts(&rig.context, &records.iter().map(|record| &record.value).collect::<Vec<_>>()).await? {
        expect(&verdict, Unknown, "FLEETWARD_NO_SUCH_KUBECONFIG");
    }
    Ok(())
}
