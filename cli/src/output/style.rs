//! How words, times and text from outside look on a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use fleetward_shared::model::{Health, Interval, Phase};
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// As it should be.
pub const GOOD: Style = AnsiColor::Green.on_default();
/// Wrong.
pub const BAD: Style = AnsiColor::Red.on_default().bold();
/// Worth a look.
pub const WARN: Style = AnsiColor::Yellow.on_default();
/// Under way.
pub const BUSY: Style = AnsiColor::Cyan.on_default();
/// An aside.
pub const DIM: Style = Style::new().dimmed();
/// A heading or a name.
pub const BOLD: Style = Style::new().bold();

/// `text` in `style`.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// The colour of a phase.
pub fn phase_style(phase: Phase) -> Style {
    match phase {
        Phase::Ready => GOOD,
        Phase::Pending | Phase::Working | Phase::Deleting => BUSY,
        Phase::Drifted | Phase::Paused => WARN,
        Phase::Blocked | Phase::Failed => BAD,
    }
}

/// The colour of a status word.
pub fn health_style(health: Health) -> Style {
    match health {
        Health::Healthy => GOOD,
        Health::Progressing => BUSY,
        Health::Unknown => WARN,
        Health::Unhealthy => BAD,
    }
}

/// `text` on one line, with whatever could steer a terminal or reorder a line spelt out as an escape.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// `1 change`, `2 changes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `most` of `items` with `separator` between them, and how many more there are.
pub fn some_of(items: &[impl Display], most: usize, separator: &str) -> String {
    let more = (items.len() > most).then(|| format!("and {} more", items.len() - most));
    items.iter().take(most).map(ToString::to_string).chain(more).collect::<Vec<_>>().join(separator)
}

/// A length of time in its largest unit or two: `42s`, `5m`, `3h20m`, `4d`.
pub fn roughly(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let unit = match seconds {
        0..120 => 1,
        120..172_800 => 60,
        _ => return format!("{}d", seconds / 86_400),
    };
    Interval(Duration::from_secs((seconds + unit / 2) / unit * unit)).to_string()
}

/// A moment on this machine's clock, with its zone.
pub fn local_time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_steer_the_terminal_or_forge_a_line() {
        assert_eq!(harmless("a\x1b[2Jb\r\nReady\u{9b}\u{202e}"), r"a\u{1b}[2Jb\r\nReady\u{9b}\u{202e}");
        assert_eq!(harmless("naïve \"日本\""), "naïve \"日本\"");
    }
}
