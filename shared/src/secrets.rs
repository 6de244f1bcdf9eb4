//! Secrets are named by reference everywhere, and resolved only at the moment of use.

use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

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

/// Why a secret could not be had. Names the reference, never the value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SecretError(pub String);

/// Resolves references.
#[async_trait]
pub trait Secrets: Send + Sync {
    /// The secret's present value.
    async fn resolve(&self, reference: &SecretRef) -> Result<SecretString, SecretError>;

    /// Refuses, without any I/O, a reference that the workers of this state could never resolve.
    fn admit(&self, reference: &SecretRef) -> Result<(), SecretError>;
}
