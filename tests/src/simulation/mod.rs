//! Deterministic simulation: the production handlers on a virtual clock, under crashes and hostile timing.
//!
//! A [`Schedule`] says what people do and how often things go wrong. All chance comes from its seed, so [`run`] gives
//! the same [`Outcome`] every time.

mod cloud;
mod convergence;
mod fleet;
mod logs;
mod operator;
mod platform;
mod process;
mod queue;
mod rig;
mod scenarios;
mod schedule;
mod store;
mod weather;
mod witness;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::operator::Operator;
use self::rig::Rig;
pub use self::scenarios::Scenario;
pub use self::schedule::{Family, Safeguard, Schedule};
pub use self::weather::Mishap;

/// What must hold in every schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    /// A resource has one cloud object, and none is left without its resource.
    OneObject,
    /// Nodes end up with the spec that was asked for, and a roll that was asked for is made.
    NoRollLost,
    /// Every roll has a cause of its own.
    NoRollRepeated,
    /// What is someone else's is neither changed nor deleted.
    NothingForeign,
    /// `maxConcurrent`, the order of stages, soaks and the health gate are kept.
    RolloutLimits,
    /// What was acknowledged comes about.
    NoRequestLost,
    /// `healthy` rests on a recent answer from a sound cluster.
    HealthHasEvidence,
    /// No secret is in the store, a message or a log line.
    NoSecret,
    /// No chain of messages reaches Lambda's limit.
    ShortChains,
    /// Once faults stop, the fleet converges by itself.
    Converges,
    /// And then it writes nothing.
    Rests,
}

/// A broken invariant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which.
    pub invariant: Invariant,
    /// When, and how.
    pub detail: String,
}

/// How a schedule went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The first invariant that was broken.
    pub violation: Option<Violation>,
    /// A hash of every write, message, call and log line, with its time.
    pub fingerprint: u64,
    /// How many places there were to crash at: one before and one after each store write, queue send and cloud call.
    pub steps: u64,
    /// How often each thing went wrong.
    pub mishaps: BTreeMap<Mishap, u64>,
    /// How many rolls Fleetward started.
    pub rolls: u64,
    /// How long it took on the virtual clock.
    pub seconds: u64,
}

/// Plays `schedule` on a runtime of its own.
pub fn run(schedule: Schedule) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O can be built").block_on(async {
        let rig = Arc::new(Rig::new(schedule));
        let _listening = logs::listen(&rig);
        platform::start(&rig);
        Operator::new(&rig).play().await;
        rig.outcome()
    })
}
