//! Cluster health: the specs of the three health kinds, Gardener's rules, and the verdicts that are stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kinds::Declared;
use crate::model::{Health, Problem, Record};
use crate::{Context, Result};

macro_rules! spec {
    ($name:ident) => {
        /// A health kind.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct $name {}
        impl Declared for $name {
            fn problems(&self) -> Vec<Problem> {
                Vec::new()
            }
        }
    };
}
spec!(ClusterHealthSpec);
spec!(GardenerSeedSpec);
spec!(GardenerGardenSpec);

/// What is known of a health resource now.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// The status word; `unknown` once it has gone stale.
    pub health: Health,
    /// Why.
    pub message: String,
    /// The conditions behind it.
    pub conditions: Vec<crate::model::Condition>,
    /// When the resource's present generation was last checked, if it has been.
    pub checked: Option<jiff::Timestamp>,
}

/// The verdict on each of `records`, which are of health kinds, in order.
pub async fn verdicts(_context: &Context, records: &[&Record]) -> Result<Vec<Verdict>> {
    let unknown =
        Verdict { health: Health::Unknown, message: "not checked yet".into(), conditions: Vec::new(), checked: None };
    Ok(vec![unknown; records.len()])
}

/// Removes what was stored of a health resource that has been deleted.
pub async fn forget(_context: &Context, _id: &crate::model::ResourceId) -> Result<()> {
    Ok(())
}
