//! Conditions and the status word, in Gardener's shape.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A cluster's status word. The worse of two is the greater.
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
    strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Health {
    /// Every check passed.
    Healthy,
    /// Something is changing, or failing within its grace.
    Progressing,
    /// There is no fresh evidence.
    Unknown,
    /// Something is failing.
    Unhealthy,
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum ConditionStatus {
    /// It holds.
    True,
    /// It does not, but may soon.
    Progressing,
    /// It could not be checked.
    Unknown,
    /// It does not.
    False,
}

/// One aspect of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Which aspect.
    pub r#type: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why, in one word.
    pub reason: String,
    /// Why, in a sentence.
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: Timestamp,
    /// When anything else did.
    pub last_update_time: Timestamp,
    /// Gardener's error codes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<String>,
}

impl Condition {
    /// A condition first seen at `now`.
    pub fn new(
        r#type: &str,
        status: ConditionStatus,
        reason: &str,
        message: impl Into<String>,
        now: Timestamp,
    ) -> Self {
        Self {
            r#type: r#type.to_owned(),
            status,
            reason: reason.to_owned(),
            message: super::clip(message.into()),
            last_transition_time: now,
            last_update_time: now,
            codes: Vec::new(),
        }
    }

    /// This condition as the successor of `earlier`: each time moves only if what it dates has changed.
    pub fn succeeding(mut self, earlier: Option<&Self>) -> Self {
        if let Some(earlier) = earlier.filter(|earlier| earlier.status == self.status) {
            self.last_transition_time = earlier.last_transition_time;
            if (&earlier.reason, &earlier.message, &earlier.codes) == (&self.reason, &self.message, &self.codes) {
                self.last_update_time = earlier.last_update_time;
            }
        }
        self
    }

    /// Puts this condition among `conditions`, in the place of the one of its type.
    pub fn set_in(self, conditions: &mut Vec<Self>) {
        match conditions.iter_mut().find(|earlier| earlier.r#type == self.r#type) {
            Some(earlier) => *earlier = self.succeeding(Some(earlier)),
            None => conditions.push(self),
        }
    }
}
