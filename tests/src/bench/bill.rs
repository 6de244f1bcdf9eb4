//! A month's bill, from five counted minutes of a settled deployment.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::deployment::{Deployment, Invoked, LANES};
use super::timing::{Run, millis, percentile, show};
use super::{commands, fleet, services};

/// One drift interval.
const COUNTED: Duration = Duration::from_secs(300);

const MONTH: Duration = Duration::from_secs(730 * 3600);

/// The round trip of a call to DynamoDB or SQS.
pub(super) const AWS_LATENCY: Duration = Duration::from_millis(5);

/// The memory at which a function has one whole processor.
const MB_PER_PROCESSOR: f64 = 1769.0;

/// Lambda's own START, END and REPORT lines, and what CloudWatch adds to each line.
const LOG_BYTES: (usize, usize) = (350, 26);

/// Five pollers to a queue, each asking every 20 s.
const IDLE_POLLS_PER_SECOND: f64 = 5.0 / 20.0;

/// As in `infra/alarms.tf`.
const ALARMS: f64 = 16.0;

/// Spot's token and the webhook's key. Google and Azure are signed in to by federation.
const SECRETS: f64 = 2.0;

/// As in `infra/functions.tf`.
fn megabytes(function: &str) -> f64 {
    if function == "health-check" { 512.0 } else { 256.0 }
}

/// The time on Lambda: as measured, with the processor's part stretched to the function's share of one.
pub(super) fn billed(function: &str, invoked: &Invoked) -> Duration {
    invoked.time + invoked.processor.mul_f64(MB_PER_PROCESSOR / megabytes(function) - 1.0)
}

fn metric_names(line: &str) -> Vec<String> {
    let line: Value = serde_json::from_str(line).unwrap_or_default();
    let metrics = line["_aws"]["CloudWatchMetrics"][0]["Metrics"].as_array().into_iter().flatten();
    metrics.map(|metric| metric["Name"].to_string()).collect()
}

/// 1,000 cloud resources swept every five minutes, and 250 GKE clusters checked every 30 s. It takes six minutes.
pub async fn month() -> Result<()> {
    let deployment = Deployment::start(fleet::cli().await, AWS_LATENCY).await?;
    let (cli, services) = (&deployment.cli, &deployment.services);
    cli.write(
        "fleet.yaml",
        fleet::spread(750, 200) + &fleet::oceans(&cli.sandbox, 50) + &fleet::watched(&cli.sandbox, 250),
    );
    let take = || (std::mem::take(&mut *deployment.invoked.lock()), std::mem::take(&mut *services.billed.lock()));
    let counting = async {
        // Between two rounds, so that the count holds whole ones.
        let settled = tokio::time::sleep(Duration::from_secs(80));
        Run::fleetward(cli, commands::APPLY).await?;
        settled.await;
        take();
        tokio::time::sleep(COUNTED).await;
        Ok(take())
    };
    let (invoked, units) = deployment.running(1, counting).await?;

    let (mut gb_seconds, mut log_bytes, mut metrics, mut requests) = (0.0, 0, BTreeSet::new(), 0);
    for (function, runs) in &invoked {
        let [time, processor] = [|run: &Invoked| run.time, |run: &Invoked| run.processor]
            .map(|figure| millis(percentile(runs.iter().map(figure), 50)));
        show(function, format_args!("{} invocations; median {time:.0} ms, {processor:.0} ms of processor", runs.len()));
        for run in runs {
            gb_seconds += billed(function, run).as_secs_f64() * megabytes(function) / 1024.0;
            log_bytes += run.log.len() + LOG_BYTES.0 + LOG_BYTES.1 * (run.log.lines().count() + 3);
            metrics.extend(run.log.lines().flat_map(metric_names));
            requests += 1;
        }
    }
    show("metrics", format_args!("{metrics:?}"));
    let (periods, stored) =
        (MONTH.div_duration_f64(COUNTED), services.table.lock().values().map(services::size).sum::<usize>());
    let lines = [
        ("Lambda requests", f64::from(requests) * periods, 0.20e-6),
        ("Lambda GB-seconds, x86-64", gb_seconds * periods, 0.000_016_666_7),
        ("DynamoDB read units", units.read_units * periods, 0.125e-6),
        ("DynamoDB write units", units.write_units as f64 * periods, 0.625e-6),
        ("DynamoDB GB, with recovery", stored as f64 / 1e9, 0.25 + 0.20),
        ("SQS requests for work", units.queue_requests as f64 * periods, 0.40e-6),
        ("SQS idle polls", LANES.len() as f64 * IDLE_POLLS_PER_SECOND * MONTH.as_secs_f64(), 0.40e-6),
        ("Scheduler firings", MONTH.as_secs_f64() / 60.0, 1e-6),
        ("Log GB", log_bytes as f64 * periods / 1e9, 0.50 + 0.03),
        ("Metrics", metrics.len() as f64, 0.30),
        ("Alarms", ALARMS, 0.10),
        ("Dashboard", 1.0, 3.00),
        ("Secrets", SECRETS, 0.40),
        ("Secret reads, one in five minutes each", SECRETS * periods, 5e-6),
    ];
    for (what, amount, price) in lines {
        show(what, format_args!("{amount:>14.3}  ${:.2}", amount * price));
    }
    show("a month", format_args!("${:.2}", lines.iter().map(|(_, amount, price)| amount * price).sum::<f64>()));
    Ok(())
}
