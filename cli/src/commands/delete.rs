//! `fleetward delete`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use fleetward_shared::model::{Record, Spec};
use fleetward_shared::{Context, operate, records};

use crate::exit::{Exit, Usage};
use crate::follow::Goal;
use crate::manifests;
use crate::output::{self, BAD, BOLD, counted, harmless, paint};
use crate::selection::{Selection, Target};
use crate::session::{self, Asked, Waiting};
use crate::state::State;

/// Delete resources and their cloud objects, and wait until they are gone
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward delete GceHealthCheck/api
  fleetward delete OceanCluster/web --orphan --yes
  fleetward delete -f staging.yaml")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Delete what these manifests declare
    #[arg(short = 'f', long = "file", value_name = "PATH", num_args = 1.., conflicts_with_all = ["targets", "selector"])]
    files: Vec<PathBuf>,

    /// Allow a whole KIND to be deleted
    #[arg(long)]
    all: bool,

    /// Only forget the resources, and leave their cloud objects in place
    #[arg(long)]
    orphan: bool,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let context = state.open_existing().await?;
    let doomed = choose(&context, &args).await?;
    if doomed.is_empty() {
        output::note("Nothing to delete.");
        return Ok(Exit::Success);
    }
    let line = |record: &Record| {
        format!("{} {}  {}\n", paint(BAD, "-"), paint(BOLD, &record.id), harmless(&consequence(record, args.orphan)))
    };
    output::print(doomed.iter().map(line).collect::<String>())?;
    let verb = if args.orphan { "Forget" } else { "Delete" };
    output::confirm(&format!("{verb} {}?", counted(doomed.len(), "resource")), args.yes).await?;

    let goal = if args.orphan { Goal::Forgotten } else { Goal::Deleted };
    let ids = doomed.into_iter().map(|record| record.id).collect();
    let ask = async {
        let asked = Asked::of_each(ids, async |id| operate::delete(&context, id, args.orphan).await).await?;
        Ok(Asked { goal, ..asked })
    };
    session::run(state, &context, args.waiting, ask).await
}

async fn choose(context: &Context, args: &Args) -> Result<Vec<Record>> {
    if !args.files.is_empty() {
        let ids: Vec<_> = manifests::read(&args.files)?.manifests.into_iter().map(|manifest| manifest.id).collect();
        let stored = records::get_each(context, &ids).await?.into_iter().filter_map(Result::transpose);
        return Ok(stored.map(|stored| stored.map(|stored| stored.value)).collect::<Result<_, _>>()?);
    }
    for target in args.selection.targets() {
        match target {
            Target::Name(name) => bail!(Usage(format!("say which kind to delete, as in KIND/{name}"))),
            Target::Kind(kind) if !args.all && args.selection.selector.is_none() => {
                bail!(Usage(format!("name one, as in {kind}/NAME, or pass --all to delete every {kind}")))
            }
            _ => {}
        }
    }
    args.selection.some_records(context).await
}

fn consequence(record: &Record, orphan: bool) -> String {
    let Some(cloud) = record.spec.cloud() else {
        let needed = matches!(record.spec, Spec::RolloutPolicy(_) | Spec::ClusterHealth(_));
        return format!("is removed{}", if needed { ", unless a cluster still needs it" } else { "" });
    };
    let shared = matches!(&record.spec, Spec::AzureResourceGroup(group) if group.shared);
    match &record.spec {
        _ if let Some(bar) = operate::bar_to_deletion(record, orphan) => format!("stays: it {bar}"),
        _ if orphan || shared || !cloud.controls().lifecycle.writes() => {
            format!("is forgotten; {} stays", cloud.address())
        }
        Spec::OceanCluster(_) => format!("deletes {} from Ocean; the GKE cluster stays", cloud.address()),
        _ => format!("deletes {}", cloud.address()),
    }
}
