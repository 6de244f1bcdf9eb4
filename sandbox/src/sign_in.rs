//! The endpoints that give out tokens: Google's OAuth, STS and IAM Credentials, and Microsoft Entra.

use std::collections::BTreeMap;

use base64::prelude::*;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::exchange::{Outcome, Refusal, Reply, Request, parse};
use crate::keys::SigningKey;
use crate::tokens::{self, Vendor};
use crate::world::World;
use crate::{PROJECT, Sandbox, push};

/// The Entra tenant.
pub const AZURE_TENANT: &str = "00000000-0000-0000-0000-0000000000aa";
/// The application that may sign in to [`AZURE_TENANT`].
pub const AZURE_CLIENT_ID: &str = "00000000-0000-0000-0000-0000000000bb";
/// The secret of [`AZURE_CLIENT_ID`].
pub const AZURE_CLIENT_SECRET: &str = "sandbox-azure-secret";
/// The refresh token of a Google user.
pub const GOOGLE_REFRESH_TOKEN: &str = "sandbox-google-refresh-token";

const SERVICE_ACCOUNT: &str = "fleetward@acme-prod.iam.gserviceaccount.com";
const ACCESS_TOKEN_TYPE: &str = "urn:ietf:params:oauth:token-type:access_token";

impl Sandbox {
    /// The key file of a Google service account that signs in at the sandbox at `url`.
    pub fn service_account_json(&self, url: &str) -> Value {
        json!({
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "sandbox",
            "private_key": SigningKey::named(SERVICE_ACCOUNT).pem,
            "client_email": SERVICE_ACCOUNT,
            "client_id": "100000000000000000001",
            "token_uri": format!("{url}/token"),
        })
    }
}

/// When a JWT expires, if the service account signed it.
pub(crate) fn service_account_expiry(token: &str) -> Option<Timestamp> {
    // Looking at the header first spares generating the key for a token that is no JWT.
    jsonwebtoken::decode_header(token).ok()?;
    let claims = SigningKey::named(SERVICE_ACCOUNT).verify(token).filter(|claims| claims["iss"] == SERVICE_ACCOUNT)?;
    Timestamp::from_second(claims["exp"].as_i64()?).ok()
}

pub(crate) fn serve(world: &mut World, request: &Request) -> Outcome {
    match (request.method.as_str(), &request.segments()[..]) {
        ("POST", ["token"]) => google_oauth(world, &Form::of(request)),
        ("POST", ["v1", "token"]) => google_exchange(world, &Form::of(request)),
        ("POST", [.., "serviceAccounts", call]) if call.ends_with(":generateAccessToken") => {
            impersonate(world, request)
        }
        ("GET", ["oauth2", "v3", "certs"]) => Ok(push::published_keys(world)),
        ("POST", [tenant, "oauth2", "v2.0", "token"]) => entra(world, tenant, &Form::of(request)),
        ("GET", ["metadata", "endpoints"]) => Ok(azure_endpoints(&request.origin)),
        _ => Err(Refusal::unknown_route(request)),
    }
}

pub(crate) fn error_body(refusal: &Refusal) -> Value {
    json!({"error": refusal.code, "error_description": refusal.message})
}

/// The fields of a token request, which Google also takes as JSON.
struct Form(BTreeMap<String, String>);

impl Form {
    fn of(request: &Request) -> Self {
        Self(match request.json.as_object() {
            Some(json) => {
                json.iter().filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))).collect()
            }
            None => url::form_urlencoded::parse(&request.body).into_owned().collect(),
        })
    }

    fn get(&self, name: &str) -> Result<&str, Refusal> {
        let value = self.0.get(name).map(String::as_str).filter(|value| !value.is_empty());
        value.ok_or_else(|| Refusal::new(400, "invalid_request", format!("The parameter '{name}' is missing.")))
    }

    fn expect(&self, name: &str, wanted: &str) -> Result<(), Refusal> {
        if self.get(name)? == wanted {
            return Ok(());
        }
        Err(Refusal::new(400, "invalid_request", format!("The parameter '{name}' must be '{wanted}'.")))
    }
}

fn grant(world: &mut World, vendor: Vendor, token: &str) -> Value {
    tokens::issue(world, vendor, token);
    json!({"access_token": token, "token_type": "Bearer", "expires_in": world.settings.token_lifetime.as_secs()})
}

fn google_token(world: &mut World) -> String {
    format!("ya29.{}", world.chance.uuid())
}

