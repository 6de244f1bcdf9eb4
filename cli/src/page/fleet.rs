//! The front page: counts, rollouts, and every resource.

use fleetward_shared::model::{Health, Kind};
use fleetward_shared::{Context, Result};
use maud::{Markup, html};
use strum::IntoEnumIterator;

use super::filter::{ATTENTION, Filter};
use super::frame::Page;
use super::rollouts;
use super::rows::{self, Row};
use crate::output::counted;
use crate::view;

pub(super) async fn page(context: &Context, filter: &Filter) -> Result<Page> {
    let views = view::load(context, Kind::ALL).await?;
    let all = Row::all(&views);
    let shown: Vec<_> = all.iter().copied().filter(|row| filter.admits(row)).collect();
    let clusters = |health| all.iter().filter(|row| row.is_cluster() && row.health() == Some(health)).count();
    let attention = all.iter().filter(|row| row.needs_attention()).count();
    let body = html! {
        nav #counts data-live aria-label="Counts" {
            @for health in Health::iter().rev() {
                @let word = health.to_string();
                (tile(&word, clusters(health), &format!("Clusters {word}"), &format!("health={word}"), filter.health == word))
            }
            (tile("blocked", attention, "Resources need attention", &format!("phase={}", ATTENTION.replace(' ', "+")), filter.phase == ATTENTION))
        }
        div #rollouts data-live {
            @for policy in views.iter().filter(|view| view.record.id.kind == Kind::RolloutPolicy) {
                (rollouts::card(policy, &views))
            }
        }
        section .card {
            div .heading {
                h2 { "Resources" }
                span #shown .muted data-live {
                    @if shown.len() < all.len() { (shown.len()) " of " }
                    (counted(all.len(), "row")) ", worst first"
                }
                (filter.form())
            }
            div #resources data-live {
                @if all.is_empty() {
                    p .empty { "Nothing is declared yet. Begin with " code { "fleetward apply -f FILE" } "." }
                } @else if shown.is_empty() {
                    p .empty { "Nothing matches. " a href="/" { "Show everything" } }
                } @else {
                    (rows::table(&shown, context.clock.now()))
                }
            }
        }
    };
    let title = match clusters(Health::Unhealthy) {
        0 => "Fleet".to_owned(),
        count => format!("{count} unhealthy"),
    };
    Ok(Page { title, body })
}

/// A count that filters the table by `query`, or if it is `chosen` already, lifts the filter.
fn tile(colour: &str, count: usize, caption: &str, query: &str, chosen: bool) -> Markup {
    html! {
        a .tile .card .(colour) .zero[count == 0] aria-current=[chosen.then_some("true")] href={ "/" @if !chosen { "?" (query) } } {
            strong { (count) }
            span { (caption) }
        }
    }
}
