//! How manifests become records: reviewed as a whole against the store and the clouds, and only then stored.

mod change;
mod commit;
mod faults;
mod preview;
mod review;
mod revise;

pub use change::{Change, ChangeAction};
pub use commit::{commit, declare};
pub use preview::{RolloutPreview, StagePreview};
pub use review::{Review, review};
pub use revise::Policies;
