//! The path of every call: latency, faults, token, quota, the cloud's answer, and the log.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use tokio::time::{Instant, sleep_until};

use crate::exchange::{Cloud, Outcome, Refusal, Reply, Request};
use crate::world::{Timer, World};
use crate::{Failure, Sandbox, azure, control, faults, gce, gke, journal, kubernetes, quota, sign_in, spot, tokens};

impl Sandbox {
    /// Every cloud, and the controls under `/_sandbox/`, as a tower service that needs no socket.
    ///
    /// A service cannot drop a connection, so a lost request or reply is a 502 whose body fails when it is read.
    pub fn router(&self) -> Router {
        Router::new().fallback(answer).with_state(self.clone())
    }
}

async fn answer(State(sandbox): State<Sandbox>, parts: Parts, body: Bytes) -> Response {
    if let Some(path) = parts.uri.path().strip_prefix("/_sandbox/") {
        return respond(control::answer(&sandbox, parts.method.as_str(), path, &body));
    }
    let Some(mut request) = Request::new(parts, body) else {
        return (StatusCode::NOT_FOUND, "No simulated API is at this path.\n").into_response();
    };
    let (one_way, failure) = {
        let mut world = sandbox.world();
        (world.settings.latency / 2, faults::draw(&mut world, &request))
    };
    let mut clock = Instant::now();
    pass(&mut clock, one_way).await;

    match &failure {
        Some(Failure::Delay(delay)) => pass(&mut clock, *delay).await,
        Some(Failure::Hook(hook)) => hook.run(&sandbox),
        // The object may be gone by now, and then there is nothing to interfere with.
        Some(Failure::Patch { object, patch }) => drop(sandbox.patch(object, patch.clone())),
        Some(Failure::IgnoreField(pointer)) => faults::drop_field(&mut request.json, pointer),
        Some(Failure::OperationError(code)) => request.operation_error = Some(code.clone()),
        _ => {}
    }
    let wait = gce::time_to_wait(&sandbox, &request);
    if !wait.is_zero() {
        clock = Instant::now();
        pass(&mut clock, wait).await;
    }

    let reply = exchange(&mut sandbox.world(), &request, failure.as_ref());
    if matches!(failure, Some(Failure::Hang)) {
        std::future::pending::<()>().await;
    }
    pass(&mut clock, one_way).await;
    reply.map_or_else(dropped_connection, respond)
}

/// Sleeps against a running deadline, so that the timer's rounding does not add up over the legs of a call.
async fn pass(clock: &mut Instant, time: Duration) {
    if !time.is_zero() {
        *clock += time;
        sleep_until(*clock).await;
    }
}

/// Answers and logs one call. `None` means that the caller hears nothing.
fn exchange(world: &mut World, request: &Request, failure: Option<&Failure>) -> Option<Reply> {
    let outcome = match failure {
        Some(Failure::LostRequest | Failure::Hang) => None,
        Some(Failure::LateEffect(delay)) => {
            world.after(*delay, Timer::DeliverLate(Box::new(request.clone())));
            None
        }
        Some(Failure::Status(status)) => Some(Err(faults::refusal(request.cloud, *status))),
        Some(Failure::Denied) => Some(Err(faults::refusal(request.cloud, 403))),
        Some(Failure::Error { status, code }) => Some(Err(Refusal::new(*status, code, format!("Injected {code}.")))),
        Some(Failure::Body { status, body }) => Some(Ok(Reply::new(*status, body))),
        Some(Failure::Throttled(wait)) => Some(Err(quota::throttled(request.cloud, *wait))),
        Some(Failure::StatusAfterEffect(status)) => {
            drop(serve(world, request));
            Some(Err(faults::refusal(request.cloud, *status)))
        }
        _ => Some(serve(world, request)),
    };
    let throttled = matches!(&outcome, Some(Err(refusal)) if refusal.is_throttling());
    let mut reply = outcome.map(|outcome| dress(world, request, outcome));
    match (failure, &mut reply) {
        (Some(Failure::LostReply), _) => reply = None,
        (Some(Failure::Truncated), Some(reply)) => {
            reply.body.truncate(reply.body.floor_char_boundary(reply.body.len() / 2))
        }
        (Some(Failure::NotJson), Some(reply)) => {
            reply.body = "<html><body>Please sign in to the proxy.</body></html>".into()
        }
        _ => {}
    }
    journal::log(world, request, reply.as_ref().map_or(0, |reply| reply.status), throttled);
    reply
}

/// What the cloud does with a request that reaches it.
pub(crate) fn serve(world: &mut World, request: &Request) -> Outcome {
    tokens::check(world, request)?;
    let allowance = quota::spend(world, request)?;
    let mut outcome = match request.cloud {
        Cloud::Gce => gce::serve(world, request),
        Cloud::Gke => gke::serve(world, request),
        Cloud::Azure => azure::serve(world, request),
        Cloud::Spot => spot::serve(world, request),
        Cloud::Kubernetes => kubernetes::serve(world, request),
        Cloud::SignIn => sign_in::serve(world, request),
        Cloud::Sink => journal::receive(world, request),
    };
    match &mut outcome {
        Ok(Reply { headers, .. }) | Err(Refusal { headers, .. }) => headers.extend(allowance),
    }
    outcome
}

/// Gives an error its cloud's shape, and an Azure reply its request id.
fn dress(world: &mut World, request: &Request, outcome: Outcome) -> Reply {
    let reply = outcome.unwrap_or_else(|refusal| {
        let body = match request.cloud {
            Cloud::Gce => gce::error_body(&refusal),
            Cloud::Gke => gke::error_body(&refusal),
            Cloud::Azure => azure::error_body(&refusal),
            Cloud::Spot => spot::error_body(world, request, &refusal),
            Cloud::Kubernetes => kubernetes::error_body(&refusal),
            Cloud::SignIn | Cloud::Sink => sign_in::error_body(&refusal),
        };
        Reply { status: refusal.status, headers: refusal.headers, body: body.to_string() }
    });
    match request.cloud {
        Cloud::Azure => reply.header("x-ms-request-id", world.chance.uuid()),
        _ => reply,
    }
}

fn respond(reply: Reply) -> Response {
    let mut response = Response::builder().status(reply.status);
    if !reply.body.is_empty() {
        response = response.header(header::CONTENT_TYPE, "application/json");
    }
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    let response = response.body(Body::from(reply.body));
    response.unwrap_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response())
}

fn dropped_connection() -> Response {
    let reset = std::io::Error::from(std::io::ErrorKind::ConnectionReset);
    (StatusCode::BAD_GATEWAY, Body::from_stream(futures::stream::iter([Err::<Bytes, _>(reset)]))).into_response()
}
