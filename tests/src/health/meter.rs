//! Counts what a store is asked, in the units that DynamoDB bills.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use fleetward_shared::store::dynamodb::due_shard;
use fleetward_shared::store::{Item, Key, Store, StoreError, Version, Versioned, Write};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

/// What an item's attribute names, version and format add to its key and body.
const ITEM_OVERHEAD: usize = 50;

/// The use of a store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Usage {
    /// Strongly consistent reads of 4 KB.
    pub read_units: usize,
    /// Writes of 1 KB, twice that in a transaction.
    pub write_units: usize,
    /// Items put or deleted.
    pub items_written: usize,
    /// The bytes of the largest item put.
    pub largest_item: usize,
}

pub(crate) struct Meter {
    store: Arc<dyn Store>,
    usage: Mutex<Usage>,
    born: Instant,
    load: Mutex<Load>,
}

/// The read and write units of each partition key, in each second of the meter's life.
pub type Load = BTreeMap<(String, u64), [usize; 2]>;

impl Meter {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, usage: Mutex::default(), born: Instant::now(), load: Mutex::default() }
    }

    pub fn take(&self) -> Usage {
        std::mem::take(&mut self.usage.lock())
    }

    pub fn take_load(&self) -> Load {
        std::mem::take(&mut self.load.lock())
    }

    fn charge(&self, partition: &str, [read, written]: [usize; 2]) {
        let mut load = self.load.lock();
        let units = load.entry((partition.to_owned(), self.born.elapsed().as_secs())).or_default();
        *units = [units[0] + read, units[1] + written];
    }

    fn read<'a>(&self, partition: &str, items: impl IntoIterator<Item = &'a Versioned<Item>>) {
        let units = items.into_iter().map(|item| size(&item.value)).sum::<usize>().div_ceil(4096).max(1);
        self.usage.lock().read_units += units;
        self.charge(partition, [units, 0]);
    }
}

fn size(item: &Item) -> usize {
    item.key.partition.len() + item.key.sort.len() + item.body.len() + ITEM_OVERHEAD
}

#[async_trait]
impl Store for Meter {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Versioned<Item>>>, StoreError> {
        self.store
            .get(keys)
            .await
            .inspect(|items| keys.iter().zip(items).for_each(|(key, item)| self.read(&key.partition, item)))
    }

    async fn list(&self, partition: &str, prefix: &str) -> Result<Vec<Versioned<Item>>, StoreError> {
        self.store.list(partition, prefix).await.inspect(|items| self.read(partition, items))
    }

    async fn scan(&self) -> Result<Vec<Versioned<Item>>, StoreError> {
        self.store.scan().await.inspect(|items| self.read("", items))
    }

    async fn write(&self, writes: Vec<Write>) -> Result<Version, StoreError> {
        let earlier = self.store.get(&Vec::from_iter(writes.iter().map(|write| write.key().clone()))).await?;
        for (write, earlier) in writes.iter().zip(earlier) {
            // The index takes a write for the entry that goes, and one for the entry that comes.
            let (was, is) =
                (earlier.and_then(|it| it.value.due), if let Write::Put(it, _) = write { it.due } else { None });
            if was != is {
                self.charge(&due_shard(write.key()), [0, was.iter().chain(&is).count()]);
            }
            let (mut usage, bytes) = (self.usage.lock(), if let Write::Put(item, _) = write { size(item) } else { 1 });
            let units = bytes.div_ceil(1024) * writes.len().min(2);
            self.charge(&write.key().partition, [0, units]);
            usage.write_units += units;
            usage.items_written += 1;
            usage.largest_item = usage.largest_item.max(bytes);
        }
        self.store.write(writes).await
    }

    async fn due(&self, now: Timestamp) -> Result<Vec<Key>, StoreError> {
        self.store.due(now).await
    }

    fn holder(&self) -> &str {
        self.store.holder()
    }

    fn has_ended(&self, holder: &str) -> bool {
        self.store.has_ended(holder)
    }
}
