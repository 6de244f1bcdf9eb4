//! Faults, the journal, the controls over HTTP, and the listener.

use std::time::Duration;

use fleetward_sandbox::{Change, Cloud, Counts, Failure, Fault, GOOGLE_TOKEN, Sandbox};
use serde_json::{Value, json};

use crate::gce::{CHECKS, check, insert};
use crate::{get, pass, sandbox, send, spot};

#[tokio::test(start_paused = true)]
async fn each_failure_says_whether_the_caller_hears_and_whether_the_write_lands() {
    for (failure, heard, lands) in [
        (Failure::Status(503), Some((503, true)), false),
        (Failure::Denied, Some((403, true)), false),
        (Failure::Throttled(Duration::from_secs(1)), Some((403, true)), false),
        (Failure::StatusAfterEffect(500), Some((500, true)), true),
        (Failure::LostRequest, None, false),
        (Failure::LostReply, None, true),
        (Failure::LateEffect(Duration::from_secs(5)), None, true),
        (Failure::Truncated, Some((200, false)), true),
        (Failure::NotJson, Some((200, false)), true),
    ] {
        let sandbox = sandbox();
        sandbox.inject(Fault::new(failure.clone()));
        let answer = insert(&sandbox, "api", "").await;
        assert_eq!(answer.text.map(|_| (answer.status, answer.json.is_object())), heard, "{failure:?}");
        pass(10).await;
        assert_eq!(sandbox.get(&check("api")).is_some(), lands, "{failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hanging_call_is_logged_and_never_answered() {
    let sandbox = sandbox();
    sandbox.inject(Fault::new(Failure::Hang));
    assert!(tokio::time::timeout(Duration::from_hours(1), get(&sandbox, CHECKS)).await.is_err());
    assert_eq!(sandbox.calls()[0].status, 0);
}

#[tokio::test(start_paused = true)]
async fn a_fault_hits_only_the_calls_that_it_names() {
    let sandbox = sandbox();
    for name in ["a", "b"] {
        sandbox.insert(&check(name), json!({})).unwrap();
    }
    sandbox.inject(Fault::new(Failure::Denied).cloud(Cloud::Azure));
    let fault = sandbox.inject(Fault::new(Failure::Status(503)).path("/healthChecks$").later_pages().skip(1).times(1));
    let first = get(&sandbox, &format!("{CHECKS}?maxResults=1")).await.json;
    let second = format!("{CHECKS}?pageToken={}", first["nextPageToken"].as_str().unwrap());
    for status in [200, 503, 200] {
        assert_eq!(get(&sandbox, &second).await.status, status);
    }
    assert_eq!(sandbox.fault_hits(fault), 1);
}

#[tokio::test(start_paused = true)]
async fn an_ignored_field_is_logged_as_sent_but_does_not_stick() {
    let sandbox = sandbox();
    sandbox.insert(&check("api"), json!({})).unwrap();
    sandbox.inject(Fault::new(Failure::IgnoreField("/timeoutSec".into())));
    let patch = json!({"timeoutSec": 1, "healthyThreshold": 9});
    send(&sandbox, &format!("PATCH {CHECKS}/api"), patch.clone()).await;
    pass(1).await;
    let stored = sandbox.get(&check("api")).unwrap();
    assert_eq!(json!([stored["timeoutSec"], stored["healthyThreshold"]]), json!([5, 9]));
    assert_eq!(sandbox.calls()[0].body, patch);
    let history: Vec<_> = sandbox.effects().into_iter().map(|effect| (effect.change, effect.outside)).collect();
    assert_eq!(history, [(Change::Created, true), (Change::Updated, false)]);
}

#[tokio::test(start_paused = true)]
async fn one_seed_gives_one_history() {
    let history = async |seed| {
        let sandbox = Sandbox::seeded(seed, jiff::Timestamp::UNIX_EPOCH);
        sandbox.configure(|settings| settings.latency = Duration::from_millis(50));
        sandbox.inject(Fault::new(Failure::LostRequest).cloud(Cloud::Gce).probability(0.5));
        spot::create(&sandbox).await;
        for index in 0..20 {
            insert(&sandbox, &format!("check-{index}"), "").await;
        }
        assert_eq!(sandbox.now().as_millisecond(), 22 * 50);
        (sandbox.calls(), sandbox.effects(), sandbox.list(Cloud::Gce))
    };
    assert_eq!(history(1).await, history(1).await);
    assert_ne!(history(1).await, history(2).await);
}

#[tokio::test(start_paused = true)]
async fn the_controls_work_over_http_and_are_not_counted() {
    let sandbox = sandbox();
    let control = async |line: &str, body| send(&sandbox, &line.replace(' ', " /_sandbox/"), body).await;
    assert_eq!(control("PATCH settings", json!({"latency": "50ms", "logCalls": false})).await.json["latency"], "50ms");
    assert_eq!(control("PATCH settings", json!({"latncy": "1s"})).await.status, 400);
    control("PUT objects/gce/p/r/api", json!({})).await;
    assert_eq!(control("PATCH objects/gce/p/r/api", json!({"timeoutSec": 1})).await.json["timeoutSec"], 1);
    assert_eq!(
        control("PUT objects/spot/web", json!({"capacity": {"minimum": 5}})).await.json["capacity"]["target"],
        5
    );
    assert_eq!(control("DELETE objects/azure/s/absent", Value::Null).await.status, 404);
    control("POST faults", json!({"failure": {"throttled": "7s"}, "cloud": "gce", "times": 1})).await;
    assert_eq!(get(&sandbox, CHECKS).await.status, 403);
    assert_eq!((sandbox.counts(), sandbox.calls()), (Counts { calls: 1, writes: 0, throttled: 1 }, vec![]));
}

#[tokio::test]
async fn on_a_socket_a_lost_reply_is_a_broken_connection_and_the_sink_records_posts() {
    let sandbox = sandbox();
    let server = sandbox.serve(([127, 0, 0, 1], 0).into()).await.unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    sandbox.inject(Fault::new(Failure::LostReply).times(1));
    let lost =
        async { client.get(format!("{}{CHECKS}", server.url())).bearer_auth(GOOGLE_TOKEN).send().await?.text().await };
    assert!(lost.await.is_err());

    client.post(format!("{}/sink/chat", server.url())).header("X-Kind", "test").body("hello").send().await.unwrap();
    let [delivery] = &sandbox.deliveries()[..] else { panic!("one delivery") };
    assert_eq!([&delivery.path, &delivery.headers["x-kind"], &delivery.body], ["/sink/chat", "test", "hello"]);
}

#[tokio::test]
async fn the_sandbox_refuses_to_listen_beyond_loopback() {
    let refusal = sandbox().serve(([0, 0, 0, 0], 0).into()).await.unwrap_err();
    assert!(refusal.to_string().contains("only on loopback"));
}
