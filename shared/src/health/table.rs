//! Tables of checks: a `ClusterHealth`'s list, and a seed's profile.

use std::fmt;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::objects::ObjectKind;
use super::version::Constraint;
use crate::model::is_default;

const OBJECT_NAME: &str = r"^([a-z0-9][a-z0-9-]{0,62}/)?[a-z0-9][a-z0-9.-]{0,252}$";
const CONDITION_TYPE: &str = r"^[A-Za-z][A-Za-z0-9]{0,62}$";

/// One check. It names exactly one thing to look at.
#[serde_with::apply(
    Option => #[serde(default, skip_serializing_if = "Option::is_none")],
    bool => #[serde(default, skip_serializing_if = "is_default")],
)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Check {
    /// The type of the condition that it counts towards. Several checks may share one.
    #[schemars(regex(pattern = CONDITION_TYPE))]
    pub condition: String,
    /// Only on these Kubernetes versions, such as `>= 1.19` or `>= 1.19, < 1.30`.
    #[schemars(length(max = 100))]
    pub when: Option<String>,
    /// The API server must be ready.
    pub api_server: bool,
    /// Every node must be healthy. On a seed: the nodes must match the shoot's machines.
    pub nodes: bool,
    /// Every Deployment, StatefulSet and DaemonSet found in this namespace must be healthy, or parked at zero.
    #[schemars(regex(pattern = r"^[a-z0-9][a-z0-9-]{0,62}$"))]
    pub workloads: Option<String>,
    /// A required Deployment, as `namespace/name`. On a seed, a bare name is in the shoot's namespace there.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub deployment: Option<String>,
    /// A required StatefulSet, named likewise.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub stateful_set: Option<String>,
    /// A required DaemonSet, named likewise.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub daemon_set: Option<String>,
    /// A required ManagedResource, named likewise.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub managed_resource: Option<String>,
    /// A required MachineDeployment, named likewise.
    #[schemars(regex(pattern = OBJECT_NAME))]
    pub machine_deployment: Option<String>,
}

/// What a check looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// The API server's readiness.
    ApiServer,
    /// Every node.
    Nodes,
    /// Whatever workloads this namespace has.
    Workloads(&'a str),
    /// One required object: its kind, its namespace if the check gives one, and its name.
    Object(ObjectKind, Option<&'a str>, &'a str),
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ApiServer => write!(f, "the API server"),
            Self::Nodes => write!(f, "the nodes"),
            Self::Workloads(namespace) => write!(f, "the workloads of {namespace}"),
            Self::Object(kind, Some(namespace), name) => write!(f, "{kind} {namespace}/{name}"),
            Self::Object(kind, None, name) => write!(f, "{kind} {name}"),
        }
    }
}

impl Check {
    /// The checks of a `ClusterHealth` that lists none.
    pub fn defaults() -> &'static [Self] {
        static DEFAULTS: LazyLock<Vec<Check>> = LazyLock::new(|| built_in(include_str!("profiles/cluster.json")));
        &DEFAULTS
    }

    /// What it looks at; none unless it names exactly one thing.
    pub fn target(&self) -> Option<Target<'_>> {
        let objects = [
            (ObjectKind::Deployment, &self.deployment),
            (ObjectKind::StatefulSet, &self.stateful_set),
            (ObjectKind::DaemonSet, &self.daemon_set),
            (ObjectKind::ManagedResource, &self.managed_resource),
            (ObjectKind::MachineDeployment, &self.machine_deployment),
        ];
        let objects = objects.map(|(kind, path)| {
            path.as_deref().map(|path| match path.split_once('/') {
                Some((namespace, name)) => Target::Object(kind, Some(namespace), name),
                None => Target::Object(kind, None, path),
            })
        });
        let others = [
            self.api_server.then_some(Target::ApiServer),
            self.nodes.then_some(Target::Nodes),
            self.workloads.as_deref().map(Target::Workloads),
        ];
        let mut named = others.into_iter().chain(objects).flatten();
        named.next().filter(|_| named.next().is_none())
    }

    /// The pre-check: whether it is made on Kubernetes `version`. An error if that cannot be told.
    pub fn applies_to(&self, version: &str) -> Result<bool, String> {
        match &self.when {
            Some(when) => Ok(when.parse::<Constraint>()?.allows(&version.parse()?)),
            None => Ok(true),
        }
    }

    pub(super) fn problem(&self, needs_namespace: bool) -> Option<String> {
        match self.target() {
            None => Some(
                "name exactly one of apiServer, nodes, workloads, deployment, statefulSet, daemonSet, \
                 managedResource and machineDeployment"
                    .into(),
            ),
            Some(Target::Object(_, None, name)) if needs_namespace => {
                Some(format!("give the namespace too, as in kube-system/{name}"))
            }
            _ => self.when.as_ref()?.parse::<Constraint>().err(),
        }
    }
}

