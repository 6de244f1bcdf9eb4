//! Runs one case of the benchmark. `scripts/bench` builds it, and says what the cases are.

use anyhow::{Context, Result, bail};
use fleetward_tests::bench::timing::show;
use fleetward_tests::bench::{bill, cold, commands, fleet, health, peer, quotas, scale, serving};
use tokio::runtime::{Builder, Runtime};

const SIZES: [usize; 3] = [1, 1000, 10_000];

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (case, repeats) = arguments.next().zip(arguments.next()).context("usage: bench CASE REPEATS")?;
    let load = || std::fs::read_to_string("/proc/loadavg").map(|text| text.split(' ').take(1).collect::<String>());
    println!("== {case}, at a load of {}", load()?);
    match &*case {
        "counted" => Builder::new_current_thread().enable_all().start_paused(true).build()?.block_on(scale::counted()),
        _ => Runtime::new()?.block_on(run(&case, repeats.parse()?))?,
    }
    Ok(())
}

async fn run(case: &str, repeats: usize) -> Result<()> {
    let round = |round: health::Round| show(case, format_args!("{round:.2?}"));
    match case {
        "quick" => commands::quick(repeats).await?,
        "gce" => peer::gce(repeats).await?,
        "azure" => peer::azure(repeats).await?,
        "cold" => cold::starts(3 * repeats).await?,
        "quotas" => quotas::all().await?,
        "bill" => bill::month().await?,
        "width" => {
            for size in SIZES {
                serving::serve(commands::each(size, repeats).await?, size).await?;
            }
        }
        "functions" => {
            for size in SIZES {
                scale::functions(size).await?;
            }
        }
        "foreign" => commands::foreign(repeats).await?,
        "large" => commands::large().await?,
        "gke" => round(health::gke_fleet(250, fleet::LATENCY).await?),
        "seed" => round(health::seed(250).await?),
        "garden" => round(health::garden(2500).await?),
        "nodes" => round(health::cluster(5000).await?),
        _ => bail!("there is no case {case}; `scripts/bench --help` lists them"),
    }
    Ok(())
}
