//! A request and its reply as plain data, so that each cloud is a synchronous function of the state.

use std::ops::Bound;

use axum::body::Bytes;
use axum::http::{HeaderMap, header, request::Parts};
use base64::prelude::*;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One of the simulated APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cloud {
    /// Compute Engine's health checks and operations.
    Gce,
    /// GKE's clusters.
    Gke,
    /// Azure Resource Manager.
    Azure,
    /// Spot Ocean.
    Spot,
    /// The API servers of the GKE clusters.
    Kubernetes,
    /// Google's and Microsoft's token endpoints, and Google's signing keys.
    SignIn,
    /// The receiver of notifications.
    Sink,
}

impl Cloud {
    fn serving(path: &[&str]) -> Option<Self> {
        Some(match path {
            ["compute", ..] => Self::Gce,
            ["token"] | ["v1", "token"] | ["v1", "projects", _, "serviceAccounts", _] => Self::SignIn,
            ["oauth2", ..] | [_, "oauth2", ..] | ["metadata", "endpoints"] => Self::SignIn,
            ["v1", "projects", ..] => Self::Gke,
            ["subscriptions", ..] => Self::Azure,
            ["ocean", ..] => Self::Spot,
            ["kubernetes", ..] => Self::Kubernetes,
            ["sink", ..] => Self::Sink,
            _ => return None,
        })
    }
}

/// Marks a request that came through the TLS listener.
#[derive(Clone, Copy)]
pub(crate) struct OverTls;

#[derive(Clone)]
pub(crate) struct Request {
    pub cloud: Cloud,
    pub method: String,
    /// Scheme and host as the caller sees them, for links in replies.
    pub origin: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The body, or null if it is not JSON.
    pub json: Value,
    /// The code with which an injected fault ends the operation that this request starts.
    pub operation_error: Option<String>,
    segments: Vec<String>,
    parameters: Vec<(String, String)>,
}

impl Request {
    /// `None` if no cloud serves the path.
    pub fn new(parts: Parts, body: Bytes) -> Option<Self> {
        let uri = &parts.uri;
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        let segments: Vec<_> = uri.path().split('/').filter(|segment| !segment.is_empty()).map(decode).collect();
        let cloud = Cloud::serving(&segments.iter().map(String::as_str).collect::<Vec<_>>())?;
        let scheme = uri.scheme_str().unwrap_or(parts.extensions.get::<OverTls>().map_or("http", |_| "https"));
        let host = parts.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let host = uri.authority().map(|authority| authority.as_str()).or(host).unwrap_or("127.0.0.1");
        let query = uri.query().unwrap_or_default();
        Some(Self {
            cloud,
            method: parts.method.to_string(),
            origin: format!("{scheme}://{host}"),
            path: uri.path().into(),
            query: query.into(),
            json: serde_json::from_slice(&body).unwrap_or_default(),
            operation_error: None,
            parameters: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            segments,
            headers: parts.headers,
            body,
        })
    }

    pub fn segments(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    /// A query parameter. An empty one counts as absent.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    pub fn bearer(&self) -> Option<&str> {
        let (scheme, token) = self.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token)
    }

    /// Whether the call is meant to change a cloud. Waiting for an operation and drafting an import are not.
    pub fn is_write(&self) -> bool {
        let only_reads = matches!(self.segments()[..], [.., "operations", _, "wait"] | ["ocean", .., "import"]);
        !(matches!(self.method.as_str(), "GET" | "HEAD")
            || matches!(self.cloud, Cloud::SignIn | Cloud::Sink)
            || only_reads)
    }

    pub fn is_later_page(&self) -> bool {
        ["pageToken", "$skiptoken", "continue"].iter().any(|name| self.parameter(name).is_some())
    }
}

pub(crate) type Headers = Vec<(&'static str, String)>;
pub(crate) type Outcome = Result<Reply, Refusal>;

pub(crate) struct Reply {
    pub status: u16,
    pub headers: Headers,
    pub body: String,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string() }
    }

    pub fn ok(body: impl ToString) -> Self {
        Self::new(200, body)
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// An error, before its cloud has given it a shape.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub status: u16,
    pub code: String,
    pub message: String,
    pub field: Option<String>,
    pub headers: Headers,
}

impl Refusal {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.into(), message: message.into(), field: None, headers: Vec::new() }
    }

    pub fn unknown_route(request: &Request) -> Self {
        Self::new(404, "UnknownRoute", format!("The sandbox does not serve {} {}.", request.method, request.path))
    }

    pub fn is_throttling(&self) -> bool {
        self.status == 429 || self.code == "rateLimitExceeded"
    }
}

/// Adds a member that is already JSON to a JSON object. Objects are stored as text, so lists only copy bytes.
pub(crate) fn with_member(object: impl ToString, key: &str, json: &str) -> String {
    let mut text = object.to_string();
    text.pop();
    let comma = if text.len() > 1 { "," } else { "" };
    format!("{text}{comma}{}:{json}}}", Value::from(key))
}

/// A JSON array of items that are already JSON.
pub(crate) fn array<S: std::borrow::Borrow<str>>(items: &[S]) -> String {
    format!("[{}]", items.join(","))
}

/// Reads back an object that was stored as text.
pub(crate) fn parse(stored: &str) -> Value {
    serde_json::from_str(stored).unwrap_or_default()
}

/// The token of the page that follows `key`.
pub(crate) fn page_token(key: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(key)
}

/// Where a page of the keys under `prefix` starts; `None` if the token is not from that list.
pub(crate) fn page_start(prefix: &str, token: Option<&str>) -> Option<Bound<String>> {
    let Some(token) = token else { return Some(Bound::Included(prefix.into())) };
    let key = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    key.starts_with(prefix).then_some(Bound::Excluded(key))
}
