//! Signing in to each cloud: which credentials count, and how long their tokens are kept.

mod azure;
mod google;
mod service_account;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};

use super::{Api, Class, CloudError, SignIn, Transport};
use crate::cached::Cached;
use crate::clock::Clock;
use crate::environment::var;

/// Shorter than any caller waits, so that a source that hangs is remembered as a failure.
const MAX_WAIT: Duration = Duration::from_secs(20);

/// How soon a token that does not expire is read again, in case it was rotated.
const STATIC_TERM: Duration = Duration::from_secs(300);

/// A token, and how long to use it for.
type Grant = (SecretString, Duration);

/// Signs in as each vendor's own tools do.
pub struct VendorSignIn {
    place: Place,
    transport: Arc<dyn Transport>,
    google: Cached<SecretString, CloudError>,
    azure: Cached<SecretString, CloudError>,
    spot: Cached<SecretString, CloudError>,
}

/// Where the process runs, which decides where it looks once the environment has nothing.
enum Place {
    Local,
    /// In a function of the deployment of this name.
    Lambda(String),
}

impl VendorSignIn {
    /// With the credentials of the person or job that runs the CLI.
    pub fn local(transport: Arc<dyn Transport>) -> Self {
        Self::at(Place::Local, transport)
    }

    /// With the function's role, and the secrets of the deployment `name`.
    pub fn on_lambda(name: &str, transport: Arc<dyn Transport>) -> Self {
        Self::at(Place::Lambda(name.to_owned()), transport)
    }

    fn at(place: Place, transport: Arc<dyn Transport>) -> Self {
        Self { place, transport, google: Cached::default(), azure: Cached::default(), spot: Cached::default() }
    }

    fn cache(&self, api: Api) -> &Cached<SecretString, CloudError> {
        match api {
            Api::Gce | Api::Gke => &self.google,
            Api::Azure => &self.azure,
            Api::Spot => &self.spot,
        }
    }

    async fn grant(&self, api: Api) -> Result<Grant, CloudError> {
        let (vendor, ready) = match api {
            Api::Gce | Api::Gke => ("Google", "GOOGLE_OAUTH_ACCESS_TOKEN"),
            Api::Azure => ("Azure", "AZURE_ACCESS_TOKEN"),
            Api::Spot => ("Spot", "SPOTINST_TOKEN"),
        };
        if let Some(token) = var(ready) {
            return Ok((token.into(), STATIC_TERM));
        }
        let asking = Box::pin(async {
            match api {
                Api::Gce | Api::Gke => google::grant(&self.place, &*self.transport).await,
                Api::Azure => azure::grant(&self.place).await,
                Api::Spot => spot_grant(&self.place).await,
            }
        });
        let outcome = tokio::time::timeout(MAX_WAIT, asking).await;
        outcome
            .unwrap_or_else(|_| Err(passing(format!("no answer in {} s", MAX_WAIT.as_secs()))))
            .map_err(|error| CloudError { message: format!("signing in to {vendor} failed: {error}"), ..error })
    }
}

#[async_trait]
impl SignIn for VendorSignIn {
    async fn token(&self, api: Api) -> Result<SecretString, CloudError> {
        self.cache(api).get(Clock::System, self.grant(api)).await
    }

    async fn rejected(&self, api: Api, token: &SecretString) {
        self.cache(api).discard(Clock::System, |kept| kept.expose_secret() == token.expose_secret()).await;
    }
}

async fn spot_grant(place: &Place) -> Result<Grant, CloudError> {
    let Place::Lambda(name) = place else { return Err(refused("there is no token: set SPOTINST_TOKEN")) };
    let id = format!("{name}/spot-token");
    let token = stored(&id).await?;
    Ok((token.ok_or_else(|| refused(format!("there is no token: put it in the secret {id}")))?, STATIC_TERM))
}

/// Reads past the secrets' own cache, so that a rejected token is replaced as soon as its secret is.
async fn stored(id: &str) -> Result<Option<SecretString>, CloudError> {
    crate::secrets::aws::read(id).await.map_err(|error| refused(error.0))
}

/// How long to use a token that lasts for `lifetime`: until five minutes are left, or half of a short one.
fn term_of(lifetime: Duration) -> Duration {
    let lifetime = lifetime.min(Duration::from_secs(24 * 3600));
    lifetime - (lifetime / 2).min(Duration::from_secs(300))
}

/// A failure that a person must mend.
fn refused(message: impl Into<String>) -> CloudError {
    CloudError::new(Class::SignIn, message)
}

/// A failure that should pass.
fn passing(message: impl Into<String>) -> CloudError {
    CloudError::new(Class::Retry, message)
}

/// `error` and its causes on one line.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string);
    let all = causes.reduce(|all, cause| if all.contains(&cause) { all } else { format!("{all}: {cause}") });
    all.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}
