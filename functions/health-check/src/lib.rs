//! Fleetward function that judges cluster health.
