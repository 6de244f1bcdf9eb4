//! The `sweep` function runs on a schedule: it queues whatever is due, starts health rounds and drift scans, and sends
//! notifications. Each message that it sends begins a new chain.

pub mod notify;
mod schedule;

pub use schedule::{last_tick_key, start_round, start_scans, tick, wake_due};
