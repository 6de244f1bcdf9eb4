//! One message for one notifier, as it waits in the store.

use std::collections::BTreeMap;

use fleetward_shared::events::Event;
use fleetward_shared::model::Name;
use fleetward_shared::store::{Expect, Item, Key, Versioned, Write};
use fleetward_shared::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(super) const PARTITION: &str = "digests";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Digest {
    /// What the receiver tells a repeat by.
    pub id: String,
    pub notifier: Name,
    pub created: Timestamp,
    /// Orders the digests that were created in one millisecond.
    pub position: usize,
    pub events: Vec<Event>,
    /// How often sending has begun. Above zero, the receiver may have seen it, so `events` is final.
    pub attempts: u32,
    /// When the back-off ends, or the attempt under way is given up for dead.
    pub not_before: Timestamp,
    /// The process whose attempt is under way.
    pub sender: Option<String>,
}

impl Digest {
    pub fn empty(context: &Context, notifier: &Name, position: usize) -> Self {
        let now = context.clock.now();
        Self {
            id: format!("msg_{}", context.entropy.token()),
            notifier: notifier.clone(),
            created: now,
            position,
            events: Vec::new(),
            attempts: 0,
            not_before: now,
            sender: None,
        }
    }

    pub fn key(&self) -> Key {
        Key::new(PARTITION, &self.id)
    }

    pub fn put(&self, expect: Expect) -> Write {
        Write::Put(Item { due: Some(self.not_before), ..Item::new(self.key(), self) }, expect)
    }

    /// Every notifier's digests, oldest first. One that cannot be read is left where it is.
    pub async fn by_notifier(context: &Context) -> Result<BTreeMap<Name, Vec<Versioned<Self>>>> {
        let decode =
            |item: &Versioned<Item>| item.decode().inspect_err(|error| tracing::error!(%error, "not sent")).ok();
        let mut digests: Vec<Versioned<Self>> =
            context.store.list(PARTITION, "").await?.iter().filter_map(decode).collect();
        digests.sort_by_key(|digest| (digest.value.created, digest.value.position));
        let mut queues = BTreeMap::<_, Vec<_>>::new();
        for digest in digests {
            queues.entry(digest.value.notifier.clone()).or_default().push(digest);
        }
        Ok(queues)
    }
}
