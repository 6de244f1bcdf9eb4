//! `fleetward sandbox`.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use fleetward_sandbox::{PROJECT, Sandbox, ZONE};
use fleetward_shared::model::Interval;

use crate::exit::Exit;
use crate::output;
use crate::signals::Signals;

/// Run simulated clouds on loopback, and print the environment that points Fleetward at them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward sandbox > sandbox.env &
  . ./sandbox.env && fleetward --state sandbox.db apply -f examples/fleet.yaml
  fleetward sandbox --latency 50ms --quotas")]
pub struct Args {
    /// The loopback address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,

    /// The round trip of every call
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    latency: Interval,

    /// How long a roll takes
    #[arg(long, value_name = "DURATION")]
    roll_time: Option<Interval>,

    /// Enforce the clouds' rate limits
    #[arg(long)]
    quotas: bool,
}

pub async fn run(args: Args) -> Result<Exit> {
    let mut signals = Signals::listen()?;
    let sandbox = Sandbox::new();
    sandbox.configure(|settings| {
        (settings.latency, settings.quotas) = (args.latency.into(), args.quotas);
        settings.roll_time = args.roll_time.map_or(settings.roll_time, Duration::from);
    });
    let server = sandbox.serve(args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let exports = server.environment().into_iter().map(|(name, value)| format!("export {name}={value}\n"));
    output::print_raw(&exports.collect::<String>())?;
    output::note(format_args!(
        "Simulated clouds at {}, with the GKE clusters web and api in {PROJECT}/{ZONE}.\n\
         They are forgotten at Ctrl-C, so give them a state file of their own.",
        server.url()
    ));
    signals.next().await;
    Ok(Exit::Success)
}
