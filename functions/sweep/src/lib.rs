//! Fleetward function that finds drift and queues what is due.

pub mod notify;
