//! Fleetward.

pub mod cli;
pub mod testbed;
