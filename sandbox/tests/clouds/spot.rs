use std::time::Duration;

use fleetward_sandbox::{Change, Cloud, GkeCluster, Object, PROJECT, Sandbox, ZONE};
use serde_json::{Value, json};

use crate::{Answer, each, get, pass, sandbox, send};

const IMPORT: &str = "/gke/import?clusterName=web&location=us-central1-a";

async fn call(sandbox: &Sandbox, method: &str, path: &str, body: Value) -> Answer {
    send(sandbox, &format!("{method} /ocean/gcp/k8s/cluster{path}"), body).await
}

async fn items(sandbox: &Sandbox, path: &str) -> Value {
    call(sandbox, "GET", path, Value::Null).await.json["response"]["items"].take()
}

fn code(answer: &Answer) -> (u16, &str) {
    (answer.status, answer.json["response"]["errors"][0]["code"].as_str().unwrap_or_default())
}

/// Imports and creates `web`, and gives its path.
pub async fn create(sandbox: &Sandbox) -> String {
    let draft = call(sandbox, "POST", IMPORT, json!({})).await.json["response"]["items"][0].take();
    let created = call(sandbox, "POST", "", json!({"cluster": draft["cluster"]})).await;
    format!("/{}", each(&created.json["response"]["items"], "id")[0])
}

fn edit_web(sandbox: &Sandbox, edit: impl FnOnce(&mut GkeCluster)) {
    sandbox.edit_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, "web"), edit).expect("web exists");
}

fn node_statuses(roll: &Value) -> Vec<&str> {
    each(&roll["progress"]["detailedStatus"]["oldInstances"], "status")
}

#[tokio::test(start_paused = true)]
async fn a_doubled_create_makes_two_clusters_which_lists_show_late() {
    let sandbox = sandbox();
    sandbox.configure(|settings| settings.list_lag = Duration::from_secs(10));
    let cluster = create(&sandbox).await;
    let mut same = items(&sandbox, &cluster).await[0].take();
    json_patch::merge(&mut same, &json!({"id": null, "createdAt": null, "updatedAt": null}));
    call(&sandbox, "POST", "", json!({"cluster": same})).await;
    assert_eq!((items(&sandbox, "").await, sandbox.list(Cloud::Spot).len()), (json!([]), 2));
    pass(10).await;
    assert_eq!(each(&items(&sandbox, "").await, "name"), ["web", "web"]);
    assert_eq!(sandbox.counts().writes, 2);
}

#[tokio::test(start_paused = true)]
async fn an_account_sees_only_its_own_clusters_and_imports_only_from_its_project() {
    let sandbox = sandbox();
    sandbox.configure(|settings| _ = settings.spot_accounts.insert("act-2".into(), "acme-dev".into()));
    let cluster = create(&sandbox).await;
    assert_eq!(items(&sandbox, "?accountId=act-2").await, json!([]));
    let read = call(&sandbox, "GET", &format!("{cluster}?accountId=act-2"), Value::Null).await;
    assert_eq!(code(&read), (400, "CLUSTER_DOESNT_EXIST"));
    assert_eq!(
        code(&call(&sandbox, "POST", &format!("{IMPORT}&accountId=act-2"), json!({})).await),
        (400, "GENERAL_ERROR")
    );
    assert_eq!(call(&sandbox, "GET", "?accountId=act-3", Value::Null).await.status, 403);
}

#[tokio::test(start_paused = true)]
async fn an_invalid_update_names_its_field_and_changes_nothing() {
    let sandbox = sandbox();
    let cluster = create(&sandbox).await;
    let before = items(&sandbox, &cluster).await;
    for (change, field) in [
        (json!({"id": "o-1"}), "id"),
        (json!({"controllerClusterId": "other"}), "controllerClusterId"),
        (json!({"autoScaler": {"cooldown": 179}}), "autoScaler.cooldown"),
        (json!({"autoScaler": {"headRoom": {}}}), "autoScaler.headRoom"),
        (json!({"capacity": {"target": 1001}}), "capacity.target"),
        (json!({"compute": {"subnetName": null}}), "compute.subnetName"),
        (json!({"compute": {"instanceTypes": {"whitelist": ["a"], "blacklist": ["b"]}}}), "compute.instanceTypes"),
    ] {
        let refused = call(&sandbox, "PUT", &cluster, json!({"cluster": change})).await;
        assert_eq!(each(&refused.json["response"]["errors"], "field"), [format!("body:cluster.{field}")]);
    }
    assert_eq!(items(&sandbox, &cluster).await, before);
}

