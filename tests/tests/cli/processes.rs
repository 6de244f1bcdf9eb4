//! Real processes in trouble: killed, raced, out of disk, out of memory, and given a damaged file.

use std::time::Duration;

use fleetward_sandbox::{Cloud, Object};
use fleetward_tests::cli::{Cli, eventually};

use crate::{check, checks, creations, rolls_of, with_fleet};

const CHECKS: usize = 12;

/// The example fleet and some checks. Each version changes every check and rolls the cluster.
fn version(fleet: &str, number: u32) -> String {
    fleet.replace("n2-standard-4", &format!("n2-standard-{}", 4 << number)) + &checks(CHECKS, number + 1)
}

async fn slow_clouds() -> (Cli, String) {
    let cli = Cli::start().await;
    cli.sandbox.configure(|settings| {
        (settings.latency, settings.roll_time) = (Duration::from_millis(40), Duration::from_millis(300));
    });
    let fleet = cli.example("fleet.yaml");
    (cli, fleet)
}

/// The timeout is well under a lease, so a command that waited for a dead process's leases would fail.
async fn assert_carries_on(cli: &Cli, number: u32) {
    cli.run("apply -f next.yaml --yes --timeout 40s").await.success();
    cli.run("plan -f next.yaml --exit-code").await.success();
    assert_eq!((creations(cli), rolls_of(cli, "web")), (CHECKS + 4, number as usize));
}

#[tokio::test]
async fn after_kill_9_of_apply_the_next_one_carries_on_and_nothing_is_done_twice() {
    let ((cli, fleet), mut chance) = (slow_clouds().await, fastrand::Rng::with_seed(1));
    for number in 0..3 {
        cli.write("next.yaml", version(&fleet, number));
        for _ in 0..3 {
            let mut applying = cli.spawn("apply -f next.yaml --yes");
            let moment = cli.sandbox.counts().calls + chance.u64(1..20);
            let due = async || cli.sandbox.counts().calls >= moment || applying.0.try_wait().unwrap().is_some();
            eventually("the moment comes", due).await;
            tokio::time::sleep(Duration::from_millis(chance.u64(0..120))).await;
            applying.stop("KILL").await;
        }
        assert_carries_on(&cli, number).await;
    }
}

#[tokio::test]
async fn after_kill_9_of_serve_the_next_command_carries_on_and_nothing_is_done_twice() {
    let ((cli, fleet), mut chance) = (slow_clouds().await, fastrand::Rng::with_seed(2));
    for number in 0..3 {
        cli.write("next.yaml", version(&fleet, number));
        cli.run("apply -f next.yaml --yes --no-wait").await.success();
        for _ in 0..2 {
            let (serving, _) = cli.serve().await;
            tokio::time::sleep(Duration::from_millis(chance.u64(0..300))).await;
            serving.stop("KILL").await;
        }
        assert_carries_on(&cli, number).await;
    }
}

#[tokio::test]
async fn four_applies_at_once_on_one_file_do_everything_once() {
    let (cli, fleet) = slow_clouds().await;
    for number in 0..2 {
        cli.write("next.yaml", version(&fleet, number));
        for ran in futures::future::join_all([(); 4].map(|()| cli.run("apply -f next.yaml --yes"))).await {
            ran.success();
        }
        assert_carries_on(&cli, number).await;
    }
}

#[tokio::test]
async fn a_full_disk_is_a_clear_error_and_loses_nothing() {
    let (cli, fleet) = with_fleet().await;
    cli.write("next.yaml", fleet + &checks(200, 5));
    // The first limit stops the manifests from being stored; the second stops the workers.
    for kibibytes in [64, 800] {
        let limited = format!("trap '' XFSZ; ulimit -f {kibibytes}; $FLEETWARD apply -f next.yaml --yes");
        cli.shell(&limited).await.exits(1).says("fleetward.db").says("space");
        assert_eq!(cli.status("OceanCluster/web").await["phase"], "Ready");
    }
    cli.run("apply -f next.yaml --yes --timeout 40s").await.success();
    assert_eq!((creations(&cli), cli.sandbox.list(Cloud::Gce).len()), (204, 202));
}

#[tokio::test]
async fn a_damaged_state_file_is_a_clear_error_and_is_left_as_it_is() {
    let (cli, _) = with_fleet().await;
    let whole = std::fs::read(cli.path("fleetward.db")).unwrap();
    let mut scribbled = whole.clone();
    scribbled[4096..].fill(0xAB);
    cli.sandbox.reset_calls();
    for damaged in [scribbled, whole[..whole.len() / 2].to_vec(), b"my notes\n".to_vec()] {
        cli.write("fleetward.db", &damaged);
        for command in ["apply -f fleet.yaml --yes", "sweep", "get", "delete OceanCluster/web --yes"] {
            cli.run(command).await.exits(1).says("the state file fleetward.db");
        }
        assert!(std::fs::read(cli.path("fleetward.db")).unwrap() == damaged, "the file was written to");
    }
    assert_eq!(cli.sandbox.counts().writes, 0);
    assert!(cli.sandbox.get(&check("api")).and(cli.sandbox.get(&Object::ocean_cluster("web"))).is_some());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let cli = Cli::start().await;
    let level = |n: usize| format!("x-{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(10));
    cli.write("bomb.yaml", "x-0: &a0 [lol]\n".to_owned() + &(0..20).map(level).collect::<String>());
    cli.write("deep.json", "[".repeat(1_000_000));
    cli.write("wide.yaml", format!("spec: [{}]", "a,".repeat(500_000)));
    cli.write("many.yaml", checks(250_002, 5));
    std::fs::File::create(cli.path("huge.yaml")).unwrap().set_len(1 << 30).unwrap();
    for (input, limit) in [
        ("bomb.yaml", "aliases expand"),
        ("deep.json", "32 levels"),
        ("wide.yaml", "64 KiB"),
        ("many.yaml", "250000 resources"),
        ("huge.yaml", "64 MiB"),
        ("- < <(yes '# endless')", "64 MiB"),
    ] {
        cli.shell(&format!("ulimit -d 200000; $FLEETWARD apply --yes -f {input}")).await.exits(2).says(limit);
    }
    assert!(!cli.path("fleetward.db").exists());
}
