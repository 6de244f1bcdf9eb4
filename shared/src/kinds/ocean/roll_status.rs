//! What is recorded of a cluster's rolls: the one owed, the one under way, and how the last ended.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Phase, Spec, is_default};

/// A roll that is wanted.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollRequest {
    /// Why.
    pub reason: String,
    /// The virtual node groups to roll; the whole cluster if empty.
    pub launch_spec_ids: Vec<String>,
    /// It passes the health gate, a halt and maintenance windows.
    pub force: bool,
    /// The operation id in the roll's comment; empty until it is first sent.
    pub token: String,
}

impl RollRequest {
    const BY_HAND: &str = "asked for with `fleetward roll`";

    /// A roll that a person asks for.
    pub fn by_hand(launch_spec_ids: Vec<String>, force: bool) -> Self {
        Self { reason: Self::BY_HAND.to_owned(), launch_spec_ids, force, token: String::new() }
    }

    fn is_by_hand(&self) -> bool {
        self.reason == Self::BY_HAND
    }

    /// One roll that covers both this and `earlier`.
    fn covering(mut self, earlier: Self) -> Self {
        self.force |= earlier.force;
        if self.is_by_hand() {
            self.reason = earlier.reason;
        }
        if earlier.launch_spec_ids.is_empty() || self.launch_spec_ids.is_empty() {
            self.launch_spec_ids.clear();
        } else {
            self.launch_spec_ids.extend(earlier.launch_spec_ids);
            self.launch_spec_ids.sort();
            self.launch_spec_ids.dedup();
        }
        self
    }
}

/// A cluster's rolls.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollStatus {
    /// The roll that has yet to be started. Several become one.
    pub owed: Option<RollRequest>,
    /// Why it has not started.
    pub waiting: Option<Waiting>,
    /// The roll that was, or may have been, started and has not been seen to end.
    pub running: Option<RunningRoll>,
    /// How the last one ended.
    pub last: Option<EndedRoll>,
    /// The way back from rolling changes that have not yet proved good.
    pub good: Option<LastGood>,
    /// When the `roll` function needs its next turn.
    pub due: Option<Timestamp>,
    /// Failed calls in a row.
    pub failures: u32,
    /// A person has accepted how the last one ended.
    pub accepted: bool,
    /// What Spot last said against starting it.
    pub refusal: Option<String>,
}

/// A cluster as it was before a rolling change. Applying that spec again is a rollback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastGood {
    /// The spec.
    pub spec: Spec,
    /// The cloud's values of the fields changed since, by path, for those that the spec leaves out.
    pub values: std::collections::BTreeMap<String, serde_json::Value>,
}

/// Why an owed roll has not started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// What for.
    pub on: Obstacle,
    /// In words.
    pub message: String,
    /// Since when.
    pub since: Timestamp,
}

/// What stands in a roll's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Obstacle {
    /// Something that passes by itself: another roll, a throttled account, a cluster that is progressing.
    Passing,
    /// The next maintenance window, which opens at this time.
    Window(Timestamp),
    /// Bad or unknown health, or a halted rollout.
    Person,
    /// Spot refused the roll; only a retry asks again.
    Refusal,
}

/// A roll that was, or may have been, started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningRoll {
    /// What was wanted.
    pub request: RollRequest,
    /// The latest moment at which it can have been started.
    pub at: Timestamp,
    /// Spot's id for it, once known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// How far it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: RollProgress,
    /// Why it is being stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopping: Option<String>,
}

/// How far a roll is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RollProgress {
    /// Out of 100.
    pub percent: u32,
    /// The batch under way.
    pub batch: u32,
    /// How many there are.
    pub batches: u32,
}

/// A roll that is over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EndedRoll {
    /// What was wanted.
    pub request: RollRequest,
    /// Spot's id for it, if it started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// How it ended.
    pub result: RollResult,
    /// In words, naming the nodes that were not replaced.
    pub message: String,
    /// When that was seen.
    pub at: Timestamp,
}

/// How a roll ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RollResult {
    /// It ran to its end.
    Completed,
    /// The cluster had no nodes.
    NothingToRoll,
    /// Spot gave up.
    Failed,
    /// A person or bad health stopped it.
    Stopped,
}

impl RollResult {
    /// Whether the nodes are as the spec says.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Completed | Self::NothingToRoll)
    }
}

