//! The command tree. Each command is one file, with its `Args` and its `run`.

mod completions;
mod schema;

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
    Schema(schema::Args),
    Completions(completions::Args),
}

impl Cli {
    /// How much to log.
    pub fn log_level(&self) -> LevelFilter {
        match self.verbose {
            0 => LevelFilter::ERROR,
            1 => LevelFilter::INFO,
            _ => LevelFilter::DEBUG,
        }
    }

    /// Runs the command.
    pub async fn run(self) -> Result<Exit> {
        let _state = &self.state;
        match self.command {
            Command::Schema(args) => schema::run(args),
            Command::Completions(args) => completions::run(args),
        }
    }
}
