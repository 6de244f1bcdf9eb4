//! The SQLite file that holds the embedded store and queue. Several processes may share one.

mod presence;
mod schema;
#[cfg(test)]
mod tests;
mod threads;

use std::fs::{OpenOptions, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags};
use tokio::sync::Notify;

use crate::Result;
use crate::queue::QueueError;
use crate::store::StoreError;
use presence::Presence;
pub(crate) use presence::Processes;
use schema::Contents;
use threads::{Reader, Writer};

/// How long one process waits for another's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A file up to this size is checked whole before it is written to. In a larger one, that would slow every command,
/// and damage shows when its page is read.
const CHECKED_WHOLE_BYTES: u64 = 32 * 1024 * 1024;

const OWNER_ONLY: u32 = 0o600;

/// An open state file: a [`crate::store::Store`] and a [`crate::queue::Queue`].
pub struct StateFile {
    path: PathBuf,
    reader: Reader,
    // Declared before `presence`, so that our last write lands before others may take over our leases.
    writer: Option<Writer>,
    presence: Option<Presence>,
    pub(crate) processes: Processes,
    /// Wakes this process's receivers.
    pub(crate) sent: Notify,
}

impl StateFile {
    /// Opens the file at `path`, making it if there is none.
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        Ok(Self::open_to_write(path).map_err(|fault| StoreError::from(fault.of(path)))?)
    }

    /// Opens the file at `path` for reading only. A missing file reads as empty, and is not made.
    pub fn open_read_only(path: &Path) -> Result<Arc<Self>> {
        Ok(Self::open_to_read(path).map_err(|fault| StoreError::from(fault.of(path)))?)
    }

    fn open_to_write(path: &Path) -> Result<Arc<Self>, Fault> {
        match OpenOptions::new().write(true).create_new(true).mode(OWNER_ONLY).open(path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
        let writing = connect(path)?;
        // Nothing is made beside a file that turns out not to be ours.
        if schema::inspect(&writing)? == Contents::Ours && path.metadata()?.len() <= CHECKED_WHOLE_BYTES {
            schema::verify(&writing)?;
        }
        let processes = Processes::of(&path.canonicalize()?);
        let presence = processes.join(|| {
            if schema::inspect(&writing)? == Contents::Blank {
                std::fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))?;
                schema::create(&writing)?;
            }
            Ok(())
        })?;
        writing.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
        Ok(Arc::new(Self {
            path: path.to_owned(),
            reader: Reader::start(connect(path)?)?,
            writer: Some(Writer::start(writing)?),
            presence: Some(presence),
            processes,
            sent: Notify::new(),
        }))
    }

    fn open_to_read(path: &Path) -> Result<Arc<Self>, Fault> {
        let reading = match path.try_exists()?.then(|| connect(path)).transpose()? {
            Some(existing) if schema::inspect(&existing)? == Contents::Ours => existing,
            _ => {
                let empty = Connection::open_in_memory()?;
                schema::create(&empty)?;
                empty
            }
        };
        Ok(Arc::new(Self {
            path: path.to_owned(),
            reader: Reader::start(reading)?,
            writer: None,
            presence: None,
            processes: Processes::of(&path.canonicalize().unwrap_or_else(|_| path.to_owned())),
            sent: Notify::new(),
        }))
    }

    /// Names this process to the others that share the file.
    pub(crate) fn process(&self) -> &str {
        self.presence.as_ref().map_or("reader", Presence::name)
    }

    /// Runs `query` on one snapshot, which holds every write that has returned.
    pub(crate) async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, FileError> {
        self.reader.run(query).await.map_err(|fault| fault.of(&self.path))
    }

    /// Runs `change` in a transaction that others may share, and returns once that is on disk. An error undoes the
    /// whole transaction, so a change that may decline must do so before it writes.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, FileError> {
        let writer = self.writer.as_ref().ok_or_else(|| Fault::ReadOnly.of(&self.path))?;
        writer.run(change).await.map_err(|fault| fault.of(&self.path))
    }
}

fn connect(path: &Path) -> Result<Connection, Fault> {
    let metadata = path.metadata()?;
    // SQLite takes a file of one byte for an empty one, and would overwrite it.
    if !metadata.is_file() || metadata.len() == 1 {
        return Err(Fault::Foreign);
    }
    // An absolute path cannot be mistaken for `:memory:` or a `file:` URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

/// What is wrong with a state file, worded to follow its name.
#[derive(Clone, Debug, thiserror::Error)]
enum Fault {
    #[error("is not a Fleetward state file, and was left untouched; name another with --state, or restore a backup")]
    Foreign,
    #[error(
        "is damaged ({0}), and was left as it is; restore a backup, or `fleetward state import` one into a new file"
    )]
    Damaged(String),
    #[error("has schema {0}, and this Fleetward reads up to {max}: upgrade Fleetward", max = schema::VERSION)]
    Newer(i32),
    #[error("cannot grow, because the disk is full; what it held is intact, so free some space and try again")]
    Full,
    #[error("cannot be read or written ({0}); check that its disk has space and is sound, and try again")]
    Disk(String),
    #[error("has been locked by another process for {} s; end that process, or try again", BUSY_TIMEOUT.as_secs())]
    Busy,
    #[error("was opened for reading only")]
    ReadOnly,
    #[error("cannot be used: {0}")]
    Other(String),
}

impl Fault {
    fn of(self, path: &Path) -> FileError {
        FileError(format!("the state file {} {self}", path.display()))
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::Foreign,
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged(error.to_string()),
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::SystemIoFailure) => Self::Disk(error.to_string()),
            Some(ErrorCode::DatabaseBusy) => Self::Busy,
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Other(error.to_string()),
        }
    }
}

/// A fault, with the name of its file.
pub(crate) struct FileError(String);

impl From<FileError> for StoreError {
    fn from(error: FileError) -> Self {
        Self::Failed(error.0)
    }
}

impl From<FileError> for QueueError {
    fn from(error: FileError) -> Self {
        Self(error.0)
    }
}
