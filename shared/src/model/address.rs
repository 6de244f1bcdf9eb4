//! Where a cloud object lives.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What one list call covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    /// The health checks of one region of one project.
    Gce {
        /// The project's id.
        project: String,
        /// The region.
        region: String,
    },
    /// The resource groups of one subscription.
    Azure {
        /// The subscription's id, in lower case.
        subscription: String,
    },
    /// The Ocean clusters of one Spot account.
    Spot {
        /// The account's id.
        account: String,
    },
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gce { project, region } => write!(f, "gce/{project}/{region}"),
            Self::Azure { subscription } => write!(f, "azure/{subscription}"),
            Self::Spot { account } => write!(f, "spot/{account}"),
        }
    }
}

/// One cloud object, spelt so that two names for it are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    /// The list that shows it.
    pub scope: Scope,
    /// Its name there.
    pub name: String,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.scope, self.name)
    }
}
