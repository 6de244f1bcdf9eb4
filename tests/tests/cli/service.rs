//! The commands that keep running: `serve`, `get --watch`, `sandbox` and `demo`.

use fleetward_tests::cli::{Cli, eventually};
use serde_json::json;

use crate::{check, checks, with_fleet};

#[tokio::test]
async fn serve_repairs_drift_unasked_answers_its_probe_and_stops_cleanly() {
    let (mut cli, _) = with_fleet().await;
    cli.set("FLEETWARD_DRIFT_INTERVAL", "1s");
    let (serving, url) = cli.serve().await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    assert_eq!(client.get(format!("{url}/healthz")).send().await.unwrap().status(), 200);
    cli.run(&format!("serve --listen {}", &url["http://".len()..])).await.exits(1).says("--listen");

    cli.sandbox.patch(&check("storefront"), json!({"checkIntervalSec": 99})).unwrap();
    let repaired = async || cli.sandbox.get(&check("storefront")).unwrap()["checkIntervalSec"] == 10;
    eventually("the drift is repaired", repaired).await;
    serving.stop("TERM").await.success();
    assert!(!cli.path("fleetward.db-wal").exists(), "the state file is not whole by itself");
}

#[tokio::test]
async fn watch_shows_what_changes_even_if_it_began_before_the_state_did() {
    let cli = Cli::start().await;
    cli.write("one.yaml", checks(1, 5));
    let script = "$FLEETWARD get --watch >seen 2>&1 & trap 'kill $!' EXIT
        until grep -q 'No resources' seen; do sleep 0.05; done
        $FLEETWARD apply -f one.yaml --yes
        until grep -q 'check-0 *Ready' seen; do sleep 0.05; done
        $FLEETWARD delete -f one.yaml --yes
        until grep -q 'check-0 *Deleted' seen; do sleep 0.05; done";
    cli.shell(script).await.success();
}

#[tokio::test]
async fn the_sandbox_prints_an_environment_that_an_apply_can_use() {
    let cli = Cli::start().await;
    cli.example("fleet.yaml");
    let script = "$FLEETWARD sandbox >sandbox.env & trap 'kill $!' EXIT
        until [ -s sandbox.env ]; do sleep 0.05; done
        . ./sandbox.env && $FLEETWARD apply -f fleet.yaml --yes";
    cli.shell(script).await.success().says("4 resources settled");
    assert_eq!(cli.sandbox.counts().calls, 0);
}

#[tokio::test]
async fn the_demo_plays_every_scene_and_touches_nothing_of_the_users() {
    let mut cli = Cli::start().await;
    cli.set("FLEETWARD_STATE", "mine.db");
    cli.set("TMPDIR", cli.path(""));
    let ran = cli.run("demo").await.success();
    let mut rest = ran.stdout.as_str();
    for line in [
        "3 to create",
        "500 → 20",
        "No changes",
        "/hooks/import",
        "rolling: ",
        " healthy",
        " progressing",
        " unhealthy",
        " healthy",
        "halted",
        "one notification",
    ] {
        rest = rest.split_once(line).unwrap_or_else(|| panic!("no {line:?} in its place in:\n{}", ran.stdout)).1;
    }
    assert_eq!(cli.sandbox.counts().calls, 0);
    assert_eq!(cli.shell("ls -A").await.stdout, "");
}
