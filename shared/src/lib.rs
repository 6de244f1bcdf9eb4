//! What Fleetward's functions and its CLI have in common: resource models with their pure rules, cloud clients, the
//! store, the queue and the worker loop.

pub mod admission;
mod aws_call;
pub mod aws_config;
pub mod cached;
pub mod clock;
pub mod cloud;
pub mod connect;
pub mod context;
pub mod engine;
pub mod entropy;
pub mod environment;
pub mod error;
pub mod events;
pub mod function;
pub mod health;
pub mod kinds;
pub mod lambda;
pub mod metrics;
pub mod model;
pub mod operate;
pub mod progress;
pub mod queue;
pub mod records;
pub mod secrets;
#[cfg(feature = "embedded")]
pub mod state_file;
pub mod store;
pub mod week;

pub use context::Context;
pub use error::{Error, Result};
