use std::time::Duration;

use fleetward_sandbox::{Failure, Fault};
use fleetward_shared::events::Reason;
use fleetward_shared::kinds::ocean::RollResult;
use fleetward_shared::operate;
use fleetward_shared::queue::Lane;
use fleetward_tests::world::id;
use serde_json::json;

use super::*;

fn typed(instance_type: &str) -> String {
    web(&format!("whitelist: [{instance_type}], {ROLLING}"))
}

fn guarded(instance_type: &str) -> String {
    let health = format!("gke: {{project: {PROJECT}, location: {ZONE}, name: web}}, gracePeriod: 0s");
    manifest("ClusterHealth/web", &health) + &web(&format!("whitelist: [{instance_type}], healthRef: web, {ROLLING}"))
}

async fn world_with(yaml: &str, roll_seconds: u64) -> World {
    let world = World::default();
    world.sandbox.configure(|settings| settings.roll_time = Duration::from_secs(roll_seconds));
    world.converge(yaml).await;
    world
}

fn rolls(world: &World) -> Vec<String> {
    let mut rolls = world.sandbox.rolls(&the_cluster());
    rolls.sort_by_key(|roll| roll["createdAt"].to_string());
    rolls.iter().map(|roll| roll["status"].as_str().unwrap().to_owned()).collect()
}

fn requests(world: &World) -> Vec<Call> {
    world.sandbox.calls().into_iter().filter(|call| call.method == "POST" && call.path.ends_with("/roll")).collect()
}

async fn until_rolling(world: &World) {
    world.until(WEB, |record| record.status.roll.running.as_ref().is_some_and(|roll| roll.id.is_some())).await;
}

#[tokio::test(start_paused = true)]
async fn only_the_changes_that_the_policy_names_roll_and_plan_says_which_and_why() {
    let policy = |conditioned| {
        format!(
            "updatePolicy: {{shouldRoll: true, conditionedRoll: {conditioned}, rollConfig: {{batchSizePercentage: 20}}}}"
        )
    };
    for (change, policy, why) in [
        ("whitelist: [a, c]", policy(true), Some("whitelist changed")),
        ("rootVolumeType: pd-ssd", policy(true), Some("rootVolumeType changed")),
        ("backendServices: [{serviceName: s}]", policy(true), Some("backendServices changed")),
        ("whitelist: null", policy(true), Some("whitelist changed")),
        ("whitelist: [b, a]", policy(true), None),
        ("maxSize: 9", policy(true), None),
        ("shieldedInstanceConfig: {enableSecureBoot: true}", policy(true), None),
        ("maxSize: 9", policy(false), Some("maxSize changed")),
        ("whitelist: [b, a]", policy(false), None),
        ("whitelist: [a, b]", policy(false), None),
        ("whitelist: [c]", "updatePolicy: {shouldRoll: false}".to_owned(), None),
        ("whitelist: [c]", String::new(), None),
    ] {
        let world = world_with(&typed("a, b"), 10).await;
        let yaml = web(&format!("{change}, {policy}"));
        let planned = world.plan(&yaml).await.changes.remove(0);
        assert_eq!(planned.note.as_deref().filter(|_| planned.rolls), why, "{yaml}");
        world.converge(&yaml).await;
        assert_eq!(rolls(&world), vec!["COMPLETED"; usize::from(why.is_some())], "{yaml}");
    }
}

