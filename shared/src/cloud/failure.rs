//! Reads each cloud's error replies, and decides their class.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use jiff::Timestamp;
use serde_json::Value;

use super::{Api, Class, CloudError};

/// No cloud's word holds an account back for longer.
const MAX_HOLD: Duration = Duration::from_secs(3600);

/// The error that an unsuccessful `response` of `api` stands for.
pub(super) fn read(api: Api, response: &Response<Bytes>, now: Timestamp) -> CloudError {
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let text = |pointers: &[&str]| pointers.iter().find_map(|pointer| body.pointer(pointer)?.as_str());
    let listed;
    let (code, message, request_id) = match api {
        Api::Gce | Api::Gke => {
            // The plain reason does not tell a limit that passes from one that must be raised.
            let mut details = body["error"]["details"].as_array().into_iter().flatten();
            let passing = details
                .find_map(|detail| detail["reason"].as_str().filter(|reason| [CROWDED, TOO_FAST].contains(reason)));
            let message = text(&["/error/message"]);
            let per_minute = message.is_some_and(|said| said.contains("Quota exceeded") && said.contains("per minute"));
            let reason = text(&["/error/errors/0/reason", "/error/status"]);
            (passing.or(per_minute.then_some(TOO_FAST)).or(reason), message, None)
        }
        Api::Azure => (
            text(&["/error/code", "/Error/Code"]),
            text(&["/error/message", "/Error/Message"]),
            response.headers().get("x-ms-request-id").and_then(|id| id.to_str().ok()),
        ),
        Api::Spot => {
            // The error that explains the failure need not be the first.
            let errors = body["response"]["errors"].as_array().into_iter().flatten();
            let codes = errors.clone().filter_map(|error| error["code"].as_str());
            listed = errors.filter_map(spot_complaint).collect::<Vec<_>>().join("; ");
            let message = Some(&*listed).filter(|listed| !listed.is_empty());
            (
                codes.min_by_key(|code| *code == OPAQUE),
                message.or(text(&["/response/data", "/response/status/message"])),
                text(&["/request/id"]),
            )
        }
    };
    let wait = seconds(response, "retry-after").or_else(|| seconds(response, "x-ratelimit-reset"));
    let mut error = describe(api, response.status().as_u16(), code.unwrap_or_default(), message, wait, now);
    if let Some(id) = request_id {
        error.message += &format!(" (request id {id})");
    }
    error
}

/// One of Spot's errors, with the field that it is about.
fn spot_complaint(error: &Value) -> Option<String> {
    let message = error["message"].as_str()?;
    Some(error["field"].as_str().map_or_else(|| message.to_owned(), |field| format!("{message} (at {field})")))
}

/// The error that `api` means by `status` and `code`, in a reply or inside an operation.
pub(crate) fn describe(
    api: Api,
    status: u16,
    code: &str,
    message: Option<&str>,
    wait: Option<Duration>,
    now: Timestamp,
) -> CloudError {
    // Such a reply was cut short or is a proxy's, and says nothing of the request.
    let garbled = code.is_empty() && message.is_none() && status >= 400 && !matches!(status, 401 | 403 | 429);
    let class = match (code, status) {
        ("rateLimitExceeded" | "userRateLimitExceeded" | TOO_FAST, _) | (_, 429) => {
            Class::Throttled(match (wait, api) {
                (Some(wait), _) => now + wait.clamp(Duration::from_secs(1), MAX_HOLD),
                // Google's rate quotas refill on the minute.
                (None, Api::Gce | Api::Gke) if status == 403 => {
                    Timestamp::from_second((now.as_second() / 60 + 1) * 60).unwrap_or(now)
                }
                (None, _) => now + Duration::from_secs(5),
            })
        }
        (CROWDED | "resourceNotReady" | "RESOURCE_NOT_READY" | "ResourceGroupBeingDeleted", _) => Class::Retry,
        ("alreadyExists" | "RESOURCE_ALREADY_EXISTS" | "conditionNotMet", _) => Class::Retry,
        ("operationInProgress" | "RESOURCE_OPERATION_RATE_EXCEEDED", _) => Class::Retry,
        ("Conflict" | "ConflictingConcurrentWriteNotAllowed" | "AnotherOperationInProgress", _) => Class::Retry,
        ("resourceInUseByAnotherResource" | "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", _) => Class::Blocked,
        ("quotaExceeded" | "QUOTA_EXCEEDED" | "ResourceGroupQuotaExceeded", _) => Class::Blocked,
        ("ScopeLocked" | "ResourceGroupDeletionBlocked" | "accessNotConfigured", _) => Class::Blocked,
        (_, 401) => Class::SignIn,
        (_, 403) => Class::Denied,
        (_, ..=399 | 408 | 500..) => Class::Retry,
        _ if garbled => Class::Retry,
        ("" | OPAQUE, _) => Class::Unexplained,
        _ => Class::Permanent,
    };
    let said = [Some(code).filter(|code| !code.is_empty()), message].into_iter().flatten();
    CloudError {
        class,
        code: code.to_owned(),
        status: Some(status),
        uncertain: status >= 500 || status == 408 || garbled || class == Class::Unexplained,
        message: said.fold(format!("{api} answered {status}"), |all, part| format!("{all}: {part}")),
    }
}

const CROWDED: &str = "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED";
const TOO_FAST: &str = "RATE_LIMIT_EXCEEDED";
const OPAQUE: &str = "GENERAL_ERROR";

/// A header that counts seconds.
pub(crate) fn seconds(response: &Response<Bytes>, name: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(response.headers().get(name)?.to_str().ok()?.trim().parse().ok()?).ok()
}
