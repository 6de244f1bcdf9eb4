//! The `fleetward` binary once more. Cargo builds only a package's own binaries for its tests.

fn main() -> std::process::ExitCode {
    fleetward::main()
}
