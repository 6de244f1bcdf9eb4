//! Proof that unchanged verdicts are fresh: one small item for each partition of records.
//!
//! Writes are billed by the kilobyte, so a resource is named by a 64-bit stamp of its name, birth and generation.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::{StringWithSeparator, formats::SpaceSeparator, serde_as};

use super::stale_after;
use crate::model::Record;
use crate::records::{self, MAX_CONFLICTS};
use crate::store::{Expect, Item, Key, StoreError, Write};
use crate::{Context, Result};

/// Names one generation of one resource.
pub fn stamp(record: &Record) -> u64 {
    // FNV-1a: stamps are stored, and the standard library's hash may change between releases.
    let text = format!("{} {} {}", record.id, record.created.as_millisecond(), record.generation);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// One batch of checks.
#[serde_as]
#[derive(Debug, Serialize, Deserialize)]
struct Beat {
    /// When it began.
    at: Timestamp,
    /// When it stops proving anything.
    until: Timestamp,
    /// Who was checked, and has not been since.
    #[serde_as(as = "StringWithSeparator::<SpaceSeparator, u64>")]
    checked: BTreeSet<u64>,
}

fn key(record: &Record) -> Key {
    Key::new(format!("heartbeat#{}", records::key(&record.id).partition), "checked")
}

/// When a check of each of `records`, at its present generation, last began that was recorded in full.
pub async fn last(context: &Context, records: &[&Record]) -> Result<Vec<Option<Timestamp>>> {
    let keys: BTreeSet<_> = records.iter().map(|record| key(record)).collect();
    let mut times = HashMap::new();
    for item in context.store.get(&Vec::from_iter(keys)).await?.into_iter().flatten() {
        for beat in item.value.decode::<Vec<Beat>>()? {
            times.extend(beat.checked.iter().map(|stamp| (*stamp, beat.at)));
        }
    }
    Ok(records.iter().map(|record| times.get(&stamp(record)).copied()).collect())
}

/// Records that the stored verdict on each of `checked` was borne out by a check begun no earlier than `at`.
pub async fn beat(context: &Context, checked: &[&Record], at: Timestamp) -> Result<()> {
    let mut partitions = BTreeMap::<Key, Vec<&Record>>::new();
    for record in checked {
        partitions.entry(key(record)).or_default().push(record);
    }
    let writes: Vec<_> = partitions.iter().map(|(key, checked)| beat_in(context, key, checked, at)).collect();
    futures::future::join_all(writes).await.into_iter().collect()
}

async fn beat_in(context: &Context, key: &Key, checked: &[&Record], at: Timestamp) -> Result<()> {
    let until = at + checked.iter().map(|record| stale_after(record)).max().unwrap_or_default();
    for _ in 0..MAX_CONFLICTS {
        let stored = context.store.read::<Vec<Beat>>(key.clone()).await?;
        let expect = Expect::unchanged(stored.as_ref());
        let mut beats = stored.map(|stored| stored.value).unwrap_or_default();
        beats.push(Beat { at, until, checked: checked.iter().map(|record| stamp(record)).collect() });
        beats.sort_by_key(|beat| std::cmp::Reverse(beat.at));
        let mut later = BTreeSet::new();
        beats.retain_mut(|beat| {
            beat.checked.retain(|stamp| later.insert(*stamp));
            !beat.checked.is_empty() && beat.until >= at
        });
        match context.store.write(vec![Write::Put(Item::new(key.clone(), &beats), expect)]).await {
            Err(StoreError::Conflict) => {}
            outcome => return Ok(outcome.map(drop)?),
        }
    }
    Err(StoreError::Conflict.into())
}
