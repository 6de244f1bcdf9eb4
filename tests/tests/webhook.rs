//! The webhook as `fleetward serve` runs it, with the sandbox as Spot, and as Google's publisher of keys and events.

use fleetward_sandbox::*;
use fleetward_tests::cli::{Cli, Running, eventually};
use fleetward_tests::testbed;
use serde_json::{Value, json};
use standardwebhooks::Webhook;

const KEY: &str = "whsec_dGhlIGtleSBvZiB0aGVzZSB0ZXN0cywgMzIgYnl0ZXM=";
const OTHER_KEY: &str = "whsec_YW5vdGhlciBrZXkgb2YgdGhlIHNhbWUgbGVuZ3RoISE=";
const AUDIENCE: &str = "https://hooks.example.com/hooks/gke";
const PUSHER: &str = "push@acme-prod.iam.gserviceaccount.com";

/// `fleetward serve`, with the example's rule applied.
struct Served {
    cli: Cli,
    url: String,
    client: reqwest::Client,
    running: Running,
}

/// The status and body of an answer.
type Answer = (u16, Value);

fn cluster(name: &str) -> Object {
    Object::gke_cluster(PROJECT, ZONE, name)
}

fn named(name: &str) -> Value {
    json!({"project": PROJECT, "location": ZONE, "clusterName": name})
}

