//! How an item is laid out in DynamoDB. `infra/table.tf` declares the keys, the index and the time to live.

use std::collections::HashMap;
use std::str::FromStr;

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;

use crate::store::{Item, Key, StoreError, Version, Versioned, shard_of};

/// The index of items that have a due time. The others are not in it, and cost it nothing.
pub const DUE_INDEX: &str = "due";

/// Each shard of the index takes 1,000 writes a second, and costs every sweep one query.
pub const DUE_SHARDS: u32 = 8;

/// An item or a key, as DynamoDB takes and gives it.
pub type Attributes = HashMap<String, AttributeValue>;

/// The partition of the index that holds `key` while it is due.
pub fn due_shard(key: &Key) -> String {
    shard_of(DUE_INDEX, DUE_SHARDS, &key.sort)
}

/// A numeric attribute.
pub fn number(value: i64) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

/// The primary key for `key`.
pub fn of_key(key: &Key) -> Attributes {
    [("pk", &key.partition), ("sk", &key.sort)]
        .map(|(name, part)| (name.into(), AttributeValue::S(part.clone())))
        .into()
}

/// What is stored for `item` at `version`.
pub fn of_item(item: &Item, version: Version) -> Attributes {
    let mut attributes = of_key(&item.key);
    let mut set = |name: &str, value| attributes.insert(name.to_owned(), value);
    set("ver", number(version.0));
    set("format", number(item.format.into()));
    set("body", AttributeValue::S(item.body.clone()));
    if let Some(due) = item.due {
        set("dueShard", AttributeValue::S(due_shard(&item.key)));
        set("dueAt", number(due.as_millisecond()));
    }
    if let Some(expires) = item.expires {
        set("expiresAt", number(expires.as_millisecond()));
        // DynamoDB reads a time to live in whole seconds.
        set("ttl", number(expires.as_second() + 1));
    }
    attributes
}

/// Takes the key out of an item or an index entry.
pub fn take_key(attributes: &mut Attributes) -> Result<Key, StoreError> {
    let key = take_text(attributes, "pk").zip(take_text(attributes, "sk"));
    let foreign = || StoreError::Failed("the DynamoDB table is not Fleetward's: its keys are not pk and sk".to_owned());
    key.map(|(partition, sort)| Key { partition, sort }).ok_or_else(foreign)
}

/// The item that `attributes` hold.
pub fn to_item(mut attributes: Attributes) -> Result<Versioned<Item>, StoreError> {
    let key = take_key(&mut attributes)?;
    let body = take_text(&mut attributes, "body");
    let time = |name| read_number(&attributes, name).and_then(|millis| Timestamp::from_millisecond(millis).ok());
    match (read_number(&attributes, "ver"), read_number(&attributes, "format"), body) {
        (Some(version), Some(format), Some(body)) => Ok(Versioned {
            value: Item { key, format, body, due: time("dueAt"), expires: time("expiresAt") },
            version: Version(version),
        }),
        _ => Err(StoreError::Failed(format!(
            "the DynamoDB item {}/{} was not written by Fleetward: it lacks ver, format or body",
            key.partition, key.sort
        ))),
    }
}

fn take_text(attributes: &mut Attributes, name: &str) -> Option<String> {
    match attributes.remove(name)? {
        AttributeValue::S(text) => Some(text),
        _ => None,
    }
}

fn read_number<T: FromStr>(attributes: &Attributes, name: &str) -> Option<T> {
    attributes.get(name)?.as_n().ok()?.parse().ok()
}
