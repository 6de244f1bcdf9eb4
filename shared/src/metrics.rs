//! The numbers that operators watch. None has a per-resource dimension, since each combination is billed.

use std::collections::BTreeMap;

use parking_lot::Mutex;

/// One thing that is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumIter)]
pub enum Metric {
    /// Turns that left a resource as declared.
    ReconcilesSucceeded,
    /// Turns that ended in an error or a block.
    ReconcilesFailed,
    /// Resources that a scan found to differ from their spec.
    DriftFound,
    /// Calls that a cloud refused for their rate.
    Throttled,
    /// Rolls that ran to their end.
    RollsCompleted,
    /// Rolls that failed or were stopped.
    RollsFailed,
    /// Clusters judged healthy in a round.
    ClustersHealthy,
    /// Clusters judged progressing in a round.
    ClustersProgressing,
    /// Clusters that could not be judged in a round.
    ClustersUnknown,
    /// Clusters judged unhealthy in a round.
    ClustersUnhealthy,
    /// Seconds since the sweep before this one.
    SecondsSinceLastSweep,
}

/// Sums since the last [`Metrics::take`].
#[derive(Debug, Default)]
pub struct Metrics(Mutex<BTreeMap<Metric, u64>>);

impl Metrics {
    /// Adds `amount` to `metric`.
    pub fn add(&self, metric: Metric, amount: u64) {
        *self.0.lock().entry(metric).or_default() += amount;
    }

    /// Returns the sums and starts again.
    pub fn take(&self) -> BTreeMap<Metric, u64> {
        std::mem::take(&mut self.0.lock())
    }
}
