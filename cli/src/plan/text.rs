//! The plan for a terminal.

use std::fmt::{self, Display};

use anstyle::AnsiColor;
use fleetward_shared::admission::{Change, ChangeAction, Review};

use super::{rollout_lines, shown, summary, wording};
use crate::output::{BAD, BOLD, DIM, GOOD, WARN, harmless, paint};

/// The plan in colour, field by field.
pub fn text(review: &Review) -> impl Display {
    fmt::from_fn(move |f| {
        review.changes.iter().try_for_each(|change| write_change(f, change))?;
        for rollout in &review.rollouts {
            writeln!(f, "{}", paint(BOLD, format_args!("Rollout by RolloutPolicy/{}", rollout.policy)))?;
            rollout_lines(rollout).iter().try_for_each(|line| writeln!(f, "    {line}"))?;
        }
        writeln!(f, "{}", paint(BOLD, summary(review)))
    })
}

fn write_change(f: &mut fmt::Formatter<'_>, Change { id, action, fields, rolls, note }: &Change) -> fmt::Result {
    let style = match action {
        ChangeAction::Create | ChangeAction::Adopt => GOOD,
        ChangeAction::Update | ChangeAction::Drifted => WARN,
        ChangeAction::Blocked | ChangeAction::Failed => BAD,
    };
    let rolls = if *rolls { paint(BAD, ", rolls") } else { String::new() };
    writeln!(f, "{style}{}{style:#} {BOLD}{id}{BOLD:#}  {style}{action}{style:#}{rolls}", wording(*action).0)?;
    let old = AnsiColor::Red.on_default();
    for field in fields {
        let (path, from, to) = (harmless(&field.path), shown(&field.from), shown(&field.to));
        match action {
            ChangeAction::Create => writeln!(f, "    {path}: {GOOD}{to}{GOOD:#}")?,
            _ => writeln!(f, "    {path}: {old}{from}{old:#} → {GOOD}{to}{GOOD:#}")?,
        }
    }
    note.iter().try_for_each(|note| writeln!(f, "    {DIM}#{DIM:#} {}", harmless(note)))
}
