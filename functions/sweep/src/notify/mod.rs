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
    send(invocation, Pace::Patient).await
}

/// As [`flush`], without waiting for the rest of an incident or for a back-off: for a process that is about to end.
pub async fn drain(invocation: &Invocation) -> Result<()> {
    send(invocation, Pace::Now).await
}

async fn send(invocation: &Invocation, pace: Pace) -> Result<()> {
    let context = &*invocation.context;
    let mut due = context.store.due(context.clock.now()).await?;
    due.retain(|key| key.partition == digest::PARTITION || key.partition.starts_with(OUTBOX));
    if due.is_empty() && pace == Pace::Patient {
        return Ok(());
    }
    due.retain(|key| key.partition != digest::PARTITION);
    let stored = records::list(context, &[Kind::Notifier]).await?;
    let notifiers: Notifiers = stored
        .into_iter()
        .filter_map(|record| match record.value.spec {
            Spec::Notifier(spec) => Some((record.value.id.name, *spec)),
            _ => None,
        })
        .collect();

    // What was gathered before still goes out if gathering fails.
    let gathered = gather::gather(invocation, &notifiers, &due, pace).await;
    let queues = Digest::by_notifier(context).await?.into_iter();
    let deliveries = queues.map(|(name, queue)| delivery::deliver(invocation, notifiers.get(&name), queue, pace));
    futures::future::join_all(deliveries).await.into_iter().chain([gathered]).collect()
}
