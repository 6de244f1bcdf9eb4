//! The table of resources, in which each shoot of a seed or garden has a row of its own.

use std::borrow::Cow;
use std::cmp::Reverse;

use fleetward_shared::health::{ShootVerdict, Verdict};
use fleetward_shared::model::{Health, Kind, Phase};
use jiff::Timestamp;
use maud::{Markup, html};

use super::frame::{badge, chips, link};
use super::strip::strip;
use crate::output::harmless;
use crate::view::{self, View};

/// A browser grows slow with more, and the worst come first.
const MAX_ROWS: usize = 2000;

/// A resource, or one of its shoots.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub view: &'a View,
    pub shoot: Option<&'a ShootVerdict>,
}

impl<'a> Row<'a> {
    /// The rows of `views`, worst first.
    pub fn all(views: &'a [View]) -> Vec<Self> {
        let of = |view: &'a View| {
            [None].into_iter().chain(view.shoots.iter().map(Some)).map(move |shoot| Self { view, shoot })
        };
        let mut rows: Vec<_> = views.iter().flat_map(of).collect();
        rows.sort_by_key(|row| {
            Reverse((view::severity(row.phase().unwrap_or(Phase::Ready), row.health()), row.verdict().is_some()))
        });
        rows
    }

    pub fn name(&self) -> &'a str {
        self.shoot.map_or(&*self.view.record.id.name, |shoot| &shoot.name)
    }

    /// What it is: its kind, or whose shoot.
    pub fn sort(&self) -> String {
        let id = &self.view.record.id;
        if self.shoot.is_some() { format!("in {id}") } else { id.kind.to_string() }
    }

    pub fn verdict(&self) -> Option<&'a Verdict> {
        self.shoot.map_or(self.view.verdict.as_ref(), |shoot| Some(&shoot.verdict))
    }

    pub fn health(&self) -> Option<Health> {
        self.verdict().map(|verdict| verdict.health)
    }

    pub fn phase(&self) -> Option<Phase> {
        self.shoot.is_none().then_some(self.view.phase)
    }

    pub fn message(&self) -> Cow<'a, str> {
        self.shoot.map_or(Cow::Borrowed(&*self.view.message), |shoot| view::remarks(shoot).into())
    }

    pub fn needs_attention(&self) -> bool {
        matches!(self.phase(), Some(Phase::Failed | Phase::Blocked | Phase::Drifted))
    }

    /// Whether its verdict counts as that of one cluster. An `OceanCluster` only borrows one, and a seed sums many.
    pub fn is_cluster(&self) -> bool {
        self.shoot.is_some() || (Kind::HEALTH.contains(&self.view.record.id.kind) && self.view.shoots.is_empty())
    }
}

pub(super) fn table(rows: &[Row<'_>], now: Timestamp) -> Markup {
    html! {
        div .scrolls { table .resources {
            thead { tr { th { "Name" } th { "Health" } th { "Last 24 hours" } th { "Phase" } th { "Message" } } }
            tbody {
                @for row in rows.iter().take(MAX_ROWS) {
                    @let record = &row.view.record;
                    tr {
                        td {
                            a href=(link(&record.id, row.shoot.map(|shoot| &*shoot.name))) { (harmless(row.name())) }
                            small { (row.sort()) @if row.shoot.is_none() { (chips(&record.labels)) } }
                        }
                        td { @if let Some(health) = row.health() { (badge(health)) } }
                        td { @if let Some(verdict) = row.verdict() { (strip(&verdict.past, now)) } }
                        td { @if let Some(phase) = row.phase() { (badge(phase)) } }
                        td { p .message { (harmless(&row.message())) } }
                    }
                }
            }
        } }
        @if rows.len() > MAX_ROWS { p .empty { (rows.len() - MAX_ROWS) " more are not shown. Narrow the filter to see them." } }
    }
}
