//! The nested blocks of an `OceanCluster`. The annotations are those of [`super::spec`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Field, is_default};

/// Instance types by their properties.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Filters {
    /// Families to use; `*` is a wildcard.
    pub include_families: Field<Vec<String>>,
    /// Families to avoid; `*` is a wildcard.
    pub exclude_families: Field<Vec<String>>,
    /// The fewest vCPUs.
    pub min_vcpu: Field<u32>,
    /// The most vCPUs.
    #[schemars(range(min = 1))]
    pub max_vcpu: Field<u32>,
    /// The least memory, in GiB.
    #[schemars(range(min = 0), extend("x-wire" = "minMemoryGiB"))]
    pub min_memory_gib: Field<f64>,
    /// The most memory, in GiB.
    #[schemars(range(min = 0), extend("x-wire" = "maxMemoryGiB"))]
    pub max_memory_gib: Field<f64>,
}

/// A backend service that nodes join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BackendService {
    /// Its name.
    #[schemars(length(min = 1), extend("x-wire" = "backendServiceName"))]
    pub service_name: String,
    /// Whether it is regional or global.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-default" = "global"))]
    pub location_type: Option<LocationType>,
    /// Its load balancing scheme. Required when regional.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-default" = "EXTERNAL"))]
    pub scheme: Option<Scheme>,
    /// The ports that it sends traffic to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub named_ports: Option<NamedPorts>,
}

/// Ports under a name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NamedPorts {
    /// The name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The ports.
    #[schemars(length(min = 1), inner(range(min = 1, max = 65535)))]
    pub ports: Vec<u32>,
}

/// Where a backend service lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "Spot's own names")]
pub enum LocationType {
    Regional,
    Global,
}

/// A load balancing scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[expect(missing_docs, reason = "Spot's own names")]
pub enum Scheme {
    Internal,
    External,
}

/// A type of boot disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "Spot's own names")]
pub enum RootVolumeType {
    PdStandard,
    PdSsd,
    PdBalanced,
    PdExtreme,
    HyperdiskBalanced,
    HyperdiskBalancedHighAvailability,
}

/// Shielded VM settings.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ShieldedInstanceConfig {
    /// Verify the boot components.
    #[schemars(extend("x-default" = false))]
    pub enable_secure_boot: Field<bool>,
    /// Monitor boot integrity.
    #[schemars(extend("x-default" = false))]
    pub enable_integrity_monitoring: Field<bool>,
}

/// Whether Ocean follows upgrades of the control plane.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AutoUpdate {
    /// Roll the nodes after the control plane is upgraded.
    #[schemars(extend("x-default" = true))]
    pub is_enabled: Field<bool>,
}

/// Ocean's autoscaler.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Autoscaler {
    /// Whether it runs.
    #[schemars(extend("x-default" = true))]
    pub is_enabled: Field<bool>,
    /// Let Ocean size the headroom.
    #[schemars(extend("x-default" = true))]
    pub is_auto_config: Field<bool>,
    /// Seconds between scaling actions.
    #[schemars(range(min = 180))]
    pub cooldown: Field<u32>,
    /// Automatic headroom, as a share of the workload.
    #[schemars(range(max = 200))]
    pub auto_headroom_percentage: Field<u32>,
    /// Keep both kinds of headroom. Needs `isAutoConfig`.
    #[schemars(extend("x-default" = false))]
    pub enable_automatic_and_manual_headroom: Field<bool>,
    /// Spare capacity.
    #[schemars(extend("x-also" = "headRoom"))]
    pub headroom: Field<Headroom>,
    /// Scaling down.
    pub down: Field<ScaleDown>,
    /// The most that the cluster may grow to.
    pub resource_limits: Field<ResourceLimits>,
}

/// Spare capacity, in units.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Headroom {
    /// Millicores in a unit.
    #[schemars(extend("x-default" = 0))]
    pub cpu_per_unit: Field<u32>,
    /// MiB in a unit.
    #[schemars(extend("x-default" = 0))]
    pub memory_per_unit: Field<u32>,
    /// GPUs in a unit.
    #[schemars(extend("x-default" = 0))]
    pub gpu_per_unit: Field<u32>,
    /// How many units.
    #[schemars(extend("x-also" = "numOfUnit", "x-default" = 0))]
    pub num_of_units: Field<u32>,
}

