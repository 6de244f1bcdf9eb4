//! Fleetward.

pub mod aws;
pub mod bench;
pub mod cli;
pub mod contract;
pub mod health;
pub mod testbed;
