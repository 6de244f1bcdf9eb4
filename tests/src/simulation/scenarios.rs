//! The basic scenarios, which are short enough to be crashed at every step.

use std::time::Duration;

use fleetward_shared::model::Kind;

use super::fleet::{Ring, Thing};
use super::schedule::Act;

/// One operation, from its request to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::EnumString, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[expect(missing_docs, reason = "each name says what is done, and to what")]
pub enum Scenario {
    CreateCheck,
    UpdateCheck,
    DeleteCheck,
    AdoptCheck,
    CreateGroup,
    UpdateGroup,
    DeleteGroup,
    AdoptGroup,
    TagSharedGroup,
    ImportCluster,
    AdoptCluster,
    UpgradeCluster,
    RollCluster,
    DeleteCluster,
    RepairCluster,
    DeleteWhileCreating,
    Webhook,
    GuardedRoll,
    Rollout,
}

impl Scenario {
    /// What is set up first, and what is then done.
    pub(super) fn acts(self) -> (Vec<Act>, Vec<Act>) {
        let (check, group, cluster) = (Thing::Check(0), Thing::Group(0), Thing::Cluster(Ring::Free, 0));
        let apply = |thing| Act::Apply(vec![thing]);
        let afresh = |act| (Vec::new(), vec![act]);
        let given = |thing, act| (vec![apply(thing)], vec![act]);
        match self {
            Self::CreateCheck => afresh(apply(check)),
            Self::UpdateCheck => given(check, apply(check)),
            Self::DeleteCheck => given(check, Act::Delete(check)),
            Self::AdoptCheck => afresh(apply(Thing::Adopted(Kind::GceHealthCheck))),
            Self::CreateGroup => afresh(apply(group)),
            Self::UpdateGroup => given(group, apply(group)),
            Self::DeleteGroup => given(group, Act::Delete(group)),
            Self::AdoptGroup => afresh(apply(Thing::Adopted(Kind::AzureResourceGroup))),
            Self::TagSharedGroup => afresh(apply(Thing::Shared)),
            Self::ImportCluster => afresh(apply(cluster)),
            Self::AdoptCluster => afresh(apply(Thing::Adopted(Kind::OceanCluster))),
            Self::UpgradeCluster | Self::GuardedRoll => given(cluster, Act::Upgrade(vec![cluster])),
            Self::RollCluster => given(cluster, Act::Roll(cluster)),
            Self::DeleteCluster => given(cluster, Act::Delete(cluster)),
            Self::RepairCluster => given(cluster, Act::Drift(cluster)),
            Self::DeleteWhileCreating => {
                let things = [check, group, cluster];
                let start = [Act::Apply(things.to_vec()), Act::Wait(Duration::from_millis(150))];
                (Vec::new(), start.into_iter().chain(things.map(Act::Delete)).collect())
            }
            Self::Webhook => (Vec::new(), vec![Act::Hook, Act::HookAgain]),
            Self::Rollout => {
                let fleet = vec![Thing::Cluster(Ring::Canary, 0), Thing::Cluster(Ring::Prod, 0)];
                (vec![Act::Apply(fleet.clone())], vec![Act::Upgrade(fleet)])
            }
        }
    }
}
