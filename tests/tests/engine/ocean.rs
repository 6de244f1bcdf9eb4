use fleetward_sandbox::{Cloud, Failure, Fault, SPOT_ACCOUNT};
use fleetward_shared::model::ConditionStatus;
use serde_json::json;

use super::*;

const EVERYTHING: &str = r#"minSize: 0, maxSize: 9, desiredCapacity: 2, rootVolumeType: pd-ssd, useAsTemplateOnly: false,
  filters: {includeFamilies: ["n2*"], excludeFamilies: [e2], minVcpu: 2, maxVcpu: 8, minMemoryGib: 0.5, maxMemoryGib: 64},
  backendServices: [{serviceName: a, locationType: regional, scheme: INTERNAL, namedPorts: {name: http, ports: [80, 8080]}}, {serviceName: b}],
  shieldedInstanceConfig: {enableSecureBoot: true, enableIntegrityMonitoring: false}, autoUpdate: {isEnabled: false},
  autoscaler: {isEnabled: true, isAutoConfig: true, cooldown: 200, autoHeadroomPercentage: 0, enableAutomaticAndManualHeadroom: true,
    headroom: {cpuPerUnit: 500, memoryPerUnit: 256, gpuPerUnit: 0, numOfUnits: 2},
    down: {evaluationPeriods: 3, maxScaleDownPercentage: 12.5, isAggressiveScaleDownEnabled: true}, resourceLimits: {maxVcpu: 100, maxMemoryGib: 400}},
  strategy: {drainingTimeout: 0, provisioningModel: SPOT, preemptiblePercentage: 0, shouldUtilizeCommitments: true, scalingOrientation: COST},
  scheduledTask: {shutdownHours: {isEnabled: true, timeWindows: ["Fri:15:30-Sat:18:30"]},
    tasks: [{isEnabled: true, taskType: clusterRoll, cronExpression: "0 1 * * *", taskParameters: {clusterRoll: {batchSizePercentage: 30}}}]}"#;

