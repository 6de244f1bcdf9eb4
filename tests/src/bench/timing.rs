//! Times a process, watches its memory, and prints figures.

use std::fmt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fleetward_sandbox::Sandbox;
use tokio::process::{Child, Command};

use crate::cli::Cli;

/// One run of a program, or the medians of several.
#[derive(Clone, Copy, Debug, Default)]
pub struct Run {
    /// From its start to its end.
    pub time: Duration,
    /// Its peak resident memory, with that of its children.
    pub mib: f64,
    /// Its calls to the sandbox.
    pub calls: u64,
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>9.1} ms {:>6.1} MiB {:>6} calls", millis(self.time), self.mib, self.calls)
    }
}

impl Run {
    /// The median of each figure.
    pub fn median(runs: &[Self]) -> Self {
        Self {
            time: percentile(runs.iter().map(|run| run.time), 50),
            mib: percentile(runs.iter().map(|run| run.mib), 50),
            calls: percentile(runs.iter().map(|run| run.calls), 50),
        }
    }

    /// Runs `fleetward`, which must succeed.
    pub async fn fleetward(cli: &Cli, arguments: &str) -> Result<Self> {
        Self::of(&cli.sandbox, || Ok(cli.spawn(arguments).0)).await
    }

    /// Runs another program, which must succeed.
    pub async fn command(sandbox: &Sandbox, mut command: Command) -> Result<Self> {
        Self::of(sandbox, || command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()).await
    }

    async fn of(sandbox: &Sandbox, spawn: impl FnOnce() -> std::io::Result<Child>) -> Result<Self> {
        sandbox.reset_calls();
        let began = Instant::now();
        let child = spawn()?;
        let (id, mut mib) = (child.id().unwrap_or_default(), 0.0_f64);
        let mut ending = std::pin::pin!(child.wait_with_output());
        let output = loop {
            tokio::select! {
                output = &mut ending => break output?,
                () = tokio::time::sleep((began.elapsed() / 50).min(Duration::from_millis(50))) => {
                    // Processes need not peak together, so their peaks are not added up.
                    let together = children(id).chain([id]).filter_map(|id| status_mib(id, "VmRSS:")).sum();
                    mib = mib.max(together).max(peak_mib(id).unwrap_or_default());
                }
            }
        };
        let (time, said) = (began.elapsed(), String::from_utf8_lossy(&output.stderr));
        let last: Vec<_> = said.lines().rev().take(20).collect();
        ensure!(output.status.success(), "a measured program ended with {}: {last:#?}", output.status);
        Ok(Self { time, mib, calls: sandbox.counts().calls })
    }
}

/// What each thread of a process has in its file `name`.
pub fn of_threads(id: u32, name: &str) -> impl Iterator<Item = String> {
    let threads = std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    threads.filter_map(move |thread| std::fs::read_to_string(thread.path().join(name)).ok())
}

fn children(id: u32) -> impl Iterator<Item = u32> {
    of_threads(id, "children").flat_map(|ids| ids.split(' ').filter_map(|id| id.parse().ok()).collect::<Vec<_>>())
}

/// The most resident memory that a living process has held.
pub fn peak_mib(id: u32) -> Option<f64> {
    status_mib(id, "VmHWM:")
}

fn status_mib(id: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

/// The value that `percent` in a hundred are below.
pub fn percentile<T: PartialOrd + Default>(values: impl IntoIterator<Item = T>, percent: usize) -> T {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let place = values.len() * percent / 100;
    values.into_iter().nth(place).unwrap_or_default()
}

/// A time in milliseconds.
pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// Prints one figure.
pub fn show(what: impl fmt::Display, figure: impl fmt::Display) {
    println!("{:<44} {figure}", what.to_string());
}

/// Prints the medians of Fleetward and of its peer, and their ratios.
pub fn compare(what: &str, ours: &[Run], peer: &str, theirs: &[Run]) {
    let (ours, theirs) = (Run::median(ours), Run::median(theirs));
    show(format_args!("{what}: Fleetward"), ours);
    show(format_args!("{what}: {peer}"), theirs);
    let (time, memory) = (theirs.time.div_duration_f64(ours.time), theirs.mib / ours.mib);
    show(format_args!("{what}: ratio"), format_args!("{time:>9.1} x  {memory:>6.1} x"));
}
