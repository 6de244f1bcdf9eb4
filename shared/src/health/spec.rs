//! The fields of `ClusterHealth`, `GardenerSeed` and `GardenerGarden`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::table::{Check, Profile};
use crate::kinds::Declared;
use crate::model::{Interval, Problem, Spec, is_default};
use crate::secrets::SecretRef;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

/// The health of any Kubernetes cluster.
#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "Option::is_none")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterHealthSpec {
    /// Where the cluster's kubeconfig is kept. Give this or `gke`.
    pub kubeconfig: Option<SecretRef>,
    /// The kubeconfig's context to use. Default: its current context.
    #[schemars(length(min = 1, max = 1024))]
    pub context: Option<String>,
    /// A GKE cluster, reached with the Google credentials. Give this or `kubeconfig`.
    pub gke: Option<GkeCluster>,
    /// How often to check, from `1s`. Default `30s`.
    pub interval: Option<Interval>,
    /// How long a node or workload may fail before it counts; `0s` counts at once. Default `1m`, and `5m` for nodes.
    pub grace_period: Option<Interval>,
    /// What to check. Default: the API server, every node, and the workloads of kube-system.
    #[schemars(length(min = 1, max = 100))]
    pub checks: Option<Vec<Check>>,
}

/// A GKE cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GkeCluster {
    /// The project's id.
    #[schemars(regex(pattern = r"^[a-z0-9][a-z0-9.:-]{0,99}$"))]
    pub project: String,
    /// The cluster's zone or region.
    #[schemars(regex(pattern = r"^[a-z][a-z0-9-]{0,62}$"))]
    pub location: String,
    /// The cluster's name.
    #[schemars(regex(pattern = r"^[a-z0-9][a-z0-9-]{0,62}$"))]
    pub name: String,
    /// Connect to the cluster's DNS endpoint, which needs no IP allow-list, and not to its IP address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dns_endpoint: bool,
}

/// The health of the shoots on a Gardener seed.
#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "Option::is_none")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GardenerSeedSpec {
    /// Where the seed's kubeconfig is kept.
    pub kubeconfig: SecretRef,
    /// The kubeconfig's context to use. Default: its current context.
    #[schemars(length(min = 1, max = 1024))]
    pub context: Option<String>,
    /// What to check: `azure-2020`, `azure-2026`, `gcp-2026`, or a table of your own.
    pub profile: Profile,
    /// How often to check, from `1s`. Default `30s`.
    pub interval: Option<Interval>,
    /// How long a node or workload may fail before it counts; `0s` counts at once. Default `1m`, and `5m` for nodes.
    pub grace_period: Option<Interval>,
    /// Which Secret reaches each shoot. Default `internal`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shoot_client: ShootClient,
    /// Also write the conditions to each ControlPlane and Worker. Leave off beside a running Gardener extension.
    #[serde(default, skip_serializing_if = "is_default")]
    pub write_back: bool,
}

/// Which Secret reaches a shoot: `internal` tries `gardener-internal` and then `gardener`; `external` only `gardener`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "described together, so that the schema is a plain enum")]
pub enum ShootClient {
    #[default]
    Internal,
    External,
}

/// The status of the shoots in a Gardener garden.
#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "Option::is_none")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GardenerGardenSpec {
    /// Where the garden's kubeconfig is kept.
    pub kubeconfig: SecretRef,
    /// The kubeconfig's context to use. Default: its current context.
    #[schemars(length(min = 1, max = 1024))]
    pub context: Option<String>,
    /// How often to check, from `1s`. Default `30s`.
    pub interval: Option<Interval>,
    /// Gardener's setting of this name: whether a Shoot's ignore annotation counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub respect_sync_period_overwrite: bool,
    /// Also maintain each Shoot's status labels. Leave off beside a running Gardener.
    #[serde(default, skip_serializing_if = "is_default")]
    pub write_back: bool,
}

/// How often a resource with this spec is checked.
pub fn interval(spec: &Spec) -> Duration {
    let declared = match spec {
        Spec::ClusterHealth(spec) => spec.interval,
        Spec::GardenerSeed(spec) => spec.interval,
        Spec::GardenerGarden(spec) => spec.interval,
        _ => None,
    };
    declared.map_or(DEFAULT_INTERVAL, Duration::from)
}

fn interval_problems(interval: Option<Interval>) -> Vec<Problem> {
    let too_short = interval.filter(|interval| interval.0 < Duration::from_secs(1));
    too_short.map(|_| Problem::at("interval", "must be at least 1s")).into_iter().collect()
}

