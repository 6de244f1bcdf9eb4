//! The order in which a rollout will take the changes of a plan.

use jiff::Timestamp;

use crate::kinds::rollout_policy::{RolloutPolicySpec, Stage};
use crate::model::{Interval, Name, Record};

/// The order of one policy's rollout.
#[derive(Clone, Debug, PartialEq)]
pub struct RolloutPreview {
    /// The policy.
    pub policy: Name,
    /// The stages that have a change.
    pub stages: Vec<StagePreview>,
    /// When the next window opens, if none is open now.
    pub opens: Option<Timestamp>,
}

/// One stage of a [`RolloutPreview`].
#[derive(Clone, Debug, PartialEq)]
pub struct StagePreview {
    /// From 1.
    pub number: usize,
    /// Its clusters that have a change.
    pub clusters: Vec<Name>,
    /// How many change at once.
    pub max_concurrent: u32,
    /// How long the next stage waits after it.
    pub soak: Option<Interval>,
    /// Those without a `healthRef`, for which the soak is a plain wait.
    pub unguarded: Vec<Name>,
}

/// The rollout of `policy` over the clusters whose change is `waiting`, if any of them is its own.
pub(super) fn preview(
    policy: &Name,
    spec: &RolloutPolicySpec,
    waiting: &[Record],
    now: Timestamp,
) -> Option<RolloutPreview> {
    let stage = |(place, stage): (usize, &Stage)| {
        let members = waiting
            .iter()
            .filter(|record| record.rollout.as_ref() == Some(policy) && spec.place_of(&record.labels) == place);
        let unguarded =
            members.clone().filter(|record| record.spec.ocean().is_some_and(|spec| spec.settings.health_ref.is_none()));
        let preview = StagePreview {
            number: place + 1,
            clusters: members.map(|record| record.id.name.clone()).collect(),
            max_concurrent: stage.limit(),
            soak: stage.soak,
            unguarded: unguarded.map(|record| record.id.name.clone()).collect(),
        };
        (!preview.clusters.is_empty()).then_some(preview)
    };
    let stages: Vec<_> = spec.stages.iter().enumerate().filter_map(stage).collect();
    (!stages.is_empty()).then(|| RolloutPreview {
        policy: policy.clone(),
        stages,
        opens: spec.next_opening(now).filter(|opens| *opens > now),
    })
}
