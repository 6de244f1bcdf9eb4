//! What the demo plays on: a sandbox, a temporary folder, and this very binary run as a user would run it.

use std::io;
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetward_sandbox::{Sandbox, Server};
use fleetward_shared::model::Kind;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::exit::Exit;
use crate::output::{self, BOLD, BUSY, DIM, paint};
use crate::state::State;
use crate::view::{self, View};

/// The key with which the demo signs its request to the webhook.
pub const WEBHOOK_SECRET: &str = "whsec_b25seS1mb3ItdGhlLWZsZWV0d2FyZC1kZW1vLTAwMDA=";

/// What the commands inherit: how to show things, and nothing that could lead to a real cloud.
const INHERITED: [&str; 6] = ["TERM", "COLORTERM", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "TZ"];

const PATIENCE: Duration = Duration::from_secs(30);

/// The demo's surroundings.
pub struct Stage {
    /// The clouds.
    pub sandbox: Sandbox,
    server: Server,
    /// `fleetward serve` and its URL, once started.
    service: Option<(Child, String)>,
    folder: TempDir,
}

impl Stage {
    /// Starts the sandbox.
    pub async fn set() -> Result<Self> {
        let sandbox = Sandbox::new();
        sandbox.configure(|settings| settings.latency = Duration::from_millis(30));
        let server = sandbox.serve(([127, 0, 0, 1], 0).into()).await.context("cannot listen on loopback")?;
        let folder = TempDir::with_prefix("fleetward-demo-").context("cannot make a temporary folder")?;
        Ok(Self { sandbox, server, service: None, folder })
    }

    /// Stops `fleetward serve`, so that nothing writes to the folder while it is removed.
    pub async fn strike(mut self) {
        if let Some((service, _)) = &mut self.service {
            let _ = service.kill().await;
        }
    }

    /// The URL of `fleetward serve`.
    pub fn page(&self) -> Option<&str> {
        self.service.as_ref().map(|(_, url)| url.as_str())
    }

    /// Begins a scene.
    pub fn title(&self, title: &str) -> Result<()> {
        output::print(format_args!("\n{}\n", paint(BUSY.bold(), format_args!("━━ {title}"))))
    }

    /// Tells what happens outside Fleetward.
    pub fn say(&self, text: &str) -> Result<()> {
        output::print(format_args!("\n{}\n", paint(DIM, format_args!("# {text}"))))
    }

    /// Writes a file for the commands to read.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(std::fs::write(self.folder.path().join(name), text)?)
    }

    fn command(&self, arguments: &str) -> Result<Command> {
        ensure!(!output::is_closed(), "nobody is watching");
        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments.split(' ')).current_dir(&self.folder).stdin(Stdio::null()).kill_on_drop(true);
        command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(self.server.environment()).env("FLEETWARD_WEBHOOK_SECRET", WEBHOOK_SECRET);
        command.env("CHAT_URL", format!("{}/sink/chat", self.server.url()));
        Ok(command)
    }

    fn prompt(arguments: &str) -> Result<()> {
        output::print(format_args!("{}\n", paint(BOLD, format_args!("$ fleetward {arguments}"))))
    }

    /// Shows a command and runs it. It must succeed.
    pub async fn run(&self, arguments: &str) -> Result<()> {
        self.run_expecting(Exit::Success, arguments).await
    }

    /// Shows a command and runs it. It must end with `exit`.
    pub async fn run_expecting(&self, exit: Exit, arguments: &str) -> Result<()> {
        Self::prompt(arguments)?;
        // The transcript is the demo's result, so all of it goes to standard output.
        let status = self.command(arguments)?.stderr(io::stdout().as_fd().try_clone_to_owned()?).status().await?;
        ensure!(status.code() == Some(exit as i32), "`fleetward {arguments}` ended with {status}");
        Ok(())
    }

    /// Applies `manifests` without showing it, to set a scene.
    pub async fn prepare(&self, name: &str, manifests: &str) -> Result<()> {
        self.write(name, manifests)?;
        let arguments = format!("apply -f {name} --yes");
        let ran = self.command(&arguments)?.output().await?;
        ensure!(ran.status.success(), "`fleetward {arguments}` failed:\n{}", String::from_utf8_lossy(&ran.stderr));
        Ok(())
    }

    /// Starts `fleetward serve`, and gives its URL.
    pub async fn serve(&mut self) -> Result<String> {
        Self::prompt("serve &")?;
        let mut service = self.command("serve --listen 127.0.0.1:0")?.stderr(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(service.stderr.take().context("its standard error is not piped")?).lines();
        let line = lines.next_line().await?.unwrap_or_default();
        let url = line.split(' ').find(|word| word.starts_with("http://"));
        let url = url.with_context(|| format!("`fleetward serve` did not start: {line}"))?.to_owned();
        output::print(format_args!("{line}\n"))?;
        self.service = Some((service, url.clone()));
        Ok(url)
    }

    /// Waits until a resource of `kind` is as `wanted`, and gives it.
    pub async fn until(&self, what: &str, kind: Kind, wanted: impl Fn(&View) -> bool) -> Result<View> {
        let context = State::File(self.folder.path().join("fleetward.db")).open_to_read().await?;
        eventually(what, async || Ok(view::load(&context, &[kind]).await?.into_iter().find(&wanted))).await
    }
}

/// Waits until `look` finds something.
pub async fn eventually<T>(what: &str, look: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
    let looking = async {
        loop {
            if let Some(found) = look().await? {
                return Ok(found);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(PATIENCE, looking).await.with_context(|| format!("the demo gave up waiting until {what}"))?
}
