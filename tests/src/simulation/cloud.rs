//! The network between a process and the clouds. A call that has left goes on, whatever becomes of its caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use fleetward_sandbox::{Failure, Fault};
use fleetward_shared::cloud::{Api, CloudError, SignIn, Transport, TransportError};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Method, Request, Response};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::process::Process;
use super::weather::LATENESS;
use super::{Mishap, Rig};
use crate::world::SandboxTokens;

/// Longer than the settling time, and shorter than a caller waits.
const SLOW: Duration = Duration::from_secs(25);

/// Gives another token after each rejection. The network takes the number off again.
#[derive(Default)]
pub(super) struct RenewedTokens(AtomicU32);

#[async_trait]
impl SignIn for RenewedTokens {
    async fn token(&self, api: Api) -> Result<SecretString, CloudError> {
        let token = SandboxTokens.token(api).await?;
        Ok(format!("{}~{}", token.expose_secret(), self.0.load(Ordering::Relaxed)).into())
    }

    async fn rejected(&self, _: Api, _: &SecretString) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[async_trait]
impl Transport for Process {
    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, TransportError> {
        // Nothing can guard against a freeze between the last look at the clock and the call.
        self.may_die().await;
        let bearer = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = bearer.unwrap_or_default().to_owned();
        let mishap = self.mishap(&request);
        let accepted = bearer.split('~').next().filter(|_| mishap != Some(Mishap::TokenExpired));
        let accepted = HeaderValue::from_str(accepted.unwrap_or("Bearer expired")).expect("it was a header");
        request.headers_mut().insert(AUTHORIZATION, accepted);
        let delay = match mishap {
            Some(Mishap::LateEffect) => self.rig.up_to(LATENESS),
            Some(Mishap::SlowCall) => SLOW,
            _ => self.rig.up_to(Duration::from_millis(40)),
        };
        let failure = mishap.and_then(|mishap| failure(mishap, &bearer));
        self.rig.state.lock().stragglers += 1;
        let call = tokio::spawn(arrive(self.rig.clone(), self.name.clone(), request, delay, failure));
        let reply = match mishap {
            Some(Mishap::LateEffect) => Err(TransportError { sent: true, cause: "the connection dropped".to_owned() }),
            Some(Mishap::Hang) => std::future::pending().await,
            _ => call.await.expect("the sandbox does not panic"),
        };
        self.step().await;
        reply
    }
}

impl Process {
    fn mishap(&self, request: &Request<Bytes>) -> Option<Mishap> {
        use Mishap::*;
        let query = request.uri().query().unwrap_or_default();
        if (query.contains("pageToken") || query.contains("skiptoken")) && self.rig.strikes(PageFailed) {
            return Some(PageFailed);
        }
        let possible = |mishap: &Mishap| match mishap {
            // A call that outlives its caller by more than the settling time is outside the guarantees.
            SlowCall => Instant::now() + SLOW + Duration::from_secs(6) < self.deadline,
            // That would be the cluster's own word that it is not ready.
            ServerError | ErrorAfterEffect | TokenEchoed => !request.uri().path().ends_with("/readyz"),
            _ => true,
        };
        // Writes are few, and are where the danger is.
        let times = if request.method() == Method::GET { 1.0 } else { 3.0 };
        let faults = [ServerError, ErrorAfterEffect, Throttled, TokenExpired, TokenEchoed, RequestLost, ReplyLost];
        let faults = faults.into_iter().chain([LateEffect, SlowCall, Hang, Truncated, NotJson]);
        faults.filter(possible).find(|mishap| self.rig.strikes_oftener(*mishap, times))
    }
}

/// What the sandbox is to do with a call that suffers `mishap`.
fn failure(mishap: Mishap, bearer: &str) -> Option<Failure> {
    Some(match mishap {
        Mishap::ServerError | Mishap::PageFailed => Failure::Status(503),
        Mishap::ErrorAfterEffect => Failure::StatusAfterEffect(500),
        Mishap::Throttled => Failure::Throttled(Duration::from_secs(7)),
        Mishap::RequestLost | Mishap::Hang => Failure::LostRequest,
        Mishap::ReplyLost => Failure::LostReply,
        Mishap::Truncated => Failure::Truncated,
        Mishap::NotJson => Failure::NotJson,
        Mishap::TokenEchoed => {
            let error = json!({"message": format!("could not process the header {bearer}")});
            let body = json!({"error": error, "response": {"errors": [error]}, "message": error["message"]});
            Failure::Body { status: 500, body: body.to_string() }
        }
        _ => return None,
    })
}

async fn arrive(
    rig: Arc<Rig>,
    caller: String,
    request: Request<Bytes>,
    delay: Duration,
    failure: Option<Failure>,
) -> Result<Response<Bytes>, TransportError> {
    sleep(delay).await;
    let (method, uri, body, intact) =
        (request.method().clone(), request.uri().clone(), request.body().clone(), failure.is_none());
    if let Some(failure) = failure {
        rig.sandbox.inject(Fault::new(failure).times(1));
    }
    let reply = rig.clouds.send(request).await;
    let status = reply.as_ref().map_or(0, |reply| reply.status().as_u16());
    rig.trace(&caller, &format!("{method} {} {} -> {status}", uri.path(), String::from_utf8_lossy(&body)));
    if method != Method::GET {
        rig.witness.lock().look(&rig);
    } else if intact && status == 200 {
        rig.witness.lock().answered(&rig, uri.path());
    }
    rig.state.lock().stragglers -= 1;
    reply
}