#[tokio::test(start_paused = true)]
async fn repairing_drift_never_rolls_even_beside_a_change_that_does_not() {
    let world = world_with(&typed("a"), 10).await;
    let drift =
        || world.sandbox.patch(&the_cluster(), json!({"compute": {"instanceTypes": {"whitelist": ["z"]}}})).unwrap();
    drift();
    world.sweep().await;
    drift();
    world.converge(&web(&format!("maxSize: 9, whitelist: [a], {ROLLING}"))).await;
    assert_eq!(
        (&cloud(&world, &the_cluster())["compute"]["instanceTypes"]["whitelist"], rolls(&world).len()),
        (&json!(["a"]), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn the_roll_config_is_really_sent_and_budgets_are_respected_by_default() {
    let policy = "updatePolicy: {shouldRoll: true, rollConfig: {batchSizePercentage: 34, batchMinHealthyPercentage: 80, launchSpecIds: [ols-1]}}";
    let world = world_with(&web(policy), 10).await;
    world.converge(&web(&format!("maxSize: 9, {policy}"))).await;
    let mut sent = requests(&world)[0].body["roll"].clone();
    assert!(sent["comment"].take().as_str().unwrap().ends_with("maxSize changed"));
    assert_eq!(
        sent,
        json!({"batchSizePercentage": 34, "batchMinHealthyPercentage": 80, "launchSpecIds": ["ols-1"], "respectPdb": true, "comment": null})
    );
}

#[tokio::test(start_paused = true)]
async fn rolls_wanted_while_another_runs_wait_and_become_one() {
    for foreign in [true, false] {
        let world = world_with(&typed("a"), 600).await;
        if foreign {
            world.sandbox.start_roll(&the_cluster(), "by hand").unwrap();
        } else {
            world.submit(&typed("b")).await;
            until_rolling(&world).await;
        }
        for instance_type in ["c", "d"] {
            world.submit(&typed(instance_type)).await;
            world.pass(30).await;
        }
        assert_eq!(rolls(&world), ["IN_PROGRESS"]);
        world.converge(&typed("d")).await;
        world.pass(3600).await;
        assert_eq!(rolls(&world), ["COMPLETED", "COMPLETED"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_without_nodes_has_nothing_to_roll() {
    let world = world_with(&typed("a"), 10).await;
    world.sandbox.edit_gke_cluster(&gke("web"), |cluster| cluster.nodes = 0).unwrap();
    world.converge(&typed("b")).await;
    assert_eq!(world.record(WEB).await.status.roll.last.unwrap().result, RollResult::NothingToRoll);
}

#[tokio::test(start_paused = true)]
async fn exactly_one_roll_starts_whatever_becomes_of_the_update_or_the_request() {
    let failures = || {
        [
            Failure::LostReply,
            Failure::LostRequest,
            Failure::StatusAfterEffect(500),
            Failure::NotJson,
            Failure::Hang,
            Failure::LateEffect(Duration::from_secs(9)),
        ]
    };
    for (method, failure) in ["PUT", "POST"].into_iter().flat_map(|method| failures().map(|failure| (method, failure)))
    {
        let world = world_with(&typed("a"), 1).await;
        world.sandbox.configure(|settings| settings.list_lag = Duration::from_secs(5));
        world.sandbox.inject(Fault::new(failure.clone()).method(method).times(1));
        world.converge(&typed("b")).await;
        world.pass(600).await;
        assert_eq!(rolls(&world), ["COMPLETED"], "{method} {failure:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_that_spot_refuses_owes_no_roll() {
    let world = world_with(&typed("a"), 1).await;
    world.sandbox.inject(Fault::new(Failure::Error { status: 400, code: "ValidationError".into() }).method("PUT"));
    assert_stands(&world.apply(&typed("b")).await[0], Phase::Failed, &["ValidationError"]);
    world.converge(&typed("a")).await;
    assert_eq!(rolls(&world).len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_refused_roll_stays_owed_until_it_is_retried() {
    for (code, tries) in [("ValidationError", 1), ("GENERAL_ERROR", 3)] {
        let world = world_with(&typed("a"), 10).await;
        world
            .sandbox
            .inject(Fault::new(Failure::Error { status: 400, code: code.into() }).method("POST").path("/roll$"));
        assert_stands(&world.apply(&typed("b")).await[0], Phase::Failed, &[code, "still owed"]);
        world.sandbox.clear_faults();
        world.pass(3600).await;
        assert_eq!(requests(&world).len(), tries);
        assert_stands(&world.retry(WEB).await, Phase::Ready, &[]);
        assert_eq!(rolls(&world), ["COMPLETED"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_roll_is_reported_and_not_repeated_unasked() {
    let world = world_with(&typed("a"), 10).await;
    world.sandbox.edit_gke_cluster(&gke("web"), |cluster| cluster.rolls_fail = true).unwrap();
    assert_stands(&world.apply(&typed("b")).await[0], Phase::Failed, &["failed", "not replaced: "]);
    world.sandbox.edit_gke_cluster(&gke("web"), |cluster| cluster.rolls_fail = false).unwrap();
    world.apply(&typed("b")).await;
    world.pass(3600).await;
    assert_eq!(rolls(&world), ["FAILED"]);
    assert_stands(&world.retry(WEB).await, Phase::Ready, &[]);
    assert_eq!(rolls(&world), ["FAILED", "COMPLETED"]);
}

#[tokio::test(start_paused = true)]
async fn nodes_that_a_budget_held_back_are_named() {
    let world = world_with(&typed("a"), 10).await;
    world.sandbox.edit_gke_cluster(&gke("web"), |cluster| cluster.nodes_held_by_pdb = 1).unwrap();
    world.converge(&typed("b")).await;
    let ended = world.events(WEB, Reason::RollEnded).await.remove(0).message;
    assert!(ended.contains("completed; not replaced: ") && ended.contains("NOT_REPLACED_DUE_TO_PDB"), "{ended}");
}

#[tokio::test(start_paused = true)]
async fn a_three_hour_roll_is_followed_within_the_hop_limit_by_polls_that_slow_down() {
    let world = world_with(&typed("a"), 3 * 3600).await;
    world.submit(&typed("b")).await;
    world.pass(2 * 3600).await;
    assert!(world.record(WEB).await.phase().1.starts_with("rolling: "));
    assert_stands(&world.standing(WEB).await, Phase::Ready, &[]);
    let started = requests(&world)[0].at;
    let polls: Vec<_> =
        world.sandbox.calls().into_iter().filter(|call| call.path.contains("/roll/")).map(|call| call.at).collect();
    assert!(polls[0] <= started + Duration::from_secs(1));
    assert!((200..420).contains(&polls.len()), "{}", polls.len());
    assert!(*polls.last().unwrap() < started + Duration::from_secs(3 * 3600 + 90));
    assert_eq!((rolls(&world).len(), world.context.queue.dead_letters(Lane::Roll).await.unwrap().len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_person_can_start_a_roll_for_some_node_groups_and_stop_it() {
    let world = world_with(&web(""), 600).await;
    assert!(operate::stop_roll(&world.context, &id(WEB)).await.is_err());
    operate::roll(&world.context, &id(WEB), vec!["ols-1".into()], false).await.unwrap();
    until_rolling(&world).await;
    assert_eq!(requests(&world)[0].body["roll"]["launchSpecIds"], json!(["ols-1"]));
    operate::stop_roll(&world.context, &id(WEB)).await.unwrap();
    assert_stands(&world.standing(WEB).await, Phase::Failed, &["roll --stop"]);
    assert_eq!(rolls(&world), ["STOPPED"]);
}

#[tokio::test(start_paused = true)]
async fn the_gate_opens_only_on_fresh_good_health_or_by_force() {
    for (part, force) in
        [("deployment/kube-system/coredns", false), ("deployment/kube-system/coredns", true), ("", false)]
    {
        let world = world_with(&guarded("a"), 60).await;
        match part {
            "" => {
                world.sandbox.inject(Fault::new(Failure::LostRequest).cloud(fleetward_sandbox::Cloud::Kubernetes));
            }
            part => world.sandbox.break_part(&gke("web"), part).unwrap(),
        }
        // The last verdict is healthy, and only seconds old.
        assert_stands(&world.apply(&guarded("b")).await[1], Phase::Blocked, &["waits for good health"]);
        world.pass(600).await;
        assert_eq!(rolls(&world).len(), 0);
        if force {
            operate::roll(&world.context, &id(WEB), Vec::new(), true).await.unwrap();
        } else {
            world.sandbox.clear_faults();
            world.sandbox.mend_part(&gke("web"), "deployment/kube-system/coredns").unwrap();
        }
        world.pass(600).await;
        assert_eq!(rolls(&world), ["COMPLETED"]);
    }
}

#[tokio::test(start_paused = true)]
async fn bad_health_stops_a_roll_with_the_reason_and_unknown_health_does_not() {
    let world = world_with(&guarded("a"), 1200).await;
    world.submit(&guarded("b")).await;
    until_rolling(&world).await;
    world.sandbox.inject(Fault::new(Failure::LostRequest).cloud(fleetward_sandbox::Cloud::Kubernetes));
    world.pass(400).await;
    assert_eq!(rolls(&world), ["IN_PROGRESS"]);
    world.sandbox.clear_faults();
    world.sandbox.break_part(&gke("web"), "deployment/kube-system/coredns").unwrap();
    assert_stands(
        &world.standing(WEB).await,
        Phase::Failed,
        &["stopped because ClusterHealth/web is unhealthy", "coredns"],
    );
    world.converge(&guarded("a")).await;
    assert_eq!(rolls(&world), ["STOPPED", "COMPLETED"]);
}

#[tokio::test(start_paused = true)]
async fn an_update_that_lands_late_does_not_undo_the_next_under_its_roll() {
    let world = world_with(&typed("a"), 60).await;
    world.sandbox.inject(Fault::new(Failure::LateEffect(Duration::from_secs(10))).method("PUT").times(1));
    world.submit(&typed("b")).await;
    world.pass(3).await;
    world.submit(&typed("c")).await;
    until_rolling(&world).await;
    world.pass(10).await;
    assert_eq!(cloud(&world, &the_cluster())["compute"]["instanceTypes"]["whitelist"], json!(["c"]));
    assert_eq!(rolls(&world), ["IN_PROGRESS"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_change_does_not_inherit_the_force_of_a_roll_that_was_owed_before_it() {
    let world = world_with(&guarded("a"), 600).await;
    world.sandbox.start_roll(&the_cluster(), "by hand").unwrap();
    world.sandbox.break_part(&gke("web"), "deployment/kube-system/coredns").unwrap();
    operate::roll(&world.context, &id(WEB), Vec::new(), true).await.unwrap();
    world.pass(30).await;
    assert_stands(&world.apply(&guarded("b")).await[1], Phase::Blocked, &["waits for good health"]);
    world.pass(3600).await;
    assert_eq!(requests(&world).len(), 0);
}

#[tokio::test(start_paused = true)]
async fn resume_accepts_a_stopped_roll_but_not_the_next_failure() {
    let world = world_with(&typed("a"), 600).await;
    world.submit(&typed("b")).await;
    until_rolling(&world).await;
    operate::stop_roll(&world.context, &id(WEB)).await.unwrap();
    assert_stands(&world.standing(WEB).await, Phase::Failed, &["fleetward resume"]);
    operate::resume(&world.context, &id(WEB)).await.unwrap();
    assert_stands(&world.standing(WEB).await, Phase::Ready, &[]);
    assert_at_rest(&world, &typed("b")).await;
    world.sandbox.edit_gke_cluster(&gke("web"), |cluster| cluster.rolls_fail = true).unwrap();
    assert_stands(&world.apply(&typed("c")).await[0], Phase::Failed, &["failed"]);
    assert_eq!(rolls(&world), ["STOPPED", "FAILED"]);
}
