//! Creating more than a cloud's quota allows at once, against the least time that it could take.

use std::time::Duration;

use anyhow::Result;
use fleetward_sandbox::{Change, Cloud, PROJECT, Sandbox};
use jiff::Timestamp;

use super::deployment::Deployment;
use super::model::INSTANCES;
use super::timing::{Run, show};
use super::{bill, commands, fleet};

/// The clouds that have a quota.
pub const CLOUDS: [Cloud; 3] = [Cloud::Azure, Cloud::Gce, Cloud::Spot];

/// How one cloud's work went.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// From the start until everything had settled.
    pub time: Duration,
    /// The least time in which the quota lets the writes through.
    pub least: Duration,
    /// All calls.
    pub calls: u64,
    /// Those that were refused for their rate.
    pub throttled: u64,
}

/// Enforces the quotas, and gives manifests that are too many for that of `cloud`.
pub fn too_many(sandbox: &Sandbox, cloud: Cloud) -> String {
    fleet::slow(sandbox);
    sandbox.configure(|settings| settings.quotas = true);
    match cloud {
        Cloud::Azure => fleet::groups(0..900, 1),
        Cloud::Gce => fleet::checks(0..1800, PROJECT, fleet::REGION),
        _ => fleet::oceans(sandbox, 250),
    }
}

impl Outcome {
    /// Of applying [`too_many`], which `began` then and has just ended.
    pub fn of(sandbox: &Sandbox, cloud: Cloud, began: Timestamp) -> Self {
        let created = sandbox.effects().iter().filter(|effect| effect.change == Change::Created).count() as u64;
        let least = match cloud {
            // 200 at once, and ten each second after.
            Cloud::Azure => Duration::from_millis((created - 200) * 100),
            // 1,500 in each minute of the clock, the first of which has begun.
            Cloud::Gce => Duration::from_millis((created - 1) / 1500 * 60_000 - began.as_millisecond() as u64 % 60_000),
            // 100 in any 60 s.
            _ => Duration::from_secs((created - 1) / 100 * 60),
        };
        let (counts, time) = (sandbox.counts_for(cloud), sandbox.now().duration_since(began).unsigned_abs());
        Self { time, least, calls: counts.calls, throttled: counts.throttled }
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { time, least, calls, throttled } = self;
        let (ratio, share) = (time.div_duration_f64(*least), 100.0 * *throttled as f64 / *calls as f64);
        write!(f, "{time:.1?}, {ratio:.2} x the least of {least:.1?}; {share:.1}% of {calls} calls throttled")
    }
}

async fn on_the_clock(cloud: Cloud, on_aws: bool) -> Result<()> {
    let cli = fleet::cli().await;
    cli.write("fleet.yaml", too_many(&cli.sandbox, cloud));
    let sandbox = cli.sandbox.clone();
    // From early in a minute, so that the first of GCE's quotas can be used.
    tokio::time::sleep(Duration::from_secs(60 - sandbox.now().as_second() as u64 % 60)).await;
    let began = sandbox.now();
    if on_aws {
        let deployment = Deployment::start(cli, bill::AWS_LATENCY).await?;
        deployment.running(INSTANCES, Run::fleetward(&deployment.cli, commands::APPLY)).await?;
    } else {
        Run::fleetward(&cli, commands::APPLY).await?;
    }
    let back_end = if on_aws { "functions" } else { "state file" };
    show(format_args!("{cloud:?}, {back_end}"), Outcome::of(&sandbox, cloud, began));
    Ok(())
}

/// Each cloud on both back ends, all at once since they mostly wait. It takes three minutes.
pub async fn all() -> Result<()> {
    let runs = [false, true].into_iter().flat_map(|on_aws| CLOUDS.map(|cloud| on_the_clock(cloud, on_aws)));
    futures::future::try_join_all(runs).await.map(drop)
}
