//! Hours of a cluster's life, on an API server whose lists the test sets, reached without a socket.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use fleetward_shared::cloud::{Transport, TransportError};
use fleetward_shared::model::Health::*;
use fleetward_tests::health::{Rig, node};
use http::{Request, Response, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::expect;

const WEB: &str = "ClusterHealth/web";

/// The items of each resource. Any other list is empty.
#[derive(Default)]
struct Lists(Mutex<BTreeMap<&'static str, Value>>);

#[async_trait]
impl Transport for Lists {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, TransportError> {
        let items = self.0.lock().get(request.uri().path().rsplit('/').next().unwrap_or_default()).cloned();
        let (status, body) = match items {
            Some(refusal) if refusal == "refuse" => {
                (StatusCode::FORBIDDEN, json!({"message": request.headers()["authorization"].to_str().ok()}))
            }
            items => (StatusCode::OK, json!({"metadata": {}, "items": items})),
        };
        let mut response = Response::new(body.to_string().into());
        *response.status_mut() = status;
        Ok(response)
    }
}

async fn start() -> Result<(Rig, Arc<Lists>)> {
    let (mut rig, lists) = (Rig::start().await?, Arc::new(Lists::default()));
    rig.route_through(lists.clone());
    let kubeconfig = rig.sandbox.kubeconfig(&fleetward_sandbox::Object::gke_cluster("a", "b", "c"));
    rig.declare([(WEB.into(), json!({"kubeconfig": rig.kubeconfig(&kubeconfig)?}))]).await?;
    Ok((rig, lists))
}

fn daemons(generation: u32, updated: u32, unavailable: u32) -> Value {
    json!([{
        "metadata": {"name": "proxy", "namespace": "kube-system", "generation": generation},
        "spec": {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}}},
        "status": {
            "observedGeneration": generation, "desiredNumberScheduled": 10, "currentNumberScheduled": 10,
            "updatedNumberScheduled": updated, "numberUnavailable": unavailable,
        },
    }])
}

#[tokio::test]
async fn spot_nodes_that_come_and_go_all_day_never_make_a_cluster_unhealthy() -> Result<()> {
    let (mut rig, lists) = start().await?;
    // At every moment two nodes are not ready, each for four minutes, and so are their daemons.
    let leaving = |turn: u32| [turn, turn + 1].map(|n| node(&format!("spot-{n}"), false));
    lists.0.lock().insert("daemonsets", daemons(1, 10, 2));
    for turn in 0..30 {
        lists.0.lock().insert("nodes", json!(leaving(turn)));
        assert_eq!(rig.check(WEB).await?.health, Progressing, "at turn {turn}");
        rig.skip(120);
    }
    rig.skip(120);
    expect(&rig.check(WEB).await?, Unhealthy, "Node spot-29: Ready is False");
    Ok(())
}

#[tokio::test]
async fn a_daemon_that_no_node_explains_fails_after_its_grace() -> Result<()> {
    let (mut rig, lists) = start().await?;
    let mut new = node("new", true);
    new["metadata"]["creationTimestamp"] = json!(rig.context.clock.now());
    lists.0.lock().extend([("nodes", json!([new])), ("daemonsets", daemons(1, 10, 1))]);
    for (wait, health) in [(0, Progressing), (200, Progressing), (101, Progressing), (61, Unhealthy)] {
        rig.skip(wait);
        expect(
            &rig.check(WEB).await?,
            health,
            "DaemonSet kube-system/proxy: 1 of 10 pods are unavailable, and 0 may be",
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_daemon_set_that_rolls_within_its_budget_is_healthy_for_an_hour() -> Result<()> {
    let (mut rig, lists) = start().await?;
    for (wait, generation, health) in [(0, 2, Healthy), (3500, 2, Healthy), (101, 2, Unhealthy), (30, 3, Healthy)] {
        rig.skip(wait);
        lists.0.lock().insert("daemonsets", daemons(generation, 4, 1));
        expect(&rig.check(WEB).await?, health, if health == Unhealthy { "4 of 10 pods are updated" } else { "" });
    }
    Ok(())
}

#[tokio::test]
async fn a_crash_looping_stateful_set_is_not_progressing_for_ever() -> Result<()> {
    let (mut rig, lists) = start().await?;
    for (ready, health) in [(2, Progressing), (1, Progressing), (2, Unhealthy), (0, Unhealthy)] {
        let set = json!({"metadata": {"name": "db"}, "spec": {"replicas": 3}, "status": {"readyReplicas": ready}});
        lists.0.lock().insert("statefulsets", json!([set]));
        expect(&rig.check(WEB).await?, health, &format!("StatefulSet db: {ready} of 3 replicas are ready"));
        rig.skip(35);
    }
    Ok(())
}

#[tokio::test]
async fn a_token_that_the_server_repeats_is_not_stored() -> Result<()> {
    let (rig, lists) = start().await?;
    lists.0.lock().insert("nodes", json!("refuse"));
    expect(&rig.check(WEB).await?, Unknown, "403: Bearer [token]");
    Ok(())
}
