//! How calls fail, in the classes that decide what happens next.

use jiff::Timestamp;

/// What a failure means for the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It should pass: try again, backing off, for as long as it takes.
    Retry,
    /// The cloud gave no reason: try a few times, then park.
    Unexplained,
    /// The account must wait until this time.
    Throttled(Timestamp),
    /// The cloud knows who we are, and says that we may not.
    Denied,
    /// There are no credentials, or the cloud does not accept them.
    SignIn,
    /// Something else in the cloud must change first: a lock, a quota, a user of the object.
    Blocked,
    /// The same request will never work: park.
    Permanent,
}

/// A call that failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct CloudError {
    /// What it means for the work.
    pub class: Class,
    /// The cloud's own name for the error; empty if it gave none.
    pub code: String,
    /// The HTTP status, if there was a reply.
    pub status: Option<u16>,
    /// Whether the call may have had its effect all the same.
    pub uncertain: bool,
    /// What failed and why, with the cloud's request id.
    pub message: String,
}

impl CloudError {
    /// A failure that had no effect in the cloud.
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self { class, code: String::new(), status: None, uncertain: false, message: message.into() }
    }

    /// A call whose outcome is not known.
    pub fn uncertain(message: impl Into<String>) -> Self {
        Self { uncertain: true, ..Self::new(Class::Retry, message) }
    }
}
