//! The fields of an `OceanCluster`, each described once.
//!
//! `x-wire` gives a field's place in Spot's cluster document; a nested field without it keeps its name, and a top-level
//! field without it is never sent. `x-default` is what the server shows for a cleared field, and `x-rolls` marks the
//! fields whose change rolls the cluster under `conditionedRoll`. See [`crate::kinds::fields`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocks::{
    AutoUpdate, Autoscaler, BackendService, Filters, RootVolumeType, ScheduledTask, ShieldedInstanceConfig, Strategy,
};
use crate::model::{Controls, Field, Name, is_default};

/// A GKE cluster imported into Spot Ocean.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// `OceanSettings` refuses unknown fields: serde cannot do that here, two flattenings up.
#[schemars(deny_unknown_fields)]
pub struct OceanClusterSpec {
    /// The name of the GKE cluster. Cannot be changed.
    #[schemars(regex(pattern = r"^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$"))]
    pub cluster_name: String,
    /// Its zone or region. Cannot be changed.
    #[schemars(regex(pattern = r"^[a-z][a-z0-9-]{0,62}$"))]
    pub location: String,
    /// The name in Ocean, set at creation. Default `metadata.name`. Cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// The Ocean cluster to adopt, where several match. Cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = r"^o-[0-9A-Za-z]{1,32}$"))]
    pub id: Option<String>,
    /// The identifier that the in-cluster controller uses. Default: the cluster name and a random suffix. Cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = r"^[0-9A-Za-z][0-9A-Za-z._-]{0,99}$"))]
    pub controller_cluster_id: Option<String>,
    /// Everything that an `ImportRule` can also set.
    #[serde(flatten)]
    pub settings: OceanSettings,
}

/// The settings of an Ocean cluster.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OceanSettings {
    /// The Spot account. Default `SPOTINST_ACCOUNT` at the first apply. Cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = r"^act-[0-9A-Za-z-]{1,32}$"))]
    pub account: Option<String>,
    /// The fewest nodes.
    #[schemars(extend("x-wire" = "capacity.minimum", "x-default" = 0))]
    pub min_size: Field<u32>,
    /// The most nodes.
    #[schemars(extend("x-wire" = "capacity.maximum", "x-default" = 1000))]
    pub max_size: Field<u32>,
    /// The number of nodes to aim for. Sent only when the manifest changes it, since the autoscaler moves it.
    #[schemars(extend("x-wire" = "capacity.target"))]
    pub desired_capacity: Field<u32>,
    /// The instance types to use. Excludes `blacklist` and `filters`.
    #[schemars(extend("x-wire" = "compute.instanceTypes.whitelist", "x-rolls" = true))]
    pub whitelist: Field<Vec<String>>,
    /// The instance types to avoid. Excludes `whitelist` and `filters`.
    #[schemars(extend("x-wire" = "compute.instanceTypes.blacklist"))]
    pub blacklist: Field<Vec<String>>,
    /// Instance types by their properties. Excludes `whitelist` and `blacklist`.
    #[schemars(extend("x-wire" = "compute.instanceTypes.filters"))]
    pub filters: Field<Filters>,
    /// The backend services that nodes join.
    #[schemars(extend("x-wire" = "compute.backendServices", "x-rolls" = true))]
    pub backend_services: Field<Vec<BackendService>>,
    /// The type of the boot disk.
    #[schemars(extend("x-wire" = "compute.launchSpecification.rootVolumeType", "x-rolls" = true))]
    pub root_volume_type: Field<RootVolumeType>,
    /// Shielded VM settings.
    #[schemars(extend("x-wire" = "compute.launchSpecification.shieldedInstanceConfig"))]
    pub shielded_instance_config: Field<ShieldedInstanceConfig>,
    /// Launch nodes from virtual node groups only. Needs one to exist.
    #[schemars(extend("x-wire" = "compute.launchSpecification.useAsTemplateOnly", "x-default" = false))]
    pub use_as_template_only: Field<bool>,
    /// Whether Ocean follows upgrades of the control plane.
    #[schemars(extend("x-wire" = "autoUpdate"))]
    pub auto_update: Field<AutoUpdate>,
    /// Ocean's autoscaler.
    #[schemars(extend("x-wire" = "autoScaler"))]
    pub autoscaler: Field<Autoscaler>,
    /// How nodes are bought and drained.
    #[schemars(extend("x-wire" = "strategy"))]
    pub strategy: Field<Strategy>,
    /// Shutdown hours and scheduled rolls.
    #[schemars(extend("x-wire" = "scheduling"))]
    pub scheduled_task: Field<ScheduledTask>,
    /// Which changes roll the cluster, and how.
    #[serde(default, skip_serializing_if = "is_default")]
    pub update_policy: Option<UpdatePolicy>,
    /// The `ClusterHealth` that guards this cluster's rolls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_ref: Option<Name>,
    /// How far Fleetward may go.
    #[serde(flatten)]
    pub controls: Controls,
}

/// Which changes roll the cluster, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UpdatePolicy {
    /// Roll after a spec change. Needs `rollConfig`.
    pub should_roll: bool,
    /// Roll only after a change to `backendServices`, `rootVolumeType` or `whitelist`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditioned_roll: bool,
    /// How to roll.
    #[serde(default, skip_serializing_if = "is_default")]
    pub roll_config: Option<RollConfig>,
}

/// How to roll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RollConfig {
    /// The share of nodes replaced at a time.
    #[schemars(range(min = 1, max = 100))]
    pub batch_size_percentage: u32,
    /// The share of a batch that must come up for the roll to go on. Spot's default is 50.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 100))]
    pub batch_min_healthy_percentage: Option<u32>,
    /// Roll only these virtual node groups.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(inner(regex(pattern = r"^ols-[0-9A-Za-z-]{1,32}$")))]
    pub launch_spec_ids: Vec<String>,
    /// Respect pod disruption budgets. Default true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub respect_pdb: Option<bool>,
}