fn manifest(kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": "fleetward/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

#[track_caller]
fn assert_outcome((status, body): Answer, outcome: &str) {
    assert_eq!((status, &body["outcome"]), (if outcome == "imported" { 202 } else { 200 }, &json!(outcome)), "{body}");
}

impl Served {
    async fn start() -> Self {
        Self::with(&[("FLEETWARD_WEBHOOK_SECRET", KEY), ("FLEETWARD_PUSH_AUDIENCE", AUDIENCE)]).await
    }

    async fn with(variables: &[(&str, &str)]) -> Self {
        let mut cli = Cli::start().await;
        variables.iter().for_each(|(name, value)| cli.set(name, value));
        cli.set("FLEETWARD_PUSH_SERVICE_ACCOUNT", PUSHER);
        cli.set("FLEETWARD_PUSH_KEYS_URL", cli.server.url() + JWKS_PATH);
        cli.sandbox.add_gke_cluster(&cluster("prod-web"));
        cli.apply(&cli.example("import-rule.yaml")).await.success();
        let (running, url) = cli.serve().await;
        Self { cli, url, running, client: reqwest::Client::builder().no_proxy().build().expect("TLS works") }
    }

    async fn post(&self, route: &str, headers: &[(&str, &str)], body: String) -> Answer {
        let request = self.client.post(format!("{}/hooks/{route}", self.url)).body(body);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = request.send().await.expect("it answers");
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    async fn signed(&self, key: &str, id: &str, age: i64, body: &Value) -> Answer {
        let (body, at) = (body.to_string(), jiff::Timestamp::now().as_second() - age);
        let signature = Webhook::new(key).and_then(|key| key.sign(id, at, body.as_bytes())).expect("it is a key");
        let headers = [("webhook-id", id), ("webhook-timestamp", &at.to_string()), ("webhook-signature", &signature)];
        self.post("import", &headers, body).await
    }

    async fn import(&self, id: &str, body: &Value) -> Answer {
        self.signed(KEY, id, 0, body).await
    }

    async fn push_as(&self, token: &str, body: &Value) -> Answer {
        self.post("gke", &[("authorization", &format!("Bearer {token}"))], body.to_string()).await
    }

    async fn push(&self, body: &Value) -> Answer {
        self.push_as(&self.cli.sandbox.push_token(AUDIENCE, PUSHER, Value::Null), body).await
    }

    fn event(&self, name: &str, event: AuditEvent) -> Value {
        self.cli.sandbox.push_body(&cluster(name), event)
    }

    async fn clusters(&self) -> Vec<Value> {
        serde_json::from_value(self.cli.run("get OceanCluster -o json").await.success().json()["items"].take())
            .expect("it is a list")
    }

    async fn until_ready(&self, name: &str) {
        let id = format!("OceanCluster/{name}");
        eventually("the cluster is imported", async || self.cli.status(&id).await["phase"] == "Ready").await;
    }
}

#[tokio::test]
async fn a_new_gke_cluster_is_imported_then_updated_then_rolled() {
    let served = Served::start().await;
    assert_outcome(served.push(&served.event("prod-web", AuditEvent::Created)).await, "imported");
    served.until_ready("prod-web").await;
    let (sandbox, ocean) = (&served.cli.sandbox, Object::ocean_cluster("prod-web"));
    assert_eq!(sandbox.get(&ocean).unwrap()["capacity"]["maximum"], 50);
    assert!(sandbox.rolls(&ocean).is_empty());

    let mut imported = served.clusters().await.remove(0);
    assert_eq!(imported["metadata"]["labels"], json!({"env": "prod", "ring": "prod"}));
    imported["spec"]["whitelist"] = json!(["n2-standard-8"]);
    served.cli.apply(&imported.to_string()).await.success();
    assert_eq!(sandbox.get(&ocean).unwrap()["compute"]["instanceTypes"]["whitelist"], json!(["n2-standard-8"]));
    assert_eq!(sandbox.rolls(&ocean).iter().map(|roll| &roll["status"]).collect::<Vec<_>>(), ["COMPLETED"]);
    served.running.stop("TERM").await.success();
}

#[tokio::test]
async fn duplicates_at_once_on_both_routes_import_once() {
    let served = Served::start().await;
    let (event, body) = (served.event("prod-web", AuditEvent::Created), named("prod-web"));
    let send = async |n: usize| match n % 2 {
        0 => served.push(&event).await.0,
        _ => served.import(&format!("msg_{}", n % 8), &body).await.0,
    };
    let mut statuses = futures::future::join_all((0..20).map(send)).await;
    statuses.sort_unstable();
    assert_eq!(statuses, [[200].repeat(19), vec![202]].concat());
    served.until_ready("prod-web").await;
    assert_eq!((served.clusters().await.len(), served.cli.sandbox.list(Cloud::Spot).len()), (1, 1));
}

#[tokio::test]
async fn an_acknowledged_request_survives_a_kill() {
    let served = Served::start().await;
    served.cli.sandbox.inject(Fault::new(Failure::Hang).cloud(Cloud::Spot));
    assert_outcome(served.import("msg_1", &named("prod-web")).await, "imported");
    served.running.stop("KILL").await;
    served.cli.sandbox.clear_faults();
    served.cli.run("sweep").await.success();
    assert_eq!(served.cli.status("OceanCluster/prod-web").await["phase"], "Ready");
}

#[tokio::test]
async fn a_request_that_cannot_be_stored_is_not_acknowledged() {
    let served = Served::start().await;
    let context = fleetward_shared::connect::embedded_read_only(&served.cli.path("fleetward.db")).await.unwrap();
    let settings =
        fleetward_webhook::Settings { key: Some(fleetward_webhook::SigningKey::Given(KEY.into())), push: None };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let served = Served { url: format!("http://{}", listener.local_addr().unwrap()), ..served };
    tokio::spawn(axum::serve(listener, fleetward_webhook::router(context.into(), settings)).into_future());
    assert_eq!(served.import("msg_1", &named("prod-web")).await.0, 503);
}

#[tokio::test]
async fn a_route_with_nothing_configured_refuses_everything() {
    let served = Served::with(&[]).await;
    assert_eq!(served.import("msg_1", &named("prod-web")).await.0, 403);
    assert_eq!(served.signed("whsec_", "msg_1", 0, &named("prod-web")).await.0, 403);
    assert_eq!(served.push(&served.event("prod-web", AuditEvent::Created)).await.0, 403);
    assert!(served.clusters().await.is_empty());

    let mut cli = served.cli;
    cli.set("FLEETWARD_WEBHOOK_SECRET", "whsec_");
    cli.run("serve --listen 127.0.0.1:0").await.exits(1).says("FLEETWARD_WEBHOOK_SECRET must be");
}

#[tokio::test]
async fn a_signed_request_must_be_fresh_whole_and_only_name_a_cluster() {
    let (served, body) = (Served::start().await, named("prod-web"));
    assert_eq!(served.post("import", &[], body.to_string()).await.0, 401);
    for (key, age) in [(OTHER_KEY, 0), (KEY, 330), (KEY, -330)] {
        assert_eq!(served.signed(key, "msg_1", age, &body).await.0, 401, "{age}");
    }
    let mut greedy = body.clone();
    greedy["maxSize"] = 1000.into();
    for bad in [greedy, named("prod-../x"), named(""), json!({"project": PROJECT}), json!(null)] {
        assert_eq!(served.import("msg_1", &bad).await.0, 400, "{bad}");
    }
    assert_eq!(served.import("msg_1", &json!("x".repeat(fleetward_webhook::MAX_BODY_BYTES))).await.0, 413);
    assert!(served.clusters().await.is_empty());
    assert_outcome(served.signed(KEY, "msg_1", 270, &body).await, "imported");
}

#[tokio::test]
async fn two_keys_are_good_while_one_replaces_the_other() {
    let served = Served::with(&[("FLEETWARD_WEBHOOK_SECRET", &format!("{OTHER_KEY} {KEY}"))]).await;
    assert_outcome(served.signed(OTHER_KEY, "msg_1", 0, &named("prod-web")).await, "imported");
    assert_outcome(served.signed(KEY, "msg_2", 0, &named("prod-web")).await, "alreadyManaged");
}

#[tokio::test]
async fn each_claim_of_a_push_token_is_checked() {
    let served = Served::start().await;
    let (sandbox, event) = (&served.cli.sandbox, served.event("prod-web", AuditEvent::Created));
    let now = sandbox.now().as_second();
    let wrong = [
        json!({"iss": "https://example.com"}),
        json!({"aud": "https://example.com"}),
        json!({"aud": null}),
        json!({"email": "someone@example.com"}),
        json!({"email_verified": false}),
        json!({"exp": now - 1}),
        json!({"exp": null}),
        json!({"nbf": now + 600}),
    ];
    let mut tokens: Vec<_> = wrong.into_iter().map(|claims| sandbox.push_token(AUDIENCE, PUSHER, claims)).collect();
    let good = sandbox.push_token(AUDIENCE, PUSHER, Value::Null);
    let claims = good.split('.').nth(1).unwrap();
    // {"alg":"none","kid":"push-0"}
    let unsigned = format!("eyJhbGciOiJub25lIiwia2lkIjoicHVzaC0wIn0.{claims}.");
    tokens.extend([sandbox.forged_push_token(AUDIENCE, PUSHER), unsigned, "nonsense".to_owned()]);
    for (place, token) in tokens.iter().enumerate() {
        assert_eq!(served.push_as(token, &event).await.0, 401, "token {place}");
    }
    assert_eq!(served.post("gke", &[], event.to_string()).await.0, 401);
    assert!(served.clusters().await.is_empty());
    assert_outcome(served.push_as(&good, &event).await, "imported");
}

#[tokio::test]
async fn keys_are_fetched_once_and_again_when_they_rotate() {
    let served = Served::start().await;
    let fetches = || served.cli.sandbox.calls().iter().filter(|call| call.path == JWKS_PATH).count();
    for expected in [1, 2] {
        for unfinished in [AuditEvent::CreationStarted, AuditEvent::CreationFailed, AuditEvent::CreationRejected] {
            assert_outcome(served.push(&served.event("prod-web", unfinished)).await, "ignored");
        }
        assert_eq!(fetches(), expected);
        served.cli.sandbox.rotate_push_key();
    }
    assert!(served.clusters().await.is_empty());
}

#[tokio::test]
async fn a_push_is_not_acknowledged_while_the_keys_cannot_be_had() {
    let served = Served::start().await;
    served.cli.sandbox.inject(Fault::new(Failure::Status(500)).path(JWKS_PATH));
    assert_eq!(served.push(&served.event("prod-web", AuditEvent::Created)).await.0, 503);
}

#[tokio::test]
async fn another_project_or_another_name_is_acknowledged_and_logged() {
    let mut served = Served::start().await;
    let namesake =
        served.cli.sandbox.push_body(&Object::gke_cluster("acme-dev", ZONE, "prod-web"), AuditEvent::Created);
    assert_outcome(served.push(&namesake).await, "noRule");
    assert_outcome(served.import("msg_1", &named("dev-web")).await, "noRule");
    assert!(served.running.line_with("acme-dev/us-central1-a/prod-web").await.contains("no ImportRule matches"));
    assert!(served.clusters().await.is_empty());
}

#[tokio::test]
async fn the_narrowest_rule_wins_and_namesakes_in_two_locations_both_import() {
    let served = Served::start().await;
    let european = json!({"project": PROJECT, "clusterName": "prod-*", "location": "europe-*"});
    let rule = manifest("ImportRule", "z-europe", json!({"match": european, "template": {"maxSize": 7}}));
    served.cli.apply(&rule).await.success();
    let twin = Object::gke_cluster(PROJECT, "europe-west1", "prod-web");
    served.cli.sandbox.add_gke_cluster(&twin);
    for gke in [cluster("prod-web"), twin] {
        assert_outcome(served.push(&served.cli.sandbox.push_body(&gke, AuditEvent::Created)).await, "imported");
    }
    for (name, size) in [("prod-web", 50), ("prod-web-europe-west1", 7)] {
        served.until_ready(name).await;
        assert_eq!(served.cli.sandbox.get(&Object::ocean_cluster(name)).unwrap()["capacity"]["maximum"], size);
    }
}

#[tokio::test]
async fn a_declared_cluster_keeps_its_spec_and_a_deletion_event_only_marks_it() {
    let served = Served::start().await;
    let declared = json!({"clusterName": "prod-web", "location": ZONE, "maxSize": 9});
    served.cli.apply(&manifest("OceanCluster", "shop", declared)).await.success();
    served.cli.sandbox.reset_calls();
    let created = served.event("prod-web", AuditEvent::Created);
    assert_outcome(served.import("msg_1", &named("prod-web")).await, "alreadyManaged");
    assert_outcome(served.push(&served.event("prod-web", AuditEvent::Deleted)).await, "marked");
    assert_outcome(served.push(&created).await, "outdated");

    let is_mark = |condition: &Value| condition["type"] == "GkeClusterExists" && condition["status"] == "False";
    let conditions = async || served.cli.status("OceanCluster/shop").await["conditions"].take();
    eventually("it is marked", async || conditions().await.as_array().unwrap().iter().any(is_mark)).await;
    let clusters = served.clusters().await;
    assert_eq!((clusters.len(), &clusters[0]["spec"]["maxSize"]), (1, &json!(9)));
    assert_eq!(served.cli.sandbox.counts_for(Cloud::Spot).writes, 0);
}

#[tokio::test]
async fn no_old_event_undoes_a_delete_but_a_new_one_imports_again() {
    let served = Served::start().await;
    let [first, late] = [(); 2].map(|()| served.event("prod-web", AuditEvent::Created));
    assert_outcome(served.push(&first).await, "imported");
    assert_outcome(served.import("msg_1", &named("prod-web")).await, "alreadyManaged");
    served.until_ready("prod-web").await;
    served.cli.run("delete OceanCluster/prod-web --yes").await.success();

    assert_outcome(served.push(&first).await, "duplicate");
    assert_outcome(served.push(&late).await, "outdated");
    // A sender that tries again signs again, with the time of the new attempt.
    assert_outcome(served.import("msg_1", &named("prod-web")).await, "duplicate");
    assert_outcome(served.signed(KEY, "msg_2", 60, &named("prod-web")).await, "outdated");
    assert!(served.clusters().await.is_empty());
    assert_outcome(served.import("msg_3", &named("prod-web")).await, "imported");
    served.until_ready("prod-web").await;
}

#[tokio::test]
#[ignore = "needs the test bed: the Standard Webhooks library for Python"]
async fn the_specifications_own_library_signs_a_request_that_imports() {
    const SEND: &str = r#"
import datetime, sys, urllib.request
from standardwebhooks import Webhook
url, key, body = sys.argv[1:]
now = datetime.datetime.now(datetime.timezone.utc)
signature = "v1,c29tZSBvdGhlciBrZXk= " + Webhook(key).sign("msg_1", now, body)
headers = {"webhook-id": "msg_1", "webhook-timestamp": str(int(now.timestamp())), "webhook-signature": signature}
print(urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers)).status)
"#;
    let served = Served::start().await;
    let mut python = testbed::command("python", "python").unwrap();
    python.args(["-c", SEND, &format!("{}/hooks/import", served.url), KEY, &format!("{:#}", named("prod-web"))]);
    assert_eq!(testbed::output(&mut python).await.unwrap(), "202\n");
    served.until_ready("prod-web").await;
}
