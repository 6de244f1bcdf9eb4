//! The `fleetward` binary.

fn main() -> std::process::ExitCode {
    fleetward::main()
}
