//! The CLI alone, on a state file.

use anyhow::Result;
use fleetward_sandbox::{Object, PROJECT};
use serde_json::json;

use super::fleet::{self, REGION};
use super::timing::{Run, show};
use crate::cli::Cli;
use crate::health::node;

/// Makes the fleet as `fleet.yaml` declares.
pub const APPLY: &str = "apply -f fleet.yaml --yes";

/// Fails if anything differs from `fleet.yaml`.
pub const PLAN: &str = "plan -f fleet.yaml --exit-code";

/// Creates `size` health checks in an empty cloud, plans them unchanged, and changes one.
pub async fn create_plan_change(cli: &Cli, size: usize) -> Result<[Run; 3]> {
    let manifests = fleet::checks(0..size, PROJECT, REGION);
    cli.write("fleet.yaml", &manifests);
    let (create, plan) = (Run::fleetward(cli, APPLY).await?, Run::fleetward(cli, PLAN).await?);
    cli.write("fleet.yaml", manifests.replacen("checkIntervalSec: 10", "checkIntervalSec: 20", 1));
    Ok([create, plan, Run::fleetward(cli, APPLY).await?])
}

/// `apply` and `plan` for 1 and 1,000 resources.
pub async fn quick(repeats: usize) -> Result<()> {
    for size in [1, 1000] {
        let mut runs = Vec::new();
        for _ in 0..repeats {
            runs.push(create_plan_change(&fleet::cli().await, size).await?);
        }
        for (place, what) in ["create", "plan unchanged", "change one of"].into_iter().enumerate() {
            show(format_args!("{what} {size}"), Run::median(&Vec::from_iter(runs.iter().map(|runs| runs[place]))));
        }
    }
    Ok(())
}

async fn repeated(cli: &Cli, arguments: &str, repeats: usize) -> Result<Run> {
    let mut runs = Vec::new();
    for _ in 0..repeats {
        runs.push(Run::fleetward(cli, arguments).await?);
    }
    Ok(Run::median(&runs))
}

/// Each command on a mixed fleet of `size`, which is left standing. A command that changes it runs once.
pub async fn each(size: usize, repeats: usize) -> Result<Cli> {
    let mut cli = fleet::cli().await;
    cli.write("fleet.yaml", fleet::mixed(&cli.sandbox, size));
    write_offline_inputs(&cli, size);
    show(format_args!("{size}: apply, creating"), Run::fleetward(&cli, APPLY).await?);
    let one = "GceHealthCheck/check-0";
    let reading = [
        PLAN,
        APPLY,
        "sweep",
        "get",
        "get -o json",
        "events",
        "--help",
        "schema",
        "completions bash",
        "doctor",
        "dlq list",
        "export terraform",
        "export terraform -f fleet.yaml",
        "import terraform -f terraform.tfstate",
        "check -f nodes.json",
        "state export",
    ];
    for arguments in reading.map(String::from).into_iter().chain(["get", "describe"].map(|it| format!("{it} {one}"))) {
        show(format_args!("{size}: {arguments}"), repeated(&cli, &arguments, repeats).await?);
    }
    let changing = ["pause", "resume", "retry", "delete --yes"].map(|verb| format!("{verb} {one}"));
    cli.write("backup.json", cli.run("state export").await.success().stdout);
    let moving = ["--state copy.db state import -f backup.json --inactive", "state move --to moved.db --yes"];
    let rolling = (size >= 100).then(|| "roll cluster-0".into());
    for arguments in changing.into_iter().chain(rolling).chain(moving.map(String::from)) {
        show(format_args!("{size}: {arguments}"), Run::fleetward(&cli, &arguments).await?);
    }
    cli.set("FLEETWARD_STATE", "moved.db");
    Ok(cli)
}

/// A dump of `size` nodes, and a Terraform state of as many health checks.
fn write_offline_inputs(cli: &Cli, size: usize) {
    let nodes = Vec::from_iter((0..size).map(|n| node(&format!("node-{n}"), true)));
    cli.write("nodes.json", json!({"kind": "List", "items": nodes}).to_string());
    let instance = |n| {
        let (name, tcp) = (format!("check-{n}"), json!([{"port": 443}]));
        json!({"index_key": n, "attributes": {"name": name, "project": PROJECT, "region": REGION, "tcp_health_check": tcp}})
    };
    let (kind, instances) = ("google_compute_region_health_check", Vec::from_iter((0..size).map(instance)));
    let resource = json!({"mode": "managed", "type": kind, "name": "all", "instances": instances});
    cli.write("terraform.tfstate", json!({"version": 4, "resources": [resource]}).to_string());
}

/// A few managed health checks in a region that holds 10,000 of other people's, which are listed first.
pub async fn foreign(repeats: usize) -> Result<()> {
    for size in [3, 20, 200] {
        let cli = fleet::cli().await;
        for n in 0..10_000 {
            let check = json!({"type": "TCP", "tcpHealthCheck": {"port": 80}});
            cli.sandbox.insert(&Object::health_check(PROJECT, REGION, &format!("another-{n}")), check)?;
        }
        cli.write("fleet.yaml", fleet::checks(0..size, PROJECT, REGION));
        show(format_args!("{size} among 10,000: create"), Run::fleetward(&cli, APPLY).await?);
        show(format_args!("{size} among 10,000: plan"), repeated(&cli, PLAN, repeats).await?);
    }
    Ok(())
}

/// 100,000 mixed resources, once.
pub async fn large() -> Result<()> {
    let cli = fleet::cli().await;
    cli.write("fleet.yaml", fleet::mixed(&cli.sandbox, 100_000));
    for arguments in [APPLY, PLAN, "sweep", "get", "describe GceHealthCheck/check-0"] {
        show(format_args!("100000: {arguments}"), Run::fleetward(&cli, arguments).await?);
    }
    show("100000: state file", format_args!("{} MiB", cli.path("fleetward.db").metadata()?.len() >> 20));
    Ok(())
}
