use std::time::Duration;

use fleetward_sandbox::{Cloud, Failure, Fault, Object, Sandbox};
use serde_json::{Value, json};

use crate::{Answer, each, get, pass, sandbox, send};

pub const CHECKS: &str = "/compute/v1/projects/p/regions/r/healthChecks";
const REQUEST_ID: &str = "?requestId=11111111-1111-4111-8111-111111111111";

pub async fn insert(sandbox: &Sandbox, name: &str, query: &str) -> Answer {
    send(sandbox, &format!("POST {CHECKS}{query}"), json!({"name": name, "type": "TCP", "tcpHealthCheck": {}})).await
}

async fn wait(sandbox: &Sandbox, started: &Answer) -> Answer {
    let link = started.json["selfLink"].as_str().expect("an operation");
    send(sandbox, &format!("POST {link}/wait"), Value::Null).await
}

pub fn check(name: &str) -> Object {
    Object::health_check("p", "r", name)
}

fn reason(answer: &Answer) -> (u16, &str) {
    (answer.status, answer.json["error"]["errors"][0]["reason"].as_str().unwrap_or_default())
}

#[tokio::test(start_paused = true)]
async fn a_check_appears_with_defaults_when_its_operation_ends_and_wait_may_return_before_that() {
    let sandbox = sandbox();
    sandbox.configure(|settings| settings.operation_time = Duration::from_mins(3));
    let started = insert(&sandbox, "api", "").await;
    assert_eq!(wait(&sandbox, &started).await.json["status"], "RUNNING");
    assert_eq!(reason(&get(&sandbox, &format!("{CHECKS}/api")).await), (404, "notFound"));
    assert_eq!(wait(&sandbox, &started).await.json["status"], "DONE");
    let stored = get(&sandbox, &format!("{CHECKS}/api")).await.json;
    assert_eq!(stored["id"], started.json["targetId"]);
    assert_eq!(stored["tcpHealthCheck"], json!({"port": 80, "proxyHeader": "NONE"}));
}

#[tokio::test(start_paused = true)]
async fn a_repeated_request_id_gives_the_original_operation_even_a_failed_one_until_it_expires() {
    let sandbox = sandbox();
    sandbox.inject(Fault::new(Failure::OperationError("INTERNAL_ERROR".into())).times(1));
    let first = insert(&sandbox, "api", REQUEST_ID).await;
    pass(1).await;
    let again = insert(&sandbox, "api", REQUEST_ID).await.json;
    assert_eq!(
        (&again["name"], each(&again["error"]["errors"], "code")),
        (&first.json["name"], vec!["INTERNAL_ERROR"])
    );
    assert_eq!(sandbox.get(&check("api")), None);

    pass(3600).await;
    assert_eq!(wait(&sandbox, &first).await.status, 404);
    assert_ne!(insert(&sandbox, "api", REQUEST_ID).await.json["name"], first.json["name"]);
    assert_eq!(insert(&sandbox, "api", "?requestId=00000000-0000-0000-0000-000000000000").await.status, 400);
}

