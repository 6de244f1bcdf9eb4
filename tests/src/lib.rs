//! Fleetward.

pub mod testbed;
