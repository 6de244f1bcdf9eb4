//! Where the fleet's state lives: what `--state` names.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
use fleetward_shared::records::Identity;
use fleetward_shared::{Context, Error, connect};

use crate::output;

/// A SQLite file, or a deployment on AWS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// The file at this path. The CLI runs the workers.
    File(PathBuf),
    /// The deployment of this name. Lambda runs the workers.
    Aws(String),
}

impl State {
    /// Connects, making the file if there is none.
    pub async fn open(&self) -> Result<Arc<Context>> {
        Ok(Arc::new(match self {
            Self::File(path) => connect::embedded(path).await?,
            Self::Aws(name) => connect::aws(name).await?,
        }))
    }

    /// Connects for reading. A missing file reads as empty, and is not made.
    pub async fn open_to_read(&self) -> Result<Arc<Context>> {
        match self {
            Self::File(path) => Ok(Arc::new(connect::embedded_read_only(path).await?)),
            Self::Aws(_) => self.open().await,
        }
    }

    /// Connects for reading, and warns if what is read is not the fleet as it now stands.
    pub async fn open_to_show(&self) -> Result<Arc<Context>> {
        let context = self.open_to_read().await?;
        match Identity::of_active_store(&context).await {
            Err(Error::Inactive(why)) => output::warn(why),
            identity => drop(identity?),
        }
        Ok(context)
    }

    /// Connects to change what is there. A missing file has nothing to change, and is not made.
    pub async fn open_existing(&self) -> Result<Arc<Context>> {
        if self.is_missing() { self.open_to_read().await } else { self.open().await }
    }

    /// The same state, named so that it can be found from any folder.
    pub fn absolute(&self) -> Result<Self> {
        Ok(match self {
            Self::File(path) => Self::File(std::path::absolute(path)?),
            Self::Aws(_) => self.clone(),
        })
    }

    /// Whether it names a file that does not exist.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::File(path) if !path.exists())
    }

    /// Whether work is done only while a command runs.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::File(_))
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some(("aws", name)) if !name.is_empty() => Ok(Self::Aws(name.trim_end_matches('/').to_owned())),
            None if !text.is_empty() => Ok(Self::File(text.into())),
            _ => Err("give the path of a SQLite file, or aws://NAME for a deployment".to_owned()),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Aws(name) => write!(f, "aws://{name}"),
        }
    }
}
