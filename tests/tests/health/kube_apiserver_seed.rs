//! `GardenerSeed` on a real API server, under the shipped roles. The same server stands for each shoot.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::*;
use fleetward_shared::health::{Note, ShootVerdict};
use fleetward_shared::model::Health::*;
use fleetward_tests::cli::eventually;
use fleetward_tests::health::{Cluster, Rig, install_gardener, node, seed_shoot};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{expect, statuses};

const SEED: &str = "GardenerSeed/seed";

struct Seed {
    rig: Rig,
    cluster: Cluster,
    spec: Value,
}

impl Seed {
    async fn start(shoots: &[&str]) -> Result<Self> {
        let (rig, cluster) = (Rig::start().await?, Cluster::start(&["seed", "seed-write-back", "cluster"]).await?);
        install_gardener(&cluster, &["extensions", "resources", "machine"]).await?;
        cluster
            .put_all(shoots.iter().flat_map(|name| seed_shoot(name, &cluster.kubeconfig())).chain([node("a", true)]))
            .await?;
        let spec =
            json!({"kubeconfig": rig.kubeconfig(&cluster.kubeconfig())?, "profile": "azure-2020", "gracePeriod": "0s"});
        assert!(rig.apply(SEED, spec.clone()).await?.opens_gate());
        Ok(Self { rig, cluster, spec })
    }

    /// A shoot's object of this kind or name, as it is when healthy.
    fn object(&self, shoot: &str, which: &str) -> Value {
        let mut objects = seed_shoot(shoot, &self.cluster.kubeconfig()).into_iter();
        objects.find(|object| object["kind"] == which || object["metadata"]["name"] == which).unwrap_or_default()
    }

    async fn edit(&self, shoot: &str, which: &str, edit: impl FnOnce(&mut Value)) -> Result<()> {
        let mut object = self.object(shoot, which);
        edit(&mut object);
        self.cluster.put(&object).await
    }

    async fn delete(&self, shoot: &str, which: &str) -> Result<()> {
        self.cluster.call(Method::DELETE, &self.object(shoot, which)).await.map(drop)
    }

    async fn set(&mut self, field: &str, value: Value) -> Result<()> {
        self.spec[field] = value;
        self.rig.apply(SEED, self.spec.clone()).await.map(drop)
    }

    async fn stored(&self, name: &str) -> Result<ShootVerdict> {
        self.rig.shoots(SEED).await?.into_iter().find(|shoot| shoot.name == name).context("there is no such shoot")
    }

    async fn check(&self, name: &str) -> Result<ShootVerdict> {
        self.rig.check(SEED).await?;
        self.stored(name).await
    }

