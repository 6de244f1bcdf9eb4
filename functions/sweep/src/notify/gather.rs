//! Moves events from the outbox into each notifier's open digest.

use std::collections::BTreeMap;

use fleetward_shared::events::Event;
use fleetward_shared::function::Invocation;
use fleetward_shared::kinds::notifier::MAX_NOTIFIERS;
use fleetward_shared::model::Name;
use fleetward_shared::records::MAX_CONFLICTS;
use fleetward_shared::store::{Expect, Key, MAX_WRITES, StoreError, Versioned, Write};
use fleetward_shared::{Context, Error, Result};

use super::digest::Digest;
use super::{MAX_HOLD, Notifiers, Pace, QUIET};

/// An event, and its place in the outbox.
struct Waiting {
    event: Event,
    removal: Write,
    bytes: usize,
}

/// Empties the outbox at `keys`, unless events are still coming in.
pub(super) async fn gather(invocation: &Invocation, notifiers: &Notifiers, keys: &[Key], pace: Pace) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    if notifiers.len() > MAX_NOTIFIERS {
        return Err(Error::Refused(format!("nothing new is sent while there are over {MAX_NOTIFIERS} notifiers")));
    }
    let context = &*invocation.context;
    for attempt in 0..MAX_CONFLICTS {
        let outbox = read(context, keys).await?;
        let (Some(oldest), Some(newest)) = (outbox.first(), outbox.last()) else { return Ok(()) };
        let now = context.clock.now();
        let unfolding = now < newest.event.at + QUIET && now < oldest.event.at + MAX_HOLD;
        if unfolding && attempt == 0 && pace == Pace::Patient && !notifiers.is_empty() {
            return Ok(());
        }
        match distribute(invocation, notifiers, &outbox).await {
            Err(Error::Store(StoreError::Conflict)) => {}
            outcome => return outcome,
        }
    }
    Err(StoreError::Conflict.into())
}

async fn read(context: &Context, keys: &[Key]) -> Result<Vec<Waiting>> {
    let mut outbox = Vec::new();
    for Versioned { value: item, version } in context.store.get(keys).await?.into_iter().flatten() {
        match item.decode() {
            Ok(event) => outbox.push(Waiting {
                event,
                bytes: item.body.len(),
                removal: Write::Delete(item.key, Expect::Version(version)),
            }),
            Err(error) => tracing::error!(%error, "event left in the outbox"),
        }
    }
    outbox.sort_by_key(|waiting| (waiting.event.at, waiting.event.reason));
    Ok(outbox)
}

async fn distribute(invocation: &Invocation, notifiers: &Notifiers, mut outbox: &[Waiting]) -> Result<()> {
    let context = &*invocation.context;
    // A digest may be this large before a write and grow by as much in it, within an item's and a transaction's limits.
    let share = (1500 * 1024 / notifiers.len().max(1)).min(150 * 1024);
    let has_room = |digest: &Digest| digest.attempts == 0 && serde_json::json!(digest).to_string().len() < share;
    let queues = Digest::by_notifier(context).await?.into_iter();
    let mut latest: BTreeMap<Name, Versioned<Digest>> =
        queues.filter_map(|(name, mut queue)| Some((name, queue.pop()?))).collect();

    while !outbox.is_empty() && context.clock.now() < invocation.call_deadline() {
        let mut bytes = 0;
        let fitting = outbox.iter().take(MAX_WRITES - notifiers.len()).take_while(|waiting| {
            bytes += waiting.bytes;
            bytes <= share
        });
        let (chunk, rest) = outbox.split_at(fitting.count().max(1));
        let mut writes: Vec<_> = chunk.iter().map(|waiting| waiting.removal.clone()).collect();
        let mut grown = Vec::new();
        for (name, notifier) in notifiers {
            let wanted: Vec<_> =
                chunk.iter().map(|waiting| &waiting.event).filter(|event| notifier.wants(event)).collect();
            if wanted.is_empty() {
                continue;
            }
            let (mut digest, expect) = match latest.remove(name) {
                Some(open) if has_room(&open.value) => (open.value, Expect::Version(open.version)),
                full => (Digest::empty(context, name, full.map_or(0, |full| full.value.position + 1)), Expect::Absent),
            };
            digest.events.extend(wanted.into_iter().cloned());
            writes.push(digest.put(expect));
            grown.push(digest);
        }
        let version = context.store.write(writes).await?;
        latest.extend(grown.into_iter().map(|value| (value.notifier.clone(), Versioned { value, version })));
        outbox = rest;
    }
    Ok(())
}
