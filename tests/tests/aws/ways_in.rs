//! The three ways in which work reaches a deployment: the CLI, the webhook and the schedule.

use fleetward_sandbox::{Object, PROJECT, SUBSCRIPTION, ZONE};
use fleetward_tests::cli::eventually;
use fleetward_tests::testbed::KubeApiServer;
use http::Method;
use serde_json::{Value, json};

use crate::deployment::{Deployment, WEBHOOK_SECRET};

fn manifest(kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": "fleetward/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

fn health_check(name: &str) -> Object {
    Object::health_check(PROJECT, "europe-west1", name)
}

/// Asserts that each of `functions` logged the latest change of `resource`, under a request id.
async fn assert_change_is_logged<const N: usize>(deployment: &Deployment, resource: &str, functions: [&str; N]) {
    let events = deployment.cli.run(&format!("events {resource} -o json")).await.success().json();
    let change = events["items"].as_array().unwrap().last().unwrap()["change"].as_str().unwrap().to_owned();
    let is_about_it = |line: &String| {
        serde_json::from_str::<Value>(line).is_ok()
            && [&*change, resource, "request_id"].iter().all(|part| line.contains(part))
    };
    // A function's lines reach its log group only once the invocation has ended.
    let all_have_it = async || deployment.logs(functions).await.iter().all(|lines| lines.iter().any(is_about_it));
    eventually(&format!("{functions:?} have all logged the change {change}"), all_have_it).await;
}

pub async fn apply_converges_the_example_fleet_and_rolls_a_cluster(deployment: &Deployment) {
    let (cli, sandbox) = (&deployment.cli, &deployment.cli.sandbox);
    cli.run("--state aws://absent get").await.exits(1).says("absent");
    deployment.relay.take_calls();
    sandbox.add_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, "web"));
    let fleet = cli.example("fleet.yaml");
    cli.apply(&fleet).await.success();
    let web = Object::ocean_cluster("web");
    for object in
        [&health_check("api"), &health_check("storefront"), &Object::resource_group(SUBSCRIPTION, "prod-weu"), &web]
    {
        assert!(sandbox.get(object).is_some(), "{object:?}");
    }

    sandbox.reset_calls();
    cli.apply(&fleet).await.success();
    assert_eq!(sandbox.counts().writes, 0);

    cli.apply(&fleet.replace("n2-standard-4", "n2-standard-8")).await.success();
    assert_eq!(Vec::from_iter(sandbox.rolls(&web).iter().map(|roll| roll["status"].clone())), ["COMPLETED"]);
    assert_change_is_logged(deployment, "OceanCluster/web", ["update", "roll"]).await;
}

pub async fn a_reference_to_a_local_secret_is_refused(deployment: &Deployment) {
    let local = manifest("ClusterHealth", "local", json!({"kubeconfig": {"env": "KUBECONFIG_TEXT"}}));
    deployment.cli.apply(&local).await.exits(2).says("secretsManager: acme/");
}

pub async fn a_signed_request_imports_a_cluster_and_a_change_then_rolls_it(deployment: &Deployment) {
    let (cli, sandbox) = (&deployment.cli, &deployment.cli.sandbox);
    let settings =
        json!({"maxSize": 50, "updatePolicy": {"shouldRoll": true, "rollConfig": {"batchSizePercentage": 50}}});
    let rule = json!({"match": {"project": PROJECT, "clusterName": "prod-*"}, "template": settings});
    cli.apply(&manifest("ImportRule", "prod", rule)).await.success();
    sandbox.add_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, "prod-1"));

    let body = json!({"project": PROJECT, "location": ZONE, "clusterName": "prod-1"}).to_string();
    let post = async |signed_body: &str| {
        let at = jiff::Timestamp::now().as_second();
        let signature = standardwebhooks::Webhook::new(WEBHOOK_SECRET).unwrap().sign("1", at, signed_body.as_bytes());
        let request =
            reqwest::Client::builder().no_proxy().build().unwrap().post(deployment.webhook_url("/hooks/import"));
        let request = request.header("webhook-id", "1").header("webhook-timestamp", at);
        let request =
            request.header("webhook-signature", signature.unwrap()).header("content-type", "application/json");
        request.body(body.clone()).send().await.unwrap().status()
    };
    assert_eq!(post("another body").await, 401);
    assert!(post(&body).await.is_success());
    deployment
        .eventually("the cluster is imported", async || cli.status("OceanCluster/prod-1").await["phase"] == "Ready")
        .await;
    let cluster = Object::ocean_cluster("prod-1");
    assert_eq!(sandbox.get(&cluster).unwrap()["capacity"]["maximum"], 50);
    assert_change_is_logged(deployment, "OceanCluster/prod-1", ["webhook", "import"]).await;

    let mut spec = cli.run("get OceanCluster/prod-1 -o json").await.success().json()["items"][0]["spec"].take();
    spec["maxSize"] = 60.into();
    cli.apply(&manifest("OceanCluster", "prod-1", spec)).await.success();
    assert_eq!(sandbox.get(&cluster).unwrap()["capacity"]["maximum"], 60);
    assert_eq!(sandbox.rolls(&cluster).len(), 1);
}

pub async fn the_schedule_alone_repairs_drift_and_notices_a_failing_deployment(
    deployment: &Deployment,
    cluster: &KubeApiServer,
) {
    const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
    let (cli, sandbox) = (&deployment.cli, &deployment.cli.sandbox);
    let labels = json!({"app": "shop"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "shop", "image": "shop"}]}});
    let shop = json!({"metadata": {"name": "shop"}, "spec": {"selector": {"matchLabels": labels}, "template": pod}});
    cluster.request(Method::POST, DEPLOYMENTS).json(&shop).send().await.unwrap().error_for_status().unwrap();
    let set_available = async |word: &str| {
        let status =
            json!({"status": {"observedGeneration": 1, "conditions": [{"type": "Available", "status": word}]}});
        let patch = cluster.request(Method::PATCH, &format!("{DEPLOYMENTS}/shop/status"));
        let patch = patch.header("content-type", "application/merge-patch+json").body(status.to_string());
        patch.send().await.unwrap().error_for_status().unwrap();
    };
    set_available("True").await;
    deployment.store_secrets(&[("shop-kubeconfig", &cluster.kubeconfig(KubeApiServer::ADMIN_TOKEN))]).await;
    let health = json!({
        "kubeconfig": {"secretsManager": "acme/shop-kubeconfig"},
        "gracePeriod": "0s",
        "checks": [{"condition": "SystemComponentsHealthy", "deployment": "default/shop"}],
    });
    cli.apply(&manifest("ClusterHealth", "shop", health)).await.success();
    assert_eq!(cli.status("ClusterHealth/shop").await["health"], "healthy");

    set_available("False").await;
    let storefront = health_check("storefront");
    sandbox.patch(&storefront, json!({"checkIntervalSec": 99})).unwrap();
    deployment
        .eventually("the drift is repaired", async || sandbox.get(&storefront).unwrap()["checkIntervalSec"] == 10)
        .await;
    deployment
        .eventually("the failure is noticed", async || cli.status("ClusterHealth/shop").await["health"] == "unhealthy")
        .await;
    assert!(cli.status("ClusterHealth/shop").await["conditions"].to_string().contains("shop"));
}
