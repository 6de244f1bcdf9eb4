//! `fleetward state`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::exit::Exit;
use crate::manifests;
use crate::output::{self, counted, harmless, local_time};
use crate::state::State;
use crate::transfer::{Backup, Move};

/// Back up the state, restore it, or move the fleet to another
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward state export > backup.json
  fleetward --state restored.db state import -f backup.json
  fleetward state move --to aws://prod")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a backup of the whole state on standard output
    Export,
    /// Restore a backup into an empty state
    Import {
        /// The backup, or - for standard input
        #[arg(short, long)]
        file: PathBuf,
        /// Restore a copy that can be read and never acts, as for a drill
        #[arg(long)]
        inactive: bool,
        /// Confirm that the original no longer runs
        #[arg(short, long)]
        yes: bool,
    },
    /// Carry the fleet to another state, ownership included, and retire this one
    Move {
        /// A new SQLite file, or aws://NAME for an empty deployment
        #[arg(long, value_name = "STATE")]
        to: State,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    match args.action {
        Action::Export => output::print_raw(&(serde_json::to_string(&Backup::take(state).await?)? + "\n"))?,
        Action::Import { file, inactive, yes } => import(state, &file, inactive, yes).await?,
        Action::Move { to, yes } => relocate(state, &to, yes).await?,
    }
    Ok(Exit::Success)
}

async fn import(state: &State, file: &Path, inactive: bool, yes: bool) -> Result<()> {
    // A backup is as large as its state, so the limits on manifests do not apply.
    let (name, text) = manifests::text_of_any_size(file)?;
    let backup = Backup::parse(&name, &text)?;
    backup.check_target(state).await?;
    if !inactive {
        let (home, active) = backup.last_home().await;
        let (home, taken) = (harmless(&home), local_time(backup.taken));
        if active {
            bail!(
                "{home}, the home of this backup's fleet, is still active, and both would act on the same objects\n\
                 To relocate the fleet, use `fleetward state move`. To look at the backup, add --inactive.\n\
                 To replace the original, stop and remove it first."
            );
        }
        output::note(format_args!("{state} will keep the fleet as it was declared at {taken}."));
        output::confirm(&format!("Is its last home, {home}, gone for good?"), yes).await?;
    }
    let restored = backup.restore(state, !inactive).await?;
    for id in &restored.paused {
        output::warn(format_args!(
            "{id} is paused: it had a roll, a change or a deletion ahead, which may have happened since; \
             check, then run `fleetward resume {id}`"
        ));
    }
    let next = match inactive {
        true => "It is inactive: `get`, `describe` and `events` work, and nothing acts.",
        false => "Apply your current manifests next.",
    };
    output::note(format_args!("Restored {} to {state}. {next}", counted(restored.resources, "resource")));
    Ok(())
}

async fn relocate(from: &State, to: &State, yes: bool) -> Result<()> {
    let mut planned = Move::prepare(from, to).await?;
    let resources = counted(planned.resources, "resource");
    if !planned.has_begun() {
        output::confirm(&format!("Move {resources} to {to}, and retire {from}?"), yes).await?;
        // The question may have stood for long enough that the target is no longer empty.
        planned = Move::prepare(from, to).await?;
    }
    let outcome =
        if planned.has_ended() { "The fleet has moved already".to_owned() } else { format!("Moved {resources}") };
    planned.run().await?;
    output::note(format_args!("{outcome}. From now on, use --state {to}."));
    Ok(())
}
