//! Gardener's kinds and objects, as far as the checks read them.

use anyhow::Result;
use base64::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};

use super::server::{Cluster, deployment, object, status};

const EXTENSIONS: &str = "extensions.gardener.cloud/v1alpha1";
const MACHINES: &str = "machine.sapcloud.io/v1alpha1";
const RESOURCES: &str = "resources.gardener.cloud/v1alpha1";

const KINDS: [(&str, &str); 11] = [
    (EXTENSIONS, "ControlPlane"),
    (EXTENSIONS, "Worker"),
    (EXTENSIONS, "Cluster"),
    (RESOURCES, "ManagedResource"),
    (MACHINES, "MachineDeployment"),
    (MACHINES, "Machine"),
    ("core.gardener.cloud/v1beta1", "Shoot"),
    ("core.gardener.cloud/v1beta1", "Seed"),
    ("garden.sapcloud.io/v1beta1", "Shoot"),
    ("garden.sapcloud.io/v1beta1", "Seed"),
    ("seedmanagement.gardener.cloud/v1alpha1", "ManagedSeed"),
];

/// Defines the kinds whose API group begins with one of `groups`, and waits until they are served.
pub async fn install_gardener(cluster: &Cluster, groups: &[&str]) -> Result<()> {
    let mut lists = Vec::new();
    for (api_version, kind) in KINDS.iter().filter(|kind| groups.iter().any(|group| kind.0.starts_with(group))) {
        let ((group, version), plural) = (api_version.split_once('/').unwrap_or_default(), kind.to_lowercase() + "s");
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let spec = json!({
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": if matches!(*kind, "Cluster" | "Seed") { "Cluster" } else { "Namespaced" },
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        });
        let name = format!("{plural}.{group}");
        cluster
            .put(&object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec})))
            .await?;
        lists.push(format!("/apis/{api_version}/{plural}"));
    }
    for list in lists {
        let is_served =
            async || cluster.0.request(Method::GET, &list).send().await.is_ok_and(|reply| reply.status().is_success());
        crate::cli::eventually("a new kind is served", is_served).await;
    }
    Ok(())
}

/// What a seed holds for a shoot of one node that passes `azure-2020`.
pub fn seed_shoot(namespace: &str, kubeconfig: &str) -> Vec<Value> {
    let within = |name: &str| format!("{namespace}/{name}");
    let azure = json!({"spec": {"type": "azure"}});
    let pool = json!({"spec": {"replicas": 1}, "status": status(&["Available"], true)});
    // A comment makes each shoot's kubeconfig its own, and with it the shoot's connection.
    let secret = json!({"data": {"kubeconfig": BASE64_STANDARD.encode(format!("# {namespace}\n{kubeconfig}"))}});
    let shoot = json!({"spec": {"kubernetes": {"version": "1.19.0"}}});
    let mut objects = vec![
        object("v1", "Namespace", namespace, json!({})),
        object(EXTENSIONS, "Cluster", namespace, json!({"spec": {"shoot": shoot}})),
        object(EXTENSIONS, "ControlPlane", &within("control-plane"), azure.clone()),
        object(EXTENSIONS, "Worker", &within("worker"), azure),
        object(MACHINES, "MachineDeployment", &within("pool"), pool),
        object("v1", "Secret", &within("gardener"), secret),
    ];
    let deployments = [
        "cloud-controller-manager",
        "csi-driver-controller-disk",
        "csi-driver-controller-file",
        "csi-snapshot-controller",
        "machine-controller-manager",
    ];
    objects.extend(deployments.map(|name| deployment(&within(name), 1, true)));
    let applied = json!({"status": status(&["ResourcesApplied", "ResourcesHealthy"], true)});
    for name in ["controlplane-shoot", "controlplane-storageclasses", "worker-mcm-shoot"] {
        objects.push(object(RESOURCES, "ManagedResource", &within(&format!("extension-{name}")), applied.clone()));
    }
    objects
}

/// The Shoot `namespace/name` after a successful reconciliation, with today's five conditions.
pub fn garden_shoot(path: &str, healthy: bool) -> Value {
    let types = [
        "APIServerAvailable",
        "ControlPlaneHealthy",
        "ObservabilityComponentsHealthy",
        "EveryNodeReady",
        "SystemComponentsHealthy",
    ];
    let mut status = status(&types, healthy);
    status["lastOperation"] = json!({"type": "Reconcile", "state": "Succeeded"});
    object("core.gardener.cloud/v1beta1", "Shoot", path, json!({"spec": {}, "status": status}))
}