/// What to check on a seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Profile {
    /// A profile that comes with Fleetward.
    Named(ProfileName),
    /// A table of your own.
    Own(Table),
}

/// The registrations of Gardener's provider extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "provider and year")]
pub enum ProfileName {
    #[serde(rename = "azure-2020")]
    Azure2020,
    #[serde(rename = "azure-2026")]
    Azure2026,
    #[serde(rename = "gcp-2026")]
    Gcp2026,
}

impl Profile {
    /// Its table.
    pub fn table(&self) -> &Table {
        static AZURE_2020: LazyLock<Table> = LazyLock::new(|| built_in(include_str!("profiles/azure-2020.json")));
        static AZURE_2026: LazyLock<Table> = LazyLock::new(|| built_in(include_str!("profiles/azure-2026.json")));
        static GCP_2026: LazyLock<Table> = LazyLock::new(|| built_in(include_str!("profiles/gcp-2026.json")));
        match self {
            Self::Named(ProfileName::Azure2020) => &AZURE_2020,
            Self::Named(ProfileName::Azure2026) => &AZURE_2026,
            Self::Named(ProfileName::Gcp2026) => &GCP_2026,
            Self::Own(table) => table,
        }
    }
}

fn built_in<T: serde::de::DeserializeOwned>(json: &str) -> T {
    serde_json::from_str(json).expect("tests read every built-in table")
}

/// The checks for the shoots of one provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Table {
    /// The `spec.type` of the ControlPlanes and Workers to check.
    #[schemars(length(min = 1, max = 63))]
    pub provider_type: String,
    /// The checks.
    #[schemars(length(min = 1, max = 100))]
    pub checks: Vec<SeedCheck>,
    /// Condition types that `writeBack` removes from Workers, whoever wrote them.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 20))]
    pub retired_worker_conditions: Vec<String>,
    /// The error codes of the provider's failures.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 20))]
    pub error_codes: Vec<ErrorCode>,
}

/// One check of a shoot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SeedCheck {
    /// The extension resource whose condition it counts towards.
    pub resource: ExtensionKind,
    /// Skip it for a Shoot that has this annotation set to `true`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 317))]
    pub unless_annotation: Option<String>,
    /// Skip it unless the Shoot has both IPv4 and IPv6.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dual_stack_only: bool,
    /// What it looks at.
    #[serde(flatten)]
    pub check: Check,
}

/// The extension resources that are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[expect(missing_docs, reason = "Gardener's own names")]
pub enum ExtensionKind {
    ControlPlane,
    Worker,
}

/// When a failure gets one of Gardener's error codes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ErrorCode {
    /// The code, such as `ERR_INFRA_QUOTA_EXCEEDED`.
    #[schemars(regex(pattern = r"^[A-Z][A-Z0-9_]{0,62}$"))]
    pub code: String,
    /// Text to look for in the failure, in any letter case; `*` stands for anything. One match is enough.
    #[schemars(length(min = 1, max = 20), inner(length(min = 1, max = 100)))]
    pub contains: Vec<String>,
}

