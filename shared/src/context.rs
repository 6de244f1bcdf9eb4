//! Everything that a handler needs from outside, in one value.

use std::sync::Arc;
use std::time::Duration;

use crate::clock::Clock;
use crate::cloud::Clouds;
use crate::entropy::Entropy;
use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::secrets::Secrets;
use crate::store::Store;

/// The world as a handler sees it. Lambda, the CLI and the simulation each build one.
pub struct Context {
    /// The truth.
    pub store: Arc<dyn Store>,
    /// Wake-ups.
    pub queue: Arc<dyn Queue>,
    /// The clouds' APIs.
    pub clouds: Clouds,
    /// Resolves secret references.
    pub secrets: Arc<dyn Secrets>,
    /// The time.
    pub clock: Clock,
    /// Chance.
    pub entropy: Entropy,
    /// Counts since the last flush.
    pub metrics: Metrics,
    /// Timing.
    pub settings: Settings,
}

/// The durations that the safety argument rests on.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long one invocation may run. Leases outlast it.
    pub timeout: Duration,
    /// How long a cloud may take to show what a call did.
    pub settling: Duration,
    /// How often every scope is listed for drift.
    pub drift_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(60),
            settling: Duration::from_secs(15),
            drift_interval: Duration::from_secs(300),
        }
    }
}

impl Settings {
    /// The defaults, changed by `FLEETWARD_SETTLING_TIME` and `FLEETWARD_DRIFT_INTERVAL`.
    pub fn from_env() -> crate::Result<Self> {
        let read = |name: &str, default: Duration| match std::env::var(name) {
            Ok(text) => text
                .parse::<crate::model::Interval>()
                .map(Duration::from)
                .map_err(|cause| crate::Error::Refused(format!("{name}: {cause}"))),
            Err(_) => Ok(default),
        };
        let defaults = Self::default();
        Ok(Self {
            settling: read("FLEETWARD_SETTLING_TIME", defaults.settling)?,
            drift_interval: read("FLEETWARD_DRIFT_INTERVAL", defaults.drift_interval)?,
            ..defaults
        })
    }
}
