//! The store: versioned JSON items under two-part keys, with atomic conditional writes.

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
