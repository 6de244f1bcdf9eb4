//! The deterministic simulation, on a fixed set of seeds. `scripts/simulate` runs more, and replays a failure.

use std::collections::BTreeSet;
use std::ops::Range;

use fleetward_tests::simulation::{Family, Invariant, Mishap, Outcome, Safeguard, Scenario, Schedule, run};
use strum::IntoEnumIterator;

/// Each half is a test, so that they run side by side.
const SEEDS: [Range<u64>; 2] = [0..100, 100..200];

#[track_caller]
fn passes(name: &str, schedule: Schedule) -> Outcome {
    let outcome = run(schedule);
    assert_eq!(outcome.violation, None, "see `scripts/simulate --replay {name}`");
    outcome
}

fn crash_at_every_step(scenarios: impl Iterator<Item = Scenario>) {
    for scenario in scenarios {
        let whole = passes(&format!("{scenario}:{}", u64::MAX), Schedule::of(scenario));
        assert!(whole.steps > 0);
        for step in 0..whole.steps {
            let crashed = passes(&format!("{scenario}:{step}"), Schedule::of(scenario).crashing_at(step));
            assert_eq!(crashed.mishaps.get(&Mishap::Crash), Some(&1), "{scenario}:{step}");
        }
    }
}

#[test]
fn checks_and_groups_survive_a_crash_at_every_step() {
    crash_at_every_step(Scenario::iter().take_while(|scenario| *scenario != Scenario::ImportCluster));
}

#[test]
fn clusters_and_rolls_survive_a_crash_at_every_step() {
    let on_clusters = Scenario::iter().skip_while(|scenario| *scenario != Scenario::ImportCluster);
    crash_at_every_step(on_clusters.filter(|scenario| *scenario != Scenario::Rollout));
}

#[test]
fn a_rollout_survives_a_crash_at_every_step() {
    crash_at_every_step([Scenario::Rollout].into_iter());
}

fn random_schedules(seeds: Range<u64>) {
    let outcomes: Vec<_> = seeds.map(|seed| passes(&seed.to_string(), Schedule::random(seed))).collect();
    let met: BTreeSet<_> = outcomes.iter().flat_map(|outcome| outcome.mishaps.keys().copied()).collect();
    assert_eq!(met, Mishap::iter().collect());
    assert!(outcomes.iter().any(|outcome| outcome.rolls > 1));
}

#[test]
fn the_first_random_schedules_meet_every_mishap_and_keep_every_invariant() {
    random_schedules(SEEDS[0].clone());
}

#[test]
fn the_second_random_schedules_meet_every_mishap_and_keep_every_invariant() {
    random_schedules(SEEDS[1].clone());
}

#[test]
fn rare_interleavings_of_a_rollout_or_an_adoption_keep_every_invariant() {
    for seed in [2220, 27_524, 52_780, 70_041, 82_510, 99_600, 210_450] {
        passes(&seed.to_string(), Schedule::random(seed));
    }
}

#[test]
fn a_seed_replays_identically() {
    let outcomes = || (0..12).map(|seed| run(Schedule::random(seed))).collect::<Vec<_>>();
    let first = outcomes();
    assert_eq!(first, outcomes());
    assert_eq!(first.iter().map(|outcome| outcome.fingerprint).collect::<BTreeSet<_>>().len(), first.len());
}

/// Asserts that one of `schedules` keeps every invariant as it is, and breaks `invariant` without `safeguard`.
#[track_caller]
fn is_caught(safeguard: Safeguard, invariant: Invariant, mut schedules: impl Iterator<Item = Schedule>) {
    let caught = schedules.find(|schedule| {
        let mut maimed = schedule.clone();
        maimed.without = Some(safeguard);
        run(maimed).violation.is_some_and(|violation| violation.invariant == invariant)
    });
    assert_eq!(run(caught.expect("no schedule notices")).violation, None);
}

#[test]
fn without_the_intent_record_an_object_is_orphaned() {
    let schedule = Schedule::of(Scenario::DeleteWhileCreating);
    let crashes = (0..run(schedule.clone()).steps).map(|step| schedule.clone().crashing_at(step));
    is_caught(Safeguard::Intent, Invariant::OneObject, crashes);
}

#[test]
fn without_the_lease_a_roll_is_repeated() {
    // It takes a slow call and a second worker at the right moment, so the search begins at a seed that has them.
    let seeds = (248..20_000).filter(|seed| Family::of(*seed) == Family::Rolls);
    is_caught(Safeguard::Lease, Invariant::NoRollRepeated, seeds.map(Schedule::random));
}

#[test]
fn without_the_owed_roll_mark_a_roll_is_lost() {
    is_caught(Safeguard::OwedRoll, Invariant::NoRollLost, [Schedule::of(Scenario::UpgradeCluster)].into_iter());
}
