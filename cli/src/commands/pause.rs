//! `fleetward pause`.

use anyhow::Result;
use fleetward_shared::operate;

use crate::exit::Exit;
use crate::output;
use crate::selection::Selection;
use crate::session::Asked;
use crate::state::State;

/// Leave resources alone until `resume`, whatever is applied meanwhile
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward pause OceanCluster/web
  fleetward pause -l ring=prod")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let context = state.open_existing().await?;
    let ids = args.selection.operable(&context).await?;
    let asked = Asked::of_each(ids, async |id| operate::pause(&context, id).await).await?;
    output::print(asked.ids.iter().map(|id| format!("{id} is paused.\n")).collect::<String>())?;
    Ok(if asked.failed { Exit::Failure } else { Exit::Success })
}
