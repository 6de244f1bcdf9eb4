//! `fleetward events`.

use anyhow::Result;
use fleetward_shared::events::{self, Event, Reason};
use fleetward_shared::model::Interval;
use serde_json::json;

use crate::exit::Exit;
use crate::output::{self, BAD, BUSY, DIM, Format, GOOD, Table, WARN, harmless, health_style, local_time, paint};
use crate::selection::{Selection, Target};
use crate::state::State;

/// Show what has happened, oldest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward events --since 2h
  fleetward events OceanCluster/web -o json")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Only what happened within this long, such as 30m or 2d
    #[arg(long, value_name = "DURATION")]
    since: Option<Interval>,

    /// Only this many of the latest
    #[arg(short = 'n', long, value_name = "COUNT")]
    last: Option<usize>,

    /// The form of the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let context = state.open_to_show().await?;
    let mut history = match args.selection.targets().as_slice() {
        [Target::One(id)] => events::history(&context, Some(id)).await?,
        _ => events::history(&context, None).await?,
    };
    let (is_target, oldest) = (args.selection.matcher(), args.since.map(|since| context.clock.now() - since.0));
    history.retain(|event| {
        is_target(&event.resource)
            && oldest.is_none_or(|oldest| event.at >= oldest)
            && args.selection.selector.as_ref().is_none_or(|selector| selector.matches(&event.labels))
    });
    let latest = &history[history.len().saturating_sub(args.last.unwrap_or(usize::MAX))..];
    if latest.is_empty() && args.output == Format::Table {
        output::note("No events.");
    } else {
        args.output.print(&json!({"items": latest}), || table(latest))?;
    }
    Ok(Exit::Success)
}

fn table(history: &[Event]) -> String {
    let mut table = Table::new(["TIME", "RESOURCE", "EVENT", "MESSAGE"]);
    for event in history {
        let [time, reason, message] = cells(event);
        table.row([time, event.resource.to_string(), reason, message]);
    }
    table.to_string()
}

/// When, what sort of thing, and in words.
pub fn cells(event: &Event) -> [String; 3] {
    let style = match event.reason {
        Reason::Failure | Reason::RolloutHalted => BAD,
        Reason::Drift => WARN,
        Reason::Created | Reason::Adopted | Reason::Updated | Reason::Deleted => GOOD,
        _ => event.health.map_or(BUSY, health_style),
    };
    let subject = event.subject.as_ref().filter(|subject| !event.message.contains(*subject));
    let message = subject.map_or_else(|| event.message.clone(), |subject| format!("{subject}: {}", event.message));
    [paint(DIM, local_time(event.at)), paint(style, event.reason), harmless(&message).into_owned()]
}
