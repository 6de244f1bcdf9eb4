use std::collections::BTreeMap;
use std::time::Duration;

use fleetward_sandbox::{Change, Cloud, Failure, Fault};
use fleetward_shared::events::Reason;
use fleetward_shared::model::Spec;
use fleetward_shared::operate;
use fleetward_shared::progress::Outlook;
use fleetward_tests::world::{ORIGIN, id};
use jiff::Timestamp;
use serde_json::json;

use super::*;

const POLICY: &str = "RolloutPolicy/rings";
const COREDNS: &str = "deployment/kube-system/coredns";

/// Clusters named for their ring: `canary-0`, `prod-1`.
struct Fleet {
    world: World,
    names: Vec<String>,
    policy: String,
    guarded: bool,
}

impl Fleet {
    async fn new(rings: &[(&str, usize, &str)], rest: &str, guarded: bool) -> Self {
        let world = World::default();
        world.sandbox.configure(|settings| settings.roll_time = Duration::from_secs(120));
        let names: Vec<_> =
            rings.iter().flat_map(|(ring, count, _)| (0..*count).map(move |n| format!("{ring}-{n}"))).collect();
        for name in &names {
            world.sandbox.add_gke_cluster(&gke(name));
        }
        let stages: Vec<_> =
            rings.iter().map(|(ring, _, rules)| format!("{{selector: {{ring: {ring}}}, {rules}}}")).collect();
        let fleet = Self {
            world,
            names,
            policy: manifest(POLICY, &format!("stages: [{}], {rest}", stages.join(", "))),
            guarded,
        };
        fleet.world.converge(&fleet.yaml("whitelist: [good]")).await;
        fleet
    }

    /// Later stages come first, so that nothing can depend on the order of the file.
    fn yaml(&self, settings: &str) -> String {
        let cluster = |name: &String| {
            let head = format!("OceanCluster/{name} ring={}", name.split('-').next().unwrap());
            let spec = format!("clusterName: {name}, location: {ZONE}, {settings}, {ROLLING}");
            let health = format!("gke: {{project: {PROJECT}, location: {ZONE}, name: {name}}}, gracePeriod: 0s");
            match self.guarded {
                true => {
                    manifest(&head, &format!("{spec}, healthRef: {name}"))
                        + &manifest(&format!("ClusterHealth/{name}"), &health)
                }
                false => manifest(&head, &spec),
            }
        };
        self.names.iter().rev().map(cluster).collect::<String>() + &self.policy
    }

    fn whitelist(&self, name: &str) -> Value {
        cloud(&self.world, &Object::ocean_cluster(name))["compute"]["instanceTypes"]["whitelist"][0].clone()
    }

    /// The start and end of every roll, by ring.
    fn rolls(&self) -> BTreeMap<String, Vec<(Timestamp, Timestamp)>> {
        let (mut started, mut rolls) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for effect in self.world.sandbox.effects() {
            match effect.change {
                Change::RollStarted { roll_id, .. } => _ = started.insert(roll_id, effect.at),
                Change::RollEnded { roll_id, .. } => {
                    rolls
                        .entry(effect.name.split('-').next().unwrap().to_owned())
                        .or_default()
                        .push((started[&roll_id], effect.at));
                }
                _ => {}
            }
        }
        rolls
    }

    async fn until_rolling(&self, name: &str) {
        self.world.until(&format!("OceanCluster/{name}"), |record| record.status.roll.running.is_some()).await;
    }

    async fn until_over(&self) {
        self.world.until(POLICY, |record| record.next_turn().is_none()).await;
    }
}

fn most_at_once(rolls: &[(Timestamp, Timestamp)]) -> usize {
    rolls.iter().map(|(at, _)| rolls.iter().filter(|(start, end)| start <= at && at < end).count()).max().unwrap_or(0)
}

fn gap(earlier: &[(Timestamp, Timestamp)], later: &[(Timestamp, Timestamp)]) -> i64 {
    later
        .iter()
        .map(|roll| roll.0)
        .min()
        .unwrap()
        .duration_since(earlier.iter().map(|roll| roll.1).max().unwrap())
        .as_secs()
}

