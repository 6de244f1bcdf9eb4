//! Verifies a request that is signed as Standard Webhooks specifies.

use fleetward_shared::Context;
use http::HeaderMap;
use jiff::{SignedDuration, Timestamp};
use secrecy::ExposeSecret;
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP, Webhook};
use subtle::ConstantTimeEq;

use crate::refusal::Refusal;
use crate::settings::SigningKey;

/// How far a request's timestamp may be from our clock.
const REPLAY_WINDOW: SignedDuration = SignedDuration::from_mins(5);

const MAX_ID_BYTES: usize = 256;

/// The keys that requests may be signed with now.
pub(crate) async fn keys(context: &Context, key: Option<&SigningKey>) -> Result<Vec<Webhook>, Refusal> {
    let text = match key {
        Some(SigningKey::Given(text)) => Some(text.clone()),
        Some(SigningKey::Stored(reference)) => {
            context.secrets.find(reference).await.map_err(|error| Refusal::Unavailable(error.0))?
        }
        None => None,
    };
    let text = text.ok_or(Refusal::Closed("no secret is configured"))?;
    parse_keys(text.expose_secret()).map_err(|why| Refusal::Unavailable(format!("the webhook secret {why}")))
}

/// The keys in `text`. The library would take an empty one, which anyone can sign with.
pub(crate) fn parse_keys(text: &str) -> Result<Vec<Webhook>, &'static str> {
    let parse = |key: &str| Webhook::new(key).ok().filter(|_| key != "whsec_");
    let keys: Option<_> = text.split_whitespace().map(parse).collect();
    keys.ok_or("must be whsec_ and a key in base64, such as whsec_$(openssl rand -base64 32)")
}

/// The request's id and the latest moment at which it can have been signed, if one of `keys` signed it lately.
///
/// The library's own `verify` reads the system's clock, so only its signing is used.
pub(crate) fn verify(
    keys: &[Webhook],
    headers: &HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Result<(String, Timestamp), Refusal> {
    let header = |name| {
        let value = headers.get(name).and_then(|value| value.to_str().ok()).filter(|value| !value.is_empty());
        value.ok_or(Refusal::Unproved("the headers webhook-id, webhook-timestamp and webhook-signature are required"))
    };
    let (id, offered) = (header(HEADER_WEBHOOK_ID)?, header(HEADER_WEBHOOK_SIGNATURE)?);
    let sent = header(HEADER_WEBHOOK_TIMESTAMP)?.parse().ok().and_then(|second| Timestamp::from_second(second).ok());
    let sent = sent.filter(|sent| sent.duration_since(now).abs() <= REPLAY_WINDOW);
    let sent =
        sent.ok_or(Refusal::Unproved("webhook-timestamp must be within five minutes of now, in Unix seconds"))?;
    let mut expected = keys.iter().filter_map(|key| key.sign(id, sent.as_second(), body).ok());
    if !expected.any(|expected| offered.split(' ').any(|one| one.as_bytes().ct_eq(expected.as_bytes()).into())) {
        return Err(Refusal::Unproved("the signature does not match"));
    }
    if id.len() > MAX_ID_BYTES {
        return Err(Refusal::Malformed(format!("webhook-id is above {MAX_ID_BYTES} bytes")));
    }
    Ok((id.to_owned(), sent + SignedDuration::from_millis(999)))
}
