//! `ImportRule`: which new GKE clusters become an `OceanCluster`, and with what settings.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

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
    #[schemars(regex(pattern = r"^[a-z0-9*?-]{1,100}$"))]
    pub cluster_name: Option<String>,
    /// A pattern with `*` and `?` for its zone or region. Default: any.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = r"^[a-z0-9*?-]{1,100}$"))]
    pub location: Option<String>,
}

impl ClusterMatch {
    /// Whether the cluster `name` in `location` of `project` is one of them.
    pub fn selects(&self, project: &str, location: &str, name: &str) -> bool {
        let fits =
            |pattern: &Option<String>, text| pattern.as_ref().is_none_or(|glob| WildMatch::new(glob).matches(text));
        self.project == project && fits(&self.cluster_name, name) && fits(&self.location, location)
    }

    /// Of several rules for one cluster the greatest wins: more literal characters, then fewer stars; the name's
    /// pattern first, then the location's.
    pub fn precision(&self) -> impl Ord + use<> {
        [&self.cluster_name, &self.location].map(|pattern| {
            let pattern = pattern.as_deref().unwrap_or("*");
            (pattern.chars().filter(|c| !"*?".contains(*c)).count(), Reverse(pattern.matches('*').count()))
        })
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn matching(name: Option<&str>, location: Option<&str>) -> ClusterMatch {
        ClusterMatch { project: "acme".into(), cluster_name: name.map(Into::into), location: location.map(Into::into) }
    }

    #[test]
    fn a_pattern_covers_the_whole_name_and_the_project_is_exact() {
        let rule = matching(Some("prod-*"), Some("us-central1-?"));
        assert!(rule.selects("acme", "us-central1-a", "prod-web"));
        assert!(!rule.selects("acme-2", "us-central1-a", "prod-web"));
        assert!(!rule.selects("acme", "us-central1", "prod-web"));
        assert!(!rule.selects("acme", "us-central1-a", "preprod-web"));
    }

    #[test]
    fn a_narrower_rule_is_more_precise() {
        let widest_first = [
            matching(None, None),
            matching(None, Some("us-*")),
            matching(Some("prod-*"), None),
            matching(Some("prod-*"), Some("us-*")),
            matching(Some("prod-web*"), None),
            matching(Some("prod-web"), None),
        ];
        assert!(widest_first.is_sorted_by(|a, b| a.precision() < b.precision()));
    }
}