fn updates(world: &World) -> Vec<Value> {
    writes(world).into_iter().filter(|call| call.method == "PUT").map(|call| call.body["cluster"].clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn every_field_reaches_its_place_by_create_and_by_update_and_imported_fields_survive() {
    for earlier in [None, Some(web(""))] {
        let world = World::default();
        if let Some(earlier) = earlier {
            world.converge(&earlier).await;
        }
        world.converge(&web(EVERYTHING)).await;
        let cluster = cloud(&world, &the_cluster());
        for (pointer, expected) in [
            ("/capacity", json!({"minimum": 0, "maximum": 9, "target": 2})),
            ("/compute/instanceTypes/filters/minMemoryGiB", json!(0.5)),
            (
                "/compute/backendServices/0",
                json!({"backendServiceName": "a", "locationType": "regional", "scheme": "INTERNAL", "namedPorts": {"name": "http", "ports": [80, 8080]}}),
            ),
            ("/compute/launchSpecification/rootVolumeType", json!("pd-ssd")),
            ("/compute/launchSpecification/shieldedInstanceConfig/enableSecureBoot", json!(true)),
            ("/autoUpdate/isEnabled", json!(false)),
            ("/autoScaler/headroom/numOfUnits", json!(2)),
            ("/autoScaler/down/aggressiveScaleDown/isEnabled", json!(true)),
            ("/autoScaler/resourceLimits", json!({"maxVCpu": 100, "maxMemoryGib": 400})),
            ("/strategy/preemptiblePercentage", json!(0)),
            ("/scheduling/shutdownHours/timeWindows", json!(["Fri:15:30-Sat:18:30"])),
            ("/scheduling/tasks/0/parameters/clusterRoll", json!({"batchSizePercentage": 30, "respectPdb": true})),
        ] {
            assert_eq!(cluster.pointer(pointer), Some(&expected), "{pointer}");
        }
        assert!(cluster["compute"]["launchSpecification"]["minCpuPlatform"].is_string());
        let status = world.record(WEB).await.status;
        assert_eq!(
            json!([status.id, status.outputs["controllerClusterId"]]),
            json!([cluster["id"], cluster["controllerClusterId"]])
        );
        assert!(world.sandbox.calls().iter().all(|call| format!("{:?}", call.query).contains(SPOT_ACCOUNT)));
        world.sandbox.configure(|settings| settings.spot_respell = true);
        assert_at_rest(&world, &web(EVERYTHING)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_that_the_autoscaler_raised_is_sent_only_when_the_manifest_changes_it() {
    let world = World::default();
    world.converge(&web("maxSize: 20, desiredCapacity: 2")).await;
    world.sandbox.patch(&the_cluster(), json!({"capacity": {"target": 11}})).unwrap();
    assert_at_rest(&world, &web("maxSize: 20, desiredCapacity: 2")).await;
    world.converge(&web("maxSize: 30, desiredCapacity: 2")).await;
    world.converge(&web("maxSize: 30, desiredCapacity: 4")).await;
    assert_eq!(updates(&world), [json!({"capacity": {"maximum": 30}}), json!({"capacity": {"target": 4}})]);
}

#[tokio::test(start_paused = true)]
async fn sizes_that_the_spec_leaves_out_are_the_imports_within_those_that_it_sets() {
    for (spec, target) in [("", 3), ("minSize: 5", 5), ("maxSize: 1", 1), ("minSize: 0, desiredCapacity: 0", 0)] {
        let world = World::default();
        world.converge(&web(spec)).await;
        assert_eq!(cloud(&world, &the_cluster())["capacity"]["target"], target, "{spec}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_boolean_back_to_null_and_a_removed_task_are_sent_as_nulls_and_read_back() {
    let world = World::default();
    let task = r#"{isEnabled: true, taskType: clusterRoll, cronExpression: "0 1 * * *"}"#;
    world
        .converge(&web(&format!("strategy: {{shouldUtilizeCommitments: false}}, scheduledTask: {{tasks: [{task}]}}")))
        .await;
    let yaml = web("strategy: {shouldUtilizeCommitments: null}, scheduledTask: {tasks: []}");
    world.converge(&yaml).await;
    assert_eq!(
        updates(&world),
        [json!({"strategy": {"shouldUtilizeCommitments": null}, "scheduling": {"tasks": null}})]
    );
    assert_eq!(cloud(&world, &the_cluster())["scheduling"]["tasks"], Value::Null);
    assert_at_rest(&world, &yaml).await;
}

#[tokio::test(start_paused = true)]
async fn choosing_instance_types_another_way_clears_the_old_way() {
    let world = World::default();
    world.converge(&web("whitelist: [a, b]")).await;
    assert_eq!(
        world.plan(&web("whitelist: [b, a]")).await.changes[0].note.as_deref(),
        Some("only in Fleetward's state; nothing changes in the cloud")
    );
    world.converge(&web("blacklist: [c]")).await;
    assert_eq!(updates(&world), [json!({"compute": {"instanceTypes": {"whitelist": null, "blacklist": ["c"]}}})]);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_deleted_in_the_console_is_seen_as_gone_by_the_code() {
    let world = World::default();
    world.converge(&web("")).await;
    let first = world.record(WEB).await.status.id;
    world.sandbox.remove(&the_cluster()).unwrap();
    assert_stands(&world.sweep().await[0], Phase::Ready, &[]);
    assert_ne!(world.record(WEB).await.status.id, first);
    world.sandbox.remove(&the_cluster()).unwrap();
    assert_eq!(world.delete(WEB).await.phase, None);
}

#[tokio::test(start_paused = true)]
async fn template_only_is_blocked_while_no_node_group_exists_and_proceeds_once_one_does() {
    let world = World::default();
    world.sandbox.edit_gke_cluster(&gke("web"), |cluster| cluster.launch_specs.clear()).unwrap();
    assert_stands(&world.apply(&web("useAsTemplateOnly: true")).await[0], Phase::Blocked, &["virtual node group"]);
    assert_stands(
        &world.apply(&web("useAsTemplateOnly: true, maxSize: 8")).await[0],
        Phase::Blocked,
        &["virtual node group"],
    );
    assert_eq!(cloud(&world, &the_cluster())["capacity"]["maximum"], 8);
    world.sandbox.edit_gke_cluster(&gke("web"), |cluster| cluster.launch_specs.push("ols-1".into())).unwrap();
    world.pass(400).await;
    assert_eq!(cloud(&world, &the_cluster())["compute"]["launchSpecification"]["useAsTemplateOnly"], true);
}

#[tokio::test(start_paused = true)]
async fn a_missing_controller_has_a_condition_of_its_own() {
    let world = World::default();
    for (running, wait, expected) in
        [(false, 0, ConditionStatus::False), (true, 400, ConditionStatus::True), (false, 4000, ConditionStatus::False)]
    {
        world.sandbox.edit_gke_cluster(&gke("web"), |cluster| cluster.controller_running = running).unwrap();
        if wait == 0 {
            world.converge(&web("")).await;
        }
        world.pass(wait).await;
        let condition = world.record(WEB).await.status.conditions.remove(0);
        assert_eq!((&*condition.r#type, condition.status), ("ControllerConnected", expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_general_error_names_step_cluster_location_account_and_request_and_is_tried_a_few_times() {
    let world = World::default();
    let standings = world.apply(&web("").replace("clusterName: web", "clusterName: nowhere")).await;
    assert_stands(
        &standings[0],
        Phase::Failed,
        &["import", "nowhere", ZONE, SPOT_ACCOUNT, "GENERAL_ERROR", "request id"],
    );
    world.pass(3600).await;
    assert_eq!(world.sandbox.calls().iter().filter(|call| call.path.ends_with("/import")).count(), 3);
}

#[tokio::test(start_paused = true)]
async fn empty_items_never_become_a_blank_cluster_or_a_panic() {
    for path in ["/import$", "/cluster$"] {
        let world = World::default();
        let body = json!({"response": {"status": {"code": 200}, "items": [], "count": 0}}).to_string();
        world.sandbox.inject(Fault::new(Failure::Body { status: 200, body }).method("POST").path(path));
        assert_stands(&world.apply(&web("")).await[0], Phase::Failed, &["it is empty"]);
        assert_eq!(world.sandbox.list(Cloud::Spot).len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_ambiguous_match_is_blocked_until_an_id_picks_one_and_adoption_never_rolls() {
    let world = World::default();
    let [one, other] = ["one", "other"].map(|ocean| {
        let fields =
            json!({"name": ocean, "controllerClusterId": ocean, "gke": {"clusterName": "web", "masterLocation": ZONE}});
        world.sandbox.insert(&Object::ocean_cluster(ocean), fields).unwrap()["id"].as_str().unwrap().to_owned()
    });
    assert_stands(&world.apply(&web("adopt: true")).await[0], Phase::Blocked, &[&one, &other, "spec.id"]);
    assert_stands(&world.apply(&web("adopt: true, id: o-3")).await[0], Phase::Blocked, &["no Ocean cluster o-3"]);
    world.converge(&web(&format!("adopt: true, id: {other}, desiredCapacity: 7, whitelist: [a], {ROLLING}"))).await;
    assert_eq!(updates(&world), [json!({"compute": {"instanceTypes": {"whitelist": ["a"]}}})]);
    assert!(writes(&world).len() == 1 && writes(&world)[0].path.ends_with(&other));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_does_not_stick_names_the_field() {
    let world = World::default();
    world.converge(&web("")).await;
    world.sandbox.inject(Fault::new(Failure::IgnoreField("/cluster/autoScaler/cooldown".into())).writes());
    assert_stands(
        &world.apply(&web("maxSize: 8, autoscaler: {cooldown: 999}")).await[0],
        Phase::Failed,
        &["autoscaler.cooldown did not stick"],
    );
}

#[test]
fn what_spot_would_refuse_is_a_manifest_error() {
    for (spec, said) in [
        ("minSize: 5, maxSize: 2", "above maxSize"),
        ("maxSize: 2, desiredCapacity: 3", "above maxSize"),
        ("whitelist: [a], blacklist: [b]", "exclude each other"),
        ("whitelist: [a], filters: {minVcpu: 2}", "exclude each other"),
        ("filters: {minVcpu: 4, maxVcpu: 2}", "above filters.maxVcpu"),
        ("backendServices: [{serviceName: a, locationType: regional}]", "field is required: scheme"),
        ("filters: {maxVcpu: 0}", "1"),
        ("autoscaler: {cooldown: 10}", "180"),
        ("autoscaler: {isAutoConfig: false, enableAutomaticAndManualHeadroom: true}", "needs isAutoConfig"),
        ("strategy: {preemptiblePercentage: 101}", "100"),
        ("rootVolumeType: floppy", "pd-ssd"),
        ("updatePolicy: {shouldRoll: true}", "field is required: rollConfig"),
        (
            r#"scheduledTask: {shutdownHours: {timeWindows: ["Fri:15:30-Sat:18:30", "Sat:10:00-Sun:10:00"]}}"#,
            "overlaps",
        ),
        (r#"scheduledTask: {shutdownHours: {timeWindows: [weekend]}}"#, "not a window"),
        (r#"scheduledTask: {tasks: [{isEnabled: true, taskType: clusterRoll, cronExpression: "61 * * * *"}]}"#, "cron"),
    ] {
        let error = fleetward::manifests::read_text("web.yaml", &web(spec)).map(drop).unwrap_err().to_string();
        assert!(error.lines().next().unwrap().contains(said), "{spec}: {error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_without_items_is_empty_if_spot_says_that_it_succeeded() {
    let success = json!({"status": {"code": 200}, "kind": "spotinst:ocean:gcp:k8s"});
    for (body, empty) in [
        (json!({"response": success}), true),
        (json!({"response": {"status": {"code": 200}, "items": null, "count": 0}}), true),
        (success.clone(), true),
        (json!({"response": {"status": {"code": 200}, "count": 2}}), false),
        (json!({"response": {"status": {"code": 500}}}), false),
        (json!({}), false),
    ] {
        let world = World::default();
        world.sandbox.inject(answer(200, &body).method("GET").path("/cluster$"));
        world.submit(&web("")).await;
        world.pass(5).await;
        assert_eq!(world.sandbox.list(Cloud::Spot).len(), usize::from(empty), "{body}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_answered_without_items_is_judged_by_the_next_read() {
    let world = World::default();
    world.converge(&web("")).await;
    world.sandbox.inject(answer(200, &json!({"response": {"count": 1}})).method("PUT"));
    assert_stands(&world.apply(&web("maxSize: 8")).await[0], Phase::Failed, &["maxSize did not stick"]);
}

#[tokio::test(start_paused = true)]
async fn the_heartbeat_is_read_whichever_of_its_two_routes_spot_serves() {
    for unserved in ["/ocean/k8s/cluster/", "/ocean/gcp/k8s/cluster/ID/controllerHeartbeat"] {
        let world = World::default();
        world.converge(&web("")).await;
        let id = world.record(WEB).await.status.id.unwrap();
        world.sandbox.inject(answer(404, &json!({})).path(&unserved.replace("ID", &id)));
        world.sweep().await;
        assert_eq!(world.record(WEB).await.status.conditions[0].status, ConditionStatus::True, "{unserved}");
    }
}

#[tokio::test(start_paused = true)]
async fn every_error_in_a_reply_is_read_with_its_field() {
    let world = World::default();
    let errors = json!([
        {"code": "GENERAL_ERROR", "message": "it failed"},
        {"code": "ValidationError", "message": "too long", "field": "body:cluster.name"},
    ]);
    world.sandbox.inject(answer(400, &json!({"response": {"errors": errors}})).writes());
    let said = "ValidationError: it failed; too long (at body:cluster.name)";
    assert_stands(&world.apply(&web("")).await[0], Phase::Failed, &[said]);
}

#[tokio::test(start_paused = true)]
async fn the_nulls_of_an_imported_draft_are_not_sent_back() {
    let world = World::default();
    let draft = json!({"id": null, "compute": {"networkInterfaces": [{"network": "n", "projectId": null}]}});
    world.sandbox.inject(answer(200, &json!({"response": {"items": [{"cluster": draft}]}})).path("/import$"));
    world.apply(&web("")).await;
    let sent = writes(&world).remove(0).body["cluster"].take();
    assert_eq!((sent.get("id"), &sent["compute"]), (None, &json!({"networkInterfaces": [{"network": "n"}]})));
}
