//! A rollout, stage by stage.

use fleetward_roll::rollout::{MemberLine, MemberState, StageBoard, board};
use fleetward_shared::model::{Kind, Record, ResourceId, Spec};
use maud::{Markup, html};

use super::frame::{badge, chips, link};
use crate::output::{counted, harmless, roughly};
use crate::view::View;

/// How many clusters of a stage are named. Those that are changing or have failed come first.
const MAX_NAMED: usize = 24;

/// The rollout of `policy` over the clusters among `views`.
pub(super) fn card(policy: &View, views: &[View]) -> Markup {
    let Spec::RolloutPolicy(spec) = &policy.record.spec else { return html! {} };
    let mut clusters: Vec<_> =
        views.iter().map(|view| &view.record).filter(|record| record.id.kind == Kind::OceanCluster).collect();
    clusters.sort_by_key(|record| &record.id);
    let stages = board(&policy.record, &clusters);
    let halt = policy.record.status.rollout.halt.as_ref();
    let under_way = stages.iter().flat_map(|stage| &stage.members).any(|member| member.state != MemberState::Idle);
    html! {
        section .card .rollout {
            div .heading {
                h2 { "Rollout " a href=(link(&policy.record.id, None)) { (policy.record.id.name) } }
                (badge(if halt.is_some() { "Halted" } else if under_way { "Rolling" } else { "Idle" }))
                span .muted {
                    @if let Some(halt) = halt { "At " (halt.cluster) ": " (harmless(&halt.reason)) }
                    @else if under_way { (harmless(&policy.message)) }
                }
            }
            ol .stages {
                @for (stage, declared) in stages.iter().zip(&spec.stages) {
                    li { h3 { "Stage " (stage.number) (chips(&declared.selector)) } (progress(stage, &clusters)) }
                }
            }
        }
    }
}

fn progress(stage: &StageBoard, clusters: &[&Record]) -> Markup {
    let percent = |member: &MemberLine| match member.state {
        MemberState::Done => 100,
        MemberState::Idle | MemberState::Waiting => 0,
        MemberState::Changing | MemberState::Failed => {
            let record =
                clusters.binary_search_by_key(&&member.name, |record| &record.id.name).map(|place| clusters[place]);
            record.ok().and_then(|record| record.status.roll.running.as_ref()).map_or(0, |roll| roll.progress.percent)
        }
    };
    let count = |state| stage.members.iter().filter(|member| member.state == state).count();
    let taking_part = stage.members.len() - count(MemberState::Idle);
    let mut members: Vec<_> = stage.members.iter().collect();
    members.sort_by_key(|member| look(member.state));
    html! {
        progress .failed[count(MemberState::Failed) > 0] .done[count(MemberState::Done) == taking_part]
            max=(taking_part.max(1) * 100) value=(members.iter().map(|member| percent(member)).sum::<u32>()) {}
        p .muted {
            @if taking_part == 0 { (counted(members.len(), "cluster")) }
            @else { (count(MemberState::Done)) " of " (taking_part) " done" }
            @if let Some(soak) = stage.soak {
                @if let Some(soaked) = stage.soaked { " · soaked " (roughly(soaked.into())) " of " (soak) }
                @else { " · soak " (soak) }
            }
        }
        div .members {
            @for member in members.iter().take(MAX_NAMED) {
                @let (_, word) = look(member.state);
                @let id = ResourceId { kind: Kind::OceanCluster, name: member.name.clone() };
                a .badge .(word) href=(link(&id, None)) title={ (word) " " (harmless(&member.message)) } {
                    (member.name)
                    @if member.state == MemberState::Changing { " " (percent(member)) "%" }
                    @else if member.state == MemberState::Failed { " failed" }
                }
            }
            @if members.len() > MAX_NAMED { span .muted { "and " (members.len() - MAX_NAMED) " more" } }
        }
    }
}

/// The place of a state in the list, and its word.
fn look(state: MemberState) -> (u8, &'static str) {
    match state {
        MemberState::Failed => (0, "failed"),
        MemberState::Changing => (1, "changing"),
        MemberState::Waiting => (2, "waiting"),
        MemberState::Done => (3, "done"),
        MemberState::Idle => (4, "idle"),
    }
}
