//! A cluster's status words of the last day. They are kept with its verdict, so showing them reads no history.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Health, is_default};

/// How far back it goes.
pub const SPAN: Duration = Duration::from_secs(24 * 3600);

/// A cluster that changes more often than this in a day has a shorter past.
const MAX_CHANGES: usize = 100;

/// The word from one moment on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// When.
    pub at: Timestamp,
    /// The word.
    pub health: Health,
    /// Nothing was seen from then on, so nothing is known of a seed's or garden's shoots either.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blind: bool,
}

impl Change {
    /// The evidence ran out `at`.
    pub fn lapse(at: Timestamp) -> Self {
        Self { at, health: Health::Unknown, blind: true }
    }

    /// Ends `past` with this, if it is a change, and drops what no longer bears on the last day.
    pub fn add_to(self, past: &mut Vec<Self>) {
        if past.last().is_none_or(|last| (last.health, last.blind) != (self.health, self.blind)) {
            past.push(self);
        }
        let superseded = past.partition_point(|change| change.at <= self.at - SPAN).saturating_sub(1);
        past.drain(..superseded.max(past.len().saturating_sub(MAX_CHANGES)));
    }
}

/// The past of a shoot whose own changes are `own`, and whose seed's or garden's are `whole`.
pub(super) fn of_shoot(own: &[Change], whole: &[Change]) -> Vec<Change> {
    let in_force = |past: &[Change], at| past.iter().rfind(|change| change.at <= at).copied();
    let moments: BTreeSet<_> = own.iter().chain(whole.iter()).map(|change| change.at).collect();
    let change = |at| match (in_force(own, at)?, in_force(whole, at)) {
        (_, Some(Change { blind: true, .. })) => Some(Change::lapse(at)),
        (own, _) => Some(Change { at, ..own }),
    };
    moments.into_iter().filter_map(change).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Health::*;

    fn at(hour: i64, health: Health) -> Change {
        Change { at: Timestamp::from_second(hour * 3600).unwrap(), health, blind: false }
    }

    #[test]
    fn only_changes_are_kept_back_to_the_word_of_a_day_ago() {
        let mut past = Vec::new();
        for change in [at(0, Unhealthy), at(1, Healthy), at(2, Healthy), at(20, Progressing), at(30, Healthy)] {
            change.add_to(&mut past);
        }
        assert_eq!(past, [at(1, Healthy), at(20, Progressing), at(30, Healthy)]);
    }

    #[test]
    fn a_shoot_is_unknown_while_its_seed_is_unseen_but_not_for_its_neighbours_troubles() {
        let whole = [at(0, Healthy), at(2, Unknown), Change::lapse(at(3, Unknown).at), at(4, Unhealthy)];
        let words: Vec<_> = of_shoot(&[at(1, Healthy)], &whole).iter().map(|change| change.health).collect();
        assert_eq!(words, [Healthy, Healthy, Unknown, Healthy]);
    }
}
