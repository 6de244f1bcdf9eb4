//! How resources are laid out in the store, and the reads and writes that everyone makes of them.

mod identity;

pub use identity::{Identity, Transit};
use jiff::Timestamp;

use crate::events::Event;
use crate::model::{Address, Kind, Record, ResourceId, Scope};
use crate::store::{Expect, Item, Key, StoreError, Versioned, Write, shard_of, shards};
use crate::{Context, Error, Result};

/// How often a read-modify-write starts again before it gives up.
pub const MAX_CONFLICTS: usize = 20;

const SCOPES: &str = "scopes";

/// Kinds that come in thousands are spread over partitions; kinds that are read whole and often, over few.
fn shard_count(kind: Kind) -> u32 {
    match kind {
        Kind::GceHealthCheck | Kind::AzureResourceGroup => 32,
        Kind::OceanCluster | Kind::ClusterHealth => 8,
        _ => 1,
    }
}

/// The partitions that hold the records of `kind`.
pub fn partitions(kind: Kind) -> impl Iterator<Item = String> {
    shards(kind.into(), shard_count(kind))
}

/// Where the record of `id` is stored.
pub fn key(id: &ResourceId) -> Key {
    Key::new(shard_of(id.kind.into(), shard_count(id.kind), &id.name), &*id.name)
}

/// The resource whose record `key` holds, if it holds one.
pub fn id_at(key: &Key) -> Option<ResourceId> {
    let (kind, _) = key.partition.split_once('#')?;
    Some(ResourceId { kind: kind.parse().ok()?, name: key.sort.parse().ok()? })
}

/// The item that holds `record`, which is in the due index if it has work ahead.
pub fn item(record: &Record) -> Item {
    // A new request is due from the epoch. Leaving it there throughout its turn spares the index two writes in three.
    let due = record.next_turn().map(|(due, _)| if record.lease.is_some() { Timestamp::UNIX_EPOCH } else { due });
    Item { due, ..Item::new(key(&record.id), record) }
}

/// The write that stores `record`.
pub fn put(record: &Record, expect: Expect) -> Write {
    Write::Put(item(record), expect)
}

/// One record.
pub async fn get(context: &Context, id: &ResourceId) -> Result<Option<Versioned<Record>>> {
    context.store.read(key(id)).await
}

/// Several records, in order. One that cannot be read does not fail the others.
pub async fn get_each(context: &Context, ids: &[ResourceId]) -> Result<Vec<Result<Option<Versioned<Record>>>>> {
    let items = context.store.get(&ids.iter().map(key).collect::<Vec<_>>()).await?;
    Ok(items.into_iter().map(|item| item.map(|item| item.decode()).transpose()).collect())
}

/// Every record of `kinds`, by kind and name.
pub async fn list(context: &Context, kinds: &[Kind]) -> Result<Vec<Versioned<Record>>> {
    let items = context.store.list_all(kinds.iter().copied().flat_map(partitions).collect::<Vec<_>>()).await?;
    let mut records = items.into_iter().map(|item| item.decode()).collect::<Result<Vec<Versioned<Record>>>>()?;
    records.sort_unstable_by(|a, b| a.value.id.cmp(&b.value.id));
    Ok(records)
}

/// Changes one record, starting again if someone else wrote it meanwhile, and returns it as it then stands. `edit`
/// returns the events to store with it. Nothing is written if the record is left as it was.
pub async fn modify(
    context: &Context,
    id: &ResourceId,
    mut edit: impl FnMut(&mut Record) -> Result<Vec<Event>> + Send,
) -> Result<Record> {
    for _ in 0..MAX_CONFLICTS {
        let stored = get(context, id).await?.ok_or_else(|| Error::NotFound(id.clone()))?;
        let mut record = stored.value.clone();
        let events = edit(&mut record)?;
        if record == stored.value {
            return Ok(record);
        }
        let mut writes = vec![put(&record, Expect::Version(stored.version))];
        writes.extend(events.iter().flat_map(Event::writes));
        match context.store.write(writes).await {
            Ok(_) => return Ok(record),
            Err(StoreError::Conflict) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(StoreError::Conflict.into())
}

/// Where the claim on a cloud object is stored. It holds the [`ResourceId`] of the one resource that may name the
/// object, and the claims of one scope can be listed together.
pub fn claim_key(address: &Address) -> Key {
    Key::new(claims_of(&address.scope), &address.name)
}

fn claims_of(scope: &Scope) -> String {
    format!("claims#{scope}")
}

/// The resources that name an object in `scope`.
pub async fn claimants(context: &Context, scope: &Scope) -> Result<Vec<ResourceId>> {
    context.store.list(&claims_of(scope), "").await?.iter().map(|claim| claim.value.decode()).collect()
}

/// The item that tells the sweep of `scope`.
pub fn scope_item(scope: &Scope) -> Item {
    Item::new(Key::new(SCOPES, scope.to_string()), scope)
}

/// Every scope in which a resource was ever applied.
pub async fn scopes(context: &Context) -> Result<Vec<Scope>> {
    context.store.list(SCOPES, "").await?.iter().map(|scope| scope.value.decode()).collect()
}

/// Where the [`Timestamp`] at which the resource for a cloud object was last deleted is kept, so that an old
/// event cannot bring it back.
pub fn tombstone_key(address: &Address) -> Key {
    Key::new(format!("deleted#{}", address.scope), &address.name)
}
