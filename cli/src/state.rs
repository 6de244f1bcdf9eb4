//! Where the fleet's state lives: what `--state` names.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// A SQLite file, or a deployment on AWS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// The file at this path. The CLI runs the workers.
    File(PathBuf),
    /// The deployment of this name. Lambda runs the workers.
    Aws(String),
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
