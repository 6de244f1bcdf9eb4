//! What the routes verify requests with.

use fleetward_shared::cloud::is_safe_for_secrets;
use fleetward_shared::environment::var;
use fleetward_shared::secrets::SecretRef;
use fleetward_shared::{Error, Result};
use secrecy::SecretString;
use url::Url;

use crate::signature;

const GOOGLE_KEYS: &str = "https://www.googleapis.com/oauth2/v3/certs";

/// Whom each route listens to. By default, nobody.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// For `/hooks/import`.
    pub key: Option<SigningKey>,
    /// For `/hooks/gke`.
    pub push: Option<PushSettings>,
}

/// A `whsec_` key, or several with spaces between them while one replaces another.
#[derive(Clone, Debug)]
pub enum SigningKey {
    /// The key itself.
    Given(SecretString),
    /// Where it is kept, if it has been set.
    Stored(SecretRef),
}

/// The Pub/Sub push subscription that is believed.
#[derive(Clone, Debug)]
pub struct PushSettings {
    /// The audience that its tokens name.
    pub audience: String,
    /// The address of the service account that it pushes as.
    pub service_account: String,
    /// Where the keys that sign its tokens are published.
    pub keys_url: Url,
}

impl Settings {
    /// Reads `FLEETWARD_WEBHOOK_SECRET` and `FLEETWARD_PUSH_*`. A function of `deployment` has its key in Secrets Manager.
    pub fn from_env(deployment: Option<&str>) -> Result<Self> {
        let key = match var("FLEETWARD_WEBHOOK_SECRET") {
            Some(text) => {
                signature::parse_keys(&text)
                    .map_err(|why| Error::Refused(format!("FLEETWARD_WEBHOOK_SECRET {why}")))?;
                Some(SigningKey::Given(text.into()))
            }
            None => {
                deployment.map(|name| SigningKey::Stored(SecretRef::SecretsManager(format!("{name}/webhook-secret"))))
            }
        };
        let push = match (var("FLEETWARD_PUSH_AUDIENCE"), var("FLEETWARD_PUSH_SERVICE_ACCOUNT")) {
            (Some(audience), Some(service_account)) => {
                Some(PushSettings { audience, service_account, keys_url: keys_url()? })
            }
            (None, None) => None,
            // Anyone with a Google account can get a token for any audience.
            _ => {
                tracing::warn!(
                    "/hooks/gke stays closed: set both FLEETWARD_PUSH_AUDIENCE and FLEETWARD_PUSH_SERVICE_ACCOUNT"
                );
                None
            }
        };
        Ok(Self { key, push })
    }
}

fn keys_url() -> Result<Url> {
    let url = Url::parse(var("FLEETWARD_PUSH_KEYS_URL").as_deref().unwrap_or(GOOGLE_KEYS));
    url.ok().filter(is_safe_for_secrets).ok_or_else(|| {
        Error::Refused("FLEETWARD_PUSH_KEYS_URL must be an https URL, or an http URL on loopback".into())
    })
}
