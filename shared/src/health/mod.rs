//! Cluster health: the specs of the three health kinds, Gardener's rules, and the verdicts that are stored.
//!
//! [`rules`], [`machines`] and [`shoot`] turn [`objects`] into findings, [`grace`] times them, [`conditions`] sums them
//! up, [`stored`] keeps the result, and [`verdicts`] reads it back.

pub mod conditions;
pub mod finding;
pub mod grace;
pub mod heartbeat;
pub mod machines;
pub mod objects;
pub mod past;
pub mod rules;
pub mod shoot;
mod spec;
pub mod stored;
pub mod table;
mod verdict;
pub mod version;

pub use spec::{ClusterHealthSpec, GardenerGardenSpec, GardenerSeedSpec, GkeCluster, ShootClient, interval};
pub use stored::{Note, forget};
pub use verdict::{ShootVerdict, Verdict, shoots, stale_after, verdicts};
