//! Where each cluster stands in a rollout.

use fleetward_shared::kinds::ocean::Obstacle;
use fleetward_shared::model::{Interval, Name, Record, Request, Spec};

/// Where a cluster stands in its policy's rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    /// The policy selects it, and it has no part in a rollout.
    Idle,
    /// Its change has not been released.
    Waiting,
    /// It is being updated or rolled.
    Changing,
    /// Its change is made.
    Done,
    /// Its change or its roll failed, or was stopped.
    Failed,
}

impl MemberState {
    /// How the change last released to `cluster` stands. One that does not roll is none of the rollout's business.
    fn of_released(cluster: &Record) -> Self {
        let status = &cluster.status;
        let refused = status.roll.waiting.as_ref().is_some_and(|waiting| waiting.on == Obstacle::Refusal);
        let alters = |request: &Request| match request {
            Request::Retry | Request::Roll(_) | Request::StopRoll => true,
            Request::Converge => status.parked,
            _ => false,
        };
        let unsent = has_unsent_change(cluster);
        if cluster.inbox.iter().any(alters) {
            Self::Changing
        } else if status.parked || refused || (status.roll.failure().is_some() && !unsent) {
            Self::Failed
        } else if unsent || status.roll.is_busy() {
            Self::Changing
        } else {
            Self::Done
        }
    }

    /// Where `cluster` stands.
    pub fn of(cluster: &Record) -> Self {
        match (&cluster.rollout, &cluster.released) {
            (None, _) => Self::Idle,
            (_, Some(_)) => Self::Waiting,
            (_, None) => Self::of_released(cluster),
        }
    }
}

/// Whether a change that rolls was released to `cluster`, and has yet to reach the cloud.
pub(super) fn has_unsent_change(cluster: &Record) -> bool {
    let specs = cluster.in_force().ocean().zip(cluster.status.applied.as_ref().and_then(Spec::ocean));
    cluster.rollout.is_some() && specs.is_some_and(|(in_force, applied)| !in_force.rolls_alike(applied))
}

/// One stage, for people to read.
#[derive(Clone, Debug, PartialEq)]
pub struct StageBoard {
    /// From 1.
    pub number: usize,
    /// The soak that it asks for.
    pub soak: Option<Interval>,
    /// How much of that has been served.
    pub soaked: Option<Interval>,
    /// Its clusters.
    pub members: Vec<MemberLine>,
}

/// One cluster of a [`StageBoard`].
#[derive(Clone, Debug, PartialEq)]
pub struct MemberLine {
    /// Its name.
    pub name: Name,
    /// Where it stands.
    pub state: MemberState,
    /// What it is doing, or waits for.
    pub message: String,
}

/// The stages of `policy`, each with those of `clusters` that belong to it.
pub fn board(policy: &Record, clusters: &[&Record]) -> Vec<StageBoard> {
    let Spec::RolloutPolicy(spec) = &policy.spec else { return Vec::new() };
    let place_of = |cluster: &Record| match &cluster.rollout {
        Some(name) => (*name == policy.id.name).then(|| spec.place_of(&cluster.labels)),
        None => spec.stage_of(&cluster.labels),
    };
    let line = |cluster: &&Record| {
        let state = MemberState::of(cluster);
        let message = match state {
            MemberState::Waiting => format!("waits for its turn: {}", policy.phase().1),
            _ => cluster.phase().1,
        };
        MemberLine { name: cluster.id.name.clone(), state, message }
    };
    let stage = |(place, stage): (usize, &fleetward_shared::kinds::rollout_policy::Stage)| StageBoard {
        number: place + 1,
        soak: stage.soak,
        soaked: policy.status.rollout.soaked.get(&place).copied(),
        members: clusters.iter().filter(|cluster| place_of(cluster) == Some(place)).map(line).collect(),
    };
    spec.stages.iter().enumerate().map(stage).collect()
}
