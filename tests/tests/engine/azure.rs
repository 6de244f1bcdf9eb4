use std::time::Duration;

use fleetward_sandbox::{Cloud, Failure, Fault, Lock};
use serde_json::json;

use super::*;

fn tags(world: &World) -> Value {
    let mut tags = cloud(world, &the_group())["tags"].clone();
    tags.as_object_mut().unwrap().remove("fleetward-owner");
    tags
}

fn methods(world: &World) -> Vec<String> {
    writes(world).into_iter().map(|call| call.method).collect()
}

#[tokio::test(start_paused = true)]
async fn others_tags_survive_even_between_our_read_and_our_write_and_we_remove_only_our_own() {
    let world = World::default();
    world.converge(&group("clusterName: prod.example.com, tags: {team: a, old: b}")).await;
    let intrusion = Failure::Patch { object: the_group(), patch: json!({"tags": {"cost": "42"}}) };
    world.sandbox.inject(Fault::new(intrusion).writes().times(1));
    let yaml = group("clusterName: prod.example.com, tags: {team: c}");
    world.converge(&yaml).await;
    assert_eq!(tags(&world), json!({"KubernetesCluster": "prod.example.com", "team": "c", "cost": "42"}));
    assert_eq!(methods(&world), ["PUT", "PATCH", "PATCH"]);
    world.sandbox.patch(&the_group(), json!({"tags": {"old": "theirs now"}})).unwrap();
    assert_at_rest(&world, &yaml).await;
}

#[tokio::test(start_paused = true)]
async fn tags_left_out_are_left_alone_and_null_clears_ours() {
    let world = World::default();
    world.converge(&group("clusterName: c, tags: {team: a}")).await;
    world.converge(&group("")).await;
    assert_eq!(tags(&world), json!({"KubernetesCluster": "c", "team": "a"}));
    world.converge(&group("clusterName: null, tags: null")).await;
    assert_eq!(tags(&world), json!({}));
}

#[tokio::test(start_paused = true)]
async fn another_spelling_of_name_tag_keys_or_location_is_no_drift() {
    let (world, yaml) = (World::default(), group("clusterName: c, tags: {Team: a}"));
    world.sandbox.configure(|settings| settings.azure_respell = true);
    world.converge(&yaml).await;
    assert_at_rest(&world, &yaml).await;
    assert_at_rest(&world, &yaml.replace("westeurope", "West Europe")).await;
}

#[tokio::test(start_paused = true)]
async fn a_late_read_does_not_cause_a_second_put() {
    let world = World::default();
    world.sandbox.configure(|settings| settings.azure_read_lag = Duration::from_secs(10));
    world.converge(&group("")).await;
    assert_eq!(methods(&world), ["PUT"]);
}

