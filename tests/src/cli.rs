//! Runs the `fleetward` binary as a user would: in a folder of its own, against a sandbox on loopback.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use fleetward_sandbox::{Sandbox, Server};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// How long anything may take before its test is failed as hung.
const PATIENCE: Duration = Duration::from_secs(120);

/// A sandbox, a working folder, and an environment that names nothing else.
pub struct Cli {
    /// The clouds.
    pub sandbox: Sandbox,
    /// Where they listen.
    pub server: Server,
    /// The whole environment of every command.
    pub env: BTreeMap<String, OsString>,
    folder: TempDir,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code; none if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// A command that is running. It is killed when dropped.
pub struct Running(pub Child);

/// The binary under test: `FLEETWARD_BINARY`, or the one that Cargo built for this package's tests.
pub fn binary() -> PathBuf {
    std::env::var_os("FLEETWARD_BINARY").map(PathBuf::from).unwrap_or_else(|| {
        let test = std::env::current_exe().expect("a test has a path");
        test.ancestors().nth(2).expect("tests are built two folders deep").join("fleetward-under-test")
    })
}

/// The path of a file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Waits until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE / 4, waiting).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}

impl Cli {
    /// A fresh sandbox and an empty folder. The state is `fleetward.db` there.
    pub async fn start() -> Self {
        let sandbox = Sandbox::new();
        let server = sandbox.serve(([127, 0, 0, 1], 0).into()).await.expect("loopback is free");
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        let mut env: BTreeMap<_, _> =
            server.environment().into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect();
        env.extend([
            ("PATH".to_owned(), std::env::var_os("PATH").unwrap_or_default()),
            ("HOME".to_owned(), folder.path().into()),
            ("AWS_EC2_METADATA_DISABLED".to_owned(), "true".into()),
            ("FLEETWARD_SETTLING_TIME".to_owned(), "1s".into()),
        ]);
        Self { sandbox, server, env, folder }
    }

    /// Sets a variable for every later command.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.to_owned(), value.into());
    }

    /// The path of `name` in the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file in the working folder.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).expect("the working folder is writable");
    }

    /// Copies `examples/NAME` to the working folder, and gives its text.
    pub fn example(&self, name: &str) -> String {
        let text = std::fs::read_to_string(repository("examples").join(name)).expect("the example exists");
        self.write(name, &text);
        text
    }

    fn program(&self, program: impl Into<OsString>) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(self.folder.path()).env_clear().envs(&self.env).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Starts `fleetward` with `arguments`, which are split at spaces.
    pub fn spawn(&self, arguments: &str) -> Running {
        Running(self.program(binary()).args(arguments.split_whitespace()).spawn().expect("the binary is built"))
    }

    /// Runs `fleetward` with `arguments`, which are split at spaces.
    pub async fn run(&self, arguments: &str) -> Ran {
        self.spawn(arguments).wait().await
    }

    /// Runs a line of Bash in which `$FLEETWARD` is the binary.
    pub async fn shell(&self, script: &str) -> Ran {
        let mut command = self.program("bash");
        command.env("FLEETWARD", binary()).args(["-o", "pipefail", "-c", script]);
        Running(command.spawn().expect("bash is installed")).wait().await
    }

    /// Writes `manifests` to `applied.yaml`, and applies that.
    pub async fn apply(&self, manifests: &str) -> Ran {
        self.write("applied.yaml", manifests);
        self.run("apply -f applied.yaml --yes").await
    }

    /// The `status` that `get` gives for `KIND/NAME`; null if there is no such resource.
    pub async fn status(&self, id: &str) -> Value {
        let ran = self.run(&format!("get {id} -o json")).await;
        if ran.stderr.contains("does not exist") {
            Value::Null
        } else {
            ran.success().json()["items"][0]["status"].take()
        }
    }

    /// Starts `fleetward serve` on a free port, and gives its base URL once it listens.
    pub async fn serve(&self) -> (Running, String) {
        let mut running = self.spawn("serve --listen 127.0.0.1:0");
        let line = running.line_with("Serving ").await;
        let url = line.split_whitespace().find(|word| word.starts_with("http://")).expect("it names its address");
        (running, url.to_owned())
    }
}

impl Running {
    /// Reads standard error up to the first line that holds `text`, and gives that line.
    pub async fn line_with(&mut self, text: &str) -> String {
        // A buffer of one byte leaves what follows the line in the pipe.
        let mut lines = BufReader::with_capacity(1, self.0.stderr.as_mut().expect("it is piped")).lines();
        let mut before = String::new();
        loop {
            match tokio::time::timeout(PATIENCE, lines.next_line()).await {
                Ok(Ok(Some(line))) if line.contains(text) => return line,
                Ok(Ok(Some(line))) => before += &(line + "\n"),
                _ => panic!("no line with {text:?} in:\n{before}"),
            }
        }
    }

    /// Sends it a signal, such as `TERM`, `INT` or `KILL`, and waits for it to end.
    pub async fn stop(self, signal: &str) -> Ran {
        if let Some(id) = self.0.id() {
            let mut kill = Command::new("bash");
            kill.args(["-c", &format!("kill -{signal} {id}")]).status().await.expect("bash is installed");
        }
        self.wait().await
    }

    /// Waits for it to end.
    pub async fn wait(self) -> Ran {
        let output = tokio::time::timeout(PATIENCE, self.0.wait_with_output()).await.expect("the command hangs");
        let output = output.expect("its output can be read");
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { code: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    /// Asserts that it exited with 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Asserts its exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard output holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr:\n{}\nstdout:\n{}", self.stderr, self.stdout);
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause} in:\n{}", self.stdout))
    }
}
