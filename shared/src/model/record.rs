//! The stored record of one resource.
//!
//! `status` belongs to whoever holds the lease. Everyone else changes the other fields, and asks for work by adding to
//! `inbox`, which the next holder takes in. So spec and status move apart, and neither writer loses the other's write.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Kind, Labels, Manifest, Name, ResourceId, Spec, Status, SyncState, is_default};
use crate::kinds::ocean::RollRequest;
use crate::queue::Lane;

/// Everything that Fleetward knows of one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Its kind and name.
    pub id: ResourceId,
    /// Its labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Counts changes of spec and labels, from 1.
    pub generation: u64,
    /// The id of the last change, which every log line about it carries.
    pub change: String,
    /// When it was first stored.
    pub created: Timestamp,
    /// Who declared it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Origin,
    /// The desired spec.
    pub spec: Spec,
    /// The spec that stays in force while `spec` waits for its turn in a rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: Option<Spec>,
    /// The policy whose unfinished rollout it is part of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Option<Name>,
    /// Set by `fleetward pause`. Kept apart from the spec so that a pipeline's next apply does not undo it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    /// Requests that no worker has taken in yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inbox: Vec<Request>,
    /// What is known of the cloud object, and what is under way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Status,
    /// Who is working on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lease: Option<Lease>,
}

/// Who declared a resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// A manifest.
    #[default]
    Manifest,
    /// The `ImportRule` of this name.
    Rule(Name),
}

/// The right to write one resource's status and its cloud object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// The process.
    pub holder: String,
    /// This taking of the lease.
    pub token: String,
    /// When it lapses, which is after the holder's invocation is cut off.
    pub until: Timestamp,
}

/// Something asked of the next worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Observe and plan again.
    Look,
    /// The spec in force has changed.
    Converge,
    /// Try again what failed, was refused or halted.
    Retry,
    /// Delete the cloud object, then forget the resource.
    Delete,
    /// Only forget the resource.
    Orphan,
    /// Roll the cluster.
    Roll(RollRequest),
    /// Stop the running roll, and owe none.
    StopRoll,
    /// Accept that the last roll failed or was stopped.
    AcceptRoll,
    /// The rollout is over, and its spec is now the good one.
    RolloutFinished,
    /// An audit event said that the GKE cluster was created (true) or deleted (false).
    GkeCluster(bool),
}

/// Where a resource stands, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Phase {
    /// Stored, and waiting for a worker or for its turn in a rollout.
    Pending,
    /// Being changed or rolled.
    Working,
    /// As declared.
    Ready,
    /// Differs, and its lifecycle says only to warn.
    Drifted,
    /// Something outside Fleetward must change first.
    Blocked,
    /// Work on it failed.
    Failed,
    /// Left alone for now.
    Paused,
    /// Being deleted.
    Deleting,
}

impl Record {
    /// A record for `manifest` that is not yet stored.
    pub fn new(manifest: Manifest, change: &str, now: Timestamp) -> Self {
        let Manifest { id, labels, spec } = manifest;
        Self {
            id,
            labels,
            generation: 1,
            change: change.to_owned(),
            created: now,
            origin: Origin::Manifest,
            spec,
            released: None,
            rollout: None,
            held: false,
            inbox: Vec::new(),
            status: Status::default(),
            lease: None,
        }
    }

    /// The spec that the cloud object is kept at.
    pub fn in_force(&self) -> &Spec {
        self.released.as_ref().unwrap_or(&self.spec)
    }

    /// Whether the change that waits for its turn is a return to the last good spec.
    pub fn is_waiting_to_roll_back(&self) -> bool {
        self.released.is_some() && self.spec.ocean().is_some_and(|spec| spec.rollback(&self.status).is_some())
    }

    /// Whether a manifest or an operator has paused it.
    pub fn is_paused(&self) -> bool {
        self.held || self.spec.cloud().is_some_and(|spec| spec.controls().paused)
    }

    /// Whether its deletion was asked for, and has neither ended nor been refused.
    pub fn is_deleting(&self) -> bool {
        self.status.deleting || self.inbox.iter().any(|request| matches!(request, Request::Delete | Request::Orphan))
    }

    /// Whether a worker that may still be alive holds its lease.
    pub fn is_leased(&self, store: &dyn crate::store::Store, now: Timestamp) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.until > now && !store.has_ended(&lease.holder))
    }

    /// Whether workers take turns at it. Rules are only read, and health has rounds of its own.
    pub fn takes_turns(&self) -> bool {
        self.spec.cloud().is_some() || self.id.kind == Kind::RolloutPolicy
    }

    /// Adds `request` to the inbox, once, as the latest.
    pub fn ask(&mut self, request: Request) {
        if self.takes_turns() && self.inbox.last() != Some(&request) {
            self.inbox.retain(|earlier| *earlier != request);
            self.inbox.push(request);
        }
    }

    /// When it next needs a turn, and of which function.
    pub fn next_turn(&self) -> Option<(Timestamp, Lane)> {
        let status = &self.status;
        let converging = match self.id.kind {
            Kind::RolloutPolicy => Lane::Roll,
            _ if self.is_deleting() && status.lane.is_none() => Lane::Update,
            _ => status.lane.unwrap_or(if status.id.is_none() { Lane::Import } else { Lane::Update }),
        };
        let asked = self.inbox.iter().map(|request| match request {
            Request::Roll(_) | Request::StopRoll => (Timestamp::UNIX_EPOCH, Lane::Roll),
            _ => (Timestamp::UNIX_EPOCH, converging),
        });
        asked.chain(status.due.map(|due| (due, converging))).chain(status.roll.due.map(|due| (due, Lane::Roll))).min()
    }

    /// Where it stands, and why.
    pub fn phase(&self) -> (Phase, String) {
        let status = &self.status;
        let said = |phase| (phase, status.message.clone());
        if !self.takes_turns() {
            return (Phase::Ready, String::new());
        }
        if self.is_paused() {
            return (Phase::Paused, "paused; `fleetward resume` continues".to_owned());
        }
        if self.is_deleting() {
            return said(if status.state == SyncState::Failed && self.inbox.is_empty() {
                Phase::Failed
            } else {
                Phase::Deleting
            });
        }
        if self.inbox.iter().any(|request| *request != Request::Look) {
            return (Phase::Pending, "waiting for a worker".to_owned());
        }
        match status.state {
            SyncState::Pending => said(Phase::Pending),
            SyncState::Working => said(Phase::Working),
            SyncState::Drifted => said(Phase::Drifted),
            SyncState::Blocked => said(Phase::Blocked),
            SyncState::Failed => said(Phase::Failed),
            SyncState::Ready => match (status.roll.phase(), self.released.as_ref().and(self.rollout.as_ref())) {
                (Some((phase, why)), _) if status.roll.failure().is_some() => {
                    let remedy = match &self.rollout {
                        Some(policy) => format!("`fleetward resume RolloutPolicy/{policy}` rolls again"),
                        None => "`fleetward retry` rolls again, and `fleetward resume` accepts it".to_owned(),
                    };
                    (phase, format!("{why}; {remedy}"))
                }
                (Some(rolling), _) => rolling,
                (None, Some(policy)) => {
                    (Phase::Pending, format!("a change waits for its turn in RolloutPolicy/{policy}"))
                }
                (None, None) => said(Phase::Ready),
            },
        }
    }
}
