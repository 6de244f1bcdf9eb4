//! `ClusterHealth` on a real API server, under the shipped role.

use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use fleetward_sandbox::{Object, PROJECT, ZONE};
use fleetward_shared::model::Health::*;
use fleetward_tests::health::{Cluster, READER_TOKEN, Rig, deployment, node};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{expect, statuses};

const WEB: &str = "ClusterHealth/web";

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn the_default_checks_and_a_table_follow_the_clusters_objects() -> Result<()> {
    let (rig, cluster) = (Rig::start().await?, Cluster::start(&[]).await?);
    let coredns = |replicas, available| deployment("kube-system/coredns", replicas, available);
    cluster.put_all([node("a", true), coredns(2, true), deployment("default/broken", 1, false)]).await?;
    let mut spec = json!({"kubeconfig": rig.kubeconfig(&cluster.kubeconfig())?, "gracePeriod": "0s"});
    expect(&rig.apply(WEB, spec.clone()).await?, Unknown, "cannot list resource \"nodes\"");
    cluster.grant(&["cluster"]).await?;
    assert!(rig.check(WEB).await?.opens_gate());

    cluster.put_all([node("b", false), coredns(0, true)]).await?;
    let verdict = rig.check(WEB).await?;
    expect(&verdict, Unhealthy, "Node b: Ready is False");
    assert_eq!(statuses(&verdict), "APIServerAvailable=True EveryNodeReady=False SystemComponentsHealthy=True");

    spec["checks"] = json!([{"condition": "Dns", "deployment": "kube-system/coredns", "when": ">= 1.19"}]);
    expect(&rig.apply(WEB, spec).await?, Unhealthy, "Deployment kube-system/coredns: scaled to 0 replicas");
    cluster.put(&coredns(2, true)).await?;
    assert_eq!(statuses(&rig.check(WEB).await?), "Dns=True");
    cluster.call(Method::DELETE, &coredns(2, true)).await?;
    expect(&rig.check(WEB).await?, Unhealthy, "Deployment kube-system/coredns: not found");

    drop(cluster);
    expect(&rig.check(WEB).await?, Unknown, "no answer from the API server");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn it_is_reached_by_gke_name_and_by_a_kubeconfig_with_files_and_a_plugin() -> Result<()> {
    let (rig, cluster) = (Rig::start().await?, Cluster::start(&["cluster"]).await?);
    let web = Object::gke_cluster(PROJECT, ZONE, "web");
    rig.sandbox.add_gke_cluster(&web);
    rig.sandbox.edit_gke_cluster(&web, |facts| facts.endpoint = Some(cluster.0.address().into()))?;
    expect(
        &rig.apply(WEB, json!({"gke": {"project": PROJECT, "location": ZONE, "name": "web"}})).await?,
        Unknown,
        "certificate",
    );
    rig.sandbox.edit_gke_cluster(&web, |facts| facts.ca_pem = Some(cluster.0.ca_pem().into()))?;
    assert!(rig.check(WEB).await?.opens_gate(), "a new authority is picked up");

    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": READER_TOKEN}});
    let script = format!("#!/bin/sh\necho '{credential}'\nexit \"$1\"\n");
    for (name, text) in [("ca.crt", cluster.0.ca_pem()), ("token", READER_TOKEN), ("login", &script)] {
        std::fs::write(rig.folder.path().join(name), text)?;
    }
    std::fs::set_permissions(rig.folder.path().join("login"), PermissionsExt::from_mode(0o700))?;
    let plugin =
        |code: &str| json!({"exec": {"apiVersion": credential["apiVersion"], "command": "./login", "args": [code]}});
    for (user, health, text) in [
        (json!({"tokenFile": "token"}), Healthy, ""),
        (plugin("0"), Healthy, ""),
        (plugin("3"), Unknown, "ended with exit status: 3"),
        (json!({"token": "expired"}), Unknown, "answered 401"),
    ] {
        let mut kubeconfig: Value = serde_json::from_str(&cluster.kubeconfig())?;
        kubeconfig["clusters"][0]["cluster"] = json!({"server": cluster.0.url(), "certificate-authority": "ca.crt"});
        (kubeconfig["users"][0]["user"], kubeconfig["current-context"]) = (user, json!("elsewhere"));
        let spec = json!({"kubeconfig": rig.kubeconfig(&kubeconfig.to_string())?, "context": "testbed"});
        expect(&rig.apply(WEB, spec).await?, health, text);
    }
    assert!(rig.context.store.scan().await?.iter().all(|item| !item.value.body.contains(READER_TOKEN)));
    Ok(())
}
