//! `fleetward demo`.

use anyhow::Result;

use crate::demo::{self, Stage};
use crate::exit::Exit;
use crate::output;
use crate::signals::Signals;

/// See the whole product at work against simulated clouds, with no account and no set-up
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward demo
  fleetward demo --stay

The demo uses loopback and a temporary folder only. It reads neither your state nor your credentials.")]
pub struct Args {
    /// Keep the fleet page up afterwards, until Ctrl-C
    #[arg(long)]
    stay: bool,
}

pub async fn run(args: Args) -> Result<Exit> {
    let mut signals = Signals::listen()?;
    let mut stage = Stage::set().await?;
    let played = tokio::select! {
        biased;
        () = signals.next() => Ok(Exit::Interrupted),
        played = demo::play(&mut stage) => played.map(|()| Exit::Success),
    };
    if let (true, Ok(Exit::Success), Some(url)) = (args.stay, &played, stage.page()) {
        output::note(format_args!("The fleet page is at {url} until Ctrl-C."));
        signals.next().await;
    }
    stage.strike().await;
    // A reader that has seen enough ends the demo early, which is no failure.
    if output::is_closed() { Ok(Exit::Success) } else { played }
}
