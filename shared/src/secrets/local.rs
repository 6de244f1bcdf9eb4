//! The secrets of workers that run in the CLI.

use std::io;
use std::path::Path;

use async_trait::async_trait;
use secrecy::SecretString;
use tokio::io::AsyncReadExt;

use super::{SecretError, SecretRef, Secrets, aws, value_of};

/// The largest file that is read as a secret. A kubeconfig of a thousand clusters fits.
const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// Files, this process's environment, and Secrets Manager. A file is read at each use, so it can be rotated.
#[derive(Default)]
pub struct LocalSecrets(aws::Recent);

#[async_trait]
impl Secrets for LocalSecrets {
    async fn resolve(&self, reference: &SecretRef) -> Result<SecretString, SecretError> {
        self.find(reference).await?.ok_or_else(|| SecretError::absent(reference))
    }

    async fn find(&self, reference: &SecretRef) -> Result<Option<SecretString>, SecretError> {
        match reference {
            SecretRef::File(path) => match read(path).await {
                Ok(text) => Ok(value_of(&text)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
                Err(cause) => Err(SecretError(format!("could not read {reference}: {cause}"))),
            },
            SecretRef::Env(name) => Ok(std::env::var(name).ok().as_deref().and_then(value_of)),
            SecretRef::SecretsManager(id) => self.0.get(id).await,
        }
    }

    fn admit(&self, reference: &SecretRef) -> Result<(), SecretError> {
        // What looks like a pasted value must reach neither the store nor this message.
        let is_name = |name: &str, more: &str| {
            !name.is_empty()
                && !name.contains("://")
                && name.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let (valid, rule) = match reference {
            SecretRef::File(path) => {
                (path.to_str().is_some_and(|path| !path.contains('\n') && !path.contains("://")), "file takes the path")
            }
            SecretRef::Env(name) => {
                (is_name(name, "_.-") && !name.starts_with("whsec_"), "env takes the variable's name")
            }
            SecretRef::SecretsManager(id) => (is_name(id, "/_+=.@-:!"), "secretsManager takes the name or ARN"),
        };
        valid.then_some(()).ok_or_else(|| SecretError(format!("{rule} under which the secret is kept, not its value")))
    }
}

async fn read(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    let size = tokio::fs::File::open(path).await?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).await?;
    if size as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is above {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[tokio::test]
    async fn a_file_is_read_afresh_and_within_a_limit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("token");
        let (secrets, reference) = (LocalSecrets::default(), SecretRef::File(path.clone()));
        assert!(secrets.resolve(&reference).await.unwrap_err().0.ends_with("token does not exist, or is empty"));
        for value in ["first", "second"] {
            std::fs::write(&path, format!("{value}\n")).unwrap();
            assert_eq!(secrets.resolve(&reference).await.unwrap().expose_secret(), value);
        }
        std::fs::File::create(&path).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
        assert!(secrets.resolve(&reference).await.unwrap_err().0.ends_with("it is above 16 MiB"));
    }

    #[test]
    fn a_value_pasted_in_place_of_a_reference_is_refused_and_not_repeated() {
        let url = "https://hooks.example.com/T0/B0/hush";
        for reference in
            [SecretRef::File(url.into()), SecretRef::Env(url.into()), SecretRef::SecretsManager(url.into())]
        {
            assert!(!LocalSecrets::default().admit(&reference).unwrap_err().0.contains("hush"));
        }
        assert!(LocalSecrets::default().admit(&SecretRef::Env("SLACK_URL".into())).is_ok());
    }
}
