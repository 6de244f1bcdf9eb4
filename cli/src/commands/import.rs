//! `fleetward import`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::exit::Exit;
use crate::output::{self, counted, harmless};
use crate::{manifests, terraform};

const EXAMPLES: &str = "Examples:
  fleetward import terraform -f terraform.tfstate > fleet.yaml
  terraform show -json | fleetward import terraform -f - > fleet.yaml";

/// Write manifests that adopt what another tool manages; changes nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    source: Source,
}

#[derive(clap::Subcommand)]
enum Source {
    /// From the state of Terraform or OpenTofu
    #[command(after_help = EXAMPLES)]
    Terraform {
        /// A state file, the output of `show -json`, or - for standard input; may be repeated
        #[arg(short = 'f', long = "file", value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
}

pub fn run(Args { source: Source::Terraform { files } }: Args) -> Result<Exit> {
    let terraform::Adoption { manifests, skipped, refused, notes } = terraform::adopt(&manifests::texts(&files)?)?;
    output::print_raw(&manifests.join("---\n"))?;
    for (address, why) in &skipped {
        output::note(harmless(&format!("Skipped {address}: {why}.")));
    }
    notes.iter().for_each(|(address, note)| output::warn(format_args!("{address}: {note}")));
    refused.iter().for_each(|(address, why)| output::warn(format_args!("{address} has no manifest: {why}")));
    output::note(format_args!("Wrote {}, and skipped {}.", counted(manifests.len(), "manifest"), skipped.len()));
    if !refused.is_empty() {
        bail!("{} could not be converted, and must stay with Terraform for now", counted(refused.len(), "resource"));
    }
    Ok(Exit::Success)
}
