//! `GardenerGarden` on a real API server, under the shipped roles.

use anyhow::Result;
use fleetward_shared::model::Health::*;
use fleetward_tests::cli::Cli;
use fleetward_tests::health::{Cluster, Rig, garden_shoot, install_gardener};
use fleetward_tests::testbed;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{expect, statuses};

const GARDEN: &str = "GardenerGarden/garden";

async fn lines(rig: &Rig) -> Result<Vec<String>> {
    let shoots = rig.shoots(GARDEN).await?;
    Ok(shoots.iter().map(|shoot| format!("{} {} {:?}", shoot.name, shoot.verdict.health, shoot.notes)).collect())
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn a_garden_of_2019_and_one_of_today_give_words_notes_and_labels() -> Result<()> {
    let (mut rig, cluster) = (Rig::start().await?, Cluster::start(&["garden"]).await?);
    let mut spec = json!({"kubeconfig": rig.kubeconfig(&cluster.kubeconfig())?, "respectSyncPeriodOverwrite": true});
    expect(&rig.apply(GARDEN, spec.clone()).await?, Unknown, "could not list the shoots: the API server answered 404");

    let of_2019 = "garden.sapcloud.io/v1beta1";
    install_gardener(&cluster, &["garden.sapcloud"]).await?;
    let mut old = garden_shoot("garden/old", true);
    old["apiVersion"] = json!(of_2019);
    old["metadata"]["annotations"] =
        json!({"shoot.garden.sapcloud.io/ignore": "", "shoot.garden.sapcloud.io/use-as-seed": "true"});
    old["status"]["lastOperation"]["state"] = json!("Failed");
    let owner = json!({"apiVersion": of_2019, "kind": "Shoot", "name": "old", "uid": "1"});
    let seed = json!({"apiVersion": of_2019, "kind": "Seed", "metadata": {"name": "old", "ownerReferences": [owner]}});
    cluster
        .put_all([json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "garden"}}), old, seed])
        .await?;
    expect(&rig.check(GARDEN).await?, Unhealthy, "0 of 1 shoots are healthy: garden/old is unhealthy");
    assert_eq!(lines(&rig).await?, ["garden/old unhealthy [Failed, Ignored, Seed]", "Seed/old unknown [Shoot]"]);

    install_gardener(&cluster, &["core", "seedmanagement"]).await?;
    let managed = json!({
        "apiVersion": "seedmanagement.gardener.cloud/v1alpha1", "kind": "ManagedSeed",
        "metadata": {"name": "eu", "namespace": "garden"}, "spec": {"shoot": {"name": "host"}},
    });
    let ready = json!({"conditions": [{"type": "GardenletReady", "status": "True"}]});
    let seed = json!({"apiVersion": "core.gardener.cloud/v1beta1", "kind": "Seed", "metadata": {"name": "eu"}, "status": ready});
    let mut sick = garden_shoot("default/host", false);
    sick["metadata"]["labels"] = json!({"team": "a"});
    cluster.put_all([managed, seed, garden_shoot("garden/host", true), sick.clone()]).await?;
    rig.check(GARDEN).await?;
    assert_eq!(
        lines(&rig).await?,
        ["default/host unhealthy []", "Seed/eu healthy [Shoot]", "garden/host healthy [Seed]"]
    );

    let labels = async |shoot: &Value| {
        cluster.call(Method::GET, shoot).await.map(|mut shoot| shoot["metadata"]["labels"].take())
    };
    spec["writeBack"] = json!(true);
    assert_eq!(statuses(&rig.apply(GARDEN, spec).await?), "ShootsHealthy=False WrittenBack=False");
    assert_eq!(labels(&sick).await?, json!({"team": "a"}));
    cluster.grant(&["garden-write-back"]).await?;
    assert_eq!(statuses(&rig.check(GARDEN).await?), "ShootsHealthy=False");
    let marked =
        json!({"team": "a", "shoot.gardener.cloud/status": "unhealthy", "shoot.garden.sapcloud.io/unhealthy": "true"});
    assert_eq!(labels(&sick).await?, marked);
    sick["status"] = garden_shoot("", true)["status"].take();
    cluster.put(&sick).await?;
    expect(&rig.check(GARDEN).await?, Healthy, "2 of 2 shoots are healthy");
    assert_eq!(labels(&sick).await?, json!({"team": "a", "shoot.gardener.cloud/status": "healthy"}));
    assert_eq!(rig.words(Some("default/host")).await?, ["unhealthy", "healthy"]);

    let patches = cluster.requests(&["PATCH"]).await?;
    rig.usage();
    rig.check(GARDEN).await?;
    assert_eq!((cluster.requests(&["PATCH"]).await?["shoots"], rig.usage().items_written), (patches["shoots"], 1));

    rig.skip(301);
    assert!(lines(&rig).await?.iter().all(|line| line.contains(" unknown ")), "shoots go stale with their garden");
    fleetward_shared::health::forget(&rig.context, &rig.record(GARDEN).await?.id).await?;
    assert_eq!(lines(&rig).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn the_commands_show_each_shoot_and_agree_with_check_on_a_dump_of_kubectl() -> Result<()> {
    let (cli, cluster) = (Cli::start().await, Cluster::start(&["garden"]).await?);
    install_gardener(&cluster, &["core"]).await?;
    cluster.put_all([garden_shoot("default/sick", false), garden_shoot("default/well", true)]).await?;
    cli.write("garden.kubeconfig", cluster.kubeconfig());
    let spec = "spec: {kubeconfig: {file: garden.kubeconfig}}";
    cli.apply(&format!("{{apiVersion: fleetward/v1, kind: GardenerGarden, metadata: {{name: garden}}, {spec}}}"))
        .await
        .success();
    assert_eq!(cli.status(GARDEN).await["health"], "unhealthy");
    cli.run(&format!("get {GARDEN}")).await.success().prints("default/well");
    cli.run(&format!("describe {GARDEN}")).await.success().prints("default/well").prints("APIServerAvailable is False");

    cli.write("dump.yaml", testbed::output(cluster.0.kubectl()?.args(["get", "shoots", "-o", "yaml"])).await?);
    let items = cli.run("check -f dump.yaml -o json").await.success().json()["items"].take();
    assert_eq!([&items[0]["health"], &items[1]["health"]], ["unhealthy", "healthy"]);

    cli.run(&format!("delete {GARDEN} --yes")).await.success();
    let state = fleetward_shared::connect::embedded_read_only(&cli.path("fleetward.db")).await?;
    let is_verdict = |partition: &str| partition.starts_with("shoots#") || partition.starts_with("verdicts#");
    assert!(!state.store.scan().await?.iter().any(|item| is_verdict(&item.value.key.partition)));
    Ok(())
}
