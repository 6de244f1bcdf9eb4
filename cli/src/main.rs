//! The `fleetward` command.

fn main() {}
