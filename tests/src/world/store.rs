//! A store in memory, which a paused clock can drive since it has no thread of its own.

use std::collections::BTreeMap;

use async_trait::async_trait;
use fleetward_shared::store::{Expect, Item, Key, Store, StoreError, Version, Versioned, Write, check_limits};
use jiff::Timestamp;
use parking_lot::Mutex;

/// Items in a map. As on Lambda, no holder of a lease is ever known to have ended.
#[derive(Debug, Default)]
pub struct MemoryStore(Mutex<Items>);

#[derive(Debug, Default)]
struct Items {
    by_key: BTreeMap<Key, Versioned<Item>>,
    writes: i64,
}

impl MemoryStore {
    /// How many writes it has made.
    pub fn writes(&self) -> i64 {
        self.0.lock().writes
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Versioned<Item>>>, StoreError> {
        let items = self.0.lock();
        Ok(keys.iter().map(|key| items.by_key.get(key).cloned()).collect())
    }

    async fn list(&self, partition: &str, prefix: &str) -> Result<Vec<Versioned<Item>>, StoreError> {
        let items = self.0.lock();
        let from = items.by_key.range(Key::new(partition, prefix)..);
        let within = from.take_while(|(key, _)| key.partition == partition && key.sort.starts_with(prefix));
        Ok(within.map(|(_, item)| item.clone()).collect())
    }

    async fn scan(&self) -> Result<Vec<Versioned<Item>>, StoreError> {
        Ok(self.0.lock().by_key.values().cloned().collect())
    }

    async fn write(&self, writes: Vec<Write>) -> Result<Version, StoreError> {
        check_limits(&writes)?;
        // Other workers get their chance here, as they do while a real write travels.
        tokio::task::yield_now().await;
        let mut items = self.0.lock();
        let holds = |write: &Write| {
            let (Write::Put(Item { key, .. }, expect) | Write::Delete(key, expect)) = write;
            *expect == Expect::Anything || *expect == Expect::unchanged(items.by_key.get(key))
        };
        if !writes.iter().all(holds) {
            return Err(StoreError::Conflict);
        }
        items.writes += 1;
        let version = Version(items.writes);
        for write in writes {
            match write {
                Write::Put(value, _) => items.by_key.insert(value.key.clone(), Versioned { value, version }),
                Write::Delete(key, _) => items.by_key.remove(&key),
            };
        }
        Ok(version)
    }

    async fn due(&self, now: Timestamp) -> Result<Vec<Key>, StoreError> {
        let items = self.0.lock();
        let due = items.by_key.iter().filter(|(_, item)| item.value.due.is_some_and(|due| due <= now));
        Ok(due.map(|(key, _)| key.clone()).collect())
    }

    fn holder(&self) -> &str {
        "memory"
    }

    fn has_ended(&self, _: &str) -> bool {
        false
    }
}
