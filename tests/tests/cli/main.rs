//! The `fleetward` binary from end to end, over real HTTP to the sandbox.

mod conventions;
mod everyday;
mod manual;
mod processes;
mod rolls;
mod service;

use fleetward_sandbox::{Change, Object, PROJECT};
use fleetward_tests::cli::Cli;

const REGION: &str = "europe-west1";

/// Manifests of `count` health checks.
fn checks(count: usize, timeout: u32) -> String {
    let check = |number| {
        format!(
            "---\napiVersion: fleetward/v1\nkind: GceHealthCheck\nmetadata: {{name: check-{number}}}\n\
             spec: {{project: {PROJECT}, region: {REGION}, port: 443, timeoutSec: {timeout}}}\n"
        )
    };
    (0..count).map(check).collect()
}

fn check(name: &str) -> Object {
    Object::health_check(PROJECT, REGION, name)
}

/// A sandbox to which `examples/fleet.yaml` has been applied, and the text of that file.
async fn with_fleet() -> (Cli, String) {
    let cli = Cli::start().await;
    let fleet = cli.example("fleet.yaml");
    cli.run("apply -f fleet.yaml --yes").await.success();
    (cli, fleet)
}

fn rolls_of(cli: &Cli, cluster: &str) -> usize {
    cli.sandbox.rolls(&Object::ocean_cluster(cluster)).len()
}

fn creations(cli: &Cli) -> usize {
    cli.sandbox.effects().iter().filter(|effect| effect.change == Change::Created).count()
}
