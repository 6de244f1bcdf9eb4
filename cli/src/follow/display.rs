//! Progress on standard error: a live block on a terminal, and a line for each change elsewhere.

use std::fmt::Write;
use std::time::Duration;

use fleetward_shared::model::Phase;
use fleetward_shared::progress::{Outlook, Standing};
use indicatif::{ProgressBar, ProgressStyle};

use crate::output::{self, BARS, GOOD, harmless, paint, phase_style};

/// How many unsettled resources the live block names.
const LIVE_LINES: usize = 8;

/// Above this many resources, a terminal is told only of those that do not end well.
const MAX_TOLD: usize = 100;

pub(super) struct Display {
    /// None unless standard error is a terminal.
    bar: Option<ProgressBar>,
    few: bool,
    /// Lines not yet written.
    news: String,
}

impl Display {
    pub fn new(total: usize) -> Self {
        let template = "{spinner:.cyan} {bar:24.cyan/dim} {pos}/{len} settled  {elapsed:.dim}{msg}";
        let bar = (!BARS.is_hidden()).then(|| {
            let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("━╸─");
            let bar = BARS.add(ProgressBar::new(total as u64).with_style(style));
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        Self { bar, few: total <= MAX_TOLD, news: String::new() }
    }

    /// Takes note of a change of phase or message.
    pub fn tell(&mut self, standing: &Standing) {
        let worth_a_line = match (&standing.outlook, &self.bar) {
            (Outlook::Settled, Some(_)) => self.few || !matches!(standing.phase, None | Some(Phase::Ready)),
            (_, Some(_)) => false,
            (Outlook::Busy, None) => !standing.message.is_empty() && standing.message != "waiting for a worker",
            (_, None) => true,
        };
        if worth_a_line {
            let _ = writeln!(self.news, "{}", line(standing));
        }
    }

    /// Writes what was told, and brings the live block up to date.
    pub fn show<'a>(&mut self, settled: usize, open: impl Iterator<Item = &'a Standing> + Clone) {
        if !self.news.is_empty() {
            output::note(std::mem::take(&mut self.news).trim_end());
        }
        if let Some(bar) = &self.bar {
            let is_pending = |standing: &&Standing| standing.phase == Some(Phase::Pending);
            let active_first = open.clone().filter(|standing| !is_pending(standing)).chain(open.filter(is_pending));
            let lines: String =
                active_first.take(LIVE_LINES).map(|standing| format!("\n  {}", line(standing))).collect();
            bar.set_position(settled as u64);
            bar.set_message(output::for_stderr(&lines));
        }
    }

    /// Takes the live block off the screen.
    pub fn clear(&self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// `Kind/name Phase: message`.
pub(super) fn line(standing: &Standing) -> String {
    let phase = standing.phase.map_or_else(|| paint(GOOD, "Deleted"), |phase| paint(phase_style(phase), phase));
    match standing.message.as_str() {
        message if message.is_empty() || standing.phase.is_none() => format!("{} {phase}", standing.id),
        message => format!("{} {phase}: {}", standing.id, harmless(message)),
    }
}
