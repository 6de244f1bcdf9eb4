use fleetward_sandbox::{Failure, Fault};
use fleetward_shared::admission::ChangeAction;
use fleetward_shared::operate;
use fleetward_tests::world::id;
use serde_json::json;

use super::*;

fn foreign_check(world: &World) -> Value {
    let fields =
        json!({"type": "TCP", "tcpHealthCheck": {"port": 80}, "description": "theirs", "checkIntervalSec": 30});
    world.sandbox.insert(&the_check(), fields).unwrap()
}

#[tokio::test(start_paused = true)]
async fn what_someone_else_made_under_our_name_is_never_changed_or_deleted() {
    let world = World::default();
    foreign_check(&world);
    world.sandbox.insert(&the_group(), json!({"location": "westeurope"})).unwrap();
    World::on(world.sandbox.clone(), 2).converge(&web("")).await;
    world.sandbox.reset_calls();
    for standing in
        world.apply(&[check("checkIntervalSec: 10"), group("tags: {a: b}"), web("maxSize: 7")].concat()).await
    {
        assert_stands(&standing, Phase::Blocked, &["already exists", "adopt: true"]);
    }
    world.pass(900).await;
    for resource in [CHECK, GROUP, WEB] {
        assert_eq!(world.delete(resource).await.phase, None);
    }
    assert_eq!(writes(&world).len(), 0);
}

#[tokio::test(start_paused = true)]
async fn adopting_keeps_the_description_and_then_converges() {
    let (world, yaml) = (World::default(), check("adopt: true, checkIntervalSec: 10"));
    let before = foreign_check(&world);
    assert_eq!(world.plan(&yaml).await.changes[0].action, ChangeAction::Adopt);
    world.converge(&yaml).await;
    let after = cloud(&world, &the_check());
    assert_eq!([&after["id"], &after["checkIntervalSec"]], [&before["id"], &json!(10)]);
    assert!(after["description"].as_str().unwrap().starts_with("theirs [fleetward:"));
    assert_at_rest(&world, &yaml).await;
}

#[tokio::test(start_paused = true)]
async fn two_states_never_manage_one_object() {
    let first = World::default();
    let second = World::on(first.sandbox.clone(), 2);
    first.converge(&group("adopt: true, tags: {by: first}")).await;
    let owner = cloud(&first, &the_group())["tags"]["fleetward-owner"].clone();
    let refused = second.apply(&group("adopt: true, tags: {by: second}")).await;
    assert_stands(&refused[0], Phase::Blocked, &["another Fleetward state", &format!("adoptFrom: {owner}")]);
    second.converge(&group(&format!("adopt: true, adoptFrom: {owner}, tags: {{by: second}}"))).await;
    first.pass(900).await;
    assert_stands(&first.standing(GROUP).await, Phase::Blocked, &["another Fleetward state"]);
    assert!(first.delete(GROUP).await.refusal.is_some());
    assert_eq!(cloud(&first, &the_group())["tags"]["by"], "second");
}

#[tokio::test(start_paused = true)]
async fn an_object_that_someone_replaced_is_no_longer_ours_even_with_our_marker_copied() {
    let world = World::default();
    world.converge(&check("checkIntervalSec: 10")).await;
    let description = cloud(&world, &the_check())["description"].clone();
    world.sandbox.remove(&the_check()).unwrap();
    foreign_check(&world);
    world.sandbox.patch(&the_check(), json!({"description": description})).unwrap();
    assert_stands(&world.sweep().await[0], Phase::Blocked, &["was replaced"]);
    assert_eq!(world.delete(CHECK).await.phase, None);
    assert_eq!(cloud(&world, &the_check())["checkIntervalSec"], 30);
}

