//! What a check has to say against a cluster. A check that passes has no findings.

use std::time::Duration;

/// One thing that is amiss.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What is timed: findings of one check with the same subject, round after round, are one trouble.
    pub subject: String,
    /// How bad it is.
    pub trouble: Trouble,
    /// The object, and what it has against what it should.
    pub message: String,
    /// Gardener's error codes.
    pub codes: Vec<String>,
}

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Healthy for this long, and then a failure.
    Tolerated(Duration),
    /// Progressing for this long, and then a failure.
    Changing(Duration),
    /// Progressing for as long as the nodes that cause it are, each of which has a deadline of its own.
    Explained,
    /// The check could not be made.
    Unchecked,
    /// Progressing for the grace period, and then a failure.
    Failing,
}

impl Finding {
    /// A finding with no error codes.
    pub fn new(subject: impl Into<String>, trouble: Trouble, message: impl Into<String>) -> Self {
        Self { subject: subject.into(), trouble, message: message.into(), codes: Vec::new() }
    }

    /// The findings of a check that could not be made, for `cause`.
    pub fn unchecked(cause: impl ToString) -> Vec<Self> {
        vec![Self::new("", Trouble::Unchecked, cause.to_string())]
    }
}
