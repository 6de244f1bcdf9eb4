//! A server process that cannot outlive its test.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use tokio::net::TcpSocket;

/// Runs the server, and ends its whole process group once it exits or our end of standard input closes. The pipe
/// closes however the test ends, so a killed test or a server kept in a static leaves nothing behind either.
const WATCHDOG: &str = r#"("$@"; kill -s KILL 0) & read -r _; kill -s KILL 0"#;
const PATIENCE: Duration = Duration::from_mins(2);

pub(super) struct Daemon {
    watchdog: Child,
    log: PathBuf,
}

impl Daemon {
    /// Starts a program of the test bed in `folder`, where its log goes too.
    pub fn start(
        part: &str,
        program: &str,
        folder: &Path,
        arguments: &[String],
        variables: &[(&str, String)],
    ) -> Result<Self> {
        let log = folder.join(format!("{program}.log"));
        let file = File::create(&log)?;
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "watchdog"])
            .arg(super::part(part)?.canonicalize()?.join("bin").join(program))
            .args(arguments)
            .current_dir(folder)
            .env_clear()
            .envs(super::loopback_only()?)
            .envs(variables.iter().cloned())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn()?;
        Ok(Self { watchdog, log })
    }

    /// Repeats a request until it succeeds.
    pub async fn wait_for(&mut self, request: impl Fn() -> reqwest::RequestBuilder) -> Result<()> {
        let started = Instant::now();
        while !request().timeout(Duration::from_secs(5)).send().await.is_ok_and(|reply| reply.status().is_success()) {
            if self.watchdog.try_wait()?.is_some() || started.elapsed() > PATIENCE {
                bail!("a server of the test bed did not come up; {} says:\n{}", self.log.display(), self.log());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes the watchdog's standard input first.
        _ = self.watchdog.wait();
    }
}

/// A loopback port that this process holds without listening, so that connecting to it is always refused.
pub(super) fn refusing_address() -> Result<SocketAddr> {
    static HELD: LazyLock<std::io::Result<TcpSocket>> = LazyLock::new(|| {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(socket)
    });
    Ok(HELD.as_ref().map_err(|error| anyhow!("no loopback port could be held: {error}"))?.local_addr()?)
}
