//! `fleetward export`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use fleetward_shared::engine::observe_scope;
use fleetward_shared::function::Invocation;
use fleetward_shared::model::{Record, SyncState};
use fleetward_shared::records::Identity;
use futures::{StreamExt, stream};

use crate::exit::Exit;
use crate::manifests;
use crate::output::{self, counted};
use crate::selection::Selection;
use crate::state::State;
use crate::terraform::{self, Subject};

const SCOPES_AT_ONCE: usize = 32;

const EXAMPLES: &str = "Examples:
  fleetward export terraform -f fleet.yaml > main.tf    To create the objects
  fleetward export terraform > main.tf                  To take over those of the state
  fleetward export terraform GceHealthCheck -l env=prod";

/// Write the fleet for another tool to manage; changes nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Target {
    /// As HCL for Terraform or OpenTofu: of the state, with import blocks, or of manifests
    #[command(after_help = EXAMPLES)]
    Terraform {
        /// Manifests to render in place of the state: a file, a folder, or -; may be repeated
        #[arg(short = 'f', long = "file", value_name = "PATH", num_args = 1.., conflicts_with_all = ["targets", "selector"])]
        files: Vec<PathBuf>,

        #[command(flatten)]
        selection: Selection,
    },
}

pub async fn run(Args { target: Target::Terraform { files, selection } }: Args, state: &State) -> Result<Exit> {
    let subjects = match files.is_empty() {
        true => stored(state, &selection).await?,
        false => manifests::read(&files)?.manifests.into_iter().map(Subject::from).collect(),
    };
    let terraform::Configuration { hcl, managed, left_out } = terraform::render(subjects)?;
    output::print_raw(&hcl)?;
    left_out.iter().for_each(|(id, why)| output::note(format_args!("Left out {id}: {why}.")));
    output::note(format_args!("Wrote {}.", counted(managed, "resource")));
    Ok(Exit::Success)
}

/// The selected records, each with its object as the cloud has it now.
async fn stored(state: &State, selection: &Selection) -> Result<Vec<Subject>> {
    let context = state.open_to_read().await?;
    let owner = Identity::of_active_store(&context).await?;
    let records = match selection.is_everything() {
        true => selection.records(&context).await?,
        false => selection.some_records(&context).await?,
    };
    if records.is_empty() {
        bail!("{state} has nothing to export; to render manifests, name them with -f");
    }
    let mut scopes = BTreeMap::<_, Vec<Record>>::new();
    for record in records.into_iter().filter_map(as_exported) {
        let scope = record.status.id.as_ref().and(record.spec.address()).map(|address| address.scope);
        scopes.entry(scope).or_default().push(record);
    }
    let (mut subjects, mut causes) = (Vec::new(), BTreeSet::new());
    let observe = async |(scope, records): (Option<_>, Vec<Record>)| {
        let readable: Vec<_> = records.iter().filter(|_| scope.is_some()).collect();
        let observed = observe_scope(&Invocation::begin(context.clone()), &readable).await;
        (records, observed)
    };
    let mut read = stream::iter(scopes).map(observe).buffered(SCOPES_AT_ONCE);
    while let Some((records, observed)) = read.next().await {
        let mut observed = observed.into_iter().map(|observed| observed.objects);
        for Record { id, spec, status, .. } in records {
            let objects = observed.next().transpose().unwrap_or_else(|cause| {
                causes.insert(cause.to_string());
                None
            });
            let object = objects.into_iter().flatten().find(|object| Some(&object.id) == status.id.as_ref());
            let owner = object.as_ref().map_or_else(|| status.id.as_ref().and(owner.clone()), |it| it.owner.clone());
            let cloud_id = status.id.or_else(|| status.outputs.get("id").cloned());
            subjects.push(Subject { id, spec, cloud_id, owner, object });
        }
    }
    for cause in causes {
        output::warn(format_args!("{cause}; Terraform may plan to reset what the manifests leave alone"));
    }
    Ok(subjects)
}

/// `record` with the spec that is in force, and readable even if it is paused; none if it is not ours to hand over.
fn as_exported(mut record: Record) -> Option<Record> {
    let manages = record.spec.cloud().is_some_and(|spec| !spec.is_shared() && spec.controls().lifecycle.writes());
    let why_not = match (record.status.state, &record.status.id) {
        _ if record.is_deleting() => Some("it is being deleted"),
        (SyncState::Blocked, None) if manages => Some("it is blocked, and its object is not ours"),
        _ => None,
    };
    if let Some(why) = why_not {
        output::note(format_args!("Left out {}: {why}.", record.id));
        return None;
    }
    if let Some(in_force) = record.released.take() {
        output::warn(format_args!("{} is written without the change that waits for its turn in a rollout", record.id));
        record.spec = in_force;
    }
    record.held = false;
    record.spec.controls_mut().into_iter().for_each(|controls| controls.paused = false);
    Some(record)
}
