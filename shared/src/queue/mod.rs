//! The queue: at-least-once wake-ups, one lane for each queue function.

mod message;
#[cfg(feature = "embedded")]
mod sqlite;
pub mod sqs;

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use message::{Message, Work};

/// The longest delay that SQS allows.
pub const MAX_DELAY: Duration = Duration::from_secs(900);

/// The most messages that SQS takes or gives in one call.
pub const MAX_BATCH: usize = 10;

/// The most that SQS takes in one call, and so in one message.
pub const MAX_SEND_BYTES: usize = 1024 * 1024;

/// The number of invocations in one chain after which Lambda refuses the next.
pub const LAMBDA_HOP_LIMIT: u32 = 16;

/// How many times a message is delivered before it becomes a dead letter.
pub const MAX_RECEIVES: u32 = 5;

/// A queue, named for the function that reads it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Lane {
    /// Creates and adopts.
    Import,
    /// Converges, deletes and scans for drift.
    Update,
    /// Rolls and rollouts.
    Roll,
    /// Judges clusters.
    HealthCheck,
}

/// A message to send.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// An encoded [`Message`].
    pub body: String,
    /// At most [`MAX_DELAY`]. SQS rounds it up to whole seconds.
    pub delay: Duration,
}

/// Refuses what SQS would, before anything is sent, so that every queue takes the same messages.
pub fn check_limits(messages: &[Outgoing]) -> Result<(), QueueError> {
    for Outgoing { body, delay } in messages {
        if *delay > MAX_DELAY {
            return Err(QueueError(format!("a message's delay of {delay:?} is above the limit of {MAX_DELAY:?}")));
        }
        if !(1..=MAX_SEND_BYTES).contains(&body.len()) {
            return Err(QueueError(format!("a message must have 1 to {MAX_SEND_BYTES} bytes, not {}", body.len())));
        }
    }
    Ok(())
}

/// A message as received.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// What was sent.
    pub body: String,
    /// Acknowledges this delivery.
    pub receipt: String,
    /// How many times it has been delivered, this time included.
    pub receives: u32,
}

/// Why the queue did not do as asked. Some messages of a send may have gone all the same.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct QueueError(pub String);

/// Standard queues, each with a dead-letter queue.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Sends any number of messages.
    async fn send(&self, lane: Lane, messages: Vec<Outgoing>) -> Result<(), QueueError>;

    /// Up to ten messages, waiting at most `wait` for the first. They are hidden for `visibility` unless acknowledged.
    async fn receive(&self, lane: Lane, wait: Duration, visibility: Duration) -> Result<Vec<Delivery>, QueueError>;

    /// Removes delivered messages for good.
    async fn acknowledge(&self, lane: Lane, receipts: Vec<String>) -> Result<(), QueueError>;

    /// The bodies of the lane's dead letters, which stay where they are.
    async fn dead_letters(&self, lane: Lane) -> Result<Vec<String>, QueueError>;

    /// Moves the lane's dead letters back, and says how many.
    async fn redrive(&self, lane: Lane) -> Result<usize, QueueError>;
}
