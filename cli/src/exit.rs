//! Exit codes, and how an error becomes one.

use std::process::ExitCode;

use crate::manifests::Invalid;
use crate::output::{self, BAD, paint};

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// All went well.
    Success = 0,
    /// The command failed or was refused, or a resource needs a person.
    Failure = 1,
    /// The command line or a manifest is wrong, and nothing was stored.
    Invalid = 2,
    /// `plan --exit-code` found changes.
    Changes = 3,
    /// Everything is stored, and some of it happens later.
    Later = 4,
    /// A signal ended the wait; nothing is lost.
    Interrupted = 130,
}

/// A command line that parses, and still does not say what to do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

impl Exit {
    /// Prints `error` on standard error, and gives its code.
    pub fn report(error: &anyhow::Error) -> Self {
        if let Some(invalid) = error.downcast_ref::<Invalid>() {
            output::note(invalid.styled());
            return Self::Invalid;
        }
        let text = format!("{error:#}");
        let lines: Vec<_> = text.lines().map(output::harmless).collect();
        output::note(format_args!("{} {}", paint(BAD, "error:"), lines.join("\n  ")));
        if error.is::<Usage>() { Self::Invalid } else { Self::Failure }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