impl RollStatus {
    /// Owes a roll. If one is owed already, the two become one that covers both.
    pub fn ask(&mut self, request: RollRequest, now: Timestamp) {
        self.take_dropped();
        let request = self.owed.take().into_iter().fold(request, RollRequest::covering);
        (self.owed, self.waiting, self.due, self.failures) = (Some(request), None, Some(now), 0);
        self.accepted = false;
    }

    /// Asks again for a roll that was refused, failed or stopped.
    pub fn retry(&mut self, now: Timestamp) {
        let again = self.failure().map(|last| RollRequest { token: String::new(), ..last.request.clone() });
        if let Some(request) = self.owed.take().or(again) {
            self.ask(request, now);
        }
    }

    /// Stops the running roll, and owes none.
    pub fn stop(&mut self, now: Timestamp) {
        let reason = "stopped by `fleetward roll --stop`";
        self.waiting = None;
        if let Some(request) = self.owed.take() {
            let message = format!("the roll was {reason} before it began");
            self.last = Some(EndedRoll { request, id: None, result: RollResult::Stopped, message, at: now });
        }
        if let Some(running) = &mut self.running {
            running.stopping.get_or_insert_with(|| reason.to_owned());
            self.due = Some(now);
        }
    }

    /// The roll that was owed and was stopped before it began, if none has been asked for since.
    fn take_dropped(&mut self) -> Option<EndedRoll> {
        self.last.take_if(|last| last.id.is_none() && last.result == RollResult::Stopped)
    }

    /// Records how the running roll ended. If one that was owed behind it was dropped, the nodes lack the spec even so.
    pub fn end(&mut self, mut ended: EndedRoll) -> &EndedRoll {
        if let Some(dropped) = self.take_dropped() {
            ended.message = crate::model::clip(format!("{}; the roll that was owed next was dropped", ended.message));
            (ended.request, ended.result) = match ended.result.is_success() {
                true => (dropped.request, RollResult::Stopped),
                false => (dropped.request.covering(ended.request), ended.result),
            };
        }
        (self.due, self.failures, self.waiting) = (self.owed.as_ref().map(|_| ended.at), 0, None);
        self.last.insert(ended)
    }

    /// Notes what the roll waits for, and returns since when it has waited.
    pub fn wait(&mut self, on: Obstacle, message: String, now: Timestamp) -> Timestamp {
        // The time spent on a closed window says nothing of how long anything else has taken.
        let earlier = self.waiting.take().filter(|earlier| !matches!(earlier.on, Obstacle::Window(_)));
        let since = earlier.map_or(now, |earlier| earlier.since);
        self.waiting = Some(Waiting { on, message: crate::model::clip(message), since });
        since
    }

    /// Whether a roll is owed or under way.
    pub fn is_busy(&self) -> bool {
        self.owed.is_some() || self.running.is_some()
    }

    /// Whether a roll that a change of spec caused is owed or under way.
    pub fn is_busy_with_change(&self) -> bool {
        self.owed.iter().chain(self.running.as_ref().map(|running| &running.request)).any(|roll| !roll.is_by_hand())
    }

    /// The last roll, if it ended badly, that was not accepted, and none has been asked for since.
    pub fn failure(&self) -> Option<&EndedRoll> {
        self.last.as_ref().filter(|last| !last.result.is_success() && !self.is_busy() && !self.accepted)
    }

    /// What the rolls make of the cluster's phase, unless all is quiet.
    pub fn phase(&self) -> Option<(Phase, String)> {
        Some(match (&self.running, &self.owed, &self.waiting) {
            (Some(_), _, Some(Waiting { on: Obstacle::Person, message, .. })) => (Phase::Blocked, message.clone()),
            (Some(RunningRoll { id: None, .. }), ..) => (Phase::Working, "starting a roll".to_owned()),
            (Some(RunningRoll { id: Some(id), progress, .. }), ..) => {
                let RollProgress { percent, batch, batches } = progress;
                (Phase::Working, format!("rolling: {percent}%, batch {batch} of {batches} ({id})"))
            }
            (None, Some(_), Some(Waiting { on, message, .. })) => match on {
                Obstacle::Passing => (Phase::Working, message.clone()),
                Obstacle::Window(_) => (Phase::Pending, message.clone()),
                Obstacle::Person => (Phase::Blocked, message.clone()),
                Obstacle::Refusal => (Phase::Failed, message.clone()),
            },
            (None, Some(owed), None) => (Phase::Working, format!("a roll is owed: {}", owed.reason)),
            (None, None, _) => (Phase::Failed, self.failure()?.message.clone()),
        })
    }
}
