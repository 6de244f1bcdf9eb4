//! The real programs that `scripts/testbed` installs, started so that they reach nothing but loopback.

mod daemon;
mod kubernetes;
mod ministack;
mod tofu;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tokio::process::Command;

pub use self::kubernetes::KubeApiServer;
pub use self::ministack::Ministack;
pub use self::tofu::Tofu;

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// The folder of a part of the test bed: `python`, `kubernetes` or `tofu`.
pub fn part(name: &str) -> Result<PathBuf> {
    let root = std::env::var_os("FLEETWARD_TESTBED").map_or_else(|| repository().join(".testbed"), PathBuf::from);
    let part = root.join(name);
    ensure!(part.join("installed").exists(), "{} is not installed: run `scripts/testbed {name}`", part.display());
    Ok(part)
}

/// A command for a program of the test bed, such as `("python", "python")`.
///
/// It inherits only `PATH`, so it finds nobody's credentials, and it is killed if its future is dropped.
pub fn command(part_name: &str, program: &str) -> Result<Command> {
    let mut command = Command::new(part(part_name)?.join("bin").join(program));
    command.env_clear().envs(loopback_only()?).kill_on_drop(true);
    Ok(command)
}

/// Runs a command and gives its standard output. If it fails, the error holds all that it printed.
pub async fn output(command: &mut Command) -> Result<String> {
    let output = command.output().await?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let command = command.as_std();
    let (program, arguments) = (command.get_program().display(), command.get_args().collect::<Vec<_>>());
    ensure!(output.status.success(), "{program} {arguments:?} ended with {}:\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

/// An environment in which other hosts and the metadata services are a loopback port that refuses.
pub fn loopback_only() -> Result<Vec<(&'static str, String)>> {
    let refusing = daemon::refusing_address()?;
    Ok(vec![
        ("PATH", std::env::var("PATH")?),
        ("HOME", "/nonexistent".into()),
        ("HTTP_PROXY", format!("http://{refusing}")),
        ("HTTPS_PROXY", format!("http://{refusing}")),
        ("NO_PROXY", "127.0.0.1,localhost".into()),
        ("GCE_METADATA_HOST", refusing.to_string()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ("CHECKPOINT_DISABLE", "1".into()),
    ])
}

/// Distinct loopback ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let listeners = [(); N].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let mut ports = [0; N];
    for (port, listener) in ports.iter_mut().zip(listeners) {
        *port = listener?.local_addr()?.port();
    }
    Ok(ports)
}
