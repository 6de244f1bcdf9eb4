//! Secrets are named by reference everywhere, and resolved only at the moment of use.

pub(crate) mod aws;
mod deployment;
mod local;

use std::fmt;
use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

pub use deployment::DeploymentSecrets;
pub use local::LocalSecrets;

/// Where a secret is kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum SecretRef {
    /// A local file, relative to the manifest. Not available on AWS.
    File(PathBuf),
    /// An environment variable of the process that runs the workers. Not available on AWS.
    Env(String),
    /// The name or ARN of a secret in AWS Secrets Manager.
    SecretsManager(String),
}

impl fmt::Display for SecretRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "the file {}", path.display()),
            Self::Env(name) => write!(f, "the environment variable {name}"),
            Self::SecretsManager(id) => write!(f, "the secret {id} in Secrets Manager"),
        }
    }
}

/// Why a secret could not be had. Names the reference, never the value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SecretError(pub String);

impl SecretError {
    fn absent(reference: &SecretRef) -> Self {
        Self(format!("{reference} does not exist, or is empty"))
    }
}

/// Resolves references.
#[async_trait]
pub trait Secrets: Send + Sync {
    /// The secret's present value.
    async fn resolve(&self, reference: &SecretRef) -> Result<SecretString, SecretError>;

    /// As [`Self::resolve`], for a secret that need not exist.
    async fn find(&self, reference: &SecretRef) -> Result<Option<SecretString>, SecretError> {
        self.resolve(reference).await.map(Some)
    }

    /// Refuses, without any I/O, a reference that the workers of this state could never resolve.
    fn admit(&self, reference: &SecretRef) -> Result<(), SecretError>;
}

/// The secret in `text`, without the line break that `echo` and editors add.
fn value_of(text: &str) -> Option<SecretString> {
    Some(text.trim_end()).filter(|text| !text.is_empty()).map(SecretString::from)
}
