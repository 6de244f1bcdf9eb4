//! Sends the events in the outbox to the notifiers that want them.
//!
//! An event leaves the outbox in the write that adds it to each notifier's [`Digest`]. A digest takes no more events
//! from its first attempt on, and is removed once its receiver has accepted it. So whatever crashes or overlaps, each
//! event arrives at least once, and a repeat has the same id and the same content.

mod delivery;
mod digest;
mod gather;
mod wording;

use std::time::Duration;

use fleetward_shared::events::OUTBOX;
use fleetward_shared::function::Invocation;
use fleetward_shared::kinds::notifier::NotifierSpec;
use fleetward_shared::model::{Kind, Name, Spec};
use fleetward_shared::store::Key;
use fleetward_shared::{Result, records};

use self::digest::Digest;

/// The outbox is left alone until nothing has happened for this long, so that one incident makes one message.
const QUIET: Duration = Duration::from_secs(10);

/// But no event waits longer than this for the quiet.
const MAX_HOLD: Duration = Duration::from_secs(45);

type Notifiers = std::collections::BTreeMap<Name, NotifierSpec>;

/// Whether to wait for the quiet and for a back-off.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    Patient,
    Now,
}

/// Sends what is ready to be sent. A receiver that fails is no error here: it is tried again later.
pub async fn flush(invocation: &Invocation) -> Result<()> {
    flush_among(invocation, &due(invocation).await?).await
}

/// As [`flush`], for a caller that has just read which items are `due`.
pub(crate) async fn flush_among(invocation: &Invocation, due: &[Key]) -> Result<()> {
    send(invocation, due, Pace::Patient).await
}

/// As [`flush`], without waiting for the rest of an incident or for a back-off: for a process that is about to end.
pub async fn drain(invocation: &Invocation) -> Result<()> {
    send(invocation, &due(invocation).await?, Pace::Now).await
}

async fn due(invocation: &Invocation) -> Result<Vec<Key>> {
    Ok(invocation.context.store.due(invocation.context.clock.now()).await?)
}

async fn send(invocation: &Invocation, due: &[Key], pace: Pace) -> Result<()> {
    let context = &*invocation.context;
    let outbox: Vec<_> = due.iter().filter(|key| key.partition.starts_with(OUTBOX)).cloned().collect();
    if pace == Pace::Patient && outbox.is_empty() && due.iter().all(|key| key.partition != digest::PARTITION) {
        return Ok(());
    }
    let stored = records::list(context, &[Kind::Notifier]).await?;
    let notifiers: Notifiers = stored
        .into_iter()
        .filter_map(|record| match record.value.spec {
            Spec::Notifier(spec) => Some((record.value.id.name, *spec)),
            _ => None,
        })
        .collect();

    // What was gathered before still goes out if gathering fails.
    let gathered = gather::gather(invocation, &notifiers, &outbox, pace).await;
    let queues = Digest::by_notifier(context).await?.into_iter();
    let deliveries = queues.map(|(name, queue)| delivery::deliver(invocation, notifiers.get(&name), queue, pace));
    futures::future::join_all(deliveries).await.into_iter().chain([gathered]).collect()
}
