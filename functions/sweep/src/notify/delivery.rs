//! Posts one notifier's digests, in order, and backs off while its receiver fails.

use std::time::Duration;

use fleetward_shared::cloud::is_safe_for_secrets;
use fleetward_shared::function::Invocation;
use fleetward_shared::kinds::notifier::{Format, NotifierSpec};
use fleetward_shared::model::{Condition, ConditionStatus, Kind, ResourceId};
use fleetward_shared::store::{Expect, StoreError, Versioned, Write};
use fleetward_shared::{Context, Error, Result, records};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Request, Response};
use secrecy::ExposeSecret;
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP, Webhook};
use url::Url;

use super::digest::Digest;
use super::{Pace, wording};

/// How long a receiver has to answer.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// The first back-off, which doubles up to the last.
const BACK_OFF: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(600));

/// A digest that is refused for this long is dropped. Its events stay in the history.
const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 24 * 3600);

/// Why a receiver did not accept a digest. Neither the URL nor the reply, which may repeat it, is part of this.
struct Undelivered {
    why: String,
    retry_after: Duration,
}

impl<T: Into<String>> From<T> for Undelivered {
    fn from(why: T) -> Self {
        Self { why: why.into(), retry_after: Duration::ZERO }
    }
}

/// Sends `queue` until it is empty or a digest has to wait. If its notifier was deleted, the queue is dropped.
pub(super) async fn deliver(
    invocation: &Invocation,
    notifier: Option<&NotifierSpec>,
    queue: Vec<Versioned<Digest>>,
    pace: Pace,
) -> Result<()> {
    let context = &*invocation.context;
    for digest in queue {
        let Some(notifier) = notifier else {
            remove(context, &digest.value).await?;
            continue;
        };
        if !is_ready(invocation, &digest.value, pace) {
            break;
        }
        match attempt(context, notifier, digest).await {
            Ok(true) => {}
            // A conflict means that another sweep has this notifier in hand.
            Ok(false) | Err(Error::Store(StoreError::Conflict)) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn is_ready(invocation: &Invocation, digest: &Digest, pace: Pace) -> bool {
    let now = invocation.context.clock.now();
    let need_not_wait = match &digest.sender {
        Some(sender) => invocation.context.store.has_ended(sender),
        None => pace == Pace::Now,
    };
    (need_not_wait || digest.not_before <= now) && now + MAX_WAIT <= invocation.call_deadline()
}

/// Tries `digest` once, and says whether it has left the queue.
async fn attempt(context: &Context, notifier: &NotifierSpec, stored: Versioned<Digest>) -> Result<bool> {
    let mut digest = Digest {
        attempts: stored.value.attempts + 1,
        not_before: context.clock.now() + MAX_WAIT * 3,
        sender: Some(context.store.holder().to_owned()),
        ..stored.value
    };
    let version = context.store.write(vec![digest.put(Expect::Version(stored.version))]).await?;
    let posted = tokio::time::timeout(MAX_WAIT, post(context, notifier, &digest)).await;
    let outcome = posted.unwrap_or_else(|_| Err(format!("no answer in {} s", MAX_WAIT.as_secs()).into()));

    let (name, now) = (digest.notifier.to_string(), context.clock.now());
    let done = match &outcome {
        Ok(()) => {
            tracing::info!(notifier = name, id = digest.id, events = digest.events.len(), "notification delivered");
            true
        }
        Err(failure) if now >= digest.created + GIVE_UP_AFTER && digest.attempts > 1 => {
            tracing::error!(
                notifier = name,
                id = digest.id,
                why = failure.why,
                "notification dropped after three days"
            );
            true
        }
        Err(failure) => {
            tracing::warn!(notifier = name, id = digest.id, why = failure.why, "notification will be sent again");
            let back_off = BACK_OFF.0.saturating_mul(2u32.saturating_pow(digest.attempts - 1)).min(BACK_OFF.1);
            (digest.not_before, digest.sender) =
                (now + context.entropy.jitter(back_off).max(failure.retry_after), None);
            context.store.write(vec![digest.put(Expect::Version(version))]).await?;
            false
        }
    };
    if done {
        remove(context, &digest).await?;
    }
    show(context, &digest, outcome.err()).await?;
    Ok(done)
}

async fn remove(context: &Context, digest: &Digest) -> Result<()> {
    context.store.write(vec![Write::Delete(digest.key(), Expect::Anything)]).await?;
    Ok(())
}

async fn post(context: &Context, notifier: &NotifierSpec, digest: &Digest) -> Result<(), Undelivered> {
    let url = context.secrets.resolve(&notifier.url).await.map_err(|error| error.0)?;
    let unusable = || format!("{} must hold an https URL, or an http URL on loopback", notifier.url);
    let url = Url::parse(url.expose_secret()).ok().filter(is_safe_for_secrets).ok_or_else(unusable)?;
    let body = match notifier.format {
        Format::Slack => wording::slack(digest),
        Format::StandardWebhooks => wording::standard(digest),
    };
    let body = body.to_string();
    let mut request =
        Request::post(url.as_str()).header(CONTENT_TYPE, "application/json").header(HEADER_WEBHOOK_ID, &digest.id);
    if let Some(reference) = &notifier.signing_key {
        let key = context.secrets.resolve(reference).await.map_err(|error| error.0)?;
        let now = context.clock.now().as_second();
        let signature = Webhook::new(key.expose_secret()).and_then(|key| key.sign(&digest.id, now, body.as_bytes()));
        let signature = signature.map_err(|_| format!("{reference} must hold whsec_ and a key in base64"))?;
        request = request.header(HEADER_WEBHOOK_TIMESTAMP, now).header(HEADER_WEBHOOK_SIGNATURE, signature);
    }
    let request = request.body(body.into()).map_err(|_| unusable())?;
    let sent = context.clouds.transport.send(request).await;
    // A certificate's complaint names the host, which with some services is the secret part.
    let response = sent.map_err(|error| error.cause.replace(url.host_str().unwrap_or(url.as_str()), "the host"))?;
    match response.status() {
        status if status.is_success() => Ok(()),
        status => {
            Err(Undelivered { why: format!("the receiver answered {status}"), retry_after: retry_after(&response) })
        }
    }
}

fn retry_after<B>(response: &Response<B>) -> Duration {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(0).min(3600))
}

/// Keeps the result of the last attempt in the notifier's condition `Delivering`, since nobody can be notified of it.
async fn show(context: &Context, digest: &Digest, failure: Option<Undelivered>) -> Result<()> {
    let (status, reason, message) = match failure {
        None => (ConditionStatus::True, "Delivered", "the last message was accepted".to_owned()),
        Some(failure) => (ConditionStatus::False, "Undelivered", failure.why),
    };
    let condition = Condition::new("Delivering", status, reason, message, context.clock.now());
    let id = ResourceId { kind: Kind::Notifier, name: digest.notifier.clone() };
    let set = records::modify(context, &id, |record| {
        condition.clone().set_in(&mut record.status.conditions);
        Ok(Vec::new())
    });
    match set.await {
        Ok(_) | Err(Error::NotFound(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
