//! The work of one invocation, as the fleet grows.

use std::time::Duration;

use anyhow::Result;
use fleetward_shared::cloud::Company;
use serde_json::json;

use super::deployment::Deployment;
use super::model::{Counted, INSTANCES, Processes};
use super::timing::{Run, millis, show};
use super::{bill, cold, commands, fleet};
use crate::health::Usage;
use crate::world::World;

/// Creates, sweeps and changes a mixed fleet with the functions' binaries, and shows the worst invocation of each.
pub async fn functions(size: usize) -> Result<()> {
    let deployment = Deployment::start(fleet::cli().await, bill::AWS_LATENCY).await?;
    let cli = &deployment.cli;
    let manifests = fleet::mixed(&cli.sandbox, size) + &fleet::rule();
    cli.write("fleet.yaml", &manifests);
    let work = async {
        show(format_args!("{size}: apply, creating"), Run::fleetward(cli, commands::APPLY).await?);
        show(format_args!("{size}: sweep"), Run::fleetward(cli, "sweep").await?);
        cli.write("fleet.yaml", manifests.replace("checkIntervalSec: 10", "checkIntervalSec: 20"));
        show(format_args!("{size}: apply, changing"), Run::fleetward(cli, commands::APPLY).await?);
        for (function, event) in [("sweep", json!({})), ("webhook", cold::http_event(cli)?)] {
            let invoked = deployment.function(function).await?.invoke(&event).await?;
            deployment.invoked.lock().entry(function).or_default().push(invoked);
        }
        // The cluster that the webhook has just declared.
        Run::fleetward(cli, "retry OceanCluster/new-0").await?;
        Run::fleetward(cli, "roll new-0").await.map(drop)
    };
    deployment.running(INSTANCES, work).await?;
    for (function, runs) in deployment.invoked.lock().iter() {
        let processor = millis(runs.iter().map(|run| run.processor).max().unwrap_or_default());
        let time = millis(runs.iter().map(|run| run.time).max().unwrap_or_default());
        let (count, mib) = (runs.len(), runs.iter().map(|run| run.mib).fold(0.0, f64::max));
        let worst =
            format_args!("{count} invocations; at most {time:.0} ms, {processor:.0} ms of processor, {mib:.0} MiB");
        show(format_args!("{size}: {function}"), worst);
    }
    Ok(())
}

/// What creating a mixed fleet takes, and then one drift interval. It needs a paused clock.
pub async fn count(size: usize) -> [Counted; 2] {
    let world = World::default();
    fleet::slow(&world.sandbox);
    let processes = Processes::replace(&world, Company::OneOfMany);
    world.converge(&fleet::mixed(&world.sandbox, size)).await;
    world.pass(15).await;
    let creating = processes.take();
    world.pass(world.context.settings.drift_interval.as_secs()).await;
    [creating, processes.take()]
}

/// Shows [`count`] for 100,000 resources.
pub async fn counted() {
    for (stage, counted) in ["creating", "settled"].into_iter().zip(count(100_000).await) {
        for (function, runs) in &counted.invocations {
            let most = |figure: fn(&Usage) -> usize| runs.iter().map(|(_, usage)| figure(usage)).max().unwrap_or(0);
            let (read, written) = (most(|usage| usage.read_units), most(|usage| usage.write_units));
            let (count, time) = (runs.len(), runs.iter().map(|(time, _)| *time).max().unwrap_or(Duration::ZERO));
            let worst = format_args!("{count} invocations; at most {time:.1?}, {read} read and {written} write units");
            show(format_args!("{stage}: {function}"), worst);
        }
        for (place, use_) in ["read", "write"].into_iter().enumerate() {
            if let Some(((key, _), units)) = counted.load.iter().max_by_key(|(_, units)| units[place]) {
                show(
                    format_args!("{stage}: most {use_} units of a key in 1 s"),
                    format_args!("{} ({key})", units[place]),
                );
            }
        }
    }
}
