//! Calls to the clouds: where they go, how they are signed and paced, and how they fail.

mod call;
mod error;
pub(crate) mod failure;
mod pace;
pub mod sign_in;
mod transport;

use std::sync::Arc;

use async_trait::async_trait;
use secrecy::SecretString;
use url::Url;

pub use call::{Call, Reply};
pub use error::{Class, CloudError};
pub use pace::Company;
pub use transport::{HttpTransport, MAX_REPLY_BYTES, Transport, TransportError, is_safe_for_secrets};

use crate::{Error, Result};

/// An API that Fleetward calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum Api {
    /// Google Compute Engine.
    #[strum(to_string = "GCE")]
    Gce,
    /// Google Kubernetes Engine.
    #[strum(to_string = "GKE")]
    Gke,
    /// Azure Resource Manager.
    Azure,
    /// Spot.
    Spot,
}

/// Gives bearer tokens. A cloud's credentials are looked for only when its token is first asked for.
#[async_trait]
pub trait SignIn: Send + Sync {
    /// A token for `api`, from cache while it lasts.
    async fn token(&self, api: Api) -> Result<SecretString, CloudError>;

    /// Says that `api` rejected `token`, so that the next call gets a new one if it can.
    async fn rejected(&self, api: Api, token: &SecretString);
}

/// The scheme and host of each API.
#[derive(Clone, Debug)]
pub struct Endpoints {
    /// Compute Engine.
    pub gce: Url,
    /// Kubernetes Engine.
    pub gke: Url,
    /// Resource Manager.
    pub azure: Url,
    /// Spot.
    pub spot: Url,
}

impl Endpoints {
    /// The public endpoints, each replaced by its `FLEETWARD_*_ENDPOINT` if that is set.
    pub fn from_env() -> Result<Self> {
        let read = |name: &str, default: &str| {
            let text = std::env::var(name).ok().filter(|text| !text.is_empty());
            let url = Url::parse(text.as_deref().unwrap_or(default)).ok().filter(is_safe_for_secrets);
            url.ok_or_else(|| Error::Refused(format!("{name} must be an https URL, or an http URL on loopback")))
        };
        Ok(Self {
            gce: read("FLEETWARD_GCE_ENDPOINT", "https://compute.googleapis.com")?,
            gke: read("FLEETWARD_GKE_ENDPOINT", "https://container.googleapis.com")?,
            azure: read("FLEETWARD_AZURE_ENDPOINT", "https://management.azure.com")?,
            spot: read("FLEETWARD_SPOT_ENDPOINT", "https://api.spotinst.io")?,
        })
    }

    /// Every API at one address, as the sandbox serves them.
    pub fn all_at(url: &Url) -> Self {
        Self { gce: url.clone(), gke: url.clone(), azure: url.clone(), spot: url.clone() }
    }

    /// The URL of `api` whose path is `segments`. Each is escaped, so that a name cannot reach another path.
    pub fn url(&self, api: Api, segments: &[&str]) -> Url {
        let mut url = self.of(api).clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear().extend(segments);
        }
        url
    }

    /// The same, with `query`.
    pub fn url_with(&self, api: Api, segments: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.url(api, segments);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    fn of(&self, api: Api) -> &Url {
        match api {
            Api::Gce => &self.gce,
            Api::Gke => &self.gke,
            Api::Azure => &self.azure,
            Api::Spot => &self.spot,
        }
    }
}

/// The way to every cloud.
pub struct Clouds {
    /// Where the APIs are.
    pub endpoints: Endpoints,
    /// Carries requests, to the clouds and to anything else that speaks HTTP.
    pub transport: Arc<dyn Transport>,
    /// Gives tokens.
    pub sign_in: Arc<dyn SignIn>,
    /// The Spot account of a spec that names none.
    pub spot_account: Option<String>,
    pub(crate) pace: pace::Pace,
}

impl Clouds {
    /// The clouds at `endpoints`.
    pub fn new(
        endpoints: Endpoints,
        transport: Arc<dyn Transport>,
        sign_in: Arc<dyn SignIn>,
        spot_account: Option<String>,
    ) -> Self {
        Self { endpoints, transport, sign_in, spot_account, pace: pace::Pace::default() }
    }

    /// Says, before the first call, who else spends the same quotas. The default is [`Company::Alone`].
    pub fn keep_company(&mut self, company: Company) {
        self.pace.company = company;
    }
}
