//! Google: a credential document of any type, or else application default credentials.

use std::time::Duration;

use google_cloud_auth::credentials::{
    AccessTokenCredentials, Builder, external_account, external_account_authorized_user, impersonated, user_account,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::{Grant, Place, explain, passing, refused, service_account, stored};
use crate::cloud::{CloudError, Transport, is_safe_for_secrets};
use crate::environment::var;
use crate::secrets::{LocalSecrets, SecretRef, Secrets};

/// Without the second, a GKE cluster knows the caller only by a number, which no role binding names.
pub(super) const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"];

/// The library does not tell a token's expiry, and a metadata server's can have under four minutes left.
const TERM: Duration = Duration::from_secs(180);

pub(super) async fn grant(place: &Place, transport: &dyn Transport) -> Result<Grant, CloudError> {
    let Some((source, document)) = document(place).await? else { return by_default().await };
    let outcome = by_document(&document, transport).await;
    outcome.map_err(|error| CloudError { message: format!("with {source}: {error}"), ..error })
}

/// The credential document that is configured, and where it was found.
async fn document(place: &Place) -> Result<Option<(String, SecretString)>, CloudError> {
    for name in ["GOOGLE_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS"] {
        let Some(value) = var(name) else { continue };
        if value.starts_with('{') {
            return Ok(Some((name.to_owned(), value.into())));
        }
        // The value is left out of the message, since it may be a key in the wrong encoding.
        let read = LocalSecrets::default().resolve(&SecretRef::File(value.into())).await;
        let text = read.map_err(|_| refused(format!("{name} is neither JSON nor the path of a readable file")))?;
        return Ok(Some((name.to_owned(), text)));
    }
    let Place::Lambda(name) = place else { return Ok(None) };
    let id = format!("{name}/google-credentials");
    match stored(&id).await? {
        Some(text) => Ok(Some((format!("the secret {id}"), text))),
        None => Err(refused(format!("there are no credentials: put a credential JSON in the secret {id}"))),
    }
}

async fn by_default() -> Result<Grant, CloudError> {
    let outcome = match Builder::default().with_scopes(SCOPES).build_access_token_credentials() {
        Ok(credentials) => exchange(credentials).await,
        Err(error) => Err(unusable(&error)),
    };
    outcome.map_err(|error| {
        refused(format!(
            "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS or \
             GOOGLE_OAUTH_ACCESS_TOKEN ({error})"
        ))
    })
}

async fn by_document(text: &SecretString, transport: &dyn Transport) -> Result<Grant, CloudError> {
    let mut document: Value =
        serde_json::from_str(text.expose_secret()).map_err(|cause| refused(format!("it is not JSON: {cause}")))?;
    for field in ["token_uri", "token_url", "service_account_impersonation_url"] {
        if document[field].as_str().is_some_and(|url| !Url::parse(url).is_ok_and(|url| is_safe_for_secrets(&url))) {
            return Err(refused(format!("its {field} must be an https URL")));
        }
    }
    // Given this URL, the library asks EC2's metadata service even when it has keys, and Lambda has no such service.
    if var("AWS_ACCESS_KEY_ID").and(var("AWS_REGION").or(var("AWS_DEFAULT_REGION"))).is_some()
        && let Some(source) = document.get_mut("credential_source").and_then(Value::as_object_mut)
    {
        source.remove("imdsv2_session_token_url");
    }
    macro_rules! built_by {
        ($module:ident) => {
            $module::Builder::new(document).with_scopes(SCOPES).build_access_token_credentials()
        };
    }
    let built = match document["type"].as_str().unwrap_or_default() {
        "service_account" => return service_account::grant(&document, transport).await,
        "authorized_user" => built_by!(user_account),
        "external_account" => built_by!(external_account),
        "external_account_authorized_user" => {
            external_account_authorized_user::Builder::new(document).build_access_token_credentials()
        }
        "impersonated_service_account" => built_by!(impersonated),
        _ => return Err(refused("its type is not that of a Google credential, such as service_account")),
    };
    exchange(built.map_err(|error| unusable(&error))?).await
}

async fn exchange(credentials: AccessTokenCredentials) -> Result<Grant, CloudError> {
    match credentials.access_token().await {
        Ok(token) => Ok((token.token.into(), TERM)),
        Err(error) if error.is_transient() => Err(passing(explain(&error))),
        Err(error) => Err(refused(explain(&error))),
    }
}

/// A parser's complaint can quote a value, so only the name of a missing field is passed on.
fn unusable(error: &google_cloud_auth::build_errors::Error) -> CloudError {
    let said = explain(error);
    match said.find("missing field") {
        Some(start) => refused(&said[start..]),
        None if error.is_parsing() => refused("the credentials do not have the form that their type needs"),
        None => refused(said),
    }
}
