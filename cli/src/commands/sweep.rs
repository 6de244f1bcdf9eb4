//! `fleetward sweep`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fleetward_shared::engine::{self, Depth};
use fleetward_shared::function::Invocation;
use fleetward_shared::model::Kind;
use fleetward_shared::queue::{Lane, Work};
use fleetward_shared::records::Identity;
use fleetward_shared::{Context, records};
use futures::{StreamExt, TryStreamExt, stream};

use crate::exit::Exit;
use crate::follow::Goal;
use crate::output::{self, counted};
use crate::session::{self, Asked, Waiting};
use crate::state::State;

const SCOPES_AT_ONCE: usize = 32;
const CHECKS_PER_MESSAGE: usize = 10;

/// Look for drift and check health everywhere, now, and wait for the repairs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward sweep
  fleetward sweep && fleetward get")]
pub struct Args {
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    // A scheduled sweep in the wrong folder would otherwise pass for ever, and look at nothing.
    ensure!(!state.is_missing(), "there is nothing to sweep: {state} does not exist; name the state with --state");
    let context = state.open().await?;
    session::run(state, &context, args.waiting, start(&context)).await
}

/// Queues a check of every health resource, and scans every scope.
async fn start(context: &Arc<Context>) -> Result<Asked> {
    Identity::of_active_store(context).await?;
    let goal = Goal::CheckedSince(context.clock.now());
    let mut ids: Vec<_> = records::list(context, Kind::ALL).await?.into_iter().map(|stored| stored.value.id).collect();
    let mut changing: Vec<_> = ids.iter().filter(|id| Kind::HEALTH.contains(&id.kind)).cloned().collect();

    let invocation = || Invocation::begin(context.clone());
    let checks = changing.chunks(CHECKS_PER_MESSAGE).map(|ids| (Work::Turn(ids.to_vec()), Duration::ZERO));
    invocation().send(Lane::HealthCheck, checks.collect::<Vec<_>>()).await?;
    fleetward_sweep::wake_due(&invocation()).await?;

    let scan = |scope| async move { engine::scan(&invocation(), &scope, Depth::Thorough).await };
    let scans = stream::iter(records::scopes(context).await?).map(scan).buffer_unordered(SCOPES_AT_ONCE);
    let (mut drifted, mut unread, mut causes) = (0, BTreeSet::new(), BTreeSet::new());
    for scanned in scans.try_collect::<Vec<_>>().await? {
        drifted += scanned.woken.len();
        changing.extend(scanned.woken);
        for (id, cause) in scanned.failures {
            if causes.insert(cause.to_string()) {
                output::warn(format_args!("{id} could not be read: {cause}"));
            }
            unread.insert(id);
        }
    }
    let failed = !unread.is_empty();
    let unread_part = if failed { format!(", {} could not be read", unread.len()) } else { String::new() };
    output::note(format_args!("Swept {}: {drifted} to look into{unread_part}.", counted(ids.len(), "resource")));
    // What was neither read nor woken still has its old phase, which must not count as settled.
    changing.iter().for_each(|id| _ = unread.remove(id));
    ids.retain(|id| !unread.contains(id));
    Ok(Asked { ids, changing, goal, failed })
}
