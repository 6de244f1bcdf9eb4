//! `RolloutPolicy`: the order in which rolling changes reach clusters, and the record of a rollout's progress.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Declared;
use crate::model::{Interval, Labels, Name, Problem, is_default, matches_labels};
use crate::week::WeeklyWindow;

/// Takes rolling changes through the fleet in stages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RolloutPolicySpec {
    /// In order. A cluster belongs to the first stage that selects it.
    #[schemars(length(min = 1, max = 50))]
    pub stages: Vec<Stage>,
    /// When rolls may start, like `Mon:22:00-Tue:04:00`. Default: at any time.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100))]
    pub windows: Vec<String>,
    /// Days on which no roll starts: `2027-12-24`, or `2027-12-20..2028-01-02` with both ends included.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 400))]
    pub freezes: Vec<String>,
    /// The IANA time zone of windows and freezes. Default `UTC`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: Option<String>,
}

/// One stage of a rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stage {
    /// The labels that its clusters have.
    pub selector: Labels,
    /// How many of them may change at once. Default 1.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub max_concurrent: Option<u32>,
    /// How long they must stay healthy before the next stage begins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soak: Option<Interval>,
}

impl Stage {
    /// How many of its clusters may change at once.
    pub fn limit(&self) -> u32 {
        self.max_concurrent.unwrap_or(1)
    }
}

impl RolloutPolicySpec {
    /// The stage of a cluster that is in the rollout. One that the policy has ceased to select goes last.
    pub fn place_of(&self, labels: &Labels) -> usize {
        self.stage_of(labels).unwrap_or(self.stages.len().saturating_sub(1))
    }

    /// The stage, from 0, of a cluster with `labels`.
    pub fn stage_of(&self, labels: &Labels) -> Option<usize> {
        self.stages.iter().position(|stage| matches_labels(&stage.selector, labels))
    }

    /// The first moment from `now` at which a roll may start, or none within two years.
    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let zone = self.zone().ok()?;
        let windows: Vec<WeeklyWindow> = self.windows.iter().filter_map(|text| text.parse().ok()).collect();
        let freezes: Vec<_> = self.freezes.iter().filter_map(|text| parse_freeze(text).ok()).collect();
        // Walking real minutes and reading the wall clock at each is right across any change of offset.
        let mut moment = now;
        while moment.duration_since(now).as_hours() < 2 * 366 * 24 {
            let wall = zone.to_datetime(moment);
            if let Some((_, last)) = freezes.iter().find(|(first, last)| (*first..=*last).contains(&wall.date())) {
                moment = zone.to_timestamp(last.tomorrow().ok()?.into()).ok()?;
            } else if windows.is_empty() || windows.iter().any(|window| window.contains(wall)) {
                return Some(moment);
            } else {
                moment = Timestamp::from_second((moment.as_second() / 60 + 1) * 60).ok()?;
            }
        }
        None
    }

    fn zone(&self) -> Result<TimeZone, String> {
        let Some(name) = &self.time_zone else { return Ok(TimeZone::UTC) };
        TimeZone::get(name).map_err(|_| format!("{name:?} is not an IANA time zone, such as Europe/Berlin"))
    }
}

fn parse_freeze(text: &str) -> Result<(Date, Date), String> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let day = |text: &str| Date::strptime("%Y-%m-%d", text.trim());
    match (day(first), day(last)) {
        (Ok(first), Ok(last)) if first <= last => Ok((first, last)),
        (Ok(_), Ok(_)) => Err(format!("{text:?} ends before it starts")),
        _ => Err(format!("{text:?} is not a day like 2027-12-24, or a range like 2027-12-20..2028-01-02")),
    }
}

impl Declared for RolloutPolicySpec {
    fn problems(&self) -> Vec<Problem> {
        let windows = self.windows.iter().map(|text| text.parse::<WeeklyWindow>().err()).enumerate();
        let freezes = self.freezes.iter().map(|text| parse_freeze(text).err()).enumerate();
        (windows.map(|(place, fault)| (format!("windows.{place}"), fault)))
            .chain(freezes.map(|(place, fault)| (format!("freezes.{place}"), fault)))
            .chain([("timeZone".to_owned(), self.zone().err())])
            .filter_map(|(path, fault)| Some(Problem::at(path, fault?)))
            .collect()
    }
}

/// The progress of a policy's rollout.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    /// Why it halted.
    pub halt: Option<Halt>,
    /// A person ended a halt, so the rolls that caused it are to be tried again.
    pub resuming: bool,
    /// When a person last resumed it.
    pub resumed: Option<Timestamp>,
    /// The clusters that were released to go back to their last good spec.
    pub reverting: BTreeSet<Name>,
    /// The failed clusters that a person has resumed, and that wait for room in their stage.
    pub retrying: BTreeSet<Name>,
    /// How much of each stage's soak has been served, by stage from 0.
    pub soaked: BTreeMap<usize, Interval>,
    /// When the soak under way was last seen to count.
    pub soak_seen: Option<Timestamp>,
    /// When the soak or closed window that it waits on should end.
    pub waiting_until: Option<Timestamp>,
}

/// Why a rollout halted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    /// The cluster that caused it.
    pub cluster: Name,
    /// What happened there.
    pub reason: String,
}
