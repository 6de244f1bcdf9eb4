//! The command tree. Each command is one file, with its `Args` and its `run`.

mod apply;
mod check;
mod completions;
mod delete;
mod demo;
mod describe;
mod dlq;
mod doctor;
mod events;
mod export;
mod get;
mod import;
mod pause;
mod plan;
mod resume;
mod retry;
mod roll;
mod sandbox;
mod schema;
mod serve;
mod state;
mod sweep;

use anyhow::Result;
use tracing::level_filters::LevelFilter;

use crate::exit::Exit;
use crate::state::State;

const EXAMPLES: &str = "Examples:
  fleetward demo                   See it all work, with no account
  fleetward plan -f fleet.yaml     What would change
  fleetward apply -f fleet.yaml    Make it so
  fleetward get                    The fleet, worst first";

/// Keeps a multi-cloud Kubernetes fleet as declared, and says how healthy it is.
#[derive(clap::Parser)]
#[command(name = "fleetward", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    /// The SQLite file that holds the state, or aws://NAME for a deployment
    #[arg(
        long,
        global = true,
        env = "FLEETWARD_STATE",
        default_value = "fleetward.db",
        help_heading = "Global options"
    )]
    state: State,

    /// Log what the workers do; twice for more
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Global options")]
    verbose: u8,

    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Demo(demo::Args),
    Plan(plan::Args),
    Apply(apply::Args),
    Get(get::Args),
    Describe(describe::Args),
    Events(events::Args),
    Sweep(sweep::Args),
    Delete(delete::Args),
    Roll(roll::Args),
    Retry(retry::Args),
    Pause(pause::Args),
    Resume(resume::Args),
    Dlq(dlq::Args),
    Doctor(doctor::Args),
    State(state::Args),
    Export(export::Args),
    Import(import::Args),
    Serve(serve::Args),
    Sandbox(sandbox::Args),
    Check(check::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

impl Cli {
    /// How much to log.
    pub fn log_level(&self) -> LevelFilter {
        match self.verbose {
            // A server has no other way to tell of a refused webhook or a failing notifier.
            0 if matches!(self.command, Command::Serve(_)) => LevelFilter::WARN,
            0 => LevelFilter::ERROR,
            1 => LevelFilter::INFO,
            _ => LevelFilter::DEBUG,
        }
    }

    /// Runs the command.
    pub async fn run(self) -> Result<Exit> {
        let state = &self.state;
        match self.command {
            Command::Demo(args) => demo::run(args).await,
            Command::Plan(args) => plan::run(args, state).await,
            Command::Apply(args) => apply::run(args, state).await,
            Command::Get(args) => get::run(args, state).await,
            Command::Describe(args) => describe::run(args, state).await,
            Command::Events(args) => events::run(args, state).await,
            Command::Sweep(args) => sweep::run(args, state).await,
            Command::Delete(args) => delete::run(args, state).await,
            Command::Roll(args) => roll::run(args, state).await,
            Command::Retry(args) => retry::run(args, state).await,
            Command::Pause(args) => pause::run(args, state).await,
            Command::Resume(args) => resume::run(args, state).await,
            Command::Dlq(args) => dlq::run(args, state).await,
            Command::Doctor(args) => doctor::run(args, state).await,
            Command::State(args) => state::run(args, state).await,
            Command::Export(args) => export::run(args, state).await,
            Command::Import(args) => import::run(args),
            Command::Serve(args) => serve::run(args, state).await,
            Command::Sandbox(args) => sandbox::run(args).await,
            Command::Check(args) => check::run(args),
            Command::Schema(args) => schema::run(args),
            Command::Completions(args) => completions::run(args),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_a_summary_and_examples() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains(&format!("fleetward {}", command.get_name())), "{}", command.get_name());
            assert!(command.get_about().is_some(), "{}", command.get_name());
        }
    }
}
