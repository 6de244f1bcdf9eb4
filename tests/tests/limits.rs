//! Quotas and scale, by counts on the virtual clock.

use std::time::Duration;

use fleetward_sandbox::{Cloud, Failure, Fault, PROJECT};
use fleetward_shared::cloud::Company;
use fleetward_shared::progress::Outlook;
use fleetward_tests::bench::model::Processes;
use fleetward_tests::bench::quotas::{Outcome, too_many};
use fleetward_tests::bench::{fleet, scale};
use fleetward_tests::world::World;
use tokio::time::Instant;

async fn keeps_to_the_quota(cloud: Cloud) {
    for company in [Company::Alone, Company::OneOfMany] {
        let world = World::default();
        let (_processes, began) = (Processes::replace(&world, company), world.sandbox.now());
        let ids = world.submit(&too_many(&world.sandbox, cloud)).await;
        // No quota lets it end sooner, and watching is slow.
        world.pass(60).await;
        assert!(world.settle(&ids).await.iter().all(|standing| standing.outlook == Outlook::Settled));
        let outcome = Outcome::of(&world.sandbox, cloud, began);
        println!("{cloud:?}, {company:?}: {outcome}");
        assert!(
            outcome.time <= outcome.least * 5 / 4 && outcome.throttled * 20 < outcome.calls,
            "{company:?}: {outcome}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn groups_are_made_as_fast_as_azures_buckets_refill() {
    keeps_to_the_quota(Cloud::Azure).await;
}

#[tokio::test(start_paused = true)]
async fn health_checks_fill_each_minute_of_gces_quota() {
    keeps_to_the_quota(Cloud::Gce).await;
}

#[tokio::test(start_paused = true)]
async fn imports_fill_each_of_spots_windows() {
    keeps_to_the_quota(Cloud::Spot).await;
}

#[tokio::test(start_paused = true)]
async fn throttled_accounts_slow_no_other() {
    for company in [Company::Alone, Company::OneOfMany] {
        let world = World::default();
        let _processes = Processes::replace(&world, company);
        let quick = async |numbers: std::ops::Range<usize>| {
            let (subscription, began) = (numbers.end, Instant::now());
            let groups = fleet::groups(numbers.clone(), subscription);
            world.converge(&(fleet::checks(numbers, "another", fleet::REGION) + &groups)).await;
            began.elapsed()
        };
        let crowd = too_many(&world.sandbox, Cloud::Azure) + &fleet::checks(0..100, PROJECT, fleet::REGION);
        let alone = quick(1000..1020).await;
        world.sandbox.inject(Fault::new(Failure::Throttled(Duration::from_secs(60))).path(PROJECT).writes());
        world.submit(&crowd).await;
        for start in [1100, 1200, 1300] {
            world.pass(7).await;
            let beside = quick(start..start + 20).await;
            assert!(beside <= alone * 5 / 4, "{company:?}: {beside:?} beside them, and {alone:?} alone");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_settled_fleet_is_swept_without_writing_for_each_resource() {
    let [_, settled] = scale::count(500).await;
    let usage = |function| settled.invocations[function].iter().map(|(_, usage)| usage);
    assert_eq!(usage("update").map(|usage| usage.items_written).sum::<usize>(), 0);
    assert!(usage("sweep").all(|usage| usage.read_units < 30 && usage.items_written <= 2), "{settled:#?}");
}
