//! What every `Store` and every `Queue` must do. Each back end runs these same cases.

#![allow(clippy::unwrap_used, reason = "these are the bodies of tests")]

mod queue;
mod store;

pub use queue::queue;
pub use store::store;
