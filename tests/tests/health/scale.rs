//! The reads and writes of the benchmark's cases. Their times are the benchmark's to judge.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use fleetward_tests::bench::health::{self, Round};

fn expect_lists(round: &Round, lists: &[(&str, usize)]) {
    println!("{round:?}");
    assert_eq!(
        round.reads,
        lists.iter().map(|(resource, count)| (resource.to_string(), *count)).collect::<BTreeMap<_, _>>()
    );
    assert_eq!((round.patches, round.store.items_written), (0, 1), "only the heartbeat is written");
    assert!(round.largest_item < 4096, "{round:?}");
}

#[tokio::test]
async fn an_unchanged_round_of_250_gke_clusters_reads_by_partition_and_writes_only_heartbeats() -> Result<()> {
    let round = health::gke_fleet(250, Duration::ZERO).await?;
    println!("{round:?}");
    assert_eq!((round.store.items_written, round.store.write_units), (8, 8));
    assert!(round.store.read_units <= 120, "{round:?}");
    assert_eq!(round.sandbox_calls, 250 * 5, "no cluster is looked up again");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn a_seed_of_250_shoots_takes_a_few_lists_of_kube_apiserver() -> Result<()> {
    let of_the_seed =
        [("controlplanes", 1), ("workers", 1), ("clusters", 3), ("deployments", 5), ("managedresources", 3)];
    let for_nodes = [("machinedeployments", 1), ("secrets", 2), ("nodes", 250)];
    expect_lists(&health::seed(250).await?, &[&of_the_seed[..], &for_nodes].concat());
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn a_garden_of_2500_shoots_on_kube_apiserver_stores_only_small_items() -> Result<()> {
    expect_lists(&health::garden(2500).await?, &[("shoots", 5), ("seeds", 1)]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver"]
async fn five_thousand_nodes_are_read_from_kube_apiserver_in_pages() -> Result<()> {
    expect_lists(
        &health::cluster(5000).await?,
        &[("nodes", 10), ("deployments", 1), ("statefulsets", 1), ("daemonsets", 1)],
    );
    Ok(())
}