#[tokio::test(start_paused = true)]
async fn template_only_needs_a_launch_spec_and_then_freezes_the_target() {
    let sandbox = sandbox();
    edit_web(&sandbox, |web| web.launch_specs.clear());
    let cluster = create(&sandbox).await;
    let template_only = json!({"cluster": {"compute": {"launchSpecification": {"useAsTemplateOnly": true}}}});
    assert_eq!(code(&call(&sandbox, "PUT", &cluster, template_only.clone()).await), (400, "CANT_UPDATE_OCEAN_ENTITY"));
    send(&sandbox, "POST /ocean/gcp/k8s/launchSpec", json!({"launchSpec": {"oceanId": cluster[1..]}})).await;
    assert_eq!(call(&sandbox, "PUT", &cluster, template_only).await.status, 200);
    let resize = json!({"cluster": {"capacity": {"target": 5}}});
    assert_eq!(code(&call(&sandbox, "PUT", &cluster, resize).await), (400, "CANT_UPDATE_OCEAN_ENTITY"));
}

#[tokio::test(start_paused = true)]
async fn a_roll_goes_batch_by_batch_leaves_guarded_nodes_and_can_be_repeated() {
    let sandbox = sandbox();
    sandbox.configure(|settings| settings.roll_time = Duration::from_hours(3));
    edit_web(&sandbox, |web| web.nodes_held_by_pdb = 1);
    let (rolls, began) = (format!("{}/roll", create(&sandbox).await), sandbox.now());
    let order = json!({"roll": {"batchSizePercentage": 20, "respectPdb": true, "comment": "op-1"}});
    let started = call(&sandbox, "POST", &rolls, order.clone()).await;
    let roll = format!("{rolls}/{}", each(&started.json["response"]["items"], "rollId")[0]);

    pass(2 * 3600).await;
    let listed = items(&sandbox, &rolls).await[0].take();
    assert_eq!(
        json!([listed["currentBatch"], listed["batchNumber"], listed["status"]]),
        json!([3, null, "IN_PROGRESS"])
    );
    assert_eq!(node_statuses(&listed), ["NOT_REPLACED_DUE_TO_PDB", "REPLACED", "TO_BE_REPLACED"]);

    pass(5 * 3600).await;
    assert_eq!(items(&sandbox, &roll).await[0]["status"], "COMPLETED");
    let ended = sandbox.effects().pop().unwrap();
    assert!(matches!(ended.change, Change::RollEnded { .. }));
    assert_eq!(ended.at, began + Duration::from_hours(3));
    assert_eq!(call(&sandbox, "POST", &rolls, order).await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn rolls_fail_without_a_controller_and_are_refused_without_nodes() {
    let sandbox = sandbox();
    let cluster = create(&sandbox).await;
    let web = Object::ocean_cluster("web");
    edit_web(&sandbox, |web| web.controller_running = false);
    let heartbeat = get(&sandbox, &format!("/ocean/k8s/cluster{cluster}/controllerHeartbeat")).await;
    assert_eq!(each(&heartbeat.json["response"]["items"], "status"), ["INACTIVE"]);
    sandbox.start_roll(&web, "by hand").unwrap();
    pass(2).await;
    assert_eq!(sandbox.rolls(&web)[0]["status"], "FAILED");

    edit_web(&sandbox, |web| web.nodes = 0);
    for (order, refusal) in [
        (json!({}), "CLUSTER_HAS_NO_ACTIVE_INSTANCES"),
        (json!({"launchSpecIds": ["ols-9"]}), "CANT_GET_OCEAN_LAUNCH_SPEC"),
    ] {
        assert_eq!(
            code(&call(&sandbox, "POST", &format!("{cluster}/roll"), json!({"roll": order})).await),
            (400, refusal)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_window_slides_and_an_early_retry_prolongs_the_block() {
    let sandbox = sandbox();
    sandbox.configure(|settings| (settings.quotas, settings.spot_calls_per_minute) = (true, 2));
    let mut seen = Vec::new();
    for pause in [0, 10, 10, 10, 50] {
        pass(pause).await;
        let answer = call(&sandbox, "GET", "", Value::Null).await;
        assert_eq!(answer.json["response"]["data"].is_string(), answer.status == 429);
        seen.push(format!("{} {}", answer.status, answer.header("x-ratelimit-reset")));
    }
    assert_eq!(seen, ["200 60", "200 50", "429 50", "429 50", "200 10"]);
}
