//! What a resource is called.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use strum::VariantArray;

/// The kinds of resource. Parses in any letter case.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(ascii_case_insensitive)]
pub enum Kind {
    /// A regional health check on Google Compute Engine.
    GceHealthCheck,
    /// A resource group on Azure.
    AzureResourceGroup,
    /// A GKE cluster imported into Spot Ocean.
    OceanCluster,
    /// Imports new GKE clusters as they appear.
    ImportRule,
    /// The health of any Kubernetes cluster.
    ClusterHealth,
    /// The health of the shoots on a Gardener seed.
    GardenerSeed,
    /// The status of the shoots in a Gardener garden.
    GardenerGarden,
    /// The order in which rolling changes reach clusters.
    RolloutPolicy,
    /// Where events are posted.
    Notifier,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// The kinds that the `health-check` function judges.
    pub const HEALTH: &[Self] = &[Self::ClusterHealth, Self::GardenerSeed, Self::GardenerGarden];
}

/// `metadata.name`: up to 253 letters, digits, `-`, `_` and `.`, beginning with a letter or digit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr, JsonSchema)]
pub struct Name(#[schemars(regex(pattern = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$"))] String);

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let begins_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
        if begins_well && text.len() <= 253 && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            return Ok(Self(text.to_owned()));
        }
        Err(format!(
            "{text:?} is not a name: use up to 253 letters, digits, '-', '_' and '.', beginning with a letter or digit"
        ))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// `Kind/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct ResourceId {
    /// The kind.
    pub kind: Kind,
    /// The name, unique within the kind.
    pub name: Name,
}

impl FromStr for ResourceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').ok_or_else(|| format!("{text:?} is not of the form KIND/NAME"))?;
        let kind = kind.parse().map_err(|_| {
            let kinds: Vec<&str> = Kind::ALL.iter().map(Into::into).collect();
            format!("{kind:?} is not a kind; the kinds are {}", kinds.join(", "))
        })?;
        Ok(Self { kind, name: name.parse()? })
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}
