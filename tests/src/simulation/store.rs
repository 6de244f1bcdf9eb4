//! The store as a process sees it: slow, failing, and with an index that lags.

use std::time::Duration;

use async_trait::async_trait;
use fleetward_shared::model::Record;
use fleetward_shared::records;
use fleetward_shared::store::{Item, Key, Store, StoreError, Version, Versioned, Write};
use jiff::Timestamp;

use super::process::Process;
use super::{Mishap, Safeguard};

/// What a settled fleet still writes: the schedule's own times, proof that checks go on, and a drained outbox.
const BOOKKEEPING: [&str; 3] = ["sweep", "heartbeat#", "outbox#"];

impl Process {
    /// One leg of a call. Its length decides how processes interleave.
    async fn travel(&self) {
        let longest = if self.rig.strikes(Mishap::StoreSlow) { 3000 } else { 6 };
        tokio::time::sleep(self.rig.up_to(Duration::from_millis(longest))).await;
    }

    /// What is read may be stale by the time that it arrives.
    async fn read<T>(&self, read: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        if self.rig.strikes(Mishap::StoreDown) {
            return Err(down());
        }
        let found = read.await;
        if self.rig.state.lock().stormy {
            self.travel().await;
        }
        found
    }
}

fn down() -> StoreError {
    StoreError::Failed("the store did not answer".to_owned())
}

#[async_trait]
impl Store for Process {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Versioned<Item>>>, StoreError> {
        self.read(self.rig.store.get(keys)).await
    }

    async fn list(&self, partition: &str, prefix: &str) -> Result<Vec<Versioned<Item>>, StoreError> {
        self.read(self.rig.store.list(partition, prefix)).await
    }

    async fn scan(&self) -> Result<Vec<Versioned<Item>>, StoreError> {
        self.read(self.rig.store.scan()).await
    }

    async fn write(&self, mut writes: Vec<Write>) -> Result<Version, StoreError> {
        let rig = &self.rig;
        if let Some(safeguard) = rig.schedule.without {
            writes.iter_mut().for_each(|write| strip(safeguard, write));
        }
        self.travel().await;
        self.step().await;
        if rig.strikes_oftener(Mishap::StoreDown, 4.0) {
            return Err(down());
        }
        let outcome = rig.store.write(writes.clone()).await;
        for write in writes.iter().filter(|_| outcome.is_ok()) {
            let partition = &write.key().partition;
            match write {
                Write::Put(item, _) => rig.publish(&self.name, &item.body),
                Write::Delete(key, _) => rig.publish(&self.name, &format!("deletes {partition}/{}", key.sort)),
            }
            if let Some(record) = records::id_at(write.key()).and_then(|id| rig.record(&id)) {
                let refusals = &mut rig.state.lock().refusals;
                match &record.status.refusal {
                    _ if record.is_deleting() => drop(refusals.remove(&record.id)),
                    refusal => refusals.extend(refusal.clone().map(|why| (record.id, why))),
                }
            }
            if !BOOKKEEPING.iter().any(|family| partition.starts_with(family)) {
                let (count, last) = &mut rig.state.lock().writes;
                *count += 1;
                last.clone_from(partition);
            }
        }
        self.step().await;
        if rig.strikes(Mishap::StoreReplyLost) { Err(down()) } else { outcome }
    }

    async fn due(&self, now: Timestamp) -> Result<Vec<Key>, StoreError> {
        let due = self.read(self.rig.store.due(now)).await?;
        let earlier = std::mem::replace(&mut self.rig.state.lock().index, due.clone());
        Ok(if self.rig.strikes(Mishap::StaleIndex) { earlier } else { due })
    }

    fn holder(&self) -> &str {
        &self.name
    }

    fn has_ended(&self, _: &str) -> bool {
        false
    }
}

/// Makes it as if the product never stored `safeguard`.
fn strip(safeguard: Safeguard, write: &mut Write) {
    let Write::Put(item, _) = write else { return };
    let Some(mut record) = records::id_at(&item.key).and_then(|_| item.decode::<Record>().ok()) else { return };
    match safeguard {
        Safeguard::Intent => record.status.intent = None,
        Safeguard::Lease => record.lease = None,
        Safeguard::OwedRoll => record.status.roll.owed = None,
    }
    item.body = Item::new(item.key.clone(), &record).body;
}
