//! The secrets of a deployment on AWS.

use async_trait::async_trait;
use secrecy::SecretString;

use super::{SecretError, SecretRef, Secrets, aws};

/// Only what Secrets Manager keeps under the deployment's prefix, which is all that its roles may read.
pub struct DeploymentSecrets {
    prefix: String,
    recent: aws::Recent,
}

impl DeploymentSecrets {
    /// The secrets of the deployment `name`, whose names begin with `name/`.
    pub fn new(name: &str) -> Self {
        Self { prefix: format!("{name}/"), recent: aws::Recent::default() }
    }

    fn id<'a>(&self, reference: &'a SecretRef) -> Result<&'a str, SecretError> {
        let why = match reference {
            SecretRef::File(_) => "functions on AWS cannot read a file of this machine",
            SecretRef::Env(_) => "functions on AWS do not have this machine's environment",
            SecretRef::SecretsManager(id) => {
                let name = id.strip_prefix("arn:").and_then(|arn| arn.splitn(6, ':').nth(5)).unwrap_or(id);
                if name.strip_prefix(&self.prefix).is_some_and(|rest| !rest.is_empty()) {
                    return Ok(id);
                }
                "this deployment may read only the secrets under its own prefix"
            }
        };
        Err(SecretError(format!(
            "{why}: keep the value in Secrets Manager, and write {{secretsManager: {}NAME}}",
            self.prefix
        )))
    }
}

#[async_trait]
impl Secrets for DeploymentSecrets {
    async fn resolve(&self, reference: &SecretRef) -> Result<SecretString, SecretError> {
        self.find(reference).await?.ok_or_else(|| SecretError::absent(reference))
    }

    async fn find(&self, reference: &SecretRef) -> Result<Option<SecretString>, SecretError> {
        self.recent.get(self.id(reference)?).await
    }

    fn admit(&self, reference: &SecretRef) -> Result<(), SecretError> {
        self.id(reference).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_secrets_under_the_prefix_are_admitted_or_resolved() {
        let secrets = DeploymentSecrets::new("prod");
        let stored = |id: &str| SecretRef::SecretsManager(id.into());
        let arn = |name: &str| stored(&format!("arn:aws:secretsmanager:eu-west-1:123456789012:secret:{name}"));
        for reference in [stored("prod/slack"), arn("prod/slack-AbCdEf")] {
            assert!(secrets.admit(&reference).is_ok(), "{reference}");
        }
        for (reference, reason) in [
            (SecretRef::File("web.kubeconfig".into()), "cannot read a file"),
            (SecretRef::Env("AWS_SECRET_ACCESS_KEY".into()), "environment"),
            (stored("production/slack"), "its own prefix"),
            (stored("prod/"), "its own prefix"),
            (arn("other/prod/slack"), "its own prefix"),
        ] {
            assert!(secrets.admit(&reference).unwrap_err().0.contains(reason), "{reference}");
            assert!(secrets.resolve(&reference).await.unwrap_err().0.contains("{secretsManager: prod/NAME}"));
        }
    }
}
