//! The tables of a state file, and how to tell one from any other file.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::Connection;

use super::Fault;

/// "FLWD".
const APPLICATION_ID: i32 = 0x464C_5744;

/// The version of `TABLES`.
pub const VERSION: i32 = 1;

/// As long as SQS can keep one.
const DEAD_LETTER_RETENTION: Duration = Duration::from_secs(14 * 24 * 3600);

/// Times are milliseconds since 1970. A message's `holder` is the process that last received it.
const TABLES: &str = "
    CREATE TABLE items (
        partition TEXT NOT NULL,
        sort TEXT NOT NULL,
        version INTEGER NOT NULL,
        format INTEGER NOT NULL,
        due INTEGER,
        expires INTEGER,
        body TEXT NOT NULL,
        PRIMARY KEY (partition, sort)
    ) STRICT;
    CREATE INDEX items_due ON items (due) WHERE due IS NOT NULL;
    CREATE INDEX items_expires ON items (expires) WHERE expires IS NOT NULL;

    CREATE TABLE messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        lane TEXT NOT NULL,
        dead INTEGER NOT NULL,
        visible INTEGER NOT NULL,
        receives INTEGER NOT NULL DEFAULT 0,
        holder TEXT,
        body TEXT NOT NULL
    ) STRICT;
    CREATE INDEX messages_visible ON messages (lane, dead, visible);
    CREATE INDEX messages_held ON messages (lane, holder) WHERE holder IS NOT NULL;
";

/// What a usable file holds.
#[derive(PartialEq)]
pub enum Contents {
    /// Nothing yet.
    Blank,
    /// Today's tables.
    Ours,
}

/// Reads the file's header, and refuses a file that we must not write to.
pub fn inspect(connection: &Connection) -> Result<Contents, Fault> {
    let header = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                  FROM pragma_application_id, pragma_user_version";
    match connection.query_row(header, [], |row| <(i32, i32, i32)>::try_from(row))? {
        (0, 0, 0) => Ok(Contents::Blank),
        (APPLICATION_ID, VERSION, _) => Ok(Contents::Ours),
        (APPLICATION_ID, version, _) if version > VERSION => Err(Fault::Newer(version)),
        _ => Err(Fault::Foreign),
    }
}

/// Reads every page, and refuses a damaged file.
pub fn verify(connection: &Connection) -> Result<(), Fault> {
    match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => Ok(()),
        verdict => Err(Fault::Damaged(verdict.lines().last().unwrap_or_default().to_owned())),
    }
}

/// Makes the tables in a blank file, all or none.
pub fn create(connection: &Connection) -> rusqlite::Result<()> {
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.execute_batch(&format!(
        "BEGIN IMMEDIATE; {TABLES} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; COMMIT"
    ))
}

/// Drops expired items and old dead letters.
pub fn purge(connection: &Connection) -> rusqlite::Result<()> {
    let now = Timestamp::now();
    connection.execute("DELETE FROM items WHERE expires <= ?1", [now.as_millisecond()])?;
    let oldest = (now - DEAD_LETTER_RETENTION).as_millisecond();
    connection.execute("DELETE FROM messages WHERE dead AND visible <= ?1", [oldest])?;
    Ok(())
}
