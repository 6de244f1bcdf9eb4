//! What a digest says, to a person and to a program.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_shared::events::{Event, Reason};
use fleetward_shared::model::Health;
use serde_json::{Value, json};

use super::digest::Digest;

/// A message for people lists this many events, each with this many characters.
const MAX_LINES: usize = 15;
const MAX_LINE_CHARS: usize = 300;

/// The sorts of news, gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    Halted,
    Unhealthy,
    Failure,
    Unknown,
    Drift,
    RollEnded,
    RollStarted,
    Progressing,
    Healthy,
    Other,
}

impl News {
    fn of(event: &Event) -> Self {
        match (event.reason, event.health) {
            (Reason::RolloutHalted, _) => Self::Halted,
            (Reason::Failure, _) => Self::Failure,
            (Reason::Drift, _) => Self::Drift,
            (Reason::RollEnded, _) => Self::RollEnded,
            (Reason::RollStarted, _) => Self::RollStarted,
            (_, Some(Health::Unhealthy)) => Self::Unhealthy,
            (_, Some(Health::Unknown)) => Self::Unknown,
            (_, Some(Health::Progressing)) => Self::Progressing,
            (_, Some(Health::Healthy)) => Self::Healthy,
            (_, None) => Self::Other,
        }
    }

    /// What is counted, and what is said of it.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Halted => ("rollout", "halted"),
            Self::Unhealthy => ("cluster", "unhealthy"),
            Self::Failure => ("resource", "failing"),
            Self::Unknown => ("cluster", "unknown"),
            Self::Drift => ("resource", "drifted"),
            Self::RollEnded => ("roll", "ended"),
            Self::RollStarted => ("roll", "started"),
            Self::Progressing => ("cluster", "progressing"),
            Self::Healthy => ("cluster", "healthy"),
            Self::Other => ("resource", "changed"),
        }
    }
}

/// Such as `1 rollout halted, 100 clusters unhealthy`. A cluster counts once, under its latest status word.
fn summary(events: &[Event]) -> String {
    let latest = events.iter().map(|event| ((&event.resource, &event.subject, event.reason), News::of(event)));
    let mut counts = BTreeMap::<News, usize>::new();
    for news in latest.collect::<BTreeMap<_, _>>().into_values() {
        *counts.entry(news).or_default() += 1;
    }
    let part = |(news, count): (News, usize)| {
        let (noun, verb) = news.words();
        format!("{count} {noun}{} {verb}", if count == 1 { "" } else { "s" })
    };
    counts.into_iter().map(part).collect::<Vec<_>>().join(", ")
}

/// The body of a Standard Webhooks message.
pub(super) fn standard(digest: &Digest) -> Value {
    json!({
        "type": "fleetward.events",
        "timestamp": digest.created,
        "data": {"summary": summary(&digest.events), "events": digest.events},
    })
}

/// The body of a Slack message: the gravest events, in the order in which they happened.
pub(super) fn slack(Digest { id, events, .. }: &Digest) -> Value {
    let by_gravity: BTreeSet<_> = events.iter().enumerate().map(|(place, event)| (News::of(event), place)).collect();
    let shown: BTreeSet<_> = by_gravity.into_iter().take(MAX_LINES).map(|(_, place)| place).collect();
    let mut lines = vec![format!("Fleetward: {}", summary(events))];
    lines.extend(shown.iter().map(|place| line(&events[*place])));
    if events.len() > shown.len() {
        lines.push(format!("… and {} more; `fleetward events` lists them all", events.len() - shown.len()));
    }
    lines.push(format!("({id})"));
    json!({"text": lines.join("\n"), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

fn line(event: &Event) -> String {
    let subject = event.subject.as_ref().map(|subject| format!(" {subject}")).unwrap_or_default();
    let text = format!("{}{subject}: {}", event.resource, event.message);
    format!("• {} {}", event.at.strftime("%H:%M:%SZ"), escape(&text))
}

/// Text from a cluster or a cloud as one line that can neither link nor call for anyone's attention.
fn escape(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    let mut line = words.join(" ");
    if let Some((cut, _)) = line.char_indices().nth(MAX_LINE_CHARS) {
        line.replace_range(cut.., "…");
    }
    // Slack needs only the first three. Other receivers of its format act on a bare @channel, and on Markdown links.
    let escaped = line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped.replace(" @", " @\u{200b}").replace("](", "]\u{200b}(")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_link_mention_or_forge_a_line() {
        assert_eq!(
            escape("<!channel> & <https://x|y>\n• forged @here [a](b) me@example.com"),
            "&lt;!channel&gt; &amp; &lt;https://x|y&gt; • forged @\u{200b}here [a]\u{200b}(b) me@example.com"
        );
        assert_eq!(escape(&"é".repeat(400)), "é".repeat(300) + "…");
    }
}
