//! The cases that `scripts/bench` runs, and what they run on.

pub mod bill;
pub mod cold;
pub mod commands;
mod deployment;
pub mod fleet;
pub mod health;
pub mod model;
pub mod peer;
pub mod quotas;
pub mod scale;
mod services;
pub mod serving;
pub mod timing;
