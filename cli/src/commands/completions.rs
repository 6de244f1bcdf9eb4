//! `fleetward completions`.

use anyhow::Result;
use clap::CommandFactory;

use super::Cli;
use crate::exit::Exit;
use crate::output;

/// Print completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(fleetward completions bash)
  fleetward completions fish > ~/.config/fish/completions/fleetward.fish")]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "fleetward", &mut script);
    output::print_raw(&String::from_utf8(script)?)?;
    Ok(Exit::Success)
}