#[tokio::test(start_paused = true)]
async fn a_hundred_clusters_go_through_three_stages_in_order_and_never_above_the_limit() {
    let rings =
        [("canary", 2, "soak: 10m"), ("early", 18, "maxConcurrent: 5, soak: 5m"), ("prod", 80, "maxConcurrent: 20")];
    let fleet = Fleet::new(&rings, "", false).await;
    let preview = fleet.world.plan(&fleet.yaml("whitelist: [new]")).await.rollouts.remove(0);
    assert_eq!(
        preview.stages.iter().map(|stage| (stage.clusters.len(), stage.unguarded.len())).collect::<Vec<_>>(),
        [(2, 2), (18, 18), (80, 80)]
    );
    fleet.world.sandbox.reset_calls();
    let standings = fleet.world.apply(&fleet.yaml("whitelist: [new]")).await;
    assert!(standings.iter().all(|standing| matches!(standing.outlook, Outlook::Later(_))), "{standings:#?}");
    assert_eq!(writes(&fleet.world).len(), 4, "only the canaries are updated and rolled");
    fleet.until_over().await;
    let rolls = fleet.rolls();
    let (canary, early, prod) = (&rolls["canary"], &rolls["early"], &rolls["prod"]);
    assert_eq!([canary, early, prod].map(|rolls| (rolls.len(), most_at_once(rolls))), [(2, 1), (18, 5), (80, 20)]);
    assert!(gap(canary, early) >= 600 && gap(early, prod) >= 300);
    fleet.world.pass(5).await;
    assert_at_rest(&fleet.world, &fleet.yaml("whitelist: [new]")).await;
}

#[tokio::test(start_paused = true)]
async fn while_a_change_waits_drift_is_repaired_to_the_released_spec_and_other_changes_go_straight_through() {
    let fleet = Fleet::new(&[("canary", 1, "soak: 1h"), ("prod", 1, "")], "", false).await;
    fleet.world.apply(&fleet.yaml("whitelist: [new], minSize: 2")).await;
    let prod = Object::ocean_cluster("prod-0");
    fleet.world.sandbox.patch(&prod, json!({"compute": {"instanceTypes": {"whitelist": ["drift"]}}})).unwrap();
    fleet.world.sweep().await;
    fleet.world.apply(&fleet.yaml("whitelist: [new], minSize: 2, maxSize: 9")).await;
    let capacity = cloud(&fleet.world, &prod)["capacity"].clone();
    assert!(fleet.whitelist("prod-0") == "good" && capacity["maximum"] == 9 && capacity["minimum"] != 2, "{capacity}");
    assert!(!fleet.rolls().contains_key("prod"));
    fleet.until_over().await;
    assert_eq!((fleet.whitelist("prod-0"), fleet.rolls()["prod"].len()), (json!("new"), 1));
}

