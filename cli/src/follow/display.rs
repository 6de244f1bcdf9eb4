//! Progress on standard error: a live block on a terminal, and a line for each change elsewhere.

use std::fmt::Write;
use std::time::Duration;

use fleetward_shared::model::Phase;
use fleetward_shared::progress::{Outlook, Standing};
use indicatif::{ProgressBar, ProgressStyle};

use super::Goal;
use crate::output::{self, BARS, GOOD, harmless, paint, phase_style};

/// How many unsettled resources the live block names.
const LIVE_LINES: usize = 8;

/// Above this many resources, a terminal is told only of those that do not end well.
const MAX_TOLD: usize = 100;

pub(super) struct Display {
    /// None unless standard error is a terminal.
    bar: Option<ProgressBar>,
    few: bool,
    goal: Goal,
    /// Lines not yet written.
    news: String,
}

impl Display {
    pub fn new(total: usize, goal: Goal) -> Self {
        let template = "{spinner:.cyan} {bar:24.cyan/dim} {pos}/{len} settled  {elapsed:.dim}{msg}";
        let bar = (!BARS.is_hidden()).then(|| {
            let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("━╸─");
            let bar = BARS.add(ProgressBar::new(total as u64).with_style(style));
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        Self { bar, few: total <= MAX_TOLD, goal, news: String::new() }
    }

    /// Takes note of a change of phase or message.
    pub fn tell(&mut self, standing: &Standing) {
        let Standing { id, phase, message, outlook, .. } = standing;
        let told = match (outlook, &self.bar) {
            (Outlook::Settled, Some(_)) if !self.few && matches!(phase, None | Some(Phase::Ready)) => return,
            (Outlook::Settled, _) => message,
            (Outlook::Busy, None) if !message.is_empty() && message != "waiting for a worker" => message,
            // The summary gives the cause.
            (Outlook::NeedsPerson, None) if matches!(phase, Some(Phase::Blocked | Phase::Failed)) => "",
            _ => return,
        };
        let state = self.state(*phase, told);
        let _ = writeln!(self.news, "{id} {state}");
    }

    /// Writes what was told, and brings the live block up to date.
    pub fn show<'a>(&mut self, settled: usize, open: impl Iterator<Item = &'a Standing> + Clone) {
        if !self.news.is_empty() {
            output::note(std::mem::take(&mut self.news).trim_end());
        }
        if let Some(bar) = &self.bar {
            let is_pending = |standing: &&Standing| standing.phase == Some(Phase::Pending);
            let active_first = open.clone().filter(|standing| !is_pending(standing)).chain(open.filter(is_pending));
            let lines: String = active_first
                .take(LIVE_LINES)
                .map(|it| format!("\n  {} {}", it.id, self.state(it.phase, &it.message)))
                .collect();
            bar.set_position(settled as u64);
            bar.set_message(output::for_stderr(&lines));
        }
    }

    /// Takes the live block off the screen.
    pub fn clear(&self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }

    /// `Phase: message`.
    pub fn state(&self, phase: Option<Phase>, message: &str) -> String {
        match phase {
            None if self.goal == Goal::Forgotten => paint(GOOD, "Forgotten"),
            None => paint(GOOD, "Deleted"),
            Some(phase) if message.is_empty() => paint(phase_style(phase), phase),
            Some(phase) => format!("{}: {}", paint(phase_style(phase), phase), harmless(message)),
        }
    }
}
