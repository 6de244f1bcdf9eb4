//! `fleetward plan`.

use anyhow::Result;
use fleetward_shared::admission::ChangeAction;

use crate::exit::Exit;
use crate::manifests::Files;
use crate::output::{self, Format};
use crate::plan;
use crate::state::State;

/// Show what would change, field by field, and what would roll; writes nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward plan -f fleet.yaml
  fleetward plan -f fleet/ -o markdown --exit-code > comment.md")]
pub struct Args {
    #[command(flatten)]
    files: Files,

    /// The form of the plan
    #[arg(short, long, value_enum, default_value_t)]
    output: Form,

    /// Exit with 3 if anything differs
    #[arg(long, alias = "detailed-exitcode")]
    exit_code: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Form {
    #[default]
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
    #[value(alias = "md")]
    Markdown,
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let input = args.files.read()?;
    let review = plan::review(&state.open_to_read().await?, input).await?;
    match args.output {
        Form::Text => output::print(plan::text(&review))?,
        Form::Json => Format::Json.print(&plan::data(&review), String::new)?,
        Form::Yaml => Format::Yaml.print(&plan::data(&review), String::new)?,
        Form::Markdown => output::print_raw(&plan::markdown(&review).to_string())?,
    }
    Ok(if review.changes.iter().any(|change| change.action == ChangeAction::Failed) {
        Exit::Failure
    } else if args.exit_code && !review.changes.is_empty() {
        Exit::Changes
    } else {
        Exit::Success
    })
}
