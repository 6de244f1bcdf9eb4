//! Trades a Google service account's key for an access token.
//!
//! Google's Rust library only makes self-signed JWTs of such a key. Google's APIs take those, but a GKE cluster's own
//! API server is documented to take OAuth access tokens.

use std::time::Duration;

use http::Request;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::google::SCOPES;
use super::{Grant, passing, refused, term_of};
use crate::cloud::{CloudError, Transport};

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

pub(super) async fn grant(key: &Value, transport: &dyn Transport) -> Result<Grant, CloudError> {
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
        .append_pair("assertion", &assertion(key)?)
        .finish();
    let request = Request::post(key["token_uri"].as_str().unwrap_or(TOKEN_URL))
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(form.into())
        .map_err(|_| refused("its token_uri is not a URL"))?;
    let response = transport.send(request).await.map_err(|error| passing(error.cause))?;
    let (status, reply) = (response.status(), serde_json::from_slice::<Value>(response.body()).unwrap_or_default());
    if let Some(token) = reply["access_token"].as_str() {
        return Ok((token.into(), term_of(Duration::from_secs(reply["expires_in"].as_u64().unwrap_or_default()))));
    }
    let said = ["error", "error_description"].into_iter().filter_map(|field| reply[field].as_str());
    let message = said.fold(format!("Google answered {}", status.as_u16()), |all, part| format!("{all}: {part}"));
    Err(if status.is_client_error() && status != 429 { refused(message) } else { passing(message) })
}

fn assertion(key: &Value) -> Result<String, CloudError> {
    let field = |name: &str| key[name].as_str().ok_or_else(|| refused(format!("missing field `{name}`")));
    let header = Header { kid: field("private_key_id").ok().map(str::to_owned), ..Header::new(Algorithm::RS256) };
    let now = Timestamp::now().as_second();
    let claims = json!({
        "iss": field("client_email")?,
        "scope": SCOPES.join(" "),
        "aud": TOKEN_URL,
        "iat": now,
        "exp": now + 3600,
    });
    EncodingKey::from_rsa_pem(field("private_key")?.as_bytes())
        .and_then(|signer| jsonwebtoken::encode(&header, &claims, &signer))
        .map_err(|_| refused("its private_key is not an RSA key in PEM form"))
}
