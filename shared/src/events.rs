//! History: what happened to a resource, written in the same transaction as the change itself.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Labels, Record, ResourceId, clip};
use crate::store::{Expect, Item, Key, Write, shard_of, shards};
use crate::{Context, Result};

/// How long history is kept.
pub const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);

const HISTORY: &str = "events";
const SHARDS: u32 = 32;

/// The family of partitions that hold events waiting to be sent to notifiers. Each is due from the moment it is stored.
pub const OUTBOX: &str = "outbox";

/// What sort of thing happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum Reason {
    /// A spec was stored.
    Applied,
    /// The cloud object was made.
    Created,
    /// An existing cloud object came under management.
    Adopted,
    /// The cloud object was changed.
    Updated,
    /// The resource was deleted or forgotten.
    Deleted,
    /// A person asked for something: a pause, a retry, a roll.
    Requested,
    /// The cloud object was found to differ from its spec.
    Drift,
    /// Work failed or is blocked.
    Failure,
    /// A cluster's status word changed.
    Health,
    /// A roll began.
    RollStarted,
    /// A roll completed, failed or was stopped.
    RollEnded,
    /// A rollout released a cluster, or finished.
    Rollout,
    /// A rollout halted.
    RolloutHalted,
}

impl Reason {
    /// Whether notifiers hear of it.
    pub fn is_notable(self) -> bool {
        use Reason::*;
        matches!(self, Drift | Failure | Health | RollStarted | RollEnded | RolloutHalted)
    }
}

/// One line of history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// Unique, and stable across deliveries.
    pub id: String,
    /// When.
    pub at: Timestamp,
    /// To what.
    pub resource: ResourceId,
    /// The shoot, for a resource that stands for many clusters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The resource's labels at the time.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// What sort of thing.
    pub reason: Reason,
    /// The new status word, for [`Reason::Health`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<crate::model::Health>,
    /// In words.
    pub message: String,
    /// The change that led to it.
    pub change: String,
}

impl Event {
    /// Something that happens to `record` now.
    pub fn new(context: &Context, record: &Record, reason: Reason, message: impl Into<String>) -> Self {
        Self {
            id: context.entropy.token(),
            at: context.clock.now(),
            resource: record.id.clone(),
            subject: None,
            labels: record.labels.clone(),
            reason,
            health: None,
            message: clip(message.into()),
            change: record.change.clone(),
        }
    }

    /// The one or two writes that store it: history, and the outbox if it is notable.
    pub fn writes(&self) -> impl Iterator<Item = Write> + use<> {
        let resource = self.resource.to_string();
        let sort = format!("{resource}#{:013}#{}", self.at.as_millisecond(), self.id);
        let item = Item {
            expires: Some(self.at + RETENTION),
            ..Item::new(Key::new(shard_of(HISTORY, SHARDS, &resource), sort), self)
        };
        let outbox = self.reason.is_notable().then(|| Item {
            key: Key::new(shard_of(OUTBOX, SHARDS, &self.id), &self.id),
            due: Some(self.at),
            ..item.clone()
        });
        [Some(item), outbox].into_iter().flatten().map(|item| Write::Put(item, Expect::Anything))
    }
}

/// The history of one resource, or of all, oldest first.
pub async fn history(context: &Context, resource: Option<&ResourceId>) -> Result<Vec<Event>> {
    let items = match resource.map(ResourceId::to_string) {
        Some(id) => context.store.list(&shard_of(HISTORY, SHARDS, &id), &format!("{id}#")).await?,
        None => context.store.list_all(shards(HISTORY, SHARDS)).await?,
    };
    let mut events = items.iter().map(|item| item.value.decode()).collect::<Result<Vec<Event>>>()?;
    let oldest = context.clock.now() - RETENTION;
    events.retain(|event| event.at >= oldest);
    events.sort_by_key(|event| (event.at, event.reason));
    Ok(events)
}
