//! The answers that acknowledge nothing.

use axum::Json;
use axum::response::{IntoResponse, Response};
use fleetward_shared::Error;
use fleetward_shared::model::clip;
use http::StatusCode;
use serde_json::json;

/// Why a request was not taken in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Refusal {
    /// The route has nothing to verify requests with.
    Closed(&'static str),
    /// The request is not proved to be from the configured sender.
    Unproved(&'static str),
    /// It is, but its body is wrong.
    Malformed(String),
    /// It cannot be met as things stand.
    Conflict(String),
    /// Something failed here. The cause is for the log alone, since the sender may be anyone.
    Unavailable(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(why) => Self::Conflict(why),
            error => Self::Unavailable(error.to_string()),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, why) = match self {
            Self::Closed(why) => (StatusCode::FORBIDDEN, format!("this route is closed: {why}")),
            Self::Unproved(why) => (StatusCode::UNAUTHORIZED, why.to_owned()),
            Self::Malformed(why) => (StatusCode::BAD_REQUEST, clip(why)),
            Self::Conflict(why) => (StatusCode::CONFLICT, why),
            Self::Unavailable(cause) => {
                tracing::error!(cause, "a webhook could not be taken in");
                (StatusCode::SERVICE_UNAVAILABLE, "the request could not be taken in; send it again".to_owned())
            }
        };
        tracing::warn!(status = status.as_u16(), why, "webhook refused");
        (status, Json(json!({"error": why}))).into_response()
    }
}