/// Scaling down.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScaleDown {
    /// Periods for which a node must be idle.
    #[schemars(range(min = 3))]
    pub evaluation_periods: Field<u32>,
    /// The largest share of nodes removed at a time.
    #[schemars(range(min = 1, max = 100))]
    pub max_scale_down_percentage: Field<f64>,
    /// Remove idle nodes without waiting.
    #[schemars(extend("x-wire" = "aggressiveScaleDown.isEnabled", "x-default" = false))]
    pub is_aggressive_scale_down_enabled: Field<bool>,
}

/// The most that the cluster may grow to.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResourceLimits {
    /// vCPUs.
    #[schemars(extend("x-wire" = "maxVCpu", "x-also" = "maxVcpu"))]
    pub max_vcpu: Field<u32>,
    /// Memory, in GiB.
    pub max_memory_gib: Field<u32>,
}

/// How nodes are bought and drained.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Strategy {
    /// Seconds that a node may take to drain.
    pub draining_timeout: Field<u32>,
    /// Which discounted machines to buy.
    pub provisioning_model: Field<ProvisioningModel>,
    /// The share of nodes that are discounted.
    #[schemars(range(max = 100), extend("x-default" = 100))]
    pub preemptible_percentage: Field<u32>,
    /// Use committed use discounts first.
    #[schemars(extend("x-default" = false))]
    pub should_utilize_commitments: Field<bool>,
    /// What to favour when choosing machines.
    #[schemars(extend("x-default" = "BALANCED"))]
    pub scaling_orientation: Field<ScalingOrientation>,
}

/// A kind of discounted machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[expect(missing_docs, reason = "Spot's own names")]
pub enum ProvisioningModel {
    Spot,
    Preemptible,
}

/// What to favour when choosing machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[expect(missing_docs, reason = "Spot's own names")]
pub enum ScalingOrientation {
    Cost,
    Availability,
    Balanced,
}

/// Shutdown hours and scheduled rolls.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScheduledTask {
    /// When the cluster is scaled to nothing.
    pub shutdown_hours: Field<ShutdownHours>,
    /// Rolls that Ocean starts by itself.
    pub tasks: Field<Vec<Task>>,
}

/// When the cluster is scaled to nothing.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ShutdownHours {
    /// Whether the windows apply.
    #[schemars(extend("x-default" = false))]
    pub is_enabled: Field<bool>,
    /// Windows like `Fri:15:30-Sat:18:30`, in UTC, not overlapping.
    #[schemars(length(min = 1))]
    pub time_windows: Vec<String>,
}

/// A roll that Ocean starts by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Task {
    /// Whether it runs.
    #[schemars(extend("x-default" = false))]
    pub is_enabled: bool,
    /// What it does.
    pub task_type: TaskType,
    /// When, as Unix cron in UTC.
    pub cron_expression: String,
    /// How.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-wire" = "parameters"))]
    pub task_parameters: Option<TaskParameters>,
}

/// What a scheduled task does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "Spot's own names")]
pub enum TaskType {
    #[default]
    ClusterRoll,
}

/// The parameters of a scheduled task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TaskParameters {
    /// Those of a roll.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_roll: Option<ScheduledRoll>,
}

/// The parameters of a scheduled roll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScheduledRoll {
    /// The share of nodes replaced at a time.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = 100), extend("x-default" = 20))]
    pub batch_size_percentage: Option<u32>,
    /// The share of a batch that must come up.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 100), extend("x-default" = 50))]
    pub batch_min_healthy_percentage: Option<u32>,
    /// Free text.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256), extend("x-default" = ""))]
    pub comment: Option<String>,
    /// Respect pod disruption budgets. Default true.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-default" = false))]
    pub respect_pdb: Option<bool>,
}
