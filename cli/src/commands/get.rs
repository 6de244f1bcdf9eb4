//! `fleetward get`.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use fleetward_shared::Context;
use serde::Serialize;

use crate::exit::Exit;
use crate::output::{self, DIM, Format, Table, harmless, health_style, paint, phase_style};
use crate::selection::Selection;
use crate::state::State;
use crate::view::{self, View};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// List resources with their phase and health, worst first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward get
  fleetward get oceanclusters -l ring=prod --watch
  fleetward get GceHealthCheck/api -o json | jq -r '.items[0].status.selfLink'")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// The form of the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,

    /// Keep showing changes until interrupted
    #[arg(short, long)]
    watch: bool,
}

#[derive(Serialize)]
struct Items<'a> {
    items: &'a [View],
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let mut missing = state.is_missing();
    let mut context = state.open_to_show().await?;
    let mut views = load(&context, &args.selection).await?;
    if views.is_empty() && args.output == Format::Table {
        let which = if args.selection.is_everything() { "" } else { " matching" };
        output::note(format_args!("No{which} resources in {state}."));
    }
    let redraws = args.watch && args.output == Format::Table && std::io::stdout().is_terminal();
    let mut shown: Option<HashSet<[String; 5]>> = None;
    loop {
        let rows: Vec<_> = views.iter().flat_map(rows).collect();
        let current: HashSet<_> = if args.watch { rows.iter().cloned().collect() } else { HashSet::new() };
        match &shown {
            Some(shown) if *shown == current => {}
            Some(shown) if args.output == Format::Table && !redraws => output::print(changes(shown, &rows))?,
            _ => {
                output::print_raw(if redraws { CLEAR_SCREEN } else { "" })?;
                output::print_raw(if args.watch && args.output == Format::Yaml { "---\n" } else { "" })?;
                args.output.print(&Items { items: &views }, || table(&views))?;
            }
        }
        if !args.watch || output::is_closed() {
            return Ok(Exit::Success);
        }
        shown = Some(current);
        tokio::time::sleep(WATCH_INTERVAL * if state.is_local() { 1 } else { 3 }).await;
        if missing {
            missing = state.is_missing();
            context = state.open_to_read().await?;
        }
        views = load(&context, &args.selection).await?;
    }
}

async fn load(context: &Context, selection: &Selection) -> Result<Vec<View>> {
    Ok(view::of(context, selection.records(context).await?).await?)
}

/// The fleet at a glance; nothing if there is none.
fn table(views: &[View]) -> String {
    let mut table = Table::new(["RESOURCE", "PHASE", "HEALTH", "ID", "MESSAGE"]);
    views.iter().flat_map(rows).for_each(|row| _ = table.row(row));
    if views.is_empty() { String::new() } else { table.to_string() }
}

/// The rows that are new since `shown`, and a row for each resource that has gone.
fn changes(shown: &HashSet<[String; 5]>, rows: &[[String; 5]]) -> Table<5> {
    let present: HashSet<_> = rows.iter().map(|[name, ..]| name).collect();
    let mut table = Table::bare();
    rows.iter().filter(|row| !shown.contains(*row)).for_each(|row| _ = table.row(row.clone()));
    for [name, ..] in shown.iter().filter(|[name, ..]| !present.contains(name)) {
        table.row([name.clone(), "Deleted".to_owned(), String::new(), String::new(), String::new()]);
    }
    table
}

fn rows(view: &View) -> impl Iterator<Item = [String; 5]> {
    let none = || paint(DIM, "-");
    // An Azure id is a long path that ends in the name.
    let id = view.cloud_id().and_then(|id| id.rsplit('/').next());
    let own = [
        view.record.id.to_string(),
        paint(phase_style(view.phase), view.phase),
        view.health().map_or_else(none, |health| paint(health_style(health), health)),
        id.map_or_else(none, |id| harmless(id).into_owned()),
        harmless(&view.message).into_owned(),
    ];
    let shoots = view.shoots.iter().map(move |shoot| {
        let health = paint(health_style(shoot.verdict.health), shoot.verdict.health);
        let name = format!("{}/{}", paint(DIM, &view.record.id), harmless(&shoot.name));
        [name, none(), health, none(), harmless(&view::remarks(shoot)).into_owned()]
    });
    std::iter::once(own).chain(shoots)
}
