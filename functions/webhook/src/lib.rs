//! Fleetward function that turns signed HTTP requests into imports.
