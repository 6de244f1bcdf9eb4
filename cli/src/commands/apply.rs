//! `fleetward apply`.

use anyhow::Result;
use fleetward_shared::admission;

use crate::exit::Exit;
use crate::manifests::Files;
use crate::session::{self, Asked, Waiting};
use crate::state::State;
use crate::{output, plan};

/// Show the plan, ask, and make the fleet as declared, rolls included
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward apply -f fleet.yaml
  fleetward apply -f fleet/ --yes --timeout 30m
  generate-fleet | fleetward apply -f - --yes

Exits with 0 if everything settled well, 1 if something needs a person, and 4 if some of it happens later.")]
pub struct Args {
    #[command(flatten)]
    files: Files,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let input = args.files.read()?;
    // A first apply that is turned down leaves no state file behind.
    let unborn = state.is_missing() && !args.yes;
    let mut context = if unborn { state.open_to_read().await? } else { state.open().await? };
    let review = plan::review(&context, input).await?;
    output::print(plan::text(&review))?;
    // A pipeline that forgot --yes should learn so at once, and not on the day that something changes.
    output::can_confirm(args.yes)?;
    output::confirm("Apply this plan?", args.yes || review.changes.is_empty()).await?;
    if unborn {
        context = state.open().await?;
    }
    let changing = review.changes.iter().map(|change| change.id.clone()).collect();
    let asked = Asked { changing, ..Asked::settling(review.ids.clone()) };
    let ask = async {
        let change = admission::commit(&context, review).await?;
        if !asked.changing.is_empty() {
            output::note(output::paint(output::DIM, format_args!("Stored in {state} as change {change}.")));
        }
        Ok(asked)
    };
    session::run(state, &context, args.waiting, ask).await
}
