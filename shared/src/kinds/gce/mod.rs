//! `GceHealthCheck`: a regional health check on Google Compute Engine.

mod rules;
mod spec;

pub use spec::*;