fn google_oauth(world: &mut World, form: &Form) -> Outcome {
    let valid = match form.get("grant_type")? {
        "refresh_token" => form.get("refresh_token")? == GOOGLE_REFRESH_TOKEN,
        "urn:ietf:params:oauth:grant-type:jwt-bearer" => {
            service_account_expiry(form.get("assertion")?).is_some_and(|expiry| world.now < expiry)
        }
        other => return Err(Refusal::new(400, "unsupported_grant_type", format!("Invalid grant_type: {other}"))),
    };
    if !valid {
        return Err(Refusal::new(400, "invalid_grant", "The grant is invalid, expired or revoked."));
    }
    let token = google_token(world);
    Ok(Reply::ok(grant(world, Vendor::Google, &token)))
}

fn google_exchange(world: &mut World, form: &Form) -> Outcome {
    form.expect("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")?;
    form.expect("requested_token_type", ACCESS_TOKEN_TYPE)?;
    let (audience, subject) = (form.get("audience")?, form.get("subject_token")?);
    if form.get("subject_token_type")?.ends_with(":aws4_request") && !is_signed_for(subject, audience) {
        return Err(Refusal::new(
            400,
            "invalid_grant",
            "The subject token is not an AWS request signed for this audience.",
        ));
    }
    let token = google_token(world);
    let mut reply = grant(world, Vendor::Google, &token);
    reply["issued_token_type"] = ACCESS_TOKEN_TYPE.into();
    Ok(Reply::ok(reply))
}

/// Checks the shape of a signed `GetCallerIdentity` request. Only AWS could check the signature.
fn is_signed_for(subject: &str, audience: &str) -> bool {
    let signed = parse(&percent_decode_str(subject).decode_utf8_lossy());
    let header = |name: &str| {
        let named = |header: &&Value| header["key"].as_str().is_some_and(|key| key.eq_ignore_ascii_case(name));
        signed["headers"].as_array()?.iter().find(named)?["value"].as_str()
    };
    signed["url"].as_str().is_some_and(|url| url.contains("Action=GetCallerIdentity"))
        && header("authorization").is_some_and(|value| value.starts_with("AWS4-HMAC-SHA256"))
        && header("x-goog-cloud-target-resource") == Some(audience)
}

fn impersonate(world: &mut World, request: &Request) -> Outcome {
    if request.bearer().and_then(|token| tokens::is_live(world, Vendor::Google, token)) != Some(true) {
        return Err(Refusal::new(401, "invalid_token", "Request had invalid authentication credentials."));
    }
    let token = google_token(world);
    let expiry = tokens::issue(world, Vendor::Google, &token);
    Ok(Reply::ok(json!({"accessToken": token, "expireTime": format!("{expiry:.0}")})))
}

fn entra(world: &mut World, tenant: &str, form: &Form) -> Outcome {
    form.expect("grant_type", "client_credentials")?;
    if !form.get("scope")?.ends_with("/.default") {
        return Err(Refusal::new(400, "invalid_scope", "AADSTS1002012: The scope must end in /.default."));
    }
    if tenant != AZURE_TENANT || form.get("client_id")? != AZURE_CLIENT_ID {
        return Err(Refusal::new(400, "unauthorized_client", "AADSTS700016: The application is not in this tenant."));
    }
    if form.get("client_assertion").is_ok() {
        form.expect("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")?;
    } else if form.get("client_secret")? != AZURE_CLIENT_SECRET {
        return Err(Refusal::new(401, "invalid_client", "AADSTS7000215: Invalid client secret provided."));
    }
    // The azurerm provider reads its own identity from the token's claims.
    let claims = json!({"tid": tenant, "appid": AZURE_CLIENT_ID, "oid": AZURE_CLIENT_ID, "uti": world.chance.uuid()});
    let parts = [json!({"alg": "none", "typ": "JWT"}), claims, json!("sandbox")];
    let token = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut reply = grant(world, Vendor::Microsoft, &token);
    reply["ext_expires_in"] = reply["expires_in"].clone();
    Ok(Reply::ok(reply))
}

/// How the azurerm provider finds the endpoints of a cloud that it does not know.
fn azure_endpoints(origin: &str) -> Reply {
    Reply::ok(json!({
        "name": "Sandbox",
        "resourceManager": origin,
        "microsoftGraphResourceId": origin,
        "authentication": {"loginEndpoint": origin, "audiences": [origin], "tenant": "common", "identityProvider": "AAD"},
        "suffixes": {"keyVaultDns": "vault.invalid", "storage": "storage.invalid"},
    }))
}
