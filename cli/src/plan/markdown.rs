//! The plan for a comment on a pull request.

use std::fmt::{self, Display};

use fleetward_shared::admission::{Change, Review};

use super::{rollout_lines, shown, summary};
use crate::output::harmless;

/// The plan in GitHub's Markdown.
pub fn markdown(review: &Review) -> impl Display {
    fmt::from_fn(move |f| {
        writeln!(f, "### Fleetward plan\n\n**{}**", summary(review))?;
        for (id, warning) in &review.warnings {
            writeln!(f, "\n> Warning on `{id}`: {}", code(warning))?;
        }
        for rollout in &review.rollouts {
            writeln!(f, "\n#### Rollout by `RolloutPolicy/{}`\n", rollout.policy)?;
            rollout_lines(rollout).iter().try_for_each(|line| writeln!(f, "- {}", line.replace('_', r"\_")))?;
        }
        review.changes.iter().try_for_each(|change| write_change(f, change))
    })
}

fn write_change(f: &mut fmt::Formatter<'_>, Change { id, action, fields, rolls, note }: &Change) -> fmt::Result {
    writeln!(f, "\n#### `{id}`: {action}{}", if *rolls { ", **rolls**" } else { "" })?;
    note.iter().try_for_each(|note| writeln!(f, "\n{}", code(note)))?;
    if !fields.is_empty() {
        writeln!(f, "\n| Field | From | To |\n|---|---|---|")?;
    }
    let cell = |text: &str| code(text).replace('|', r"\|");
    for field in fields {
        writeln!(f, "| {} | {} | {} |", cell(&field.path), cell(&shown(&field.from)), cell(&shown(&field.to)))?;
    }
    Ok(())
}

/// `text` as a code span, inside which it can be neither markup, a link nor a mention.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", harmless(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_code_span() {
        assert_eq!(code("<b>@all</b>"), "`<b>@all</b>`");
        assert_eq!(code("`a``\n# b"), r"``` `a``\n# b ```");
    }
}
