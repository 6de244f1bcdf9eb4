//! Carries HTTP requests. The simulation puts its own carrier here.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use url::{Host, Url};

/// The largest reply that is read.
pub const MAX_REPLY_BYTES: usize = 32 * 1024 * 1024;

/// Why there was no reply. It never names the URL, which may be a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct TransportError {
    /// Whether the server may have received the request.
    pub sent: bool,
    /// What went wrong.
    pub cause: String,
}

/// Carries one request, once: it follows no redirect and never retries.
#[async_trait]
pub trait Transport: Send + Sync {
    /// The whole reply. The caller sets the deadline.
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, TransportError>;
}

/// Whether a secret may be sent to `url`: over TLS, or to loopback.
pub fn is_safe_for_secrets(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The network. Its clients are built at first use, since loading certificate authorities is most of a cold start.
#[derive(Default)]
pub struct HttpTransport {
    tls: OnceLock<Result<reqwest::Client, TransportError>>,
    loopback: OnceLock<Result<reqwest::Client, TransportError>>,
}

impl HttpTransport {
    fn client(&self, url: &Url) -> Result<&reqwest::Client, TransportError> {
        let builder = || {
            reqwest::Client::builder()
                .user_agent(concat!("fleetward/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(Duration::from_secs(10))
                .pool_idle_timeout(Duration::from_secs(20))
        };
        let client = match url.scheme() {
            "https" => self.tls.get_or_init(|| builder().build().map_err(|cause| failure(false, &cause))),
            // A proxy would see the token of a plain request.
            _ if is_loopback(url) => self.loopback.get_or_init(|| {
                builder().no_proxy().tls_certs_only([]).build().map_err(|cause| failure(false, &cause))
            }),
            _ => return Err(TransportError { sent: false, cause: "the URL is neither https nor on loopback".into() }),
        };
        client.as_ref().map_err(Clone::clone)
    }
}

#[async_trait]
impl Transport for HttpTransport {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, TransportError> {
        let request = reqwest::Request::try_from(request).map_err(|cause| failure(false, &cause.without_url()))?;
        let sent = self.client(request.url())?.execute(request).await;
        let response = sent.map_err(|cause| failure(!cause.is_connect(), &cause.without_url()))?;
        let (head, body) = Response::from(response).into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|cause| {
            if cause.is::<http_body_util::LengthLimitError>() {
                return TransportError {
                    sent: true,
                    cause: format!("the reply is above {} MiB", MAX_REPLY_BYTES >> 20),
                };
            }
            failure(true, &*cause)
        })?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

fn failure(sent: bool, error: &(dyn Error + 'static)) -> TransportError {
    let causes: Vec<_> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    TransportError { sent, cause: causes.join(": ") }
}
