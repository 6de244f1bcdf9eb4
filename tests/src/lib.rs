//! Fleetward.

pub mod aws;
pub mod cli;
pub mod contract;
pub mod testbed;
