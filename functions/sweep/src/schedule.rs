//! What the schedule sets going. It only sends messages, so no invocation carries the whole fleet.

use std::time::Duration;

use fleetward_shared::clock::between;
use fleetward_shared::function::{Invocation, WakeUp};
use fleetward_shared::metrics::Metric;
use fleetward_shared::model::Kind;
use fleetward_shared::queue::{Lane, Work};
use fleetward_shared::records::{self, Identity};
use fleetward_shared::store::{Expect, Item, Key, StoreError, Write};
use fleetward_shared::{Error, Result};
use jiff::Timestamp;

/// The shortest period that EventBridge Scheduler has.
const TICK: Duration = Duration::from_secs(60);

/// How many due records are read at a time.
const READ_AT_ONCE: usize = 1000;

/// How many due records one sweep takes on. A larger backlog is nearly all queued already, and the rest can wait.
const MAX_WOKEN: usize = 5000;

/// One scheduled minute. A part that fails does not keep the others from running.
pub async fn tick(invocation: &Invocation) -> Result<()> {
    match Identity::of_active_store(&invocation.context).await {
        Err(Error::Inactive(_)) => return Ok(()),
        outcome => outcome?,
    };
    let rounds = [Duration::ZERO, TICK / 2];
    let outcomes = futures::join!(
        attend_to_due(invocation),
        send_rounds(invocation, &rounds),
        start_scans(invocation),
        note_tick(invocation),
    );
    <[_; 4]>::from(outcomes).into_iter().collect()
}

/// One reading of the index, which takes a call for each shard, serves both resources and notifications.
async fn attend_to_due(invocation: &Invocation) -> Result<()> {
    let due = invocation.context.store.due(invocation.context.clock.now() + TICK).await?;
    let (woken, sent) = futures::join!(wake(invocation, &due), crate::notify::flush_among(invocation, &due));
    woken.and(sent)
}

/// Wakes the resources that are due and that nobody is working on: those whose message was lost, whose chain ended, or
/// whose worker died.
pub async fn wake_due(invocation: &Invocation) -> Result<()> {
    wake(invocation, &invocation.context.store.due(invocation.context.clock.now()).await?).await
}

async fn wake(invocation: &Invocation, due: &[Key]) -> Result<()> {
    let context = &invocation.context;
    let now = context.clock.now();
    let mut ids: Vec<_> = due.iter().filter_map(records::id_at).collect();
    if ids.len() > MAX_WOKEN {
        // From a random place, so that those which stay due keep no other out for long.
        let start = context.entropy.uuid().as_u64_pair().0 as usize % ids.len();
        ids.rotate_left(start);
        ids.truncate(MAX_WOKEN);
    }
    for ids in ids.chunks(READ_AT_ONCE) {
        let stored = records::get_each(context, ids).await?;
        let readable = stored
            .iter()
            .filter_map(|stored| stored.as_ref().inspect_err(|error| tracing::error!(%error)).ok()?.as_ref());
        let free = readable.map(|stored| &stored.value).filter(|record| !record.is_leased(&*context.store, now));
        invocation.wake(free.filter_map(WakeUp::of).collect::<Vec<_>>()).await?;
    }
    Ok(())
}

/// Starts a health round.
pub async fn start_round(invocation: &Invocation) -> Result<()> {
    send_rounds(invocation, &[Duration::ZERO]).await
}

async fn send_rounds(invocation: &Invocation, delays: &[Duration]) -> Result<()> {
    let partitions: Vec<_> = Kind::HEALTH.iter().copied().flat_map(records::partitions).collect();
    let rounds: Vec<_> = delays.iter().map(|delay| (Work::Round(partitions.clone()), *delay)).collect();
    invocation.send(Lane::HealthCheck, rounds).await
}

/// Starts a drift scan of every scope, if the drift interval has passed since the last.
pub async fn start_scans(invocation: &Invocation) -> Result<()> {
    let context = &invocation.context;
    let (key, now, interval) = (Key::new("sweep", "scan"), context.clock.now(), context.settings.drift_interval);
    let last = context.store.read::<Timestamp>(key.clone()).await?;
    // A tick may land anywhere in its minute, and one that is a little early must not put the scan off.
    if last.as_ref().is_some_and(|last| last.value <= now && between(last.value, now) < interval - interval / 10) {
        return Ok(());
    }
    let scans = records::scopes(context).await?.into_iter().map(|scope| (Work::Scan(scope), Duration::ZERO));
    invocation.send(Lane::Update, scans.collect::<Vec<_>>()).await?;
    match context.store.write(vec![Write::Put(Item::new(key, &now), Expect::unchanged(last.as_ref()))]).await {
        Ok(_) | Err(StoreError::Conflict) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Where the time of the last scheduled minute is kept.
pub fn last_tick_key() -> Key {
    Key::new("sweep", "tick")
}

async fn note_tick(invocation: &Invocation) -> Result<()> {
    let context = &invocation.context;
    let now = context.clock.now();
    let last = context.store.read::<Timestamp>(last_tick_key()).await?;
    context.metrics.add(Metric::SecondsSinceLastSweep, last.map_or(0, |last| between(last.value, now).as_secs()));
    context.store.write(vec![Write::Put(Item::new(last_tick_key(), &now), Expect::Anything)]).await?;
    Ok(())
}
