//! Rolls, rollouts and health, as the commands show them.

use std::time::Duration;

use fleetward_sandbox::{Object, PROJECT, ZONE};
use fleetward_tests::cli::{Cli, eventually};
use serde_json::json;

use crate::{rolls_of, with_fleet};

const COREDNS: &str = "deployment/kube-system/coredns";

fn bigger(manifests: &str) -> String {
    manifests.replace("n2-standard-4", "n2-standard-8")
}

/// A sandbox to which `examples/rollout.yaml` has been applied, with quick checks, and the text that was applied.
async fn with_rings(soak: &str) -> (Cli, String) {
    let cli = Cli::start().await;
    let quick = "    interval: 1s\n    gracePeriod: 0s\n    gke:";
    let rings = cli.example("rollout.yaml").replace("30m", soak).replace("    gke:", quick);
    cli.apply(&rings).await.success();
    (cli, rings)
}

#[tokio::test]
async fn a_rolling_change_is_announced_followed_and_rolls_once() {
    let (cli, fleet) = with_fleet().await;
    cli.write("next.yaml", bigger(&fleet));
    assert_eq!(cli.run("plan -f next.yaml -o json").await.success().json()["changes"][0]["rolls"], true);
    cli.run("apply -f next.yaml --yes").await.success().prints("1 cluster will roll").says("rolling: ");
    cli.run("apply -f next.yaml --yes").await.success();
    assert_eq!(rolls_of(&cli, "web"), 1);
    cli.run("describe OceanCluster/web").await.success().prints("Rolls").prints("RollEnded");
}

#[tokio::test]
async fn a_roll_is_started_for_some_launch_specs_outlives_its_command_and_is_stopped() {
    let (cli, _) = with_fleet().await;
    cli.run("roll web --launch-spec ols-1").await.success();
    let start = cli.sandbox.calls().into_iter().find(|call| call.write && call.path.ends_with("/roll")).unwrap();
    assert_eq!(start.body["roll"]["launchSpecIds"], json!(["ols-1"]));

    cli.sandbox.configure(|settings| settings.roll_time = Duration::from_secs(600));
    let mut rolling = cli.spawn("roll OceanCluster/web");
    rolling.line_with("rolling: ").await;
    rolling.stop("INT").await.exits(130).says("nothing is lost");
    cli.run("sweep --timeout 1s").await.exits(4);
    cli.run("roll web --stop").await.success().prints("stopped");
    let rolls = cli.sandbox.rolls(&Object::ocean_cluster("web"));
    assert_eq!(rolls.iter().map(|roll| &roll["status"]).collect::<Vec<_>>(), ["COMPLETED", "STOPPED"]);
}

#[tokio::test]
async fn apply_does_not_sit_through_a_long_soak_but_says_what_happens_when() {
    let (cli, rings) = with_rings("30m").await;
    let ran = cli.apply(&bigger(&rings)).await.exits(4).prints("stage 1: web").prints("stage 2: api");
    ran.says("OceanCluster/api").says(" until 20").says("for another 30m").says("fleetward serve").says("--wait");
    assert_eq!((rolls_of(&cli, "web"), rolls_of(&cli, "api")), (1, 0));
    cli.run("describe RolloutPolicy/rings").await.success().prints("of 30m").prints("api  waiting");
}

#[tokio::test]
async fn a_halt_fails_the_apply_and_resume_sees_the_rollout_through() {
    let (cli, rings) = with_rings("1s").await;
    let canary = Object::gke_cluster(PROJECT, ZONE, "web");
    cli.sandbox.configure(|settings| settings.roll_time = Duration::from_secs(600));
    cli.write("next.yaml", bigger(&rings));
    let applying = cli.spawn("apply -f next.yaml --yes");
    eventually("the canary rolls", async || rolls_of(&cli, "web") == 1).await;
    cli.sandbox.break_part(&canary, COREDNS).unwrap();
    applying.wait().await.exits(1).says("halted").says("coredns");
    assert_eq!(rolls_of(&cli, "api"), 0);
    assert_eq!(cli.status("OceanCluster/web").await["health"], "unhealthy");

    cli.sandbox.mend_part(&canary, COREDNS).unwrap();
    cli.sandbox.configure(|settings| settings.roll_time = Duration::from_millis(200));
    cli.run("sweep").await.exits(1);
    cli.run("resume RolloutPolicy/rings").await.success();
    assert_eq!(rolls_of(&cli, "api"), 1);
}

#[tokio::test]
async fn sweep_takes_a_fresh_verdict_and_only_force_rolls_an_unhealthy_cluster() {
    let cli = Cli::start().await;
    let rings = cli.example("rollout.yaml").replace("    gke:", "    gracePeriod: 0s\n    gke:");
    cli.apply(&rings).await.success();
    cli.sandbox.break_part(&Object::gke_cluster(PROJECT, ZONE, "api"), COREDNS).unwrap();
    cli.run("sweep").await.success();
    let items = cli.run("get clusterhealth -o json").await.success().json()["items"].take();
    assert_eq!((&items[0]["metadata"]["name"], &items[0]["status"]["health"]), (&json!("api"), &json!("unhealthy")));
    cli.run("describe ClusterHealth/api").await.success().prints("SystemComponentsHealthy");

    cli.run("roll api").await.exits(1).says("unhealthy");
    assert_eq!(rolls_of(&cli, "api"), 0);
    cli.run("roll api --force").await.success();
    assert_eq!(rolls_of(&cli, "api"), 1);
}

#[tokio::test]
async fn a_health_check_is_deleted_only_together_with_the_cluster_that_it_guards() {
    let (cli, rings) = with_rings("30m").await;
    cli.run("delete ClusterHealth/web --yes").await.exits(1).says("OceanCluster/web names it as healthRef");
    cli.write("rings.yaml", rings);
    cli.run("delete -f rings.yaml --yes").await.success().says("5 resources deleted");
    assert_eq!(cli.run("get -o json").await.success().json(), json!({"items": []}));
}
