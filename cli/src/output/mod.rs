//! Everything that the CLI writes: results on standard output, progress and logs on standard error.
//!
//! A reader that goes away is never an error, since `apply | head` must still finish its work.

mod style;
mod table;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use indicatif::MultiProgress;
use serde::Serialize;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

pub use style::{
    BAD, BOLD, BUSY, DIM, GOOD, WARN, counted, harmless, health_style, local_time, paint, phase_style, roughly, some_of,
};
pub use table::Table;

static CLOSED: AtomicBool = AtomicBool::new(false);

/// The progress bars at the foot of the terminal. Notes and logs are written above them.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// What `-o` takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people.
    #[default]
    #[value(alias = "text")]
    Table,
    /// JSON.
    Json,
    /// YAML.
    Yaml,
}

impl Format {
    /// Prints `data`, or for people the text that `text` gives.
    pub fn print(self, data: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        match self {
            Self::Table => print(text()),
            Self::Json => print_raw(&(escape_c1(serde_json::to_string_pretty(data)?) + "\n")),
            Self::Yaml => print_raw(&serde_saphyr::to_string(data)?),
        }
    }
}

/// JSON lets the second block of control characters through, and some terminals obey it.
fn escape_c1(json: String) -> String {
    let is_c1 = |c: char| ('\u{7f}'..='\u{9f}').contains(&c);
    if !json.contains(is_c1) {
        return json;
    }
    json.chars().map(|c| if is_c1(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}

/// Prints styled text on standard output, without colour unless that is a terminal which wants it.
pub fn print(text: impl Display) -> Result<()> {
    let mut adapted = anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&io::stdout()));
    write!(adapted, "{text}")?;
    write_out(&adapted.into_inner())
}

/// Prints `text` on standard output exactly as it is.
pub fn print_raw(text: &str) -> Result<()> {
    write_out(text.as_bytes())
}

fn write_out(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => CLOSED.store(true, Ordering::Relaxed),
        written => written.context("cannot write to standard output")?,
    }
    Ok(())
}

/// Whether the reader of standard output has gone away.
pub fn is_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

/// Writes a line on standard error.
pub fn note(line: impl Display) {
    write_err(&format!("{line}\n"));
}

/// `text` without its colours, unless standard error wants them.
pub fn for_stderr(text: &str) -> String {
    match anstream::AutoStream::choice(&io::stderr()) {
        anstream::ColorChoice::Never => anstream::adapter::strip_str(text).to_string(),
        _ => text.to_owned(),
    }
}

/// Writes a warning on standard error.
pub fn warn(text: impl Display) {
    note(format_args!("{} {}", paint(WARN, "warning:"), harmless(&text.to_string())));
}

/// Writes on standard error, above the progress bars. There is nowhere left to report a failure of that.
fn write_err(text: &str) {
    let _ = BARS.suspend(|| anstream::stderr().write_all(text.as_bytes()));
}

/// Takes one log entry in each write. An entry may quote a cloud or a cluster.
struct Logs;

impl Write for Logs {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        note(harmless(String::from_utf8_lossy(entry).trim_end()));
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends Fleetward's logs of `level` and above to standard error, unless `FLEETWARD_LOG` says otherwise.
pub fn start_logging(level: LevelFilter) {
    let filter = EnvFilter::try_from_env("FLEETWARD_LOG").unwrap_or_else(|_| format!("fleetward={level}").into());
    tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_ansi(false).with_writer(|| Logs).init();
}

/// An error unless `yes` is given or a person can be asked.
pub fn can_confirm(yes: bool) -> Result<()> {
    if !yes && !io::stdin().is_terminal() {
        bail!("there is no terminal to confirm on, so nothing was changed; pass --yes to go ahead");
    }
    Ok(())
}

/// Asks `question` on the terminal, unless `yes` answers it. An error if the answer is no, or nobody can be asked.
pub async fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    can_confirm(yes)?;
    write_err(&format!("{} [y/N] ", paint(BOLD, question)));
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
    match answer.unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("not confirmed, so nothing was changed"),
    }
}
