//! The store in a state file.

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{Expect, Item, Key, Store, StoreError, Version, Versioned, Write, check_limits};
use crate::state_file::StateFile;

macro_rules! select_items {
    ($rest:literal) => {
        concat!("SELECT partition, sort, version, format, due, expires, body FROM items ", $rest)
    };
}

#[async_trait]
impl Store for StateFile {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Versioned<Item>>>, StoreError> {
        let keys = keys.to_vec();
        let query = move |connection: &Connection| {
            let mut select = connection.prepare_cached(select_items!("WHERE partition = ?1 AND sort = ?2"))?;
            keys.into_iter().map(|key| select.query_row([key.partition, key.sort], item).optional()).collect()
        };
        Ok(self.query(query).await?)
    }

    async fn list(&self, partition: &str, prefix: &str) -> Result<Vec<Versioned<Item>>, StoreError> {
        let bounds = [partition.to_owned(), prefix.to_owned()];
        // No UTF-8 text holds the byte FF, so it sorts after every continuation of the prefix.
        let sql = select_items!("WHERE partition = ?1 AND sort >= ?2 AND sort < ?2 || x'ff' ORDER BY sort");
        Ok(self.query(move |connection| connection.prepare_cached(sql)?.query_map(bounds, item)?.collect()).await?)
    }

    async fn scan(&self) -> Result<Vec<Versioned<Item>>, StoreError> {
        Ok(self.query(|connection| connection.prepare(select_items!(""))?.query_map([], item)?.collect()).await?)
    }

    async fn write(&self, writes: Vec<Write>) -> Result<Version, StoreError> {
        check_limits(&writes)?;
        let version = Version::random();
        let change = move |connection: &Connection| {
            for write in &writes {
                if !holds(connection, write.key(), write.expect())? {
                    return Ok(Err(StoreError::Conflict));
                }
            }
            writes.iter().try_for_each(|write| make(connection, write, version))?;
            Ok(Ok(version))
        };
        self.change(change).await?
    }

    async fn due(&self, now: Timestamp) -> Result<Vec<Key>, StoreError> {
        let query = move |connection: &Connection| {
            let mut select = connection.prepare_cached("SELECT partition, sort FROM items WHERE due <= ?1")?;
            select.query_map([now.as_millisecond()], key)?.collect()
        };
        Ok(self.query(query).await?)
    }

    fn holder(&self) -> &str {
        self.process()
    }

    fn has_ended(&self, holder: &str) -> bool {
        holder != self.process() && self.processes.has_ended(holder)
    }
}

fn key(row: &Row) -> rusqlite::Result<Key> {
    Ok(Key { partition: row.get(0)?, sort: row.get(1)? })
}

fn item(row: &Row) -> rusqlite::Result<Versioned<Item>> {
    let time = |column| {
        let parse = |millis| {
            Timestamp::from_millisecond(millis).map_err(|_| rusqlite::Error::IntegralValueOutOfRange(column, millis))
        };
        row.get::<_, Option<i64>>(column)?.map(parse).transpose()
    };
    let value = Item { key: key(row)?, format: row.get(3)?, due: time(4)?, expires: time(5)?, body: row.get(6)? };
    Ok(Versioned { value, version: Version(row.get(2)?) })
}

fn holds(connection: &Connection, key: &Key, expect: Expect) -> rusqlite::Result<bool> {
    let wanted = match expect {
        Expect::Anything => return Ok(true),
        Expect::Absent => None,
        Expect::Version(version) => Some(version.0),
    };
    let mut select = connection.prepare_cached("SELECT version FROM items WHERE partition = ?1 AND sort = ?2")?;
    Ok(select.query_row([&key.partition, &key.sort], |row| row.get(0)).optional()? == wanted)
}

fn make(connection: &Connection, write: &Write, version: Version) -> rusqlite::Result<()> {
    const PUT: &str = "
        INSERT INTO items (partition, sort, version, format, due, expires, body) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
        ON CONFLICT DO UPDATE SET version = ?3, format = ?4, due = ?5, expires = ?6, body = ?7";
    const DELETE: &str = "DELETE FROM items WHERE partition = ?1 AND sort = ?2";
    let Key { partition, sort } = write.key();
    match write {
        Write::Put(item, _) => {
            let [due, expires] = [item.due, item.expires].map(|time| time.map(|time| time.as_millisecond()));
            let values = params![partition, sort, version.0, item.format, due, expires, item.body];
            connection.prepare_cached(PUT)?.execute(values)?
        }
        Write::Delete(..) => connection.prepare_cached(DELETE)?.execute([partition, sort])?,
    };
    Ok(())
}
