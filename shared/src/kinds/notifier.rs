//! `Notifier`: where events are posted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Declared;
use crate::model::Problem;
use crate::secrets::SecretRef;

/// Posts events to a URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NotifierSpec {
    /// The secret that holds the URL.
    pub url: SecretRef,
}

impl Declared for NotifierSpec {
    fn problems(&self) -> Vec<Problem> {
        Vec::new()
    }

    fn secrets_mut(&mut self) -> Vec<(&'static str, &mut SecretRef)> {
        vec![("url", &mut self.url)]
    }
}
