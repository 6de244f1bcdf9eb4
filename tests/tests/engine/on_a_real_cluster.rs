use std::time::Duration;

use fleetward_sandbox::Change;
use fleetward_tests::cli::{Cli, eventually};
use fleetward_tests::health::{Cluster, deployment, node};

use super::*;

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn breaking_the_canary_on_kube_apiserver_stops_its_roll_spares_production_and_notifies_once() {
    let (mut cli, canary) = (Cli::start().await, Cluster::start(&["cluster"]).await.unwrap());
    canary.put_all([node("n1", true), deployment("kube-system/coredns", 2, true)]).await.unwrap();
    cli.sandbox.configure(|settings| settings.roll_time = Duration::from_secs(600));
    cli.write("canary.kubeconfig", canary.kubeconfig());
    cli.set("SLACK_URL", format!("{}/sink/slack", cli.server.url()));
    let fleet = |instance_type: &str| {
        let settings = format!("location: {ZONE}, whitelist: [{instance_type}], {ROLLING}");
        [
            manifest("RolloutPolicy/rings", "stages: [{selector: {ring: canary}}, {selector: {ring: prod}}]"),
            manifest("OceanCluster/web ring=canary", &format!("clusterName: web, healthRef: web, {settings}")),
            manifest("OceanCluster/api ring=prod", &format!("clusterName: api, {settings}")),
            manifest("ClusterHealth/web", "kubeconfig: {file: canary.kubeconfig}, interval: 1s, gracePeriod: 0s"),
            manifest("Notifier/ops", "url: {env: SLACK_URL}, events: [Health, RollEnded, RolloutHalted]"),
        ]
        .concat()
    };
    cli.apply(&fleet("good")).await.success();

    cli.write("bad.yaml", fleet("bad"));
    let applying = cli.spawn("apply -f bad.yaml --yes");
    eventually("the canary rolls", async || !cli.sandbox.rolls(&the_cluster()).is_empty()).await;
    canary.put(&deployment("kube-system/coredns", 2, false)).await.unwrap();
    applying.wait().await.exits(1).says("halted at web").says("coredns");

    assert_eq!(cli.sandbox.rolls(&the_cluster())[0]["status"], "STOPPED");
    let production: Vec<_> = cli.sandbox.effects().into_iter().filter(|effect| effect.name == "api").collect();
    assert!(production.len() == 1 && matches!(production[0].change, Change::Created), "{production:?}");
    let notifications = cli.sandbox.deliveries();
    assert_eq!(notifications.len(), 1, "{notifications:#?}");
    assert!(
        ["coredns", "stopped", "halted"].iter().all(|word| notifications[0].body.contains(word)),
        "{notifications:#?}"
    );
}
