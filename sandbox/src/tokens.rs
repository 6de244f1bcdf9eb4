//! Bearer tokens: which are valid, for which cloud, and until when.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::exchange::{Cloud, Refusal, Request};
use crate::world::{World, later};
use crate::{Sandbox, sign_in};

/// A ready token for GCE, GKE and the clusters' API servers.
pub const GOOGLE_TOKEN: &str = "sandbox-google-token";
/// A ready token for Azure.
pub const AZURE_TOKEN: &str = "sandbox-azure-token";
/// The token for Spot.
pub const SPOT_TOKEN: &str = "sandbox-spot-token";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Vendor {
    Google,
    Microsoft,
    Spot,
}

impl Vendor {
    fn of(cloud: Cloud) -> Option<Self> {
        match cloud {
            Cloud::Gce | Cloud::Gke | Cloud::Kubernetes => Some(Self::Google),
            Cloud::Azure => Some(Self::Microsoft),
            Cloud::Spot => Some(Self::Spot),
            Cloud::SignIn | Cloud::Sink => None,
        }
    }

    fn ready_token(self) -> &'static str {
        match self {
            Self::Google => GOOGLE_TOKEN,
            Self::Microsoft => AZURE_TOKEN,
            Self::Spot => SPOT_TOKEN,
        }
    }
}

#[derive(Default)]
pub(crate) struct Tokens {
    /// The tokens from sign-in, each with its vendor and its expiry.
    issued: BTreeMap<String, (Vendor, Timestamp)>,
    /// The vendors whose ready token has expired.
    expired: BTreeSet<Vendor>,
}

impl Sandbox {
    /// Expires the cloud's ready token and all issued so far. Signing in again gives a token that works.
    pub fn expire_tokens(&self, cloud: Cloud) {
        let Some(vendor) = Vendor::of(cloud) else { return };
        let tokens = &mut self.world().tokens;
        tokens.expired.insert(vendor);
        tokens.issued.values_mut().filter(|token| token.0 == vendor).for_each(|token| token.1 = Timestamp::MIN);
    }

    /// Makes the ready tokens valid again.
    pub fn restore_tokens(&self) {
        self.world().tokens.expired.clear();
    }
}

/// Makes `token` valid, and gives its expiry.
pub(crate) fn issue(world: &mut World, vendor: Vendor, token: &str) -> Timestamp {
    let expiry = later(world.now, world.settings.token_lifetime);
    world.tokens.issued.insert(token.into(), (vendor, expiry));
    expiry
}

/// `Some(true)` for a live token, `Some(false)` for an expired one, and `None` for one that the vendor never issued.
pub(crate) fn is_live(world: &mut World, vendor: Vendor, token: &str) -> Option<bool> {
    if token == vendor.ready_token() {
        return Some(!world.tokens.expired.contains(&vendor));
    }
    // Google's APIs also take a JWT that a service account signed for itself.
    if vendor == Vendor::Google && !world.tokens.issued.contains_key(token) {
        world.tokens.issued.insert(token.into(), (vendor, sign_in::service_account_expiry(token)?));
    }
    world.tokens.issued.get(token).filter(|(issuer, _)| *issuer == vendor).map(|(_, expiry)| world.now < *expiry)
}

pub(crate) fn check(world: &mut World, request: &Request) -> Result<(), Refusal> {
    let Some(vendor) = Vendor::of(request.cloud) else { return Ok(()) };
    let live = request.bearer().and_then(|token| is_live(world, vendor, token));
    let (code, message) = match (request.cloud, live) {
        (_, Some(true)) => return Ok(()),
        (Cloud::Azure, Some(false)) => ("ExpiredAuthenticationToken", "The access token has expired."),
        (Cloud::Azure, None) => ("InvalidAuthenticationToken", "The access token is missing or invalid."),
        (Cloud::Spot, _) => ("UNAUTHORIZED", "The token is missing or invalid."),
        (Cloud::Kubernetes, _) => ("Unauthorized", "Unauthorized"),
        _ => ("authError", "Request had invalid authentication credentials."),
    };
    Err(Refusal::new(401, code, message))
}