#[tokio::test(start_paused = true)]
async fn a_shared_group_is_never_created_marked_or_deleted_and_keeps_a_tag_that_was_there_before() {
    let world = World::default();
    let yaml = group("shared: true, tags: {team: a, ours: b}");
    assert_stands(&world.apply(&yaml).await[0], Phase::Blocked, &["shared and does not exist"]);
    world.sandbox.insert(&the_group(), json!({"location": "westeurope", "tags": {"team": "a"}})).unwrap();
    world.converge(&yaml).await;
    assert_eq!(cloud(&world, &the_group())["tags"], json!({"team": "a", "ours": "b"}));
    world.converge(&group("shared: true, tags: {}")).await;
    assert_eq!(world.delete(GROUP).await.phase, None);
    assert_eq!(cloud(&world, &the_group())["tags"], json!({"team": "a"}));
    assert_eq!(methods(&world), ["PATCH", "PATCH"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_holds_resources_is_refused_and_stays_managed_even_once_it_is_empty() {
    let (world, yaml) = (World::default(), group("tags: {team: a}"));
    world.converge(&yaml).await;
    world.sandbox.set_contents(&the_group(), &["Microsoft.Compute/disks/data-1"]).unwrap();
    let standing = world.delete(GROUP).await;
    assert_stands(&standing, Phase::Ready, &[]);
    assert!(standing.refusal.unwrap().contains("Microsoft.Compute/disks/data-1"));
    world.sandbox.set_contents(&the_group(), &[]).unwrap();
    world.sandbox.patch(&the_group(), json!({"tags": {"team": "b"}})).unwrap();
    world.pass(900).await;
    assert_eq!(tags(&world), json!({"team": "a"}));
}

#[tokio::test(start_paused = true)]
async fn a_deletion_is_followed_to_its_end_and_a_lock_refuses_it() {
    let world = World::default();
    world.sandbox.configure(|settings| settings.group_deletion_time = Duration::from_secs(1200));
    world.converge(&group("")).await;
    world.sandbox.set_lock(&the_group(), Some(Lock::CanNotDelete)).unwrap();
    assert_stands(&world.delete(GROUP).await, Phase::Blocked, &["ScopeLocked"]);
    world.sandbox.set_lock(&the_group(), None).unwrap();
    assert_eq!(world.delete(GROUP).await.phase, None);
    assert_eq!(
        (world.sandbox.get(&the_group()), methods(&world)),
        (None, ["PUT", "DELETE", "DELETE"].map(String::from).to_vec())
    );
}

#[tokio::test(start_paused = true)]
async fn a_misconfigured_group_is_parked_and_not_retried() {
    let world = World::default();
    let refusal = Failure::Error { status: 400, code: "LocationNotAvailableForResourceGroup".into() };
    world.sandbox.inject(Fault::new(refusal).method("PUT"));
    assert_stands(&world.apply(&group("")).await[0], Phase::Failed, &["LocationNotAvailable", "request id"]);
    world.apply(&group("")).await;
    world.pass(3600).await;
    assert_eq!(methods(&world), ["PUT"]);
}

#[tokio::test(start_paused = true)]
async fn retry_after_holds_back_the_whole_subscription_in_every_process_and_no_other_account() {
    let world = World::default();
    world.sandbox.inject(Fault::new(Failure::Throttled(Duration::from_secs(120))).method("PUT").times(1));
    let throttled = world.submit(&group("")).await;
    world.pass(1).await;
    let began = world.sandbox.now();
    world.sandbox.reset_calls();
    let elsewhere = std::sync::Arc::new(fleetward_shared::Context {
        store: world.context.store.clone(),
        queue: world.context.queue.clone(),
        clouds: fleetward_tests::world::clouds(&world.sandbox),
        secrets: world.context.secrets.clone(),
        entropy: fleetward_shared::entropy::Entropy::seeded(2),
        metrics: Default::default(),
        ..*world.context
    });
    let other =
        fleetward::manifests::read_text("other", &group("").replace("name: prod", "name: other")).unwrap().manifests;
    let (review, ()) = tokio::join!(fleetward_shared::admission::review(&elsewhere, other), async {
        world.converge(&check("")).await;
        assert!(world.sandbox.now() < began + Duration::from_secs(5));
    });
    assert_eq!(review.unwrap().changes[0].action.to_string(), "create");
    assert_stands(&world.settle(&throttled).await[0], Phase::Ready, &[]);
    let first = world.sandbox.calls().into_iter().find(|call| call.cloud == Cloud::Azure).unwrap();
    assert!(first.at >= began + Duration::from_secs(119), "{first:?}");
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_does_not_exist_is_an_error_and_not_an_absent_group() {
    let world = World::default();
    world.sandbox.configure(|settings| _ = settings.missing.insert(SUBSCRIPTION.into()));
    assert_stands(&world.apply(&group("")).await[0], Phase::Failed, &["SubscriptionNotFound"]);
    assert_eq!(writes(&world).len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_next_link_to_another_host_gets_no_token() {
    let world = World::default();
    let body = json!({"value": [], "nextLink": "http://127.0.0.1:10/subscriptions/elsewhere"}).to_string();
    world.sandbox.inject(Fault::new(Failure::Body { status: 200, body }).path("/resourcegroups$"));
    let fleet: String = (0..5).map(|n| group("").replace("name: prod", &format!("name: g{n}"))).collect();
    assert!(world.plan(&fleet).await.changes[0].note.as_ref().unwrap().contains("another host"));
    assert!(world.sandbox.calls().iter().all(|call| !call.path.contains("elsewhere")));
}

#[tokio::test(start_paused = true)]
async fn a_page_without_value_lists_no_groups_but_never_proves_a_group_empty() {
    let world = World::default();
    world.sandbox.inject(answer(200, &json!({})).path("/resourcegroups$"));
    world.sandbox.inject(answer(200, &json!({})).path("/resources$"));
    let fleet: String = (0..5).map(|n| group("").replace("name: prod", &format!("name: g{n}"))).collect();
    world.converge(&fleet).await;
    assert_stands(&world.delete("AzureResourceGroup/g0").await, Phase::Failed, &["the reply has no value"]);
    assert_eq!(world.sandbox.list(Cloud::Azure).len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_tag_write_that_collides_with_another_is_tried_again() {
    for code in ["ConflictingConcurrentWriteNotAllowed", "Conflict", "AnotherOperationInProgress"] {
        let world = World::default();
        world.converge(&group("")).await;
        world.sandbox.inject(Fault::new(Failure::Error { status: 409, code: code.into() }).writes().times(1));
        world.converge(&group("tags: {team: a}")).await;
        assert_eq!(tags(&world), json!({"team": "a"}));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tag_is_removed_as_azure_spells_it_and_nothing_is_merged_while_that_runs() {
    let world = World::default();
    world.sandbox.configure(|settings| settings.azure_respell = true);
    world.converge(&group("tags: {old: a}")).await;
    world.sandbox.inject(answer(202, &json!({})).writes().times(1));
    world.sandbox.reset_calls();
    world.converge(&group("tags: {new: b}")).await;
    let sent: Vec<_> = writes(&world).into_iter().map(|call| call.body["properties"]["tags"].clone()).collect();
    assert_eq!(sent, [json!({"OLD": "a"}), json!({"OLD": "a"}), json!({"new": "b"})]);
}

#[tokio::test(start_paused = true)]
async fn a_deletion_whose_link_only_ever_fails_is_followed_by_reading_the_group() {
    for (status, code) in [(403, "AuthorizationFailed"), (500, "InternalServerError"), (409, "Conflict")] {
        let world = World::default();
        world.sandbox.configure(|settings| settings.group_deletion_time = Duration::from_secs(60));
        world.converge(&group("")).await;
        world.sandbox.inject(Fault::new(Failure::Error { status, code: code.into() }).path("/operationresults/"));
        assert_eq!(world.delete(GROUP).await.phase, None, "{code}");
        assert_eq!(methods(&world), ["PUT", "DELETE"], "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_subscription_has_gone_does_not_go_on_reading_ready() {
    let world = World::default();
    world.converge(&group("")).await;
    world.sandbox.configure(|settings| _ = settings.missing.insert(SUBSCRIPTION.into()));
    assert_stands(&world.sweep().await[0], Phase::Failed, &["SubscriptionNotFound"]);
    world.sandbox.configure(|settings| settings.missing.clear());
    assert_stands(&world.sweep().await[0], Phase::Ready, &[]);
}
