//! The page of one resource, or of one shoot.

use fleetward_shared::clock::between;
use fleetward_shared::events::{self, Event, Reason};
use fleetward_shared::model::{Condition, Kind, Phase, ResourceId, Spec};
use fleetward_shared::{Context, Error, Result, records};
use jiff::Timestamp;
use maud::{Markup, html};

use super::frame::{Page, badge};
use super::rollouts;
use super::rows::{self, Row};
use super::strip::strip;
use crate::output::{harmless, local_time, roughly};
use crate::view::{self, View};

const MAX_EVENTS: usize = 100;
const MAX_DRIFTS: usize = 5;

pub(super) async fn page(context: &Context, id: &ResourceId, shoot: Option<&str>) -> Result<Page> {
    let record = records::get(context, id).await?.ok_or_else(|| Error::NotFound(id.clone()))?.value;
    let views = view::of(context, vec![record]).await?;
    let (rows, view) = (Row::all(&views), &views[0]);
    let row = rows.iter().find(|row| row.shoot.map(|shoot| &*shoot.name) == shoot);
    let row = row.ok_or_else(|| Error::Refused(format!("{id} has no such shoot")))?;
    let mut history = events::history(context, Some(id)).await?;
    history.retain(|event| shoot.is_none() || event.subject.as_deref() == shoot);
    history.reverse();

    let now = context.clock.now();
    let conditions: Vec<_> =
        row.shoot.map_or_else(|| view.conditions().collect(), |shoot| shoot.verdict.conditions.iter().collect());
    let shoots: Vec<_> = rows.iter().copied().filter(|row| shoot.is_none() && row.shoot.is_some()).collect();
    let rollout = rollout(context, view).await?;
    let body = html! {
        div #status data-live {
            (headline(row, now))
            (rollout)
            @if !conditions.is_empty() { (card("Conditions", condition_table(&conditions, now))) }
            @if !shoots.is_empty() { (card("Shoots", rows::table(&shoots, now))) }
            @if view.record.spec.cloud().is_some() { (card("Drift", drift(view, &history))) }
        }
        @if shoot.is_none() {
            div .pair {
                div #facts data-live { (card("Details", facts(view, now))) }
                div #spec data-live {
                    (card("Spec", spec(&view.record.spec)))
                    @if let Some(released) = &view.record.released {
                        (card("Spec in force until its turn in the rollout", spec(released)))
                    }
                }
            }
        }
        div #history data-live { (card("History", event_table(history.iter().take(MAX_EVENTS)))) }
    };
    Ok(Page { title: harmless(row.name()).into_owned(), body })
}

fn card(title: &str, content: Markup) -> Markup {
    html! { section .card { div .heading { h2 { (title) } } (content) } }
}

fn headline(row: &Row<'_>, now: Timestamp) -> Markup {
    html! {
        section .card .headline {
            p .muted { a href="/" { "Fleet" } " / " (row.sort()) }
            h1 {
                (harmless(row.name()))
                @if let Some(health) = row.health() { (badge(health)) }
                @if let Some(phase) = row.phase() { (badge(phase)) }
            }
            p { (harmless(&row.message())) }
            @if let Some(verdict) = row.verdict() {
                (strip(&verdict.past, now))
                p .axis .muted { span { "24 hours ago" } span { "12 hours ago" } span { "now" } }
            }
        }
    }
}

/// The rollout that `view` is, or is taking part in.
async fn rollout(context: &Context, view: &View) -> Result<Markup> {
    let Some(name) = view.policy() else { return Ok(html! {}) };
    let views = view::load(context, &[Kind::OceanCluster, Kind::RolloutPolicy]).await?;
    let id = ResourceId { kind: Kind::RolloutPolicy, name: name.clone() };
    Ok(
        html! { @if let Some(policy) = views.iter().find(|view| view.record.id == id) { (rollouts::card(policy, &views)) } },
    )
}

fn condition_table(conditions: &[&Condition], now: Timestamp) -> Markup {
    html! {
        div .scrolls { table {
            thead { tr { th { "Type" } th { "Status" } th { "For" } th { "Reason" } th { "Message" } } }
            @for condition in conditions {
                tr {
                    td { (harmless(&condition.r#type)) }
                    td { (badge(condition.status)) }
                    td .muted { (roughly(between(condition.last_transition_time, now))) }
                    td { (harmless(&condition.reason)) }
                    td .text { (harmless(&condition.message)) @for code in &condition.codes { span .chip { (harmless(code)) } } }
                }
            }
        } }
    }
}

fn drift(view: &View, history: &[Event]) -> Markup {
    let mut found = history.iter().filter(|event| event.reason == Reason::Drift).take(MAX_DRIFTS).peekable();
    html! {
        @if view.phase == Phase::Drifted { p .note { (badge("Drifted")) " " (harmless(&view.message)) } }
        @if found.peek().is_some() { (event_table(found)) }
        @else if view.phase != Phase::Drifted { p .note .muted { "None was found in the last 30 days." } }
    }
}

fn facts(view: &View, now: Timestamp) -> Markup {
    let rolls = view.rolls().into_iter().map(|(name, text)| (format!("{name} roll"), text));
    html! { dl { @for (name, text) in rolls.chain(view.facts(now)) { dt { (harmless(&name)) } dd { (harmless(&text)) } } } }
}

fn spec(spec: &Spec) -> Markup {
    let yaml = serde_saphyr::to_string(&spec.to_value()).unwrap_or_else(|cause| cause.to_string());
    html! { pre { @for line in yaml.lines() { (harmless(line)) "\n" } } }
}

fn event_table<'a>(events: impl Iterator<Item = &'a Event>) -> Markup {
    html! {
        div .scrolls { table {
            @for event in events {
                tr {
                    td .muted { (local_time(event.at)) }
                    td { @if let Some(health) = event.health { (badge(health)) } @else { (badge(event.reason)) } }
                    td .text {
                        @if let Some(subject) = &event.subject { (harmless(subject)) ": " }
                        (harmless(&event.message))
                    }
                    td { code .muted title="The id of the change" { (event.change) } }
                }
            }
        } }
    }
}
