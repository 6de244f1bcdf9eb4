//! Plan, apply, get, sweep and delete.

use fleetward_sandbox::{Cloud, Failure, Fault, Object, SUBSCRIPTION};
use fleetward_tests::cli::Cli;
use serde_json::json;

use crate::{check, checks, creations, with_fleet};

#[tokio::test]
async fn a_plan_shows_every_field_and_leaves_no_trace() {
    let cli = Cli::start().await;
    cli.example("fleet.yaml");
    cli.run("plan -f fleet.yaml")
        .await
        .success()
        .prints("+ GceHealthCheck/api")
        .prints("port: 443")
        .prints("4 to create");
    cli.run("plan -f fleet.yaml -o markdown --exit-code").await.exits(3).prints("| `port` | `(none)` | `443` |");
    cli.run("plan -f fleet.yaml -o yaml").await.success().prints("action: create");
    assert_eq!(cli.run("get -o json").await.success().json(), json!({"items": []}));
    for command in ["get", "events"] {
        cli.run(command).await.success();
    }
    cli.run("sweep").await.exits(1).says("fleetward.db does not exist");
    cli.run("delete GceHealthCheck/api --yes").await.exits(1).says("does not exist");
    cli.run("apply -f fleet.yaml").await.exits(1).says("--yes");
    assert_eq!(cli.sandbox.counts().writes, 0);
    assert_eq!(cli.shell("ls -A").await.stdout, "fleet.yaml\n");
}

#[tokio::test]
async fn the_example_fleet_converges_and_then_nothing_is_written() {
    let (cli, _) = with_fleet().await;
    assert_eq!(creations(&cli), 4);
    let (api, web) = (cli.status("gcehealthcheck/api").await, cli.status("OceanCluster/web").await);
    assert_eq!(api["phase"], "Ready");
    assert_eq!(api["selfLink"], cli.sandbox.get(&check("api")).unwrap()["selfLink"]);
    let ocean = cli.sandbox.get(&Object::ocean_cluster("web")).unwrap();
    assert_eq!((&web["id"], &web["controllerClusterId"]), (&ocean["id"], &ocean["controllerClusterId"]));

    cli.sandbox.reset_calls();
    assert_eq!(cli.run("plan -f fleet.yaml -o json --exit-code").await.success().json(), json!({"changes": []}));
    cli.run("apply -f fleet.yaml --yes").await.success().prints("No changes");
    cli.run("sweep").await.success();
    cli.shell("$FLEETWARD get -o yaml | $FLEETWARD apply -f - --yes").await.success().prints("No changes");
    assert_eq!(cli.sandbox.counts().writes, 0);
}

#[tokio::test]
async fn a_thousand_unchanged_checks_are_planned_in_at_most_four_calls() {
    let cli = Cli::start().await;
    cli.apply(&checks(1000, 5)).await.success();
    cli.sandbox.reset_calls();
    cli.run("plan -f applied.yaml --exit-code").await.success().prints("1000 resources");
    assert!(cli.sandbox.counts().calls <= 4, "{:?}", cli.sandbox.counts());
}

#[tokio::test]
async fn drift_is_shown_by_plan_and_repaired_by_sweep_unless_paused() {
    let (cli, _) = with_fleet().await;
    cli.sandbox.patch(&check("storefront"), json!({"checkIntervalSec": 99})).unwrap();
    let plan = cli.run("plan -f fleet.yaml -o json").await.success().json();
    assert_eq!(plan["changes"][0]["fields"], json!([{"path": "checkIntervalSec", "from": 99, "to": 10}]));

    let interval = || cli.sandbox.get(&check("storefront")).unwrap()["checkIntervalSec"].take();
    cli.run("pause gcehealthcheck storefront").await.success();
    cli.run("sweep").await.success();
    assert_eq!(interval(), 99);
    cli.run("resume storefront").await.success();
    assert_eq!(interval(), 10);

    cli.sandbox.remove(&check("api")).unwrap();
    cli.run("sweep").await.success().says("GceHealthCheck/api Ready");
    assert!(cli.sandbox.get(&check("api")).is_some());
    cli.run("events GceHealthCheck/api").await.success().prints("Drift");
}

