//! Carries a whole state to another store: from a [`Backup`], or from a live store by a [`Move`].
//!
//! Cloud objects are marked with the state's id, and the id travels, so two active copies would both act on them. A
//! target is therefore inactive until it is whole, and a move's source is retired before anything is read from it.

mod arrival;
mod backup;
mod departure;

use anyhow::{Context as _, Result};
use fleetward_shared::Context;
use fleetward_shared::model::{Lease, Record};
use fleetward_shared::records::{self, Identity, Transit};
use fleetward_shared::store::{Item, Key, MAX_WRITE_BYTES, MAX_WRITES, Versioned, Write};

pub use backup::Backup;
pub use departure::Move;

/// The holder of the leases that keep workers off the records of a retired store.
const MOVE_HOLDER: &str = "state-move";

/// What a store says of itself.
struct Standing {
    identity: Option<Versioned<Identity>>,
    transit: Option<Transit>,
}

impl Standing {
    async fn of(context: &Context) -> Result<Self> {
        // Each change of the transit also writes the identity, so a condition on the one read first covers both.
        let identity = context.store.read(Identity::key()).await?;
        Ok(Self { identity, transit: context.store.read(Transit::key()).await?.map(|read| read.value) })
    }

    fn id(&self) -> Option<&str> {
        self.identity.as_ref().map(|identity| &*identity.value.id)
    }

    fn is_active(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.value.moved_to.is_none())
    }
}

/// Whether the item under `key` is the fleet's, and not the store's own word on where it stands.
fn travels(key: &Key) -> bool {
    *key != Identity::key() && *key != Transit::key()
}

/// The record in `item`, if it holds one.
fn record_in(item: &Item) -> Result<Option<Record>> {
    Ok(records::id_at(&item.key).map(|_| item.decode()).transpose()?)
}

/// Refuses records whose secrets the workers of `target` could never read.
fn admit_secrets<'a>(target: &Context, items: impl IntoIterator<Item = &'a Item>) -> Result<()> {
    for item in items {
        let Some(mut record) = record_in(item)? else { continue };
        for (path, reference) in record.spec.secrets_mut() {
            let admitted = target.secrets.admit(reference);
            admitted.with_context(|| format!("change {path} of {} first", record.id))?;
        }
    }
    Ok(())
}

/// Frees `record` of its lease. If a call may have been cut short, the lease stays as a lapsed one, which tells the
/// next worker to allow the call its settling time.
fn release(record: &mut Record) {
    let in_doubt = record.status.intent.is_some() || record.status.roll.running.is_some();
    let lapsed = |lease| Lease { until: jiff::Timestamp::UNIX_EPOCH, ..lease };
    record.lease = record.lease.take().filter(|_| in_doubt).map(lapsed);
}

/// `writes` in groups that a store takes, with room in each for one small write more.
fn batches(writes: Vec<Write>) -> Vec<Vec<Write>> {
    let (mut batches, mut bytes) = (Vec::<Vec<Write>>::new(), 0);
    for write in writes {
        bytes += write.body_bytes();
        match batches.last_mut().filter(|batch| batch.len() + 1 < MAX_WRITES && bytes + 4096 < MAX_WRITE_BYTES) {
            Some(batch) => batch.push(write),
            None => {
                bytes = write.body_bytes();
                batches.push(vec![write]);
            }
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use fleetward_shared::store::{Expect, MAX_BODY_BYTES, check_limits};

    use super::*;

    #[test]
    fn every_batch_is_within_the_stores_limits_and_no_write_is_lost() {
        let put = |name: usize, bytes| {
            Write::Put(Item::new(Key::new("p", name.to_string()), &"x".repeat(bytes)), Expect::Anything)
        };
        let sizes = std::iter::repeat_n(10, 250).chain(std::iter::repeat_n(MAX_BODY_BYTES - 2, 25));
        let batches = batches(sizes.enumerate().map(|(name, bytes)| put(name, bytes)).collect());
        assert_eq!(batches.iter().map(Vec::len).sum::<usize>(), 275);
        for mut batch in batches {
            batch.push(put(999, 1000));
            check_limits(&batch).unwrap();
        }
    }
}
