//! Times each trouble from when it was first seen, and so decides what is progressing and what has failed.
//!
//! Only starting times are stored, so a round that is repeated or runs twice at once restarts nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::finding::{Finding, Trouble};
use super::table::Target;
use crate::model::{Health, Interval};

/// One cluster's timers must fit in its item. Troubles beyond this many get no grace.
const MAX_TIMERS: usize = 5000;

/// When each trouble began, in milliseconds, by check and by a checksum of its subject; none once its time is up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timers(BTreeMap<String, BTreeMap<u32, Option<i64>>>);

/// A finding, and what it means now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graded {
    /// What it makes of its condition.
    pub health: Health,
    /// The finding.
    pub finding: Finding,
}

/// One round's timing of one cluster.
pub struct Grace<'a> {
    earlier: &'a Timers,
    timers: Timers,
    count: usize,
    period: Option<Interval>,
    now: Timestamp,
}

impl<'a> Grace<'a> {
    /// Carries on from `earlier`, with the spec's `gracePeriod`.
    pub fn new(earlier: &'a Timers, period: Option<Interval>, now: Timestamp) -> Self {
        Self { earlier, timers: Timers::default(), count: 0, period, now }
    }

    /// How long a failure of `target` is only progressing. The defaults are Gardener's thresholds.
    pub fn period(&self, target: Target) -> Duration {
        self.period.map_or(Duration::from_secs(if target == Target::Nodes { 300 } else { 60 }), Duration::from)
    }

    /// Grades what the check of `target` found.
    pub fn grade(&mut self, target: Target, findings: Vec<Finding>) -> Vec<Graded> {
        let (check, period) = (target.to_string(), self.period(target));
        let grade = |finding: Finding| {
            let mut until = |allowed, meanwhile| {
                if self.is_within(&check, &finding.subject, allowed) { meanwhile } else { Health::Unhealthy }
            };
            let health = match finding.trouble {
                Trouble::Tolerated(allowed) => until(allowed, Health::Healthy),
                Trouble::Changing(allowed) => until(allowed.max(period), Health::Progressing),
                Trouble::Failing => until(period, Health::Progressing),
                Trouble::Explained => Health::Progressing,
                Trouble::Unchecked => Health::Unknown,
            };
            Graded { health, finding }
        };
        let graded: Vec<_> = findings.into_iter().map(grade).collect();
        if graded.iter().any(|graded| graded.health == Health::Unknown) {
            // Not seeing a trouble is not seeing it end.
            for (subject, began) in self.earlier.0.get(&check).into_iter().flatten() {
                self.keep(&check, *subject, *began);
            }
        }
        graded
    }

    /// The timers to store. A trouble that was not found again is over.
    pub fn finish(self) -> Timers {
        self.timers
    }

    fn is_within(&mut self, check: &str, subject: &str, allowed: Duration) -> bool {
        let (subject, now) = (crc32fast::hash(subject.as_bytes()), self.now.as_millisecond());
        let began = self.earlier.0.get(check).and_then(|timers| timers.get(&subject).copied()).unwrap_or(Some(now));
        let running = began.filter(|began| !allowed.is_zero() && now - began <= allowed.as_millis() as i64);
        self.keep(check, subject, running) && running.is_some()
    }

    fn keep(&mut self, check: &str, subject: u32, began: Option<i64>) -> bool {
        let has_room = self.count < MAX_TIMERS;
        if has_room && self.timers.0.entry(check.to_owned()).or_default().insert(subject, began).is_none() {
            self.count += 1;
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use Health::*;

    use super::*;

    const FAILING: Trouble = Trouble::Failing;
    const MINUTES_5: Duration = Duration::from_secs(300);

    /// Its second, what it finds, and the worst that this must mean.
    type Round<'a> = (i64, &'a [(&'a str, Trouble)], Health);

    #[track_caller]
    fn play(period: Option<&str>, target: Target, rounds: &[Round]) {
        let mut timers = Timers::default();
        for (second, found, expected) in rounds {
            let period = period.map(|period| period.parse().unwrap());
            let mut grace = Grace::new(&timers, period, Timestamp::from_second(*second).unwrap());
            let findings = found.iter().map(|(subject, trouble)| Finding::new(*subject, *trouble, "")).collect();
            let worst = grace.grade(target, findings).iter().map(|graded| graded.health).max();
            assert_eq!(worst.unwrap_or(Healthy), *expected, "at {second} s");
            timers = serde_json::from_str(&serde_json::to_string(&grace.finish()).unwrap()).unwrap();
        }
    }

    #[test]
    fn a_failure_is_progressing_through_its_grace_and_success_counts_at_once() {
        let a = &[("a", FAILING)];
        let rounds: [Round; 6] = [
            (0, a, Progressing),
            (0, a, Progressing),
            (60, a, Progressing),
            (61, a, Unhealthy),
            (62, &[], Healthy),
            (63, a, Progressing),
        ];
        play(None, Target::ApiServer, &rounds);
        play(None, Target::Nodes, &[(0, a, Progressing), (300, a, Progressing), (301, a, Unhealthy)]);
        play(Some("10s"), Target::Nodes, &[(0, a, Progressing), (11, a, Unhealthy)]);
        play(Some("0s"), Target::Nodes, &[(0, a, Unhealthy)]);
    }

    #[test]
    fn nodes_that_fail_one_after_another_each_have_their_own_grace() {
        let [a, b, c] = ["a", "b", "c"].map(|node| (node, FAILING));
        let rounds: [Round; 4] =
            [(0, &[a], Progressing), (50, &[a, b], Progressing), (100, &[b, c], Progressing), (150, &[b], Unhealthy)];
        play(Some("1m"), Target::Nodes, &rounds);
    }

    #[test]
    fn a_scale_up_has_its_own_deadline_and_a_failure_never_returns_to_progressing() {
        let (scaling, failing) = (&[("m", Trouble::Changing(MINUTES_5))], &[("m", FAILING)]);
        play(
            Some("0s"),
            Target::Nodes,
            &[(0, scaling, Progressing), (300, scaling, Progressing), (301, scaling, Unhealthy)],
        );
        play(Some("0s"), Target::Nodes, &[(0, failing, Unhealthy), (1, scaling, Unhealthy)]);
        play(Some("1h"), Target::Nodes, &[(0, scaling, Progressing), (301, scaling, Progressing)]);
    }

    #[test]
    fn what_is_tolerated_is_healthy_until_it_is_a_failure() {
        let rolling = &[("d", Trouble::Tolerated(MINUTES_5))];
        play(
            None,
            Target::Workloads("a"),
            &[(0, rolling, Healthy), (300, rolling, Healthy), (301, rolling, Unhealthy)],
        );
    }

    #[test]
    fn a_round_that_could_not_look_restarts_no_timer() {
        let (a, blind) = (&[("a", FAILING)], &[("", Trouble::Unchecked)]);
        play(None, Target::ApiServer, &[(0, a, Progressing), (30, blind, Unknown), (61, a, Unhealthy)]);
    }

    #[test]
    fn the_timers_of_any_number_of_troubles_fit_in_an_item() {
        let none = Timers::default();
        let mut grace = Grace::new(&none, None, Timestamp::from_second(1_800_000_000).unwrap());
        let graded = grace.grade(Target::Nodes, (0..6000).map(|n| Finding::new(n.to_string(), FAILING, "")).collect());
        assert_eq!(graded.iter().filter(|graded| graded.health == Unhealthy).count(), 1000);
        assert!(serde_json::to_string(&grace.finish()).unwrap().len() < crate::store::MAX_BODY_BYTES / 2);
    }
}
