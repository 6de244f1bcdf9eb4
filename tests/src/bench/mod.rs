//! The cases that the benchmark runs.

pub mod health;
