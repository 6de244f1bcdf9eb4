//! `GceHealthCheck`: a regional health check on Google Compute Engine.

mod client;
mod rules;
mod spec;

pub use rules::{marked, unmarked};
pub use spec::*;
