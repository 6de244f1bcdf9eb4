//! `fleetward roll`.

use anyhow::Result;
use fleetward_shared::model::{Kind, ResourceId};
use fleetward_shared::{operate, records};

use crate::exit::Exit;
use crate::follow::Goal;

use crate::selection::Target;
use crate::session::{self, Asked, Waiting};
use crate::state::State;

/// Replace the nodes of an Ocean cluster in batches, and follow the roll to its end
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward roll web
  fleetward roll web --launch-spec ols-1 --launch-spec ols-2
  fleetward roll web --stop")]
pub struct Args {
    /// The OceanCluster
    #[arg(value_name = "NAME", value_parser = cluster)]
    cluster: ResourceId,

    /// Roll only this virtual node group; may be repeated
    #[arg(long = "launch-spec", visible_alias = "launch-spec-id", value_name = "ID", value_delimiter = ',')]
    launch_specs: Vec<String>,

    /// Roll whatever the cluster's health, past a halted rollout and outside maintenance windows
    #[arg(long)]
    force: bool,

    /// Stop the running roll, and drop any that is owed
    #[arg(long, conflicts_with_all = ["launch_specs", "force"])]
    stop: bool,

    #[command(flatten)]
    waiting: Waiting,
}

fn cluster(text: &str) -> Result<ResourceId, String> {
    match text.parse()? {
        Target::One(id) if id.kind == Kind::OceanCluster => Ok(id),
        Target::One(id) => Err(format!("only an OceanCluster rolls, and this is a {}", id.kind)),
        _ => Ok(ResourceId { kind: Kind::OceanCluster, name: text.parse()? }),
    }
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let (context, id) = (state.open_existing().await?, args.cluster);

    let ask = async {
        match args.stop {
            true => operate::stop_roll(&context, &id).await?,
            false => operate::roll(&context, &id, args.launch_specs, args.force).await?,
        }
        Ok(Asked { goal: if args.stop { Goal::Still } else { Goal::Settled }, ..Asked::settling(vec![id.clone()]) })
    };
    let exit = session::run(state, &context, args.waiting, ask).await?;
    let running = records::get(&context, &id).await?.and_then(|stored| stored.value.status.roll.running);
    // A stop that Spot would not take leaves the cluster still, but not stopped.
    let unstopped = args.stop && !args.waiting.is_skipped() && running.is_some();
    Ok(if exit == Exit::Success && unstopped { Exit::Failure } else { exit })
}
