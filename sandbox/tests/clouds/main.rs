//! The sandbox's behaviour, seen through its router on a paused clock.

mod azure;
mod controls;
mod gce;
mod google;
mod spot;

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request};
use fleetward_sandbox::{AZURE_TOKEN, GOOGLE_TOKEN, SPOT_TOKEN, Sandbox};
use serde_json::Value;
use tower::ServiceExt;

struct Answer {
    status: u16,
    headers: HeaderMap,
    /// `None` if the connection dropped.
    text: Option<String>,
    json: Value,
}

impl Answer {
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().expect("headers are text")
    }
}

fn sandbox() -> Sandbox {
    Sandbox::seeded(7, jiff::Timestamp::constant(1_800_000_000, 0))
}

/// Sends a line such as `GET /path`, with the right token for its cloud.
async fn send(sandbox: &Sandbox, line: &str, body: Value) -> Answer {
    let token = match line {
        line if line.contains("/subscriptions/") => AZURE_TOKEN,
        line if line.contains("/ocean/") => SPOT_TOKEN,
        _ => GOOGLE_TOKEN,
    };
    send_as(sandbox, token, line, body.to_string()).await
}

async fn send_as(sandbox: &Sandbox, token: &str, line: &str, body: String) -> Answer {
    let (method, uri) = line.split_once(' ').expect("a method and a URI");
    let request = Request::builder().method(method).uri(uri.replace(' ', "%20"));
    let request = request.header("authorization", format!("Bearer {token}")).body(Body::from(body));
    let Ok(response) = sandbox.router().oneshot(request.expect("a valid request")).await;
    let (parts, body) = response.into_parts();
    let text = to_bytes(body, usize::MAX).await.ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let json = text.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    Answer { status: parts.status.as_u16(), headers: parts.headers, text, json }
}

async fn get(sandbox: &Sandbox, uri: &str) -> Answer {
    send(sandbox, &format!("GET {uri}"), Value::Null).await
}

async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// One text field of each item in an array.
fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().into_iter().flatten().filter_map(|item| item[field].as_str()).collect()
}