#[tokio::test(start_paused = true)]
async fn bad_health_halts_the_rollout_and_the_last_good_spec_rolls_back_past_gate_halt_and_window() {
    let fleet = Fleet::new(&[("canary", 1, ""), ("prod", 2, "")], r#"windows: ["Mon:12:00-Mon:12:10"]"#, true).await;
    let ids = fleet.world.submit(&fleet.yaml("whitelist: [bad], rootVolumeType: pd-extreme")).await;
    fleet.until_rolling("canary-0").await;
    fleet.world.sandbox.break_part(&gke("canary-0"), COREDNS).unwrap();
    let standings = fleet.world.settle(&ids).await;
    assert_eq!(standings[0].outlook, Outlook::NeedsPerson);
    assert_stands(&standings[0], Phase::Pending, &["halted at canary-0", "coredns"]);
    fleet.world.pass(3600).await;
    assert_eq!(fleet.world.events(POLICY, Reason::RolloutHalted).await.len(), 1);

    fleet.world.converge(&fleet.yaml("whitelist: [good]")).await;
    let canary = cloud(&fleet.world, &Object::ocean_cluster("canary-0"));
    assert_ne!(
        canary["compute"]["launchSpecification"]["rootVolumeType"], "pd-extreme",
        "what the good spec leaves out goes back too"
    );
    assert_eq!((fleet.whitelist("canary-0"), fleet.rolls()["canary"].len()), (json!("good"), 2));
    assert!(
        fleet
            .world
            .sandbox
            .effects()
            .iter()
            .all(|effect| !effect.name.starts_with("prod") || matches!(effect.change, Change::Created))
    );
    assert_eq!(fleet.world.record(POLICY).await.status.rollout, Default::default());
}

#[tokio::test(start_paused = true)]
async fn a_failed_roll_halts_and_resume_tries_it_again_and_goes_on() {
    let fleet = Fleet::new(&[("canary", 1, ""), ("prod", 1, "")], "", true).await;
    fleet.world.sandbox.edit_gke_cluster(&gke("canary-0"), |cluster| cluster.rolls_fail = true).unwrap();
    assert_stands(
        &fleet.world.apply(&fleet.yaml("whitelist: [new]")).await[0],
        Phase::Pending,
        &["halted at canary-0", "failed"],
    );
    fleet.world.sandbox.edit_gke_cluster(&gke("canary-0"), |cluster| cluster.rolls_fail = false).unwrap();
    fleet.world.pass(3600).await;
    assert_eq!(fleet.whitelist("prod-0"), "good");
    assert!(operate::delete(&fleet.world.context, &id(POLICY), false).await.is_err());
    operate::resume(&fleet.world.context, &id(POLICY)).await.unwrap();
    fleet.until_over().await;
    assert_eq!((fleet.rolls()["canary"].len(), fleet.rolls()["prod"].len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_keeps_to_max_concurrent() {
    let fleet = Fleet::new(&[("prod", 6, "maxConcurrent: 2, soak: 1h")], "", false).await;
    fleet.world.apply(&fleet.yaml("whitelist: [bad]")).await;
    assert_eq!(fleet.world.plan(&fleet.yaml("whitelist: [good]")).await.rollouts, [], "it promises no soak");
    fleet.world.converge(&fleet.yaml("whitelist: [good]")).await;
    assert_eq!((fleet.rolls()["prod"].len(), most_at_once(&fleet.rolls()["prod"])), (12, 2));
}

#[tokio::test(start_paused = true)]
async fn a_soak_does_not_count_unknown_health_and_halts_on_bad_health() {
    let fleet = Fleet::new(&[("canary", 1, "soak: 30m"), ("prod", 1, "")], "", true).await;
    fleet.world.apply(&fleet.yaml("whitelist: [new]")).await;
    fleet.world.sandbox.inject(Fault::new(Failure::LostRequest).cloud(Cloud::Kubernetes));
    fleet.world.pass(3600).await;
    fleet.world.sandbox.clear_faults();
    fleet.world.pass(1500).await;
    assert_eq!(fleet.whitelist("prod-0"), "good");
    fleet.world.sandbox.break_part(&gke("canary-0"), COREDNS).unwrap();
    fleet.world.pass(60).await;
    fleet.world.sandbox.mend_part(&gke("canary-0"), COREDNS).unwrap();
    fleet.world.pass(3600).await;
    assert_stands(&fleet.world.standing(POLICY).await, Phase::Blocked, &["halted at canary-0"]);
    operate::resume(&fleet.world.context, &id(POLICY)).await.unwrap();
    fleet.until_over().await;
    assert_eq!(fleet.whitelist("prod-0"), "new");
}

#[tokio::test(start_paused = true)]
async fn a_roll_starts_only_inside_a_window() {
    let fleet = Fleet::new(
        &[("prod", 3, "")],
        r#"timeZone: Europe/Berlin, windows: ["Mon:14:00-Mon:14:03", "Mon:16:00-Mon:17:00"]"#,
        false,
    )
    .await;
    let opens = ORIGIN + Duration::from_secs(3600);
    assert_eq!(fleet.world.plan(&fleet.yaml("whitelist: [new]")).await.rollouts[0].opens, Some(opens));
    assert_eq!(fleet.world.apply(&fleet.yaml("whitelist: [new]")).await[0].outlook, Outlook::Later(opens));
    fleet.until_over().await;
    let minutes: Vec<_> =
        fleet.rolls()["prod"].iter().map(|(start, _)| start.duration_since(opens).as_mins()).collect();
    assert!(
        minutes.len() == 3 && minutes.iter().all(|minute| (0..3).contains(minute) || (120..180).contains(minute)),
        "{minutes:?}"
    );
}

#[test]
fn windows_follow_the_wall_clock_across_daylight_saving_and_yield_to_freezes() {
    let rules = r#"stages: [{selector: {}}], timeZone: Europe/Berlin, windows: ["Sun:02:30-Sun:04:00"], freezes: ["2027-12-20..2027-12-26"]"#;
    let Spec::RolloutPolicy(policy) =
        fleetward::manifests::read_text("p", &manifest(POLICY, rules)).unwrap().manifests.remove(0).spec
    else {
        unreachable!()
    };
    for (now, opens) in [
        ("2027-03-20T00:00:00Z", "2027-03-21T01:30:00Z"),
        // 02:30 does not exist on this day; the window opens when the clock jumps to 03:00.
        ("2027-03-27T00:00:00Z", "2027-03-28T01:00:00Z"),
        ("2027-03-28T02:00:00Z", "2027-04-04T00:30:00Z"),
        // On this day it exists twice, and between the two the clock reads 02:00 again.
        ("2027-10-30T00:00:00Z", "2027-10-31T00:30:00Z"),
        ("2027-10-31T01:00:00Z", "2027-10-31T01:30:00Z"),
        ("2027-10-31T02:59:59Z", "2027-10-31T02:59:59Z"),
        ("2027-12-20T00:00:00Z", "2028-01-02T01:30:00Z"),
    ] {
        assert_eq!(policy.next_opening(now.parse().unwrap()).unwrap().to_string(), opens, "{now}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_stage_cannot_slip_ahead_wherever_an_apply_is_cut_short() {
    let mut half_stored = 0;
    for polls in 0..12 {
        let fleet = Fleet::new(&[("canary", 2, "soak: 1d"), ("prod", 2, "")], "", false).await;
        let review = fleet.world.plan(&fleet.yaml("whitelist: [new]")).await;
        let mut commit = Box::pin(fleetward_shared::admission::commit(&fleet.world.context, review));
        for _ in 0..polls {
            if futures::poll!(&mut commit).is_ready() {
                break;
            }
            tokio::task::yield_now().await;
        }
        drop(commit);
        let generations = [
            fleet.world.record("OceanCluster/canary-0").await.generation,
            fleet.world.record("OceanCluster/prod-0").await.generation,
        ];
        half_stored += usize::from(generations == [2, 1]);
        fleet.world.pass(900).await;
        assert_eq!(fleet.whitelist("prod-0"), "good");
        assert_eq!(
            fleet.whitelist("canary-0") == "new",
            generations[0] == 2,
            "what was stored goes on without the apply"
        );
    }
    assert!(half_stored > 0);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_selected_by_two_policies_is_a_manifest_error() {
    let fleet = Fleet::new(&[("prod", 1, "")], "", false).await;
    let faults = fleet.world.plan(&manifest("RolloutPolicy/all", "stages: [{selector: {}}]")).await.faults;
    assert!(faults[0].1.message.contains("OceanCluster/prod-0 is selected by both"), "{faults:?}");
}

#[tokio::test(start_paused = true)]
async fn the_plan_shows_a_label_that_takes_a_cluster_out_of_its_policy() {
    let fleet = Fleet::new(&[("canary", 1, ""), ("prod", 1, "")], "", false).await;
    let review = fleet.world.plan(&fleet.yaml("whitelist: [new]").replacen("ring: prod", "ring: prd", 1)).await;
    let paths: Vec<_> = review.changes[0].fields.iter().map(|field| &*field.path).collect();
    assert_eq!(paths, ["whitelist", "metadata.labels.ring"]);
    assert!(review.warnings[0].1.contains("stage 2 selects no cluster"), "{:?}", review.warnings);
    assert!(review.warnings[1].1.contains("out of RolloutPolicy/rings"), "{:?}", review.warnings);
}

#[tokio::test(start_paused = true)]
async fn a_halt_holds_back_a_roll_by_hand_unless_it_is_forced() {
    let fleet = Fleet::new(&[("canary", 1, ""), ("prod", 1, "")], "", false).await;
    fleet.world.sandbox.edit_gke_cluster(&gke("canary-0"), |cluster| cluster.rolls_fail = true).unwrap();
    fleet.world.apply(&fleet.yaml("whitelist: [new]")).await;
    for force in [false, true] {
        operate::roll(&fleet.world.context, &id("OceanCluster/prod-0"), Vec::new(), force).await.unwrap();
        fleet.world.pass(900).await;
        assert_eq!((fleet.rolls().contains_key("prod"), fleet.whitelist("prod-0")), (force, json!("good")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_warns_of_a_stage_that_selects_no_cluster() {
    let fleet = Fleet::new(&[("canary", 1, ""), ("prod", 1, "")], "", false).await;
    assert_eq!(fleet.world.plan(&fleet.policy).await.warnings, []);
    let warnings = fleet.world.plan(&fleet.policy.replace("canary", "canery")).await.warnings;
    assert_eq!(warnings, [(id(POLICY), "stage 1 selects no cluster, so rollouts pass over it".to_owned())]);
}

#[tokio::test(start_paused = true)]
async fn a_roll_by_hand_does_not_let_a_waiting_change_past_the_limit() {
    let fleet = Fleet::new(&[("canary", 2, "")], "", false).await;
    fleet.world.submit(&fleet.yaml("whitelist: [new]")).await;
    fleet.until_rolling("canary-0").await;
    operate::roll(&fleet.world.context, &id("OceanCluster/canary-1"), Vec::new(), false).await.unwrap();
    fleet.world.pass(60).await;
    assert_eq!(fleet.whitelist("canary-1"), "good");
    fleet.until_over().await;
    assert_eq!((fleet.whitelist("canary-1"), fleet.rolls()["canary"].len()), (json!("new"), 3));
}

#[tokio::test(start_paused = true)]
async fn one_resume_of_the_policy_or_its_cluster_continues_after_a_stop_even_before_the_halt_is_seen() {
    for (resumed, seen) in [(POLICY, true), (POLICY, false), ("OceanCluster/canary-0", true)] {
        let fleet = Fleet::new(&[("canary", 1, ""), ("prod", 1, "")], "", false).await;
        let (world, canary) = (&fleet.world, id("OceanCluster/canary-0"));
        world.submit(&fleet.yaml("whitelist: [new]")).await;
        fleet.until_rolling("canary-0").await;
        if !seen {
            operate::pause(&world.context, &id(POLICY)).await.unwrap();
        }
        operate::stop_roll(&world.context, &canary).await.unwrap();
        assert_stands(&world.settle(&[canary]).await[0], Phase::Failed, &["resume RolloutPolicy/rings"]);
        assert_eq!(world.record(POLICY).await.status.rollout.halt.is_some(), seen);
        operate::resume(&world.context, &id(resumed)).await.unwrap();
        fleet.until_over().await;
        assert_eq!(fleet.whitelist("prod-0"), "new");
        assert_eq!(world.events(POLICY, Reason::RolloutHalted).await.len(), usize::from(seen));
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_does_not_roll_leaves_the_soak_as_it_is() {
    let fleet = Fleet::new(&[("canary", 1, "soak: 30m"), ("prod", 1, "")], "", false).await;
    fleet.world.apply(&fleet.yaml("whitelist: [new]")).await;
    fleet.world.pass(1200).await;
    fleet.world.apply(&fleet.yaml("whitelist: [new], maxSize: 77")).await;
    fleet.until_over().await;
    let rolls = fleet.rolls();
    assert!((1800..1900).contains(&gap(&rolls["canary"], &rolls["prod"])), "{rolls:?}");
}

#[tokio::test(start_paused = true)]
async fn a_stop_halts_the_rollout_even_if_it_only_drops_the_roll_behind_one_that_completes() {
    let fleet = Fleet::new(&[("canary", 1, ""), ("prod", 1, "")], "", false).await;
    let (world, canary) = (&fleet.world, "OceanCluster/canary-0");
    world.submit(&fleet.yaml("whitelist: [first]")).await;
    fleet.until_rolling("canary-0").await;
    world.submit(&fleet.yaml("whitelist: [second]")).await;
    world.until(canary, |record| record.status.roll.owed.is_some() && !record.status.changed).await;
    world.crash();
    world.pass(200).await;
    operate::stop_roll(&world.context, &id(canary)).await.unwrap();
    world.start();
    world.pass(900).await;
    assert_stands(
        &world.standing(canary).await,
        Phase::Failed,
        &["completed; the roll that was owed next was dropped"],
    );
    assert_eq!(fleet.whitelist("prod-0"), "good");
    operate::resume(&world.context, &id(POLICY)).await.unwrap();
    fleet.until_over().await;
    assert_eq!((fleet.rolls()["canary"].len(), fleet.whitelist("prod-0")), (2, json!("second")));
}