impl Declared for ClusterHealthSpec {
    fn problems(&self) -> Vec<Problem> {
        let mut problems = interval_problems(self.interval);
        problems.extend(match (&self.kubeconfig, &self.gke, &self.context) {
            (None, None, _) => Some(Problem::at("kubeconfig", "name the cluster with either kubeconfig or gke")),
            (Some(_), Some(_), _) => Some(Problem::at("gke", "give either kubeconfig or gke, not both")),
            (None, _, Some(_)) => Some(Problem::at("context", "only a kubeconfig has contexts; remove this")),
            _ => None,
        });
        for (place, check) in self.checks.iter().flatten().enumerate() {
            problems.extend(check.problem(true).map(|message| Problem::at(format!("checks.{place}"), message)));
        }
        problems
    }

    fn secrets_mut(&mut self) -> Vec<(&'static str, &mut SecretRef)> {
        self.kubeconfig.iter_mut().map(|reference| ("kubeconfig", reference)).collect()
    }
}

impl Declared for GardenerSeedSpec {
    fn problems(&self) -> Vec<Problem> {
        let mut problems = interval_problems(self.interval);
        for (place, row) in self.profile.table().checks.iter().enumerate() {
            let problem = row.check.problem(false);
            problems.extend(problem.map(|message| Problem::at(format!("profile.checks.{place}"), message)));
        }
        problems
    }

    fn secrets_mut(&mut self) -> Vec<(&'static str, &mut SecretRef)> {
        vec![("kubeconfig", &mut self.kubeconfig)]
    }
}

impl Declared for GardenerGardenSpec {
    fn problems(&self) -> Vec<Problem> {
        interval_problems(self.interval)
    }

    fn secrets_mut(&mut self) -> Vec<(&'static str, &mut SecretRef)> {
        vec![("kubeconfig", &mut self.kubeconfig)]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::model::{Kind, Spec};

    fn paths_of_problems(kind: Kind, spec: Value) -> Vec<String> {
        let mut read = Spec::from_value(kind, spec.clone()).unwrap();
        assert_eq!(read.to_value(), spec, "nothing is added or lost in storing");
        read.complete(&"web".parse().unwrap()).into_iter().map(|problem| problem.path).collect()
    }

    #[test]
    fn a_cluster_is_named_once_and_each_check_has_one_target() {
        let (file, gke) = (json!({"file": "a"}), json!({"project": "p", "location": "l", "name": "n"}));
        let with = |check: Value| json!({"gke": gke, "checks": [check]});
        for (spec, expected) in [
            (json!({"kubeconfig": file, "context": "b", "interval": "30s", "gracePeriod": "0s"}), vec![]),
            (with(json!({"condition": "A", "deployment": "kube-system/coredns", "when": ">= 1.19"})), vec![]),
            (json!({}), vec!["kubeconfig"]),
            (json!({"kubeconfig": file, "gke": gke}), vec!["gke"]),
            (json!({"gke": gke, "context": "b"}), vec!["context"]),
            (json!({"gke": gke, "interval": "0s"}), vec!["interval"]),
            (with(json!({"condition": "A"})), vec!["checks.0"]),
            (with(json!({"condition": "A", "nodes": true, "apiServer": true})), vec!["checks.0"]),
            (with(json!({"condition": "A", "deployment": "coredns"})), vec!["checks.0"]),
            (with(json!({"condition": "A", "nodes": true, "when": "newer than 1.19"})), vec!["checks.0"]),
        ] {
            assert_eq!(paths_of_problems(Kind::ClusterHealth, spec.clone()), expected, "{spec}");
        }
    }

    #[test]
    fn a_seed_takes_a_named_profile_or_a_table() {
        let row = json!({"resource": "Worker", "condition": "A", "deployment": "mcm"});
        let own = json!({"providerType": "aws", "checks": [row]});
        for profile in [json!("azure-2020"), json!("azure-2026"), json!("gcp-2026"), own] {
            let spec = json!({"kubeconfig": {"env": "A"}, "profile": profile, "writeBack": true});
            assert_eq!(paths_of_problems(Kind::GardenerSeed, spec), [""; 0]);
        }
        let schema = Spec::schema(Kind::GardenerSeed).to_value();
        let row = &schema["properties"]["profile"]["anyOf"][1]["properties"]["checks"]["items"];
        assert!(row["properties"]["deployment"].is_object() && row["additionalProperties"] == false, "{row}");
    }
}
