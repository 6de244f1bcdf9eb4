//! The time of day, real or virtual.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// Where every part of Fleetward reads the time.
#[derive(Clone, Copy, Debug)]
pub enum Clock {
    /// The operating system's clock.
    System,
    /// A clock that moves with tokio's timer, which a test can pause.
    Virtual {
        /// What the clock read at `since`.
        origin: Timestamp,
        /// When it was set.
        since: Instant,
    },
}

impl Clock {
    /// A virtual clock that reads `origin` now.
    pub fn starting_at(origin: Timestamp) -> Self {
        Self::Virtual { origin, since: Instant::now() }
    }

    /// The time, in whole milliseconds, which is what the stores keep.
    pub fn now(&self) -> Timestamp {
        let exact = match self {
            Self::System => Timestamp::now(),
            Self::Virtual { origin, since } => *origin + since.elapsed(),
        };
        Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact)
    }

    /// How long until `then`; zero once it has passed.
    pub fn until(&self, then: Timestamp) -> Duration {
        between(self.now(), then)
    }
}

/// The time from `earlier` to `later`; zero if they are the other way round.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}
