//! Failures of Fleetward's own machinery. A cloud's failure is a [`crate::cloud::CloudError`], and lands in a status.

use crate::model::{FORMAT, ResourceId};
use crate::queue::QueueError;
use crate::store::StoreError;

/// A result with Fleetward's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a piece of work could not be done or recorded.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The queue failed.
    #[error(transparent)]
    Queue(#[from] QueueError),
    /// A later release wrote this; it is left untouched.
    #[error("{what} has format {found}, and this Fleetward reads up to {FORMAT}: upgrade Fleetward")]
    Newer {
        /// The item or message.
        what: String,
        /// Its format version.
        found: u32,
    },
    /// This does not parse; it is left untouched.
    #[error("{what} cannot be read: {cause}")]
    Unreadable {
        /// The item or message.
        what: String,
        /// What the parser said.
        cause: String,
    },
    /// There is no such resource.
    #[error("{0} does not exist; `fleetward get` lists what does")]
    NotFound(ResourceId),
    /// The fleet's home is another store, and this one may not act; the text says where, and what to do.
    #[error("{0}")]
    Inactive(String),
    /// Another worker took over, so this one may write nothing more.
    #[error("the lease on {0} passed to another worker")]
    LeaseLost(ResourceId),
    /// The request cannot be met; the text says why, and what to do.
    #[error("{0}")]
    Refused(String),
}
