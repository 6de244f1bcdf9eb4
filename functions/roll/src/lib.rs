//! Fleetward function that starts, follows and stops Ocean rolls.
