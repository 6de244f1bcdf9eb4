use std::time::Duration;

use fleetward_sandbox::{Cloud, Failure, Fault};
use fleetward_shared::admission::ChangeAction;
use fleetward_shared::events::Reason;
use serde_json::json;

use super::*;

#[tokio::test(start_paused = true)]
async fn every_protocol_is_created_as_a_regional_check_and_then_rests() {
    for (spec, block, expected) in [
        (
            "port: 443, request: ping, response: pong",
            "tcpHealthCheck",
            json!({"port": 443, "request": "ping", "response": "pong"}),
        ),
        ("protocol: SSL, proxyHeader: PROXY_V1", "sslHealthCheck", json!({"port": 443, "proxyHeader": "PROXY_V1"})),
        (
            "protocol: HTTP, host: a.example, requestPath: /up",
            "httpHealthCheck",
            json!({"host": "a.example", "requestPath": "/up"}),
        ),
        (
            "protocol: HTTPS, portSpecification: USE_SERVING_PORT",
            "httpsHealthCheck",
            json!({"portSpecification": "USE_SERVING_PORT"}),
        ),
        ("protocol: HTTP2, port: null, requestPath: null", "http2HealthCheck", json!({"port": 443})),
        ("protocol: GRPC, port: 9000, grpcServiceName: s", "grpcHealthCheck", json!({"grpcServiceName": "s"})),
        ("protocol: GRPC_WITH_TLS, port: 9000", "grpcTlsHealthCheck", json!({"port": 9000})),
    ] {
        let world = World::default();
        world.converge(&check(spec)).await;
        let made = cloud(&world, &the_check());
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&made[block][field], value, "{spec}");
        }
        let status = world.record(CHECK).await.status;
        assert_eq!(
            (json!(status.id), json!(status.outputs["selfLink"])),
            (made["id"].clone(), made["selfLink"].clone())
        );
        assert!(status.outputs["selfLink"].contains("/regions/europe-west1/"));
        assert_at_rest(&world, &check(spec)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn logging_that_is_false_in_the_spec_and_absent_in_the_reply_is_no_drift() {
    let (world, yaml) = (World::default(), check("logConfig: {enable: false}"));
    world.converge(&yaml).await;
    world.sandbox.patch(&the_check(), json!({"logConfig": null})).unwrap();
    assert_at_rest(&world, &yaml).await;
}

#[tokio::test(start_paused = true)]
async fn tuning_is_updated_in_place_and_what_is_left_out_is_left_alone() {
    let world = World::default();
    world.converge(&check("description: ours, checkIntervalSec: 10, healthyThreshold: 4")).await;
    let id = cloud(&world, &the_check())["id"].clone();
    world.sandbox.reset_calls();
    world.converge(&check("checkIntervalSec: null, unhealthyThreshold: 7")).await;
    assert_eq!(
        writes(&world).iter().map(|call| &call.body).collect::<Vec<_>>(),
        [&json!({"checkIntervalSec": null, "unhealthyThreshold": 7})]
    );
    let now = cloud(&world, &the_check());
    assert_eq!([&now["id"], &now["checkIntervalSec"], &now["healthyThreshold"]], [&id, &json!(5), &json!(4)]);
    assert!(now["description"].as_str().unwrap().starts_with("ours [fleetward:"));
}

#[tokio::test(start_paused = true)]
async fn a_new_port_or_protocol_is_blocked_until_it_is_allowed() {
    let world = World::default();
    world.converge(&check("port: 8080, response: ok")).await;
    for spec in ["port: 81", "protocol: HTTP"] {
        assert_eq!(world.plan(&check(spec)).await.changes[0].action, ChangeAction::Blocked);
        assert_stands(&world.apply(&check(spec)).await[0], Phase::Blocked, &["allowDisruptiveChanges"]);
        assert_eq!(cloud(&world, &the_check())["tcpHealthCheck"]["port"], 8080);
    }
    world.converge(&check("protocol: HTTP, allowDisruptiveChanges: true")).await;
    let now = cloud(&world, &the_check());
    assert_eq!(
        [&now["tcpHealthCheck"], &now["httpHealthCheck"]["port"], &now["httpHealthCheck"]["response"]],
        [&json!(null), &json!(8080), &json!("ok")]
    );
}

#[tokio::test(start_paused = true)]
async fn the_schedule_alone_repairs_drift_and_deletion() {
    let world = World::default();
    world.converge(&check("checkIntervalSec: 10")).await;
    world.sandbox.patch(&the_check(), json!({"checkIntervalSec": 60})).unwrap();
    world.pass(400).await;
    assert_eq!(cloud(&world, &the_check())["checkIntervalSec"], 10);
    world.sandbox.remove(&the_check()).unwrap();
    world.pass(400).await;
    assert_eq!(json!(world.record(CHECK).await.status.id), cloud(&world, &the_check())["id"]);
    let drift: Vec<_> = world.events(CHECK, Reason::Drift).await.into_iter().map(|event| event.message).collect();
    assert_eq!(drift, ["drifted: checkIntervalSec is 60, not 10", "drifted: the object is gone"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_never_sticks_stops_after_a_few_tries_and_names_the_field() {
    let world = World::default();
    world.converge(&check("")).await;
    world.sandbox.inject(Fault::new(Failure::IgnoreField("/healthyThreshold".into())).writes());
    world.sandbox.reset_calls();
    assert_stands(
        &world.apply(&check("healthyThreshold: 9")).await[0],
        Phase::Failed,
        &["healthyThreshold did not stick"],
    );
    world.pass(3600).await;
    assert_eq!(writes(&world).len(), 4);
    world.sandbox.clear_faults();
    assert_stands(&world.retry(CHECK).await, Phase::Ready, &[]);
}

#[tokio::test(start_paused = true)]
async fn an_error_inside_a_finished_operation_is_a_failure_and_the_next_try_is_a_new_request() {
    let world = World::default();
    world.sandbox.inject(Fault::new(Failure::OperationError("QUOTA_EXCEEDED".into())).writes().times(1));
    assert_stands(&world.apply(&check("")).await[0], Phase::Blocked, &["QUOTA_EXCEEDED"]);
    assert_stands(&world.sweep().await[0], Phase::Ready, &[]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_operation_is_followed_to_its_end_with_one_insert() {
    let world = World::default();
    world.sandbox.configure(|settings| settings.operation_time = Duration::from_secs(900));
    world.converge(&check("")).await;
    assert_eq!((writes(&world).len(), world.sandbox.list(Cloud::Gce).len()), (1, 1));
    assert_eq!(world.delete(CHECK).await.phase, None);
    assert_eq!((writes(&world).len(), world.sandbox.list(Cloud::Gce).len()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn deleting_a_check_in_use_is_blocked_names_the_service_and_is_not_done_later() {
    let world = World::default();
    world.converge(&check("")).await;
    world.sandbox.set_backend_service(&the_check(), Some("checkout")).unwrap();
    let standing = world.delete(CHECK).await;
    assert_stands(&standing, Phase::Blocked, &["checkout"]);
    assert!(standing.refusal.unwrap().contains("checkout"));
    world.sandbox.set_backend_service(&the_check(), None).unwrap();
    world.pass(900).await;
    assert_stands(&world.standing(CHECK).await, Phase::Ready, &[]);
    assert!(world.sandbox.get(&the_check()).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_thousand_unchanged_checks_are_planned_in_two_calls() {
    let world = World::default();
    let fleet: String = (0..1000).map(|n| named_check(&format!("c{n}"), "")).collect();
    world.converge(&fleet).await;
    world.sandbox.reset_calls();
    assert_eq!(world.plan(&fleet).await.changes, []);
    assert_eq!(world.sandbox.counts().calls, 2);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_fails_halfway_is_never_read_as_gone() {
    let world = World::default();
    let fleet: String = (0..8).map(|n| named_check(&format!("c{n}"), "")).collect();
    world.converge(&fleet).await;
    world.sandbox.configure(|settings| settings.page_size = 3);
    let broken = world.sandbox.inject(Fault::new(Failure::Status(503)).later_pages());
    world.sandbox.reset_calls();
    world.pass(900).await;
    assert!(world.sandbox.fault_hits(broken) > 0);
    assert_eq!(writes(&world).len(), 0);
    assert_eq!(world.plan(&fleet).await.changes, [], "what the list did not reach is read singly");
}

#[tokio::test(start_paused = true)]
async fn a_list_with_neither_items_nor_kind_is_empty_and_makes_nothing_gone() {
    let world = World::default();
    world.sandbox.inject(answer(200, &json!({})).method("GET").path("/healthChecks$"));
    let fleet: String = (0..8).map(|n| named_check(&format!("c{n}"), "")).collect();
    world.converge(&fleet).await;
    assert_at_rest(&world, &fleet).await;
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_gives_only_an_http_error_has_failed() {
    let world = World::default();
    let operation = json!({"name": "o", "status": "DONE", "targetId": "1", "httpErrorStatusCode": 403, "httpErrorMessage": "FORBIDDEN"});
    world.sandbox.inject(answer(200, &operation).writes());
    assert_stands(&world.apply(&check("")).await[0], Phase::Failed, &["403: FORBIDDEN"]);
    assert_eq!(world.record(CHECK).await.status.id, None);
}

#[tokio::test(start_paused = true)]
async fn limits_that_pass_by_themselves_are_waited_out() {
    let per_minute = "Quota exceeded for quota metric 'Queries' and limit 'Queries per minute' of service 'compute'";
    let too_often = json!({"errors": [{"code": "RESOURCE_OPERATION_RATE_EXCEEDED"}]});
    for (status, body) in [
        (403, json!({"error": {"message": per_minute, "errors": [{"reason": "quotaExceeded"}]}})),
        (403, json!({"error": {"status": "PERMISSION_DENIED", "details": [{"reason": "RATE_LIMIT_EXCEEDED"}]}})),
        (409, json!({"error": {"errors": [{"reason": "operationInProgress"}]}})),
        (200, json!({"name": "o", "status": "DONE", "httpErrorStatusCode": 403, "error": too_often})),
    ] {
        let world = World::default();
        world.sandbox.inject(answer(status, &body).writes().times(1));
        world.converge(&check("")).await;
        assert_eq!(writes(&world).len(), 2, "{body}");
    }
}

#[tokio::test(start_paused = true)]
async fn going_from_the_serving_port_to_the_default_port_clears_the_specification() {
    let world = World::default();
    world.converge(&check("portSpecification: USE_SERVING_PORT")).await;
    world.converge(&check("port: null, allowDisruptiveChanges: true")).await;
    assert_eq!(cloud(&world, &the_check())["tcpHealthCheck"], json!({"port": 80, "proxyHeader": "NONE"}));
}

#[test]
fn a_timeout_above_the_interval_is_a_manifest_error_when_either_is_cleared_to_its_default() {
    for spec in ["timeoutSec: 6, checkIntervalSec: null", "timeoutSec: null, checkIntervalSec: 4"] {
        let error = fleetward::manifests::read_text("api.yaml", &check(spec)).map(drop).unwrap_err().to_string();
        assert!(error.contains("is above checkIntervalSec"), "{spec}: {error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_closed_gke_endpoint_is_named_with_its_remedy() {
    let closed = json!({"dnsEndpointConfig": {"allowExternalTraffic": false}, "ipEndpointsConfig": {"enabled": false}});
    for (dns, said) in [(false, "at its IP address; set"), (true, "at its DNS endpoint; allow it")] {
        let world = World::default();
        world.sandbox.inject(answer(200, &json!({"controlPlaneEndpointsConfig": closed})).path("/clusters/web$"));
        let spec = format!("gke: {{project: {PROJECT}, location: {ZONE}, name: web, dnsEndpoint: {dns}}}");
        world.submit(&manifest("ClusterHealth/web", &spec)).await;
        world.pass(90).await;
        let verdicts =
            fleetward_shared::health::verdicts(&world.context, &[&world.record("ClusterHealth/web").await]).await;
        assert!(format!("{verdicts:?}").contains(said), "{verdicts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_is_left_above_the_interval_fails_the_plan_and_is_never_sent() {
    let world = World::default();
    let refused = async |spec, words| {
        let change = world.plan(&check(spec)).await.changes.remove(0);
        assert_eq!((change.action, change.note.as_deref()), (ChangeAction::Failed, Some(words)));
        assert_stands(&world.apply(&check(spec)).await[0], Phase::Failed, &[words]);
    };
    refused("checkIntervalSec: 2", "timeoutSec 5 would be above checkIntervalSec 2; set both").await;
    world.converge(&check("checkIntervalSec: 20, timeoutSec: 15")).await;
    refused("checkIntervalSec: 10", "timeoutSec 15 would be above checkIntervalSec 10; set both").await;
    world.converge(&check("timeoutSec: 20")).await;
    assert_eq!(world.sandbox.calls().iter().filter(|call| call.status == 400).count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_deletion_sees_an_adoption_of_unknown_outcome_through_and_leaves_no_marker_behind() {
    let world = World::default();
    world.sandbox.insert(&the_check(), json!({})).unwrap();
    world.sandbox.configure(|settings| settings.operation_time = Duration::from_secs(20));
    world.sandbox.inject(Fault::new(Failure::LateEffect(Duration::from_secs(1))).method("PATCH").times(3));
    world.submit(&check("adopt: true")).await;
    world.until(CHECK, |record| record.status.failures > 0).await;
    assert_eq!(world.delete(CHECK).await.phase, None);
    world.pass(60).await;
    assert_eq!(world.sandbox.get(&the_check()), None);
}
