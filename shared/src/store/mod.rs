//! The store: versioned JSON items under two-part keys, with atomic conditional writes.

pub mod dynamodb;
#[cfg(feature = "embedded")]
mod sqlite;

use std::collections::HashSet;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::FORMAT;
use crate::{Error, Result};

/// The most writes that one [`Store::write`] takes, as in a DynamoDB transaction.
pub const MAX_WRITES: usize = 100;

/// The largest body that a store accepts, leaving room under DynamoDB's 400 KB for the rest of the item.
pub const MAX_BODY_BYTES: usize = 384 * 1024;

/// The most that the bodies of one [`Store::write`] may add up to, leaving room under a DynamoDB transaction's 4 MB.
pub const MAX_WRITE_BYTES: usize = 3840 * 1024;

/// The longest part of a key, as for DynamoDB's sort key.
const MAX_KEY_BYTES: usize = 1024;

/// Where an item lives. Items of one partition can be listed together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    /// The group.
    pub partition: String,
    /// The place within it.
    pub sort: String,
}

impl Key {
    /// A key from its parts.
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }
}

/// The partition, among `shards` of `family`, that `name` belongs to.
pub fn shard_of(family: &str, shards: u32, name: &str) -> String {
    format!("{family}#{}", crc32fast::hash(name.as_bytes()) % shards)
}

/// All `shards` partitions of `family`.
pub fn shards(family: &str, shards: u32) -> impl Iterator<Item = String> + use<'_> {
    (0..shards).map(move |shard| format!("{family}#{shard}"))
}

/// Names one write of an item. Never reused for a key, even after a deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub i64);

impl Version {
    /// A version that needs no counter, and by which a writer can know its own write.
    fn random() -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self(((high ^ low) >> 1).cast_signed())
    }
}

/// What is stored under a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    /// Where.
    pub key: Key,
    /// The format version of `body`.
    pub format: u32,
    /// JSON.
    pub body: String,
    /// From when [`Store::due`] reports this item.
    pub due: Option<Timestamp>,
    /// From when the store may drop this item. It can stay readable for days after.
    pub expires: Option<Timestamp>,
}

impl Item {
    /// An item that holds `value` in today's format.
    pub fn new(key: Key, value: &impl Serialize) -> Self {
        let body = serde_json::to_string(value).expect("stored types have string keys only");
        Self { key, format: FORMAT, body, due: None, expires: None }
    }

    /// The value that the item holds.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        let what = || format!("the stored item {}/{}", self.key.partition, self.key.sort);
        if self.format > FORMAT {
            return Err(Error::Newer { what: what(), found: self.format });
        }
        serde_json::from_str(&self.body).map_err(|cause| Error::Unreadable { what: what(), cause: cause.to_string() })
    }
}

/// A value with the version at which it was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Versioned<T> {
    /// The value.
    pub value: T,
    /// What a conditional write must expect.
    pub version: Version,
}

impl Versioned<Item> {
    /// The value that the item holds, at the same version.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<Versioned<T>> {
        Ok(Versioned { value: self.value.decode()?, version: self.version })
    }
}

/// The condition of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// None.
    Anything,
    /// No item has this key.
    Absent,
    /// The item is at this version.
    Version(Version),
}

impl Expect {
    /// That the key is still as it was when `read`.
    pub fn unchanged<T>(read: Option<&Versioned<T>>) -> Self {
        read.map_or(Self::Absent, |read| Self::Version(read.version))
    }
}

/// One part of an atomic write.
#[derive(Clone, Debug)]
pub enum Write {
    /// Stores an item.
    Put(Item, Expect),
    /// Removes an item.
    Delete(Key, Expect),
}

impl Write {
    /// The key that it writes.
    pub fn key(&self) -> &Key {
        match self {
            Self::Put(Item { key, .. }, _) | Self::Delete(key, _) => key,
        }
    }

    /// Its condition.
    pub fn expect(&self) -> Expect {
        match self {
            Self::Put(_, expect) | Self::Delete(_, expect) => *expect,
        }
    }

    /// The size of the body that it stores.
    pub fn body_bytes(&self) -> usize {
        match self {
            Self::Put(item, _) => item.body.len(),
            Self::Delete(..) => 0,
        }
    }
}

/// Refuses what DynamoDB would, so that every store takes the same writes.
pub fn check_limits(writes: &[Write]) -> Result<(), StoreError> {
    let (count, bytes) = (writes.len(), writes.iter().map(Write::body_bytes).sum::<usize>());
    if count > MAX_WRITES || bytes > MAX_WRITE_BYTES {
        return Err(StoreError::Failed(format!(
            "a write of {count} items and {bytes} bytes is above the limit of {MAX_WRITES} and {MAX_WRITE_BYTES}"
        )));
    }
    let mut seen = HashSet::new();
    for write in writes {
        let key @ Key { partition, sort } = write.key();
        let fault = if write.body_bytes() > MAX_BODY_BYTES {
            format!("is {} bytes, above the limit of {MAX_BODY_BYTES}", write.body_bytes())
        } else if [partition, sort].iter().any(|part| !(1..=MAX_KEY_BYTES).contains(&part.len())) {
            format!("needs a key whose parts have 1 to {MAX_KEY_BYTES} bytes")
        } else if !seen.insert(key) {
            "appears twice in one write".to_owned()
        } else {
            continue;
        };
        return Err(StoreError::Failed(format!("the item {partition}/{sort} {fault}")));
    }
    Ok(())
}

/// Why the store did not do as asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// A condition did not hold, and nothing was written.
    #[error("someone else changed the state at the same moment; try again")]
    Conflict,
    /// Anything else. A write may or may not have happened.
    #[error("{0}")]
    Failed(String),
}

/// Durable state. Reads are strongly consistent, except [`Store::due`].
#[async_trait]
pub trait Store: Send + Sync {
    /// The items under `keys`, in the same order. Any number of keys, repeats included.
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Versioned<Item>>>, StoreError>;

    /// The items of `partition` whose sort key starts with `prefix`, in byte order of that key.
    async fn list(&self, partition: &str, prefix: &str) -> Result<Vec<Versioned<Item>>, StoreError>;

    /// Every item, in any order: for backups.
    async fn scan(&self) -> Result<Vec<Versioned<Item>>, StoreError>;

    /// Makes all of `writes` (at most [`MAX_WRITES`], each to another key) or none, durably, and returns the version
    /// that every item put now has.
    async fn write(&self, writes: Vec<Write>) -> Result<Version, StoreError>;

    /// Keys of items that are due at `now`. A hint: it may lag behind writes.
    async fn due(&self, now: Timestamp) -> Result<Vec<Key>, StoreError>;

    /// Names this process in the leases that it takes.
    fn holder(&self) -> &str;

    /// Whether the process that `holder` names is known to have ended, which frees its leases.
    fn has_ended(&self, holder: &str) -> bool;
}

impl dyn Store {
    /// Reads and decodes one item.
    pub async fn read<T: DeserializeOwned>(&self, key: Key) -> Result<Option<Versioned<T>>> {
        self.get(&[key]).await?.pop().flatten().map(|item| item.decode()).transpose()
    }

    /// Lists several partitions side by side.
    pub async fn list_all(&self, partitions: impl IntoIterator<Item = String>) -> Result<Vec<Versioned<Item>>> {
        let lists: Vec<_> =
            partitions.into_iter().map(|partition| async move { self.list(&partition, "").await }).collect();
        Ok(futures::future::try_join_all(lists).await?.into_iter().flatten().collect())
    }
}
