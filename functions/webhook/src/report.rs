//! All that a request can say: which cluster, and what of it.

use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;

/// One verified request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Report {
    pub cluster: Cluster,
    pub news: News,
    /// The same in each delivery of one event.
    pub id: String,
    /// When it happened.
    pub at: Timestamp,
}

/// What a request says of its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum News {
    /// Someone asks for its import.
    Wanted,
    /// GKE has created it.
    Created,
    /// GKE has deleted it.
    Deleted,
}

/// A GKE cluster, with names that GKE could have given it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Names")]
pub(crate) struct Cluster(Names);

/// What names a GKE cluster.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Names {
    pub project: String,
    pub location: String,
    pub cluster_name: String,
}

impl Cluster {
    pub fn names(&self) -> &Names {
        &self.0
    }
}

impl TryFrom<Names> for Cluster {
    type Error = &'static str;

    fn try_from(names: Names) -> Result<Self, Self::Error> {
        let spelt = |text: &str, most: usize, marks: &str| {
            (1..=most).contains(&text.len())
                && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || marks.contains(c))
        };
        let label = |text: &str, most| {
            spelt(text, most, "-") && text.starts_with(|c: char| c.is_ascii_lowercase()) && !text.ends_with('-')
        };
        if !spelt(&names.project, 100, ".:-") {
            Err("project is not the id of a Google Cloud project")
        } else if !label(&names.location, 63) {
            Err("location is not the name of a zone or region")
        } else if !label(&names.cluster_name, 40) {
            Err("clusterName is not the name of a GKE cluster")
        } else {
            Ok(Self(names))
        }
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.0.project, self.0.location, self.0.cluster_name)
    }
}
