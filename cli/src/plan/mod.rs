//! A review of manifests, and the forms in which it is shown.

mod markdown;
mod text;

use std::sync::Arc;

use anyhow::Result;
use fleetward_shared::Context;
use fleetward_shared::admission::{self, Change, ChangeAction, Review, RolloutPreview, StagePreview};
use fleetward_shared::model::Name;
use serde_json::{Value, json};

use crate::manifests::Input;
use crate::output::{self, counted, local_time};
pub use markdown::markdown;
pub use text::text;

/// How many clusters of one stage are named.
const MAX_NAMED: usize = 20;

/// Compares `input` with the state and the clouds, writing nothing. Warnings go to standard error.
pub async fn review(context: &Arc<Context>, input: Input) -> Result<Review> {
    let review = admission::review(context, input.manifests).await?;
    if !review.faults.is_empty() {
        return Err(input.sources.locate(&review.faults).into());
    }
    review.warnings.iter().for_each(|(id, warning)| output::warn(format_args!("{id}: {warning}")));
    Ok(review)
}

/// The plan as `-o json` and `-o yaml` give it.
pub fn data(review: &Review) -> Value {
    let change = |Change { id, action, fields, rolls, note }: &Change| {
        let fields: Vec<_> = fields.iter().map(|it| json!({"path": it.path, "from": it.from, "to": it.to})).collect();
        let mut change = json!({"kind": id.kind, "name": id.name, "action": action, "fields": fields, "rolls": rolls});
        note.iter().for_each(|note| change["note"] = note.as_str().into());
        change
    };
    let stage = |StagePreview { number, clusters, max_concurrent, soak, unguarded }: &StagePreview| json!({"number": number, "clusters": clusters, "maxConcurrent": max_concurrent, "soak": soak, "unguarded": unguarded});
    let rollout = |RolloutPreview { policy, stages, opens }: &RolloutPreview| json!({"policy": policy, "stages": stages.iter().map(stage).collect::<Vec<_>>(), "opens": opens});
    let mut plan = json!({});
    plan["changes"] = review.changes.iter().map(change).collect();
    if !review.rollouts.is_empty() {
        plan["rollouts"] = review.rollouts.iter().map(rollout).collect();
    }
    plan
}

/// The sign and the words for what is done to a resource.
fn wording(action: ChangeAction) -> (char, &'static str) {
    match action {
        ChangeAction::Create => ('+', "to create"),
        ChangeAction::Adopt => ('+', "to adopt"),
        ChangeAction::Update => ('~', "to update"),
        ChangeAction::Drifted => ('!', "drifted"),
        ChangeAction::Blocked => ('!', "blocked"),
        ChangeAction::Failed => ('!', "failed"),
    }
}

/// `2 to create, 1 to update, 5 unchanged; 1 cluster will roll.`
fn summary(review: &Review) -> String {
    if review.changes.is_empty() {
        return format!("No changes: {} as declared.", counted(review.ids.len(), "resource"));
    }
    use ChangeAction::*;
    let count = |action| review.changes.iter().filter(|change| change.action == action).count();
    let counts = [Create, Adopt, Update, Drifted, Blocked, Failed].map(|action| (count(action), wording(action).1));
    let unchanged = (review.ids.len().saturating_sub(review.changes.len()), "unchanged");
    let parts = counts.into_iter().chain([unchanged]).filter(|(count, _)| *count > 0);
    let parts: Vec<_> = parts.map(|(count, words)| format!("{count} {words}")).collect();
    match review.changes.iter().filter(|change| change.rolls).count() {
        0 => format!("Plan: {}.", parts.join(", ")),
        rolls => format!("Plan: {}; {} will roll.", parts.join(", "), counted(rolls, "cluster")),
    }
}

/// A line for each stage, and one for a closed window.
fn rollout_lines(rollout: &RolloutPreview) -> Vec<String> {
    let stage = |StagePreview { number, clusters, max_concurrent, soak, unguarded }: &StagePreview| {
        let soak = match soak {
            Some(soak) if unguarded.is_empty() => format!(", then a soak of {soak}"),
            Some(soak) => format!(", then a soak of {soak} (a plain wait for {}: no healthRef)", names(unguarded)),
            None => String::new(),
        };
        format!("stage {number}: {}; {max_concurrent} at a time{soak}", names(clusters))
    };
    let window = rollout.opens.map(|opens| format!("no roll starts before the next window, at {}", local_time(opens)));
    rollout.stages.iter().map(stage).chain(window).collect()
}

fn names(clusters: &[Name]) -> String {
    output::some_of(clusters, MAX_NAMED, ", ")
}

/// A field's value on one line.
fn shown(value: &Value) -> String {
    if value.is_null() { "(none)".to_owned() } else { output::harmless(&value.to_string()).into_owned() }
}
