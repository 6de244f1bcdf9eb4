//! `fleetward describe`.

use std::fmt::Display;

use anyhow::Result;
use fleetward_roll::rollout::{MemberState, board};
use fleetward_shared::clock::between;
use fleetward_shared::health::ShootVerdict;
use fleetward_shared::model::{Condition, ConditionStatus, Kind, Spec};
use fleetward_shared::{Context, events, records};
use jiff::Timestamp;

use crate::exit::Exit;
use crate::output::{
    self, BAD, BOLD, BUSY, DIM, GOOD, Table, WARN, harmless, health_style, paint, phase_style, roughly,
};
use crate::selection::Selection;
use crate::state::State;
use crate::view::{self, View};

const RECENT_EVENTS: usize = 10;

/// Show resources in detail: conditions, rolls, who waits for what, and recent events
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward describe OceanCluster/web
  fleetward describe RolloutPolicy/rings")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let context = state.open_to_show().await?;
    let views = view::of(&context, args.selection.some_records(&context).await?).await?;
    for (place, view) in views.iter().enumerate().take_while(|_| !output::is_closed()) {
        output::print(format_args!("{}{}", if place > 0 { "\n" } else { "" }, describe(&context, view).await?))?;
    }
    Ok(Exit::Success)
}

async fn describe(context: &Context, view: &View) -> Result<String> {
    let (record, now) = (&view.record, context.clock.now());
    let history = events::history(context, Some(&record.id)).await?;
    let mut recent = Table::bare();
    for event in &history[history.len().saturating_sub(RECENT_EVENTS)..] {
        recent.row(super::events::cells(event));
    }
    let sections = [
        section(&record.id, facts(view, now)),
        section("Spec", spec(&record.spec)?),
        section(
            "Spec in force until its turn in the rollout",
            record.released.as_ref().map_or(Ok(String::new()), spec)?,
        ),
        section("Conditions", conditions(view.conditions(), now)),
        section("Shoots", shoots(view, now)),
        section("Rolls", with_lines(Table::bare(), view.rolls())),
        section("Rollout", rollout(context, view).await?),
        section("Recent events", recent),
    ];
    Ok(sections.concat())
}

/// `body` indented under `title`; nothing if it is empty.
fn section(title: impl Display, body: impl Display) -> String {
    let body = indented(body);
    if body.is_empty() { body } else { format!("{}\n{body}", paint(BOLD, title)) }
}

fn indented(body: impl Display) -> String {
    body.to_string().lines().map(|line| format!("  {line}\n")).collect()
}

fn facts(view: &View, now: Timestamp) -> Table<2> {
    let mut table = Table::bare();
    table.row([paint(DIM, "Phase"), paint(phase_style(view.phase), view.phase)]);
    if let Some(health) = view.health() {
        table.row([paint(DIM, "Health"), paint(health_style(health), health)]);
    }
    let message = Some(("Message".to_owned(), view.message.clone())).filter(|_| !view.message.is_empty());
    with_lines(table, message.into_iter().chain(view.facts(now)))
}

fn with_lines(mut table: Table<2>, lines: impl IntoIterator<Item = (String, String)>) -> Table<2> {
    for (name, text) in lines {
        table.row([paint(DIM, name), harmless(&text).into_owned()]);
    }
    table
}

fn spec(spec: &Spec) -> Result<String> {
    Ok(serde_saphyr::to_string(&spec.to_value())?.lines().map(|line| format!("{}\n", harmless(line))).collect())
}

fn conditions<'a>(conditions: impl Iterator<Item = &'a Condition>, now: Timestamp) -> Table<5> {
    let mut table = Table::bare();
    for Condition { r#type, status, reason, message, last_transition_time, codes, .. } in conditions {
        let style = match status {
            ConditionStatus::True => GOOD,
            ConditionStatus::Progressing => BUSY,
            ConditionStatus::Unknown => WARN,
            ConditionStatus::False => BAD,
        };
        let message = if codes.is_empty() { message.clone() } else { format!("{message} [{}]", codes.join(", ")) };
        let [name, reason, message] = [r#type, reason, &message].map(|text| harmless(text).into_owned());
        let age = format!("for {}", roughly(between(*last_transition_time, now)));
        table.row([name, paint(style, status), paint(DIM, age), reason, message]);
    }
    table
}

fn shoots(view: &View, now: Timestamp) -> String {
    let shoot = |shoot: &ShootVerdict| {
        let health = paint(health_style(shoot.verdict.health), shoot.verdict.health);
        let line = format!("{}  {health}  {}", harmless(&shoot.name), harmless(&view::remarks(shoot)));
        format!("{}\n{}", line.trim_end(), indented(conditions(shoot.verdict.conditions.iter(), now)))
    };
    view.shoots.iter().map(shoot).collect()
}

/// The stages of the policy that `view` is, or is taking part in.
async fn rollout(context: &Context, view: &View) -> Result<String> {
    let Some(name) = view.policy() else { return Ok(String::new()) };
    let stored = records::list(context, &[Kind::OceanCluster, Kind::RolloutPolicy]).await?;
    let (clusters, policies): (Vec<_>, Vec<_>) =
        stored.iter().map(|stored| &stored.value).partition(|record| record.id.kind == Kind::OceanCluster);
    let Some(policy) = policies.into_iter().find(|policy| policy.id.name == *name) else { return Ok(String::new()) };

    let mut text = String::new();
    if let Some(halt) = &policy.status.rollout.halt {
        text += &format!("{} by {}: {}\n", paint(BAD, "Halted"), halt.cluster, harmless(&halt.reason));
    }
    for stage in board(policy, &clusters) {
        let mut members = Table::bare();
        for member in &stage.members {
            let state = match member.state {
                MemberState::Idle => paint(DIM, "idle"),
                MemberState::Waiting => paint(WARN, "waiting"),
                MemberState::Changing => paint(BUSY, "changing"),
                MemberState::Done => paint(GOOD, "done"),
                MemberState::Failed => paint(BAD, "failed"),
            };
            members.row([member.name.to_string(), state, harmless(&member.message).into_owned()]);
        }
        let soak =
            stage.soak.map(|soak| format!(", soaked {} of {soak}", roughly(stage.soaked.unwrap_or_default().into())));
        let body = if stage.members.is_empty() { "no clusters".to_owned() } else { members.to_string() };
        text += &section(format_args!("Stage {}{}", stage.number, soak.unwrap_or_default()), body);
    }
    Ok(text)
}