#[tokio::test(start_paused = true)]
async fn each_lifecycle_does_as_kops_describes() {
    use Phase::*;
    // missing, different, read denied, read broken
    for (lifecycle, phases, written) in [
        ("Sync", [Ready, Ready, Failed, Failed], true),
        ("Ignore", [Ready, Ready, Ready, Ready], false),
        ("WarnIfInsufficientAccess", [Ready, Ready, Ready, Failed], true),
        ("ExistsAndValidates", [Failed, Failed, Failed, Failed], false),
        ("ExistsAndWarnIfChanges", [Drifted, Drifted, Failed, Failed], false),
    ] {
        for (case, phase) in phases.into_iter().enumerate() {
            let world = World::default();
            match case {
                0 => {}
                1 => drop(foreign_check(&world)),
                2 => _ = world.sandbox.inject(Fault::new(Failure::Denied)),
                _ => _ = world.sandbox.inject(Fault::new(Failure::Status(500))),
            }
            let standings =
                world.apply(&check(&format!("lifecycle: {lifecycle}, adopt: true, checkIntervalSec: 10"))).await;
            assert_eq!(standings[0].phase, Some(phase), "{lifecycle} {case} {standings:?}");
            assert_eq!(!writes(&world).is_empty(), written && case < 2, "{lifecycle} {case}");
            assert_eq!(world.sandbox.counts().calls == 0, lifecycle == "Ignore");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_observed_object_needs_no_adoption_and_is_only_forgotten() {
    let (world, yaml) = (World::default(), check("lifecycle: ExistsAndValidates, checkIntervalSec: 30"));
    foreign_check(&world);
    world.converge(&yaml).await;
    assert_at_rest(&world, &yaml).await;
    assert_stands(&world.apply(&check("")).await[0], Phase::Blocked, &["adopt: true"]);
    world.converge(&yaml).await;
    assert_eq!(world.delete(CHECK).await.phase, None);
    assert_eq!(writes(&world).len(), 0);
}

#[tokio::test(start_paused = true)]
async fn protected_refuses_deletion_and_orphan_only_forgets() {
    let world = World::default();
    world.converge(&check("protected: true")).await;
    for orphan in [false, true] {
        assert!(
            operate::delete(&world.context, &id(CHECK), orphan).await.unwrap_err().to_string().contains("protected")
        );
    }
    world.converge(&check("")).await;
    operate::delete(&world.context, &id(CHECK), true).await.unwrap();
    assert_eq!(world.standing(CHECK).await.phase, None);
    assert!(world.sandbox.get(&the_check()).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlasts_an_apply_and_resume_catches_up() {
    let world = World::default();
    world.converge(&check("")).await;
    operate::pause(&world.context, &id(CHECK)).await.unwrap();
    world.sandbox.reset_calls();
    assert_stands(&world.apply(&check("checkIntervalSec: 10")).await[0], Phase::Paused, &[]);
    world.pass(900).await;
    assert_eq!(world.sandbox.counts().calls, 0);
    operate::resume(&world.context, &id(CHECK)).await.unwrap();
    assert_stands(&world.standing(CHECK).await, Phase::Ready, &[]);
    assert_eq!(cloud(&world, &the_check())["checkIntervalSec"], 10);
}

#[tokio::test(start_paused = true)]
async fn fields_that_cannot_change_and_double_claims_are_errors_at_plan_time() {
    let world = World::default();
    world.converge(&[check(""), group(""), web("")].concat()).await;
    for (yaml, said) in [
        (check("name: other"), "field cannot be changed: name"),
        (check("").replace("west1", "west2"), "field cannot be changed: region"),
        (group("").replace("westeurope", "eastus"), "field cannot be changed: location"),
        (web("controllerClusterId: other"), "field cannot be changed: controllerClusterId"),
        (web("account: act-2"), "field cannot be changed: account"),
        (named_check("twin", "name: api"), "GceHealthCheck/api names"),
        ([named_check("a", "name: x"), named_check("b", "name: x")].concat(), "GceHealthCheck/a names"),
        (group("name: PROD").replace("name: prod", "name: twin"), "AzureResourceGroup/prod names"),
        (web("healthRef: nowhere"), "no ClusterHealth named nowhere"),
        ((0..91).map(|n| manifest(&format!("Notifier/n{n}"), "url: {env: URL}")).collect(), "at most 90 notifiers"),
    ] {
        let faults = world.plan(&yaml).await.faults;
        assert!(faults.len() == 1 && faults[0].1.message.contains(said), "{said}: {faults:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_mistyped_project_can_be_corrected_while_nothing_was_made() {
    let world = World::default();
    world.sandbox.configure(|settings| _ = settings.missing.insert("acme-prdo".into()));
    assert_stands(&world.apply(&check("").replace(PROJECT, "acme-prdo")).await[0], Phase::Failed, &["acme-prdo"]);
    world.converge(&check("")).await;
    assert_at_rest(&world, &check("")).await;
}
