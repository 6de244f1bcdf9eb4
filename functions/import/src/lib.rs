//! Fleetward function that brings resources under management.
