//! The fields that every cloud resource takes, which say how far Fleetward may go with it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// How far Fleetward may go with a cloud object.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Controls {
    /// Whether the object is managed or only observed. Default `Sync`.
    pub lifecycle: Lifecycle,
    /// Take over an object that exists already.
    pub adopt: bool,
    /// With `adopt`, take the object from the Fleetward state that has this id. That state then leaves it alone.
    pub adopt_from: Option<String>,
    /// Change nothing in the cloud for now.
    pub paused: bool,
    /// Refuse `fleetward delete`.
    pub protected: bool,
}

/// kops' five lifecycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Lifecycle {
    /// Create and update the object.
    #[default]
    Sync,
    /// Make no calls at all.
    Ignore,
    /// As `Sync`, but only warn if reading is denied.
    WarnIfInsufficientAccess,
    /// Never write; fail if the object is missing or differs.
    ExistsAndValidates,
    /// Never write; warn if the object is missing or differs.
    ExistsAndWarnIfChanges,
}

impl Lifecycle {
    /// Whether the object may be written.
    pub fn writes(self) -> bool {
        matches!(self, Self::Sync | Self::WarnIfInsufficientAccess)
    }
}
