//! What the end-to-end, fault and benchmark suites share.

pub mod aws;
pub mod bench;
pub mod cli;
pub mod contract;
pub mod health;
pub mod simulation;
pub mod testbed;
pub mod world;
