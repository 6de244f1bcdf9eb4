//! What is stored of health: one item for each resource, and one for each cluster of a seed or garden.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::conditions;
use super::grace::Timers;
use super::past::Change;
use super::table::ExtensionKind;
use crate::model::{Condition, Health, Record, ResourceId, clip, is_default};
use crate::store::{Expect, Key, MAX_WRITES, Write};
use crate::{Context, Result, records};

/// What a round makes of one cluster. It is stored only when it differs from the last.
#[serde_with::apply(
    bool => #[serde(default, skip_serializing_if = "is_default")],
    Vec => #[serde(default, skip_serializing_if = "is_default")],
    BTreeSet => #[serde(default, skip_serializing_if = "is_default")],
    Timers => #[serde(default, skip_serializing_if = "is_default")],
)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    /// The status word.
    pub health: Health,
    /// Why.
    pub message: String,
    /// The conditions behind it.
    pub conditions: Vec<Condition>,
    /// It is healthy by one of Gardener's conventions, and not by evidence.
    pub presumed: bool,
    /// It is a seed or garden whose shoots could not be listed, so their items say nothing of now.
    pub blind: bool,
    /// What else there is to say of it.
    pub notes: Vec<Note>,
    /// When each of its troubles began.
    pub timers: Timers,
    /// The condition types that may have been written to a shoot's resources, and so are ours to remove.
    pub written: BTreeSet<(ExtensionKind, String)>,
}

/// A fact about one cluster of a seed or garden.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Note {
    /// It is asleep.
    Hibernated,
    /// It is being deleted, and is not checked.
    Deleting,
    /// It is moving to another seed, and is not checked.
    Migrating,
    /// Gardener does not reconcile it, for its annotation.
    Ignored,
    /// Its last operation failed for good at its current generation.
    Failed,
    /// It is a Shoot that is itself a seed.
    Seed,
    /// It is a Seed that is itself a shoot.
    Shoot,
}

impl Judgement {
    /// A word with its cause, and the conditions to show beside it.
    pub fn new((health, message): (Health, String), conditions: Vec<Condition>) -> Self {
        Self {
            health,
            message: clip(message),
            conditions,
            presumed: false,
            blind: false,
            notes: Vec::new(),
            timers: Timers::default(),
            written: BTreeSet::new(),
        }
    }

    /// A cluster that is as good as its worst condition.
    pub fn of(conditions: Vec<Condition>) -> Self {
        Self::new(conditions::word(&conditions), conditions)
    }

    /// This judgement with the times of the conditions that have not changed since `earlier`.
    pub fn succeeding(mut self, earlier: Option<&Self>) -> Self {
        let earlier = earlier.map_or(&[][..], |earlier| &earlier.conditions);
        for condition in &mut self.conditions {
            *condition =
                condition.clone().succeeding(earlier.iter().find(|earlier| earlier.r#type == condition.r#type));
        }
        self
    }
}

/// A judgement as stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    /// When the resource was made, which tells it from an earlier one of the same name.
    pub created: Timestamp,
    /// The resource's generation when this was stored.
    pub generation: u64,
    /// When the check began that stored it.
    pub at: Timestamp,
    /// Since when the word has held without a break in the evidence.
    pub since: Timestamp,
    /// What was made of the cluster.
    pub judgement: Judgement,
    /// The words of the last day, oldest first.
    #[serde(default)]
    pub past: Vec<Change>,
}

impl Stored {
    /// Whether it was made for `record` as it now is.
    pub fn is_of(&self, record: &Record) -> bool {
        (self.created, self.generation) == (record.created, record.generation)
    }
}

/// The partition that holds the verdicts on the records of `partition`.
pub fn verdicts_of(partition: &str) -> String {
    format!("verdicts#{partition}")
}

/// Where the verdict on `id` is stored.
pub fn key(id: &ResourceId) -> Key {
    let record = records::key(id);
    Key::new(verdicts_of(&record.partition), record.sort)
}

/// The partition that holds the verdicts on the clusters of a seed or garden, each under its name.
pub fn shoots_of(id: &ResourceId) -> String {
    format!("shoots#{id}")
}

/// Removes what was stored of a health resource that has been deleted. Its heartbeat lapses by itself.
pub async fn forget(context: &Context, id: &ResourceId) -> Result<()> {
    let shoots = context.store.list(&shoots_of(id), "").await?.into_iter().map(|item| item.value.key);
    let writes: Vec<_> = shoots.chain([key(id)]).map(|key| Write::Delete(key, Expect::Anything)).collect();
    for some in writes.chunks(MAX_WRITES) {
        context.store.write(some.to_vec()).await?;
    }
    Ok(())
}
