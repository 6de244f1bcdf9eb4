//! The sandbox as the clouds, with no socket.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use fleetward_sandbox::{AZURE_TOKEN, GOOGLE_TOKEN, SPOT_ACCOUNT, SPOT_TOKEN, Sandbox};
use fleetward_shared::cloud::{Api, CloudError, Clouds, Endpoints, SignIn, Transport, TransportError};
use http::{Request, Response};
use http_body_util::BodyExt;
use secrecy::SecretString;
use tower::ServiceExt;

/// Where the sandbox seems to be. Nothing connects to it.
pub const BASE_URL: &str = "http://127.0.0.1:9";

/// Hands each request to the sandbox's router.
pub struct InProcess(pub Router);

#[async_trait]
impl Transport for InProcess {
    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, TransportError> {
        let host = request.uri().authority().and_then(|host| host.as_str().parse().ok());
        request.headers_mut().extend(host.map(|host| (http::header::HOST, host)));
        let Ok(response) = self.0.clone().oneshot(request.map(Body::from)).await;
        let (head, body) = response.into_parts();
        let body = body.collect().await.map_err(|cause| TransportError { sent: true, cause: cause.to_string() })?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

/// The tokens that the sandbox accepts.
pub struct SandboxTokens;

#[async_trait]
impl SignIn for SandboxTokens {
    async fn token(&self, api: Api) -> Result<SecretString, CloudError> {
        Ok(SecretString::from(match api {
            Api::Gce | Api::Gke => GOOGLE_TOKEN,
            Api::Azure => AZURE_TOKEN,
            Api::Spot => SPOT_TOKEN,
        }))
    }

    async fn rejected(&self, _: Api, _: &SecretString) {}
}

/// One process's way to `sandbox`.
pub fn clouds(sandbox: &Sandbox) -> Clouds {
    let endpoints = Endpoints::all_at(&BASE_URL.parse().expect("it is a URL"));
    Clouds::new(
        endpoints,
        Arc::new(InProcess(sandbox.router())),
        Arc::new(SandboxTokens),
        Some(SPOT_ACCOUNT.to_owned()),
    )
}