impl Table {
    /// The error codes that the text of a failure earns.
    pub fn codes<'a>(&'a self, text: &'a str) -> impl Iterator<Item = String> + 'a {
        let found = |pattern: &String| WildMatch::new_case_insensitive(&format!("*{pattern}*")).matches(text);
        self.error_codes.iter().filter(move |code| code.contains.iter().any(found)).map(|code| code.code.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(name: ProfileName) -> Vec<String> {
        let row = |row: &SeedCheck| {
            let when = row.check.when.as_deref().unwrap_or_default();
            format!("{} {} {} {when}", row.resource, row.check.condition, row.check.target().unwrap()).trim().to_owned()
        };
        Profile::Named(name).table().checks.iter().map(row).collect()
    }

    #[test]
    fn azure_2020_is_the_nine_checks_with_the_csi_gate() {
        assert_eq!(
            rows(ProfileName::Azure2020),
            [
                "ControlPlane ControlPlaneHealthy Deployment cloud-controller-manager",
                "ControlPlane ControlPlaneHealthy Deployment csi-driver-controller-disk >= 1.19",
                "ControlPlane ControlPlaneHealthy Deployment csi-driver-controller-file >= 1.19",
                "ControlPlane ControlPlaneHealthy Deployment csi-snapshot-controller >= 1.19",
                "ControlPlane SystemComponentsHealthy ManagedResource extension-controlplane-shoot",
                "ControlPlane SystemComponentsHealthy ManagedResource extension-controlplane-storageclasses",
                "Worker SystemComponentsHealthy ManagedResource extension-worker-mcm-shoot",
                "Worker ControlPlaneHealthy Deployment machine-controller-manager",
                "Worker EveryNodeReady the nodes",
            ]
        );
    }

    #[test]
    fn todays_profiles_check_ungated_deployments_and_only_the_nodes_of_a_worker() {
        let azure = ["csi-driver-controller-disk", "csi-driver-controller-file", "remedy-controller-azure"];
        let gcp = ["csi-driver-controller", "ingress-gce"];
        for (name, own) in [(ProfileName::Azure2026, &azure[..]), (ProfileName::Gcp2026, &gcp[..])] {
            let names = ["cloud-controller-manager", "csi-snapshot-controller"].iter().chain(own);
            let deployments = names.map(|name| format!("ControlPlane ControlPlaneHealthy Deployment {name}"));
            assert_eq!(rows(name), deployments.chain(["Worker EveryNodeReady the nodes".into()]).collect::<Vec<_>>());
        }
    }

    #[test]
    fn azures_failures_earn_their_error_codes_in_any_letter_case() {
        for (text, code) in [
            ("AADSTS7000215: INVALID_CLIENT", "ERR_INFRA_UNAUTHENTICATED"),
            ("Code=AuthorizationFailed", "ERR_INFRA_UNAUTHORIZED"),
            ("cores quota\nis Exceeded", "ERR_INFRA_QUOTA_EXCEEDED"),
            ("throttling", "ERR_INFRA_RATE_LIMITS_EXCEEDED"),
            ("VnetInUse", "ERR_INFRA_DEPENDENCIES"),
            ("RetryableError", "ERR_RETRYABLE_INFRA_DEPENDENCIES"),
            ("SkuNotAvailable", "ERR_INFRA_RESOURCES_DEPLETED"),
            ("InvalidParameter", "ERR_CONFIGURATION_PROBLEM"),
            ("OverconstrainedZonalAllocationRequest", "ERR_RETRYABLE_CONFIGURATION_PROBLEM"),
        ] {
            for profile in [ProfileName::Azure2020, ProfileName::Azure2026].map(Profile::Named) {
                assert_eq!(profile.table().codes(text).collect::<Vec<_>>(), [code]);
                assert_eq!(profile.table().codes("exceeded the quota").count(), 0);
            }
        }
    }
}
