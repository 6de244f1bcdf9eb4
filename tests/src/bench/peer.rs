//! Fleetward and OpenTofu, taking turns at the same work against the same sandbox.

use anyhow::Result;
use fleetward_sandbox::{PROJECT, SUBSCRIPTION};

use super::commands::{APPLY, PLAN, create_plan_change};
use super::fleet::{self, REGION};
use super::timing::{Run, compare};
use crate::cli::Cli;
use crate::testbed::Tofu;

const TOFU_APPLY: &[&str] = &["apply", "-auto-approve", "-parallelism=100"];
const TOFU_PLAN: &[&str] = &["plan", "-detailed-exitcode", "-parallelism=100"];

async fn initialised(cli: &Cli, configuration: &str) -> Result<Tofu> {
    let tofu = Tofu::for_sandbox(&cli.sandbox, &cli.server)?;
    tofu.write("main.tf", configuration)?;
    tofu.run(&["init"]).await?;
    Ok(tofu)
}

/// In a region of their own, so that neither tool lists the other's.
fn checks(first_interval: u32) -> String {
    let check = |n| {
        let interval = if n == 0 { first_interval } else { 10 };
        format!(
            "resource \"google_compute_region_health_check\" \"check_{n}\" {{\n  name = \"check-{n}\"\n  \
             project = \"{PROJECT}\"\n  region = \"{REGION}0\"\n  check_interval_sec = {interval}\n  \
             tcp_health_check {{ port = 443 }}\n}}\n"
        )
    };
    (0..1000).map(check).collect()
}

/// Creates 1,000 health checks, plans them unchanged, and changes one.
pub async fn gce(repeats: usize) -> Result<()> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..repeats {
        let cli = fleet::cli().await;
        ours.push(create_plan_change(&cli, 1000).await?);
        let tofu = initialised(&cli, &checks(10)).await?;
        let run = async |arguments| Run::command(&cli.sandbox, tofu.command(arguments)?).await;
        let (create, plan) = (run(TOFU_APPLY).await?, run(TOFU_PLAN).await?);
        tofu.write("main.tf", &checks(20))?;
        theirs.push([create, plan, run(TOFU_APPLY).await?]);
    }
    for (place, what) in ["create 1,000 checks", "plan them", "change one"].into_iter().enumerate() {
        let [ours, theirs] = [&ours, &theirs].map(|runs| Vec::from_iter(runs.iter().map(|runs| runs[place])));
        compare(what, &ours, "OpenTofu", &theirs);
    }
    Ok(())
}

/// Plans 900 unchanged groups. OpenTofu imports Fleetward's, since azurerm idles for 21 s in every create.
pub async fn azure(repeats: usize) -> Result<()> {
    let cli = fleet::cli().await;
    cli.write("fleet.yaml", fleet::groups(0..900, 1));
    Run::fleetward(&cli, APPLY).await?;
    let group = |n| {
        format!(
            "resource \"azurerm_resource_group\" \"group_{n}\" {{\n  name = \"group-{n}\"\n  \
             location = \"westeurope\"\n  lifecycle {{ ignore_changes = [tags] }}\n}}\n"
        )
    };
    let import = |n| {
        let id = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/group-{n}");
        format!("import {{\n  to = azurerm_resource_group.group_{n}\n  id = \"{id}\"\n}}\n")
    };
    let provider = "provider \"azurerm\" {\n  features {}\n}\n".to_owned();
    let tofu = initialised(&cli, &(provider + &String::from_iter((0..900).map(group)))).await?;
    tofu.write("imports.tf", &String::from_iter((0..900).map(import)))?;
    tofu.run(TOFU_APPLY).await?;
    tofu.write("imports.tf", "")?;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..repeats {
        ours.push(Run::fleetward(&cli, PLAN).await?);
        theirs.push(Run::command(&cli.sandbox, tofu.command(TOFU_PLAN)?).await?);
    }
    compare("plan 900 groups", &ours, "OpenTofu", &theirs);
    Ok(())
}
