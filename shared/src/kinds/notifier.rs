//! `Notifier`: where events are posted, and which.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Declared;
use crate::events::{Event, Reason};
use crate::model::{Labels, Problem, is_default, matches_labels};
use crate::secrets::SecretRef;

/// One write holds a digest for each notifier, and the removal of at least ten events.
pub const MAX_NOTIFIERS: usize = crate::store::MAX_WRITES - 10;

/// Posts events to a URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NotifierSpec {
    /// The secret that holds the URL.
    pub url: SecretRef,
    /// What the receiver expects. Default `Slack`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: Format,
    /// The secret that holds the `whsec_` key, for `StandardWebhooks`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signing_key: Option<SecretRef>,
    /// Only these sorts of event. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub events: Option<Vec<Topic>>,
    /// Only events of resources that have all of these labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: Labels,
}

/// The form of a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    /// Text, for an incoming webhook of Slack or of a service that takes the same.
    #[default]
    Slack,
    /// The events as JSON, signed as Standard Webhooks specifies.
    StandardWebhooks,
}

/// A sort of event that notifiers hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Topic {
    /// A cluster's status word changed.
    Health,
    /// A cloud object was found to differ from its spec.
    Drift,
    /// Work failed or is blocked.
    Failure,
    /// A roll began.
    RollStarted,
    /// A roll completed, failed or was stopped.
    RollEnded,
    /// A rollout halted.
    RolloutHalted,
}

impl From<Topic> for Reason {
    fn from(topic: Topic) -> Self {
        match topic {
            Topic::Health => Self::Health,
            Topic::Drift => Self::Drift,
            Topic::Failure => Self::Failure,
            Topic::RollStarted => Self::RollStarted,
            Topic::RollEnded => Self::RollEnded,
            Topic::RolloutHalted => Self::RolloutHalted,
        }
    }
}

impl NotifierSpec {
    /// Whether `event` passes its filters.
    pub fn wants(&self, event: &Event) -> bool {
        matches_labels(&self.selector, &event.labels)
            && self.events.as_ref().is_none_or(|topics| topics.iter().any(|topic| Reason::from(*topic) == event.reason))
    }
}

impl Declared for NotifierSpec {
    fn problems(&self) -> Vec<Problem> {
        match (self.format, &self.signing_key) {
            (Format::StandardWebhooks, None) => {
                vec![Problem::at("format", "StandardWebhooks messages are signed, so signingKey is required")]
            }
            (Format::Slack, Some(_)) => {
                vec![Problem::at("signingKey", "Slack messages are not signed: set `format: StandardWebhooks`")]
            }
            _ => Vec::new(),
        }
    }

    fn secrets_mut(&mut self) -> Vec<(&'static str, &mut SecretRef)> {
        let key = self.signing_key.as_mut().map(|key| ("signingKey", key));
        [("url", &mut self.url)].into_iter().chain(key).collect()
    }
}
