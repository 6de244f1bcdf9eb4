//! Fleetward function that converges and deletes resources.
