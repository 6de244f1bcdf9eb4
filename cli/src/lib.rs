//! The `fleetward` command line: reads manifests, and runs the functions' handlers over the embedded store and queue.

pub mod commands;
mod demo;
pub mod exit;
pub mod follow;
pub mod manifests;
pub mod output;
pub mod page;
pub mod plan;
pub mod selection;
pub mod session;
pub mod signals;
pub mod state;
mod terraform;
mod transfer;
pub mod view;
pub mod workers;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Cli;
use crate::exit::Exit;

/// The work is waiting on networks, so more threads would add only memory.
const MAX_THREADS: usize = 4;

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    output::start_logging(cli.log_level());
    run(cli).unwrap_or_else(|error| Exit::report(&error)).into()
}

fn run(cli: Cli) -> anyhow::Result<Exit> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let outcome = runtime.block_on(cli.run());
    // Whatever matters has been awaited; an idle name look-up must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
