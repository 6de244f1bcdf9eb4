//! `fleetward schema`.

use anyhow::Result;
use fleetward_shared::model::Kind;

use crate::exit::Exit;
use crate::manifests::{self, schema};
use crate::output::{self, Format};

/// Print the JSON Schema of manifests, for editors
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward schema > fleetward.schema.json
      Then begin a manifest with: # yaml-language-server: $schema=fleetward.schema.json
  fleetward schema OceanCluster --markdown")]
pub struct Args {
    /// Only this kind
    #[arg(value_parser = manifests::parse_kind)]
    kind: Option<Kind>,

    /// Print tables of the fields instead
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    let kinds = if args.kind.is_some() { args.kind.as_slice() } else { Kind::ALL };
    match args.markdown {
        true => output::print_raw(&schema::markdown(kinds))?,
        false => Format::Json.print(&schema::json(kinds), String::new)?,
    }
    Ok(Exit::Success)
}