#[tokio::test(start_paused = true)]
async fn the_loser_of_a_race_and_a_check_over_quota_fail_inside_their_operations() {
    let sandbox = sandbox();
    sandbox.configure(|settings| settings.gce_check_limit = Some(1));
    insert(&sandbox, "api", "").await;
    for (name, code) in [("api", "RESOURCE_ALREADY_EXISTS"), ("web", "QUOTA_EXCEEDED")] {
        let started = insert(&sandbox, name, "").await;
        let ended = wait(&sandbox, &started).await.json;
        assert_eq!((&ended["status"], each(&ended["error"]["errors"], "code")), (&json!("DONE"), vec![code]));
    }
    assert_eq!(sandbox.list(Cloud::Gce).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn invalid_patches_are_refused_and_a_second_write_must_wait_for_the_first() {
    let sandbox = sandbox();
    sandbox.insert(&check("api"), json!({})).unwrap();
    let line = format!("PATCH {CHECKS}/api");
    for patch in [
        json!({"timeoutSec": 6}),
        json!({"healthyThreshold": 11}),
        json!({"name": "other"}),
        json!({"tcpHealthCheck": {"port": 0}}),
        json!({"tcpHealthCheck": {"portSpecification": "USE_SERVING_PORT"}}),
        json!({"type": "SSL", "sslHealthCheck": {}}),
    ] {
        assert_eq!(reason(&send(&sandbox, &line, patch.clone()).await), (400, "invalid"), "{patch}");
    }
    let patch = json!({"type": "SSL", "sslHealthCheck": {}, "tcpHealthCheck": null, "logConfig": {"enable": false}});
    assert_eq!(send(&sandbox, &line, patch).await.status, 200);
    assert_eq!(reason(&send(&sandbox, &line, json!({})).await), (400, "resourceNotReady"));
    pass(1).await;
    let stored = sandbox.get(&check("api")).unwrap();
    assert_eq!((&stored["sslHealthCheck"]["port"], stored.get("logConfig")), (&json!(443), None));
}

#[tokio::test(start_paused = true)]
async fn a_check_that_a_backend_service_uses_cannot_be_deleted() {
    let sandbox = sandbox();
    sandbox.insert(&check("api"), json!({})).unwrap();
    sandbox.set_backend_service(&check("api"), Some("front")).unwrap();
    let refused = send(&sandbox, &format!("DELETE {CHECKS}/api"), Value::Null).await;
    assert_eq!(reason(&refused), (400, "resourceInUseByAnotherResource"));
    assert!(refused.text.unwrap().contains("backendServices/front"));
    assert_eq!(get(&sandbox, &format!("{CHECKS}/api")).await.json.get("sandbox"), None);
}

#[tokio::test(start_paused = true)]
async fn lists_filter_in_either_syntax_and_keep_to_their_scope() {
    let sandbox = sandbox();
    assert_eq!(get(&sandbox, CHECKS).await.json.get("items"), None);
    let elsewhere =
        [("p", "r2"), ("p", "global"), ("p2", "r")].map(|(project, region)| Object::health_check(project, region, "x"));
    for object in ["a", "ab", "c"].map(check).iter().chain(&elsewhere) {
        sandbox.insert(object, json!({})).unwrap();
    }
    for (filter, names) in [
        ("", Some(vec!["a", "ab", "c"])),
        ("name = a", Some(vec!["a"])),
        ("(name = %22a%22) OR (name = c)", Some(vec!["a", "c"])),
        ("name != a AND type = TCP", Some(vec!["ab", "c"])),
        ("name eq (a|c)", Some(vec!["a", "c"])),
        ("(name eq 'a.*') (name ne ab)", Some(vec!["a"])),
        ("(name eq a) (name = c)", None),
        ("nonsense", None),
    ] {
        let listed = get(&sandbox, &format!("{CHECKS}?filter={filter}")).await;
        assert_eq!((listed.status == 200).then(|| each(&listed.json["items"], "name")), names, "{filter}");
    }
    let all = get(&sandbox, "/compute/v1/projects/p/aggregated/healthChecks").await.json;
    let sizes =
        ["global", "regions/r", "regions/r2"].map(|scope| each(&all["items"][scope]["healthChecks"], "name").len());
    assert_eq!(sizes, [1, 3, 1]);
}

#[tokio::test(start_paused = true)]
async fn the_rate_quota_is_a_403_for_one_project_until_the_next_minute() {
    let sandbox = sandbox();
    sandbox.configure(|settings| (settings.quotas, settings.gce_calls_per_minute) = (true, 1));
    assert_eq!(get(&sandbox, CHECKS).await.status, 200);
    assert_eq!(reason(&get(&sandbox, CHECKS).await), (403, "rateLimitExceeded"));
    assert_eq!(get(&sandbox, &CHECKS.replace("/p/", "/other/")).await.status, 200);
    pass(60).await;
    assert_eq!(get(&sandbox, CHECKS).await.status, 200);
    assert_eq!(sandbox.counts().throttled, 1);
}
