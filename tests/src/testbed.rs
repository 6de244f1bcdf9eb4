//! The real programs that `scripts/testbed` installs, started so that they reach nothing but loopback.

mod daemon;
mod kubernetes;
mod ministack;
mod tofu;

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use anyhow::{Context, Result, ensure};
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

/// Loopback ports that were free a moment ago, and that no other test of this process is given. They are below those
/// that the kernel gives out, since any new connection could take one of these before its server binds it.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    const PORTS: Range<u16> = 20_000..32_000;
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(..).into());
    let next = |_| PORTS.start + NEXT.fetch_add(1, Ordering::Relaxed) % PORTS.len() as u16;
    let mut free = PORTS.map(next).filter(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok());
    let mut ports = [0; N];
    for port in &mut ports {
        *port = free.next().context("no loopback port is free")?;
    }
    Ok(ports)
}