    /// `Type=Status` of each condition on a shoot's resource.
    async fn written(&self, shoot: &str, kind: &str) -> Result<String> {
        let object = self.cluster.call(Method::GET, &self.object(shoot, kind)).await?;
        let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        Ok(conditions
            .map(|one| format!("{}={}", one["type"], one["status"]).replace('"', ""))
            .collect::<Vec<_>>()
            .join(" "))
    }
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn the_profile_is_followed_through_versions_hibernation_migration_and_deletion() -> Result<()> {
    let mut seed = Seed::start(&["one"]).await?;
    let embed =
        async |seed: &Seed, shoot: Value| seed.edit("one", "Cluster", |cluster| cluster["spec"]["shoot"] = shoot).await;
    seed.delete("one", "csi-driver-controller-disk").await?;
    for (version, health, text) in [
        (json!("1.19.0-gke.100"), Unhealthy, "Deployment one/csi-driver-controller-disk: not found"),
        (json!("next"), Unknown, "\"next\" is not a Kubernetes version"),
        (json!(1.19), Unknown, "is not a Kubernetes version"),
        (json!("1.18.20"), Healthy, ""),
    ] {
        embed(&seed, json!({"spec": {"kubernetes": {"version": version}}})).await?;
        expect(&seed.check("one").await?.verdict, health, text);
    }
    let failed = json!({"lastOperation": {"type": "Reconcile", "state": "Failed"}});
    embed(&seed, json!({"spec": {"kubernetes": {"version": "1.18.0"}}, "status": failed})).await?;
    expect(&seed.check("one").await?.verdict, Unhealthy, "Reconcile is Failed");
    embed(&seed, json!({"spec": "nonsense"})).await?;
    expect(&seed.check("one").await?.verdict, Unknown, "has no readable Shoot");

    seed.edit("one", "cloud-controller-manager", |deployment| deployment["spec"]["replicas"] = json!(0)).await?;
    embed(&seed, json!({"spec": {"hibernation": {"enabled": false}}})).await?;
    expect(&seed.check("one").await?.verdict, Unhealthy, "scaled to 0 replicas");
    embed(&seed, json!({"spec": {"hibernation": {"enabled": true}}})).await?;
    let asleep = seed.check("one").await?;
    expect(&asleep.verdict, Healthy, "Shoot is hibernated");
    assert!(
        asleep.notes == [Note::Hibernated]
            && !asleep.verdict.opens_gate()
            && !seed.rig.verdict(SEED).await?.opens_gate()
    );

    seed.cluster.put_all(seed_shoot("one", &seed.cluster.kubeconfig())).await?;
    seed.set("profile", json!("azure-2026")).await?;
    expect(&seed.stored("one").await?.verdict, Unhealthy, "remedy-controller-azure: not found");
    let opted_out = json!({"azure.provider.extensions.gardener.cloud/disable-remedy-controller": "true"});
    embed(&seed, json!({"metadata": {"annotations": opted_out}})).await?;
    assert!(seed.check("one").await?.verdict.opens_gate());

    seed.edit("one", "ControlPlane", |plane| plane["spec"]["purpose"] = json!("exposure")).await?;
    assert_eq!(statuses(&seed.check("one").await?.verdict), "EveryNodeReady=True");
    let migrate = json!({"gardener.cloud/operation": "migrate"});
    seed.edit("one", "Worker", |worker| worker["metadata"]["annotations"] = migrate).await?;
    seed.set("writeBack", json!(true)).await?;
    expect(&seed.stored("one").await?.verdict, Unknown, "not checked while migrating");
    seed.edit("one", "Worker", |worker| {
        worker["metadata"]["finalizers"] = json!(["example.com/hold"]);
        worker["status"] = json!({"lastOperation": {"type": "Migrate", "state": "Succeeded"}});
    })
    .await?;
    assert_eq!(seed.check("one").await?.notes, [Note::Migrating]);
    seed.delete("one", "Worker").await?;
    assert_eq!(seed.check("one").await?.notes, [Note::Deleting]);
    assert_eq!(seed.written("one", "Worker").await? + &seed.written("one", "ControlPlane").await?, "");

    seed.edit("one", "ControlPlane", |plane| plane["spec"]["type"] = json!("gcp")).await?;
    seed.set("profile", json!("gcp-2026")).await?;
    assert!(!seed.stored("one").await?.verdict.message.contains("ingress-gce"));
    embed(&seed, json!({"spec": {"networking": {"ipFamilies": ["IPv4", "IPv6"]}}})).await?;
    expect(&seed.check("one").await?.verdict, Unhealthy, "Deployment one/ingress-gce: not found");
    seed.delete("one", "Cluster").await?;
    expect(&seed.check("one").await?.verdict, Unknown, "the Cluster one does not exist");
    seed.delete("one", "ControlPlane").await?;
    expect(&seed.rig.check(SEED).await?, Unknown, "no ControlPlane or Worker of type gcp");
    assert_eq!(seed.rig.shoots(SEED).await?, []);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn a_scale_up_is_timed_and_written_back_beside_other_writers_conditions() -> Result<()> {
    let mut seed = Seed::start(&["one"]).await?;
    assert_eq!(seed.written("one", "Worker").await?, "", "write-back is off by default");
    seed.edit("one", "Worker", |worker| {
        worker["status"] = json!({"conditions": [{"type": "Theirs", "status": "Odd"}]})
    })
    .await?;
    seed.set("writeBack", json!(true)).await?;
    let workers = "Theirs=Odd SystemComponentsHealthy=True ControlPlaneHealthy=True EveryNodeReady=";
    assert_eq!(seed.written("one", "Worker").await?, format!("{workers}True"));
    assert_eq!(seed.written("one", "ControlPlane").await?, "ControlPlaneHealthy=True SystemComponentsHealthy=True");

    let machine = |name: &str, phase: &str| {
        let (metadata, status) =
            (json!({"name": name, "namespace": "one"}), json!({"currentStatus": {"phase": phase}}));
        json!({"apiVersion": "machine.sapcloud.io/v1alpha1", "kind": "Machine", "metadata": metadata, "status": status})
    };
    seed.cluster.put_all([machine("a", "Running"), machine("b", "Pending")]).await?;
    seed.edit("one", "pool", |pool| {
        (pool["spec"]["replicas"], pool["status"]["conditions"][0]["status"]) = (json!(2), json!("False"));
    })
    .await?;
    for (wait, health, status) in
        [(0, Progressing, "Progressing"), (200, Progressing, "Progressing"), (101, Unhealthy, "False")]
    {
        seed.rig.skip(wait);
        expect(&seed.check("one").await?.verdict, health, "PendingMachines: 1 pending, and 1 of 2 nodes are ready");
        assert_eq!(seed.written("one", "Worker").await?, format!("{workers}{status}"));
    }
    assert_eq!(seed.rig.words(Some("one")).await?, ["healthy", "progressing", "unhealthy"]);

    let failed = json!([{"name": "b", "lastOperation": {"description": "Quota of cores exceeded"}}]);
    seed.edit("one", "pool", |pool| pool["status"]["failedMachines"] = failed).await?;
    assert_eq!(seed.check("one").await?.verdict.conditions[2].codes, ["ERR_INFRA_QUOTA_EXCEEDED"]);

    let own = json!([{"resource": "Worker", "condition": "Reachable", "apiServer": true}]);
    seed.set("profile", json!({"providerType": "azure", "checks": own})).await?;
    assert_eq!(seed.written("one", "Worker").await?, "Theirs=Odd Reachable=True");
    assert_eq!(seed.written("one", "ControlPlane").await?, "");

    let Seed { rig, cluster, .. } = seed;
    drop(cluster);
    expect(&rig.check(SEED).await?, Unknown, "no answer");
    expect(&rig.shoots(SEED).await?[0].verdict, Unknown, "no answer");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn a_shoot_that_is_silent_or_whose_kubeconfig_runs_a_command_spoils_only_its_own_nodes_check() -> Result<()> {
    let mut seed = Seed::start(&["a-silent", "b-command", "c-broken"]).await?;
    let silent = std::net::TcpListener::bind("127.0.0.1:0")?;
    let marker = seed.rig.folder.path().join("ran");
    let mut with_command: Value = serde_json::from_str(&seed.cluster.kubeconfig())?;
    with_command["users"][0]["user"] = json!({"exec": {"command": "touch", "args": [marker]}});
    let to_silence = seed.cluster.kubeconfig().replace(seed.cluster.0.address(), &silent.local_addr()?.to_string());
    for (shoot, kubeconfig) in [("a-silent", to_silence), ("b-command", with_command.to_string())] {
        seed.edit(shoot, "Secret", |secret| {
            secret["metadata"]["name"] = json!("gardener-internal");
            secret["data"]["kubeconfig"] = json!(BASE64_STANDARD.encode(kubeconfig));
        })
        .await?;
    }
    seed.delete("c-broken", "extension-worker-mcm-shoot").await?;

    seed.rig.allow(Duration::from_secs(4));
    let meanwhile = async {
        let is_stored = async || seed.stored("c-broken").await.is_ok_and(|shoot| shoot.verdict.health == Unhealthy);
        eventually("the broken shoot is stored", is_stored).await;
        seed.stored("a-silent").await
    };
    let (checked, meanwhile) = tokio::join!(seed.rig.check(SEED), meanwhile);
    assert_eq!(meanwhile?.verdict.health, Healthy, "the others did not wait for the silent one");
    expect(&checked?, Unhealthy, "0 of 3 shoots are healthy: c-broken is unhealthy; a-silent is unknown");
    for (shoot, text) in [("a-silent", "timed out"), ("b-command", "the kubeconfig has exec")] {
        let verdict = seed.stored(shoot).await?.verdict;
        expect(&verdict, Unknown, text);
        assert_eq!(statuses(&verdict), "ControlPlaneHealthy=True SystemComponentsHealthy=True EveryNodeReady=Unknown");
    }
    assert!(!marker.exists());

    seed.set("shootClient", json!("external")).await?;
    expect(&seed.rig.verdict(SEED).await?, Unhealthy, "2 of 3 shoots are healthy");
    Ok(())
}
