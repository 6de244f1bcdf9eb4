//! What travels on the queues. A message names work and carries no desired state.

use serde::{Deserialize, Serialize};

use crate::model::{FORMAT, ResourceId, Scope};
use crate::{Error, Result};

/// A wake-up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// The format version.
    pub format: u32,
    /// The place in its chain of the invocation that will handle this message, from 1.
    pub hop: u32,
    /// What to look at.
    pub work: Work,
}

/// What a message asks a function to look at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    /// Give each of these resources a turn, if it is due one.
    Turn(Vec<ResourceId>),
    /// Compare everything in this scope with its spec.
    Scan(Scope),
    /// Check the health resources of these store partitions whose interval has passed.
    Round(Vec<String>),
}

impl Message {
    /// The body of a message that asks for `work`.
    pub fn encode(hop: u32, work: Work) -> String {
        serde_json::to_string(&Self { format: FORMAT, hop, work }).expect("messages have string keys only")
    }

    /// Reads a body.
    pub fn decode(body: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let what = || "a queue message".to_owned();
        let unreadable = |cause: serde_json::Error| Error::Unreadable { what: what(), cause: cause.to_string() };
        match serde_json::from_str(body).map_err(unreadable)? {
            Header { format } if format > FORMAT => Err(Error::Newer { what: what(), found: format }),
            _ => serde_json::from_str(body).map_err(unreadable),
        }
    }
}
