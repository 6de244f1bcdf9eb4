//! Sums findings up into conditions, and conditions into a status word.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::grace::Graded;
use crate::model::{Condition, ConditionStatus, Health};

/// How many troubles one message spells out, and in how many bytes each.
const MAX_LINES: usize = 5;
const MAX_LINE_BYTES: usize = 380;

/// The message of a condition that holds. It has no counts, so that a cluster that only scales is not stored again.
pub const SUCCESS: &str = "All health checks successful";

impl From<ConditionStatus> for Health {
    fn from(status: ConditionStatus) -> Self {
        match status {
            ConditionStatus::True => Self::Healthy,
            ConditionStatus::Progressing => Self::Progressing,
            ConditionStatus::Unknown => Self::Unknown,
            ConditionStatus::False => Self::Unhealthy,
        }
    }
}

/// The condition that stands for `health`, with Gardener's reason for it.
pub fn condition(r#type: &str, health: Health, message: impl Into<String>, now: Timestamp) -> Condition {
    let (status, reason) = match health {
        Health::Healthy => (ConditionStatus::True, "HealthCheckSuccessful"),
        Health::Progressing => (ConditionStatus::Progressing, "HealthCheckProgressing"),
        Health::Unknown => (ConditionStatus::Unknown, "ConditionCheckError"),
        Health::Unhealthy => (ConditionStatus::False, "HealthCheckUnsuccessful"),
    };
    Condition::new(r#type, status, reason, message, now)
}

/// One condition for each type that `checks` count towards, in order of first mention. Its worst finding decides, so
/// a real failure outranks a check that could not be made.
pub fn aggregate<'a>(checks: impl IntoIterator<Item = (&'a str, &'a [Graded])>, now: Timestamp) -> Vec<Condition> {
    let mut types: Vec<(&str, Vec<&Graded>)> = Vec::new();
    for (r#type, graded) in checks {
        let amiss = graded.iter().filter(|graded| graded.health != Health::Healthy);
        match types.iter_mut().find(|(known, _)| *known == r#type) {
            Some((_, all)) => all.extend(amiss),
            None => types.push((r#type, amiss.collect())),
        }
    }
    let sum_up = |(r#type, mut amiss): (&str, Vec<&Graded>)| {
        amiss.sort_by(|a, b| b.health.cmp(&a.health).then_with(|| a.finding.message.cmp(&b.finding.message)));
        let Some(worst) = amiss.first() else { return condition(r#type, Health::Healthy, SUCCESS, now) };
        let mut lines: Vec<_> = amiss.iter().map(|graded| graded.finding.message.as_str()).collect();
        lines.dedup();
        let codes: BTreeSet<_> = amiss.iter().flat_map(|graded| graded.finding.codes.clone()).collect();
        Condition { codes: codes.into_iter().collect(), ..condition(r#type, worst.health, abridge(&lines), now) }
    };
    types.into_iter().map(sum_up).collect()
}

/// The word of a cluster with no last operation, and why: that of its worst condition, and `unknown` with none.
pub fn word(conditions: &[Condition]) -> (Health, String) {
    match conditions.iter().rev().max_by_key(|condition| Health::from(condition.status)) {
        Some(worst) => (worst.status.into(), worst.message.clone()),
        None => (Health::Unknown, "there is no condition to judge by".into()),
    }
}

/// The first few of `lines` as one message, and how many more there are.
pub fn abridge(lines: &[impl AsRef<str>]) -> String {
    let shorten = |line: &str| match line.floor_char_boundary(MAX_LINE_BYTES) {
        end if end < line.len() => format!("{}…", &line[..end]),
        _ => line.to_owned(),
    };
    let more = (lines.len() > MAX_LINES).then(|| format!("and {} more", lines.len() - MAX_LINES));
    lines.iter().take(MAX_LINES).map(|line| shorten(line.as_ref())).chain(more).collect::<Vec<_>>().join("; ")
}

/// A resource's `status.conditions` with `ours` set in place, the `removed` types gone, and all others as they were.
pub fn merge(present: &[Value], ours: &[Condition], removed: &[&str]) -> Vec<Value> {
    let kept = present.iter().filter(|condition| !removed.iter().any(|r#type| condition["type"] == *r#type));
    let mut merged: Vec<_> = kept.cloned().collect();
    for condition in ours {
        let place = merged.iter().position(|present| present["type"] == condition.r#type);
        let earlier = place.and_then(|place| serde_json::from_value::<Condition>(merged[place].clone()).ok());
        let mut next = condition.clone().succeeding(earlier.as_ref());
        if Some(&next) == earlier.as_ref() {
            continue;
        }
        // Kubernetes keeps whole seconds.
        for time in [&mut next.last_transition_time, &mut next.last_update_time] {
            *time = Timestamp::from_second(time.as_second()).unwrap_or(*time);
        }
        match place {
            Some(place) => merged[place] = json!(next),
            None => merged.push(json!(next)),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use Health::*;

    use super::*;
    use crate::health::finding::{Finding, Trouble};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn graded(health: Health, message: &str) -> Graded {
        let codes = if health == Unknown { Vec::new() } else { vec![format!("ERR_{message}")] };
        Graded { health, finding: Finding { codes, ..Finding::new("", Trouble::Failing, message) } }
    }

    #[test]
    fn the_worst_finding_decides_and_a_failure_outranks_an_error() {
        for (found, status, reason, codes) in [
            (&[][..], "True", "HealthCheckSuccessful", 0),
            (&[Healthy], "True", "HealthCheckSuccessful", 0),
            (&[Healthy, Progressing], "Progressing", "HealthCheckProgressing", 1),
            (&[Unknown], "Unknown", "ConditionCheckError", 0),
            (&[Progressing, Unknown], "Unknown", "ConditionCheckError", 1),
            (&[Unknown, Unhealthy, Progressing], "False", "HealthCheckUnsuccessful", 2),
        ] {
            let found: Vec<_> = found.iter().map(|health| graded(*health, &health.to_string())).collect();
            let checks = found.chunks(1).chain([&[][..]]).map(|graded| ("A", graded));
            let [only] = &aggregate(checks, at(0))[..] else { panic!("one type is one condition") };
            assert_eq!((&*only.status.to_string(), &*only.reason, only.codes.len()), (status, reason, codes));
        }
    }

    #[test]
    fn a_message_is_the_same_in_whatever_order_the_findings_come() {
        let mut found: Vec<_> = ["g", "b", "b", "f", "a", "e", "d"].map(|name| graded(Progressing, name)).into();
        found.push(graded(Unhealthy, "z"));
        for _ in 0..found.len() {
            found.rotate_left(1);
            assert_eq!(aggregate([("A", &found[..])], at(0))[0].message, "z; a; b; d; e; and 2 more");
        }
    }

    #[test]
    fn a_cluster_has_the_word_of_its_worst_condition_and_is_unknown_with_none() {
        let of =
            |all: &[Health]| word(&all.iter().map(|health| condition("A", *health, "", at(0))).collect::<Vec<_>>()).0;
        assert_eq!(of(&[]), Unknown);
        assert_eq!(of(&[Healthy, Healthy]), Healthy);
        assert_eq!(of(&[Healthy, Progressing]), Progressing);
        assert_eq!(of(&[Unknown, Progressing]), Unknown);
        assert_eq!(of(&[Unknown, Unhealthy, Healthy]), Unhealthy);
    }

    #[test]
    fn merging_replaces_in_place_keeps_other_writers_and_moves_each_time_only_with_what_it_dates() {
        let foreign = json!({"type": "Theirs", "status": "Odd", "extra": 1});
        let coded = Condition { codes: vec!["ERR".into()], ..condition("A", Unhealthy, "one", at(1)) };
        let present = [json!(coded), foreign.clone(), json!({"type": "Old"})];
        let merged =
            merge(&present, &[condition("B", Healthy, "", at(2)), condition("A", Unhealthy, "two", at(2))], &["Old"]);
        let reworded = Condition { last_transition_time: at(1), ..condition("A", Unhealthy, "two", at(2)) };
        assert_eq!(merged, [json!(reworded), foreign, json!(condition("B", Healthy, "", at(2)))]);
        assert_eq!(merge(&merged, &[condition("A", Unhealthy, "two", at(3))], &[]), merged);
        let mended = condition("A", Healthy, "", at(4));
        assert_eq!(merge(&merged, std::slice::from_ref(&mended), &[])[0], json!(mended));
    }
}
