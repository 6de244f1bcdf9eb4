//! `fleetward dlq`.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fleetward_shared::queue::{Lane, Message, Work};
use fleetward_shared::records::Identity;
use futures::future::try_join_all;
use serde::Serialize;
use serde_json::json;
use strum::IntoEnumIterator;

use crate::exit::Exit;
use crate::output::{self, Format, Table, counted, harmless};
use crate::state::State;

const NAMED_PER_LETTER: usize = 3;

/// List the messages that the functions gave up on, or queue them again
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward dlq list
  fleetward --state aws://prod dlq redrive --queue update")]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// Only the dead letters of this queue
    #[arg(long, global = true, value_parser = lane_names())]
    queue: Option<Lane>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the dead letters, and leave them where they are
    List {
        /// The form of the output
        #[arg(short, long, value_enum, default_value_t)]
        output: Format,
    },
    /// Put the dead letters back on their queues
    Redrive,
}

#[derive(Serialize)]
struct Letter {
    queue: Lane,
    about: String,
    body: String,
}

fn lane_names() -> impl TypedValueParser<Value = Lane> {
    PossibleValuesParser::new(Lane::iter().map(<&str>::from)).try_map(|name| name.parse::<Lane>())
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let lanes: Vec<_> = Lane::iter().filter(|lane| args.queue.is_none_or(|only| only == *lane)).collect();
    match args.action {
        Action::List { output } => list(state, &lanes, output).await?,
        Action::Redrive => redrive(state, &lanes).await?,
    }
    Ok(Exit::Success)
}

async fn list(state: &State, lanes: &[Lane], format: Format) -> Result<()> {
    let context = state.open_to_read().await?;
    let bodies = try_join_all(lanes.iter().map(|lane| context.queue.dead_letters(*lane))).await?;
    let queued = lanes.iter().zip(bodies).flat_map(|(lane, bodies)| bodies.into_iter().map(|body| (*lane, body)));
    let letters: Vec<_> = queued.map(|(queue, body)| Letter { queue, about: about(&body), body }).collect();
    format.print(&json!({"items": letters}), || {
        if letters.is_empty() {
            output::note("No dead letters.");
            return String::new();
        }
        let mut table = Table::new(["QUEUE", "ABOUT"]);
        for letter in &letters {
            table.row([letter.queue.to_string(), harmless(&letter.about).into_owned()]);
        }
        table.to_string()
    })
}

fn about(body: &str) -> String {
    match Message::decode(body).map(|message| message.work) {
        Ok(Work::Turn(ids)) => {
            let (named, more) = ids.split_at(ids.len().min(NAMED_PER_LETTER));
            let named = named.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            if more.is_empty() { named } else { format!("{named} and {} more", more.len()) }
        }
        Ok(Work::Scan(scope)) => format!("a drift scan of {scope}"),
        Ok(Work::Round(_)) => "a health round".to_owned(),
        Err(error) => error.to_string(),
    }
}

async fn redrive(state: &State, lanes: &[Lane]) -> Result<()> {
    let mut moved = 0;
    if !state.is_missing() {
        let context = state.open().await?;
        Identity::of_active_store(&context).await?;
        moved = try_join_all(lanes.iter().map(|lane| context.queue.redrive(*lane))).await?.into_iter().sum();
    }
    let next = if moved > 0 && state.is_local() { " `fleetward sweep` or `serve` handles them." } else { "" };
    output::note(format_args!("Queued {} again.{next}", counted(moved, "dead letter")));
    Ok(())
}