#[tokio::test]
async fn a_sweep_that_cannot_read_a_cloud_fails_and_says_why() {
    let (cli, _) = with_fleet().await;
    cli.sandbox.inject(Fault::new(Failure::Denied).cloud(Cloud::Azure));
    cli.run("sweep").await.exits(1).says("AzureResourceGroup/prod-weu");

    let (cli, _) = with_fleet().await;
    cli.sandbox.inject(Fault::new(Failure::Body { status: 503, body: String::new() }).cloud(Cloud::Azure));
    cli.run("sweep").await.exits(1).says("1 could not be read").says("3 resources settled");
}

#[tokio::test]
async fn what_needs_a_person_fails_the_apply_comes_first_and_can_be_retried() {
    let cli = Cli::start().await;
    cli.example("fleet.yaml");
    cli.sandbox.insert(&Object::resource_group(SUBSCRIPTION, "prod-weu"), json!({"location": "westeurope"})).unwrap();
    cli.run("apply -f fleet.yaml --yes").await.exits(1).says("AzureResourceGroup/prod-weu Blocked").says("3 of 4");
    let listed = cli.run("get").await.success().stdout;
    assert!(listed.lines().nth(1).unwrap().starts_with("AzureResourceGroup/prod-weu"), "{listed}");
    cli.run("describe prod-weu").await.success().prints("adopt").prints("Recent events");

    cli.sandbox.remove(&Object::resource_group(SUBSCRIPTION, "prod-weu")).unwrap();
    cli.run("retry AzureResourceGroup/prod-weu").await.success();
}

#[tokio::test]
async fn resources_are_selected_by_kind_name_and_label() {
    let (cli, _) = with_fleet().await;
    for (selection, count) in [
        ("", 4),
        ("GCEHEALTHCHECKS", 2),
        ("ocean-cluster web", 1),
        ("web api", 2),
        ("-l env=prod,!ring", 3),
        ("-l a=b", 0),
    ] {
        let found = cli.run(&format!("get {selection} -o json")).await.success().json();
        assert_eq!(found["items"].as_array().unwrap().len(), count, "{selection}");
    }
    cli.run("get OceanClustre/web").await.exits(2).says("did you mean `OceanCluster`?");
    cli.run("get OceanCluster/nope").await.exits(1).says("does not exist");
}

#[tokio::test]
async fn nothing_is_stored_unless_the_whole_input_is_valid() {
    let (cli, fleet) = with_fleet().await;
    let moved = fleet.replacen("europe-west1", "europe-west4", 1) + &checks(1, 5);
    cli.apply(&moved).await.exits(2).says("cannot be changed").says("applied.yaml:9:11");
    cli.apply(&(fleet.replace("minSize", "min_size") + &checks(1, 5))).await.exits(2).says("did you mean `minSize`?");
    assert!(cli.status("GceHealthCheck/check-0").await.is_null());
}

#[tokio::test]
async fn deletion_asks_waits_and_reports_a_refusal() {
    let (cli, _) = with_fleet().await;
    cli.run("delete GceHealthCheck/api").await.exits(1).says("--yes");
    cli.run("delete GceHealthCheck --yes").await.exits(2).says("--all");
    cli.sandbox.set_backend_service(&check("api"), Some("front")).unwrap();
    cli.run("delete GceHealthCheck/api --yes").await.exits(1).says("not deleted").says("front");
    cli.run("delete GceHealthCheck/api --orphan --yes").await.success().says("1 resource forgotten");
    assert!(cli.sandbox.get(&check("api")).is_some());

    cli.run("delete -f fleet.yaml --yes").await.success().says("3 resources deleted");
    assert_eq!([Cloud::Gce, Cloud::Azure, Cloud::Spot].map(|cloud| cli.sandbox.list(cloud).len()), [1, 0, 0]);
    cli.run("get").await.success().says("No resources");
}

#[tokio::test]
async fn an_apply_that_does_not_wait_is_finished_by_the_next_sweep() {
    let cli = Cli::start().await;
    cli.example("fleet.yaml");
    cli.run("apply -f fleet.yaml --yes --no-wait").await.success().says("fleetward serve");
    assert_eq!(creations(&cli), 0);
    cli.run("sweep").await.success();
    assert_eq!(creations(&cli), 4);
}
