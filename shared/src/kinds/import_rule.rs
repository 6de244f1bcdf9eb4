//! `ImportRule`: which new GKE clusters become an `OceanCluster`, and with what settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Declared;
use super::ocean::OceanSettings;
use crate::model::{Name, Problem, is_default};

/// Imports new GKE clusters into Ocean as they appear. They inherit the rule's labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImportRuleSpec {
    /// Which clusters.
    pub r#match: ClusterMatch,
    /// The spec of an `OceanCluster`, less what names the cluster.
    #[serde(default)]
    pub template: OceanSettings,
}

/// Which GKE clusters a rule is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterMatch {
    /// One exact project: the one behind the Spot account.
    #[schemars(regex(pattern = r"^[a-z0-9][a-z0-9.:-]{0,99}$"))]
    pub project: String,
    /// A pattern with `*` and `?` for the cluster's name. Default: any.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 100))]
    pub cluster_name: Option<String>,
    /// A pattern with `*` and `?` for its zone or region. Default: any.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 100))]
    pub location: Option<String>,
}

impl Declared for ImportRuleSpec {
    fn normalise(&mut self, name: &Name) {
        self.template.normalise(name);
    }

    fn problems(&self) -> Vec<Problem> {
        let within = |problem: Problem| Problem::at(format!("template.{}", problem.path), problem.message);
        self.template.problems().into_iter().map(within).collect()
    }
}
