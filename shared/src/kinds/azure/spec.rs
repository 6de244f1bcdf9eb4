//! The fields of an `AzureResourceGroup`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kinds::Declared;
use crate::model::{Controls, Field, Name, Problem, is_default};

/// The tag that holds `clusterName`, as kops writes it.
pub const CLUSTER_TAG: &str = "KubernetesCluster";

/// The tag that names the state which owns the group.
pub const OWNER_TAG: &str = "fleetward-owner";

const MAX_TAGS: usize = 50;

/// A resource group on Azure.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AzureResourceGroupSpec {
    /// The name in the cloud. Default `metadata.name`. Cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The subscription's id. Cannot be changed.
    #[schemars(regex(pattern = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"))]
    pub subscription: String,
    /// The region, as `westeurope` or `West Europe`. Required unless `shared`. Cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = r"^[A-Za-z][A-Za-z0-9 ]{0,63}$"))]
    pub location: Option<String>,
    /// Becomes the tag `KubernetesCluster`.
    #[schemars(length(max = 256))]
    pub cluster_name: Field<String>,
    /// Tags to keep on the group. Others' tags stay; a key dropped from here is removed.
    pub tags: Field<BTreeMap<String, Option<String>>>,
    /// The group is someone else's: it is never created or deleted, and only our tags are merged into it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared: bool,
    /// How far Fleetward may go.
    #[serde(flatten)]
    pub controls: Controls,
}

impl AzureResourceGroupSpec {
    /// The tags that the spec sets, the cluster tag included.
    pub fn wanted_tags(&self) -> BTreeMap<&str, &str> {
        let own = self.tags.get().into_iter().flatten().filter_map(|(key, value)| Some((&**key, value.as_deref()?)));
        own.chain(self.cluster_name.get().map(|name| (CLUSTER_TAG, &**name))).collect()
    }
}

/// A location as Azure's API spells it.
pub fn canonical_location(location: &str) -> String {
    location.replace(' ', "").to_lowercase()
}

impl Declared for AzureResourceGroupSpec {
    fn normalise(&mut self, name: &Name) {
        if self.name.is_empty() {
            self.name = name.to_string();
        }
        self.subscription.make_ascii_lowercase();
        self.location = self.location.as_deref().map(canonical_location);
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let name = &self.name;
        if name.chars().count() > 90
            || name.ends_with('.')
            || !name.chars().all(|c| c.is_alphanumeric() || "_-.()".contains(c))
        {
            let rule = "up to 90 letters, digits and _-.(), not ending in a period";
            problems
                .push(Problem::at("name", format!("{name:?} is not a resource group name: set spec.name to {rule}")));
        }
        if self.location.is_none() && !self.shared {
            problems.push(Problem::at("location", "field is required: location"));
        }
        let mut taken = BTreeSet::from([OWNER_TAG.to_owned()]);
        taken.extend(self.cluster_name.get().map(|_| CLUSTER_TAG.to_lowercase()));
        for (key, value) in self.tags.get().into_iter().flatten() {
            let fault = if key.is_empty()
                || key.chars().count() > 512
                || key.contains(['<', '>', '%', '&', '\\', '?', '/'])
            {
                r"needs 1 to 512 characters, none of them < > % & \ ? /"
            } else if value.as_ref().is_some_and(|value| value.chars().count() > 256) {
                "has a value above 256 characters"
            } else if !taken.insert(key.to_lowercase()) {
                "is set already: Azure ignores letter case in keys, and Fleetward writes the cluster and owner tags itself"
            } else {
                continue;
            };
            problems.push(Problem::at(format!("tags.{key}"), format!("the tag {key:?} {fault}")));
        }
        if self.wanted_tags().len() + usize::from(!self.shared) > MAX_TAGS {
            problems.push(Problem::at(
                "tags",
                format!("a group takes {MAX_TAGS} tags, the cluster and owner tags included"),
            ));
        }
        problems
    }
}
