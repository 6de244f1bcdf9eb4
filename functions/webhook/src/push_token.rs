//! Verifies the OpenID Connect token that Pub/Sub sends with a push.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use fleetward_shared::Context;
use fleetward_shared::cached::Cached;
use http::header::{AUTHORIZATION, CACHE_CONTROL};
use http::{HeaderMap, Request};
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use url::Url;

use crate::refusal::Refusal;
use crate::settings::PushSettings;

const ISSUERS: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];

/// Pub/Sub gives up on an answer after ten seconds.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Keys are kept for as long as their publisher says, within these bounds, in seconds.
const TERM: (u64, u64) = (60, 3600);

#[derive(Deserialize)]
struct Claims {
    iss: String,
    aud: String,
    exp: i64,
    nbf: Option<i64>,
    email: String,
    #[serde(default)]
    email_verified: bool,
}

/// Google's signing keys, as last fetched.
#[derive(Default)]
pub(crate) struct PushKeys(Cached<Arc<JwkSet>, String>);

impl PushKeys {
    /// Passes only a request whose token Google made for the subscription of `push`, and that is still valid.
    pub async fn verify(&self, context: &Context, push: &PushSettings, headers: &HeaderMap) -> Result<(), Refusal> {
        let bearer = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, token) = token.ok_or(Refusal::Unproved("a bearer token is required"))?;
        let key_id = jsonwebtoken::decode_header(token).ok().and_then(|header| header.kid);
        let key_id = key_id.ok_or(Refusal::Unproved("the token is not a JWT that names its key"))?;
        let key = self.key(context, &push.keys_url, &key_id).await?;

        // The library checks the signature. The claims are checked below, by our clock.
        let mut signature_only = Validation::new(Algorithm::RS256);
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        let decoded = jsonwebtoken::decode::<Claims>(token, &key, &signature_only);
        let claims = decoded.map_err(|_| Refusal::Unproved("the token is not a signed Google identity token"))?.claims;
        let now = context.clock.now().as_second();
        let checks = [
            (ISSUERS.contains(&&*claims.iss), "the token is from another issuer"),
            (claims.aud == push.audience, "the token is for another audience"),
            (claims.email == push.service_account && claims.email_verified, "the token is of another service account"),
            (now < claims.exp, "the token has expired"),
            (claims.nbf.is_none_or(|from| from <= now + 60), "the token is not valid yet"),
        ];
        checks.into_iter().try_for_each(|(holds, why)| holds.then_some(()).ok_or(Refusal::Unproved(why)))
    }

    async fn key(&self, context: &Context, url: &Url, id: &str) -> Result<DecodingKey, Refusal> {
        // A key that we do not know may be new.
        self.0.discard(context.clock, |keys| keys.find(id).is_none()).await;
        let keys = self.0.get(context.clock, fetch(context, url)).await;
        let keys = keys.map_err(|cause| Refusal::Unavailable(format!("could not fetch the keys at {url}: {cause}")))?;
        let key = keys.find(id).and_then(|key| DecodingKey::from_jwk(key).ok());
        key.ok_or(Refusal::Unproved("the token's key is not one that Google publishes"))
    }
}

async fn fetch(context: &Context, url: &Url) -> Result<(Arc<JwkSet>, Duration), String> {
    let request = Request::get(url.as_str()).body(Bytes::new()).map_err(|cause| cause.to_string())?;
    let reply = tokio::time::timeout(MAX_WAIT, context.clouds.transport.send(request)).await;
    let response = reply.map_err(|_| "no answer in time")?.map_err(|error| error.cause)?;
    if !response.status().is_success() {
        return Err(format!("the answer was {}", response.status()));
    }
    let keys = serde_json::from_slice(response.body()).map_err(|cause| cause.to_string())?;
    let control = response.headers().get(CACHE_CONTROL).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let max_age = control.split(',').find_map(|part| part.trim().strip_prefix("max-age=")?.parse::<u64>().ok());
    Ok((keys, Duration::from_secs(max_age.unwrap_or(TERM.1).clamp(TERM.0, TERM.1))))
}
