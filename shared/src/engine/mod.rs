//! The worker loop, written once for every kind: `claim → observe → plan → record intent → act → record result`.

mod batch;
mod converge;
mod effect;
mod observe;
mod plan;
mod scan;
mod setback;
mod turn;

pub use batch::{Worker, take_turns};
pub use converge::{Executor, converge};
pub use observe::{Observed, observe_scope};
pub use plan::{Action, Plan, plan};
pub use scan::{Depth, Scanned, scan};
pub use setback::{FAILURES_BEFORE_REPORTING, MAX_UNEXPLAINED, Setback, backoff};
pub use turn::Turn;
