//! `fleetward resume`.

use anyhow::Result;
use fleetward_shared::operate;

use crate::exit::Exit;
use crate::selection::Selection;
use crate::session::{self, Asked, Waiting};
use crate::state::State;

/// Undo a pause, or continue a halted rollout
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward resume OceanCluster/web
  fleetward resume RolloutPolicy/rings")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let context = state.open_existing().await?;
    let ids = args.selection.operable(&context).await?;
    let ask = async {
        Asked::of_each(ids, async |id| operate::resume(&context, id).await).await?.with_rollouts(&context).await
    };
    session::run(state, &context, args.waiting, ask).await
}
