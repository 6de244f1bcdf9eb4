//! What the lease holder knows of a resource, and what it has under way.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Condition, ConditionStatus, Request, Spec, clip, is_default};
use crate::kinds::ocean::RollStatus;
use crate::kinds::rollout_policy::RolloutStatus;
use crate::queue::Lane;

/// The lease holder's part of a record.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that a worker last took in.
    pub generation: u64,
    /// How convergence stands.
    pub state: SyncState,
    /// Why.
    pub message: String,
    /// The cloud's id for the object, once it is proved to be ours.
    pub id: Option<String>,
    /// What else users need of the object: `selfLink`, `controllerClusterId`, and the `id` of one that is not ours.
    pub outputs: std::collections::BTreeMap<String, String>,
    /// What was noticed about the object.
    pub conditions: Vec<Condition>,
    /// The last spec to have reached the cloud, for kinds that tell a spec change from drift.
    pub applied: Option<Spec>,
    /// The tag keys that we set, which are the only ones that we remove.
    pub own_tags: Vec<String>,
    /// A call that may have been made and whose outcome is not recorded.
    pub intent: Option<Intent>,
    /// Until when a read that misses the object may only be late.
    pub settling_until: Option<Timestamp>,
    /// When convergence needs its next turn.
    pub due: Option<Timestamp>,
    /// The function that turn belongs to, where another handed it over.
    pub lane: Option<Lane>,
    /// Failures in a row.
    pub failures: u32,
    /// Accepted writes since the object last matched its spec.
    pub writes: u32,
    /// No write is tried until the spec changes or the user retries.
    pub parked: bool,
    /// The spec changed, and the object has not matched it yet: a difference is not drift.
    pub changed: bool,
    /// Deletion is under way.
    pub deleting: bool,
    /// That deletion only forgets.
    pub orphaning: bool,
    /// Why the last deletion was refused.
    pub refusal: Option<String>,
    /// Rolls of an Ocean cluster.
    pub roll: RollStatus,
    /// The progress of a policy's rollout.
    pub rollout: RolloutStatus,
}

/// How convergence stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SyncState {
    /// Not looked at yet.
    #[default]
    Pending,
    /// Under way.
    Working,
    /// The object matches the spec in force.
    Ready,
    /// It does not, and may not be written.
    Drifted,
    /// Something outside Fleetward must change first.
    Blocked,
    /// It went wrong.
    Failed,
}

/// What is stored before a call that must not happen twice, so that its outcome can be looked up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    /// What the call does.
    pub step: Step,
    /// What identifies it in the cloud: GCE's `requestId`, or Ocean's `controllerClusterId`.
    pub token: String,
    /// The latest moment at which the call can have been made.
    pub at: Timestamp,
    /// The operation that the cloud answered with, while it runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation: Option<String>,
}

/// A write to a cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    /// Makes the object.
    Create,
    /// Marks an existing object as ours.
    Adopt,
    /// Changes it.
    Update,
    /// Removes it.
    Delete,
}

impl Status {
    /// Sets how convergence stands.
    pub fn set(&mut self, state: SyncState, message: impl Into<String>) {
        self.state = state;
        self.message = clip(message.into());
    }

    /// Whether a cloud object was ever seen or may have been made for it, which fixes the fields that name one.
    pub fn has_object(&self) -> bool {
        self.id.is_some() || self.intent.is_some() || !self.outputs.is_empty()
    }

    /// Turns a request into state, so that it outlives the worker that takes it in.
    pub fn take_in(&mut self, request: Request, now: Timestamp) {
        match request {
            Request::Look => self.due = Some(now),
            Request::Converge => {
                self.changed = true;
                self.start_afresh(now);
            }
            Request::Retry => {
                self.start_afresh(now);
                self.roll.retry(now);
            }
            Request::Delete | Request::Orphan => {
                self.start_afresh(now);
                self.deleting = true;
                self.orphaning = request == Request::Orphan;
            }
            Request::Roll(request) => self.roll.ask(request, now),
            Request::StopRoll => self.roll.stop(now),
            Request::AcceptRoll => self.roll.accepted |= self.roll.failure().is_some(),
            Request::RolloutFinished => self.roll.good = None,
            Request::GkeCluster(exists) => {
                let (status, reason, message) = match exists {
                    true => {
                        (ConditionStatus::True, "Created", "an audit event reported that the GKE cluster was created")
                    }
                    false => {
                        (ConditionStatus::False, "Deleted", "an audit event reported that the GKE cluster was deleted")
                    }
                };
                Condition::new("GkeClusterExists", status, reason, message, now).set_in(&mut self.conditions);
            }
        }
    }

    fn start_afresh(&mut self, now: Timestamp) {
        self.set(SyncState::Working, "");
        (self.due, self.lane, self.refusal) = (Some(now), None, None);
        (self.failures, self.writes, self.parked) = (0, 0, false);
    }
}
