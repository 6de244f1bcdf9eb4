//! How manifests become records: reviewed as a whole against the store and the clouds, and only then stored.

mod commit;
mod faults;
mod review;
mod revise;

pub use commit::{commit, declare};
pub use review::{Change, ChangeAction, Review, RolloutPreview, StagePreview, review};
pub use revise::Policies;
