//! The state of all the clouds, and the timers that move it on.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::exchange::Request;
use crate::faults::Faults;
use crate::journal::{Change, Effect, Journal};
use crate::quota::Quotas;
use crate::tokens::Tokens;
use crate::{Object, Settings, azure, gce, gke, router, spot};

#[derive(Default)]
pub(crate) struct World {
    pub now: Timestamp,
    pub chance: Chance,
    pub settings: Settings,
    pub faults: Faults,
    pub journal: Journal,
    pub quotas: Quotas,
    pub tokens: Tokens,
    pub push_key_rotations: usize,
    pub gce: gce::Gce,
    pub gke: gke::Gke,
    pub azure: azure::Azure,
    pub spot: spot::Spot,
    /// Keyed by due time, then by order of setting.
    timers: BTreeMap<(Timestamp, u64), Timer>,
    timers_set: u64,
}

/// Something that a cloud does later, by itself.
pub(crate) enum Timer {
    FinishOperation { operation: String },
    ForgetOperation { operation: String },
    FinishGroupDeletion { deletion: String },
    FinishRollBatch { cluster: String, roll: String },
    DeliverLate(Box<Request>),
}

impl World {
    pub fn new(seed: u64, now: Timestamp) -> Self {
        Self { now, chance: Chance(fastrand::Rng::with_seed(seed)), ..Self::default() }
    }

    pub fn after(&mut self, delay: Duration, timer: Timer) {
        self.timers_set += 1;
        self.timers.insert((later(self.now, delay), self.timers_set), timer);
    }

    /// Fires the timers that are due by `now`, each at its own time.
    pub fn advance(&mut self, now: Timestamp) {
        while let Some(next) = self.timers.first_entry().filter(|next| next.key().0 <= now) {
            self.now = next.key().0;
            match next.remove() {
                Timer::FinishOperation { operation } => gce::finish_operation(self, &operation),
                Timer::ForgetOperation { operation } => gce::forget_operation(self, &operation),
                Timer::FinishGroupDeletion { deletion } => azure::finish_deletion(self, &deletion),
                Timer::FinishRollBatch { cluster, roll } => spot::finish_batch(self, &cluster, &roll),
                Timer::DeliverLate(request) => drop(router::serve(self, &request)),
            }
        }
        self.now = self.now.max(now);
    }

    /// Adds a change made through a cloud's API to the history.
    pub fn record(&mut self, object: Object, name: &str, change: Change) {
        self.journal.effects.push(Effect { at: self.now, object, name: name.into(), outside: false, change });
    }
}

/// `delay` after `time`, or the end of time.
pub(crate) fn later(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// RFC 3339 with milliseconds, as the clouds write it.
pub(crate) fn stamp(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// The one source of ids and luck.
pub(crate) struct Chance(fastrand::Rng);

impl Default for Chance {
    fn default() -> Self {
        Self(fastrand::Rng::with_seed(0))
    }
}

impl Chance {
    pub fn happens(&mut self, probability: f64) -> bool {
        probability >= 1.0 || self.0.f64() < probability
    }

    pub fn number(&mut self) -> u64 {
        self.0.u64(1 << 59..1 << 63)
    }

    /// `prefix` and eight hexadecimal digits.
    pub fn short_id(&mut self, prefix: &str) -> String {
        format!("{prefix}{:08x}", self.0.u32(..))
    }

    pub fn uuid(&mut self) -> String {
        let hex = format!("{:032x}", self.0.u128(..));
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
    }
}
