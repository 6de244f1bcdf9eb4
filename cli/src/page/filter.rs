//! Which rows the visitor asked for.

use fleetward_shared::model::{Health, Kind};
use maud::{Markup, html};
use serde::Deserialize;
use strum::IntoEnumIterator;

use super::rows::Row;

/// Stands for the phases that wait for a person.
pub(super) const ATTENTION: &str = "Needs attention";

const PHASES: [&str; 9] =
    [ATTENTION, "Failed", "Blocked", "Drifted", "Working", "Pending", "Deleting", "Paused", "Ready"];

/// The query of the fleet page. What is empty lets everything through.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    /// Words that must all be found: `key=value` among the labels, any other in kind, name or message.
    q: String,
    kind: String,
    pub health: String,
    pub phase: String,
}

impl Filter {
    pub fn admits(&self, row: &Row<'_>) -> bool {
        let is = |wanted: &str, actual: Option<String>| {
            wanted.is_empty() || actual.is_some_and(|actual| actual.eq_ignore_ascii_case(wanted))
        };
        let record = &row.view.record;
        let mentions = |word: &str| match word.split_once('=') {
            Some((key, value)) if record.labels.get(key).is_some_and(|actual| actual == value) => true,
            _ => {
                format!("{} {} {}", record.id, row.name(), row.message()).to_lowercase().contains(&word.to_lowercase())
            }
        };
        is(&self.kind, Some(record.id.kind.to_string()))
            && is(&self.health, row.verdict().map(|verdict| verdict.health.to_string()))
            && (is(&self.phase, row.phase().map(|phase| phase.to_string()))
                || self.phase == ATTENTION && row.needs_attention())
            && self.q.split_whitespace().all(mentions)
    }

    pub fn form(&self) -> Markup {
        html! {
            form #filter action="/" role="search" {
                input type="search" name="q" value=(self.q) placeholder="Name, message or label=value" aria-label="Search" autocomplete="off";
                (choice("kind", &self.kind, Kind::ALL.iter().map(Kind::to_string)))
                (choice("health", &self.health, Health::iter().rev().map(|health| health.to_string())))
                (choice("phase", &self.phase, PHASES.into_iter().map(str::to_owned)))
                noscript { button { "Filter" } }
            }
        }
    }
}

fn choice(name: &str, chosen: &str, options: impl Iterator<Item = String>) -> Markup {
    html! {
        select name=(name) aria-label=(name) {
            option value="" { "Any " (name) }
            @for option in options { option selected[option.eq_ignore_ascii_case(chosen)] { (option) } }
        }
    }
}
