//! One signed, paced call with a deadline, and the reading of its failure.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::pace::Account;
use super::{Api, Class, CloudError, failure};
use crate::function::Invocation;
use crate::model::clip;

/// No call waits longer than this for its reply.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// A request to a cloud.
pub struct Call<'a> {
    /// Which API.
    pub api: Api,
    /// The project, subscription or account whose quota it spends.
    pub account: &'a str,
    /// What it is for, to follow "could not": `create the health check api`.
    pub purpose: &'a str,
    /// The method.
    pub method: Method,
    /// The URL, which must be on the API's own host.
    pub url: Url,
    /// The JSON body.
    pub body: Option<Value>,
}

/// A successful reply.
pub struct Reply {
    /// Status, headers and body.
    pub response: Response<Bytes>,
    purpose: String,
}

impl Reply {
    /// The body. One that does not parse says nothing of what the call did.
    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T, CloudError> {
        serde_json::from_slice(self.response.body()).map_err(|cause| self.unusable(cause))
    }

    /// The error for a reply that lacks what it should hold.
    pub fn unusable(&self, why: impl std::fmt::Display) -> CloudError {
        CloudError::uncertain(clip(format!("could not {}: the reply is unusable: {why}", self.purpose)))
    }

    /// A header's text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }
}

impl Call<'_> {
    /// Makes the call and parses its reply.
    pub async fn json<T: DeserializeOwned>(self, invocation: &Invocation) -> Result<T, CloudError> {
        self.send(invocation).await?.json()
    }

    /// Makes the call. It is repeated only if the cloud refused it for its token, and then once.
    pub async fn send(self, invocation: &Invocation) -> Result<Reply, CloudError> {
        let outcome = self.signed(invocation).await;
        let response = outcome
            .map_err(|error| CloudError { message: clip(format!("could not {}: {error}", self.purpose)), ..error })?;
        Ok(Reply { response, purpose: self.purpose.to_owned() })
    }

    async fn signed(&self, invocation: &Invocation) -> Result<Response<Bytes>, CloudError> {
        let clouds = &invocation.context.clouds;
        if self.url.origin() != clouds.endpoints.of(self.api).origin() {
            let message = format!("{} pointed to another host, which gets no token", self.api);
            return Err(CloudError::new(Class::Retry, message));
        }
        let token = || async {
            let left = invocation.context.clock.until(invocation.call_deadline());
            let token = tokio::time::timeout(left.min(MAX_WAIT), clouds.sign_in.token(self.api)).await;
            token
                .unwrap_or_else(|_| Err(CloudError::new(Class::Retry, format!("signing in to {} timed out", self.api))))
        };
        let first = token().await?;
        match self.paced(invocation, &first).await {
            Err(error) if error.status == Some(StatusCode::UNAUTHORIZED.as_u16()) => {
                clouds.sign_in.rejected(self.api, &first).await;
                match token().await? {
                    second if second.expose_secret() == first.expose_secret() => Err(error),
                    second => self.paced(invocation, &second).await,
                }
            }
            outcome => outcome,
        }
    }

    async fn paced(&self, invocation: &Invocation, token: &SecretString) -> Result<Response<Bytes>, CloudError> {
        let context = &invocation.context;
        let request = self.request(token)?;
        let account = Account::new(self.api, self.account);
        let slot = context.clouds.pace.admit(context, &account, &self.method, &self.url).await?;
        // The lease outlasts this deadline, so a worker that stalled past its lease sends nothing.
        let left = context.clock.until(invocation.call_deadline()).min(MAX_WAIT);
        if left.is_zero() {
            return Err(CloudError::new(Class::Throttled(context.clock.now()), "this invocation has no time left"));
        }
        let response = match tokio::time::timeout(left, context.clouds.transport.send(request)).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => {
                return Err(CloudError {
                    uncertain: error.sent,
                    ..CloudError::new(Class::Retry, format!("{}: {error}", self.url.origin().ascii_serialization()))
                });
            }
            Err(_) => {
                return Err(CloudError::uncertain(format!("{} did not answer in {} s", self.api, left.as_secs())));
            }
        };
        slot.note(&response, context.clock.now());
        if response.status().is_success() {
            return Ok(response);
        }
        let mut error = failure::read(self.api, &response, context.clock.now());
        error.message = error.message.replace(token.expose_secret(), "[token]");
        if let Class::Throttled(until) = error.class {
            context.clouds.pace.hold(context, &account, until).await;
        }
        Err(error)
    }

    fn request(&self, token: &SecretString) -> Result<Request<Bytes>, CloudError> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.expose_secret())).map_err(|_| {
            CloudError::new(Class::SignIn, format!("the {} token has characters that no token has", self.api))
        })?;
        bearer.set_sensitive(true);
        let mut request = Request::builder().method(&self.method).uri(self.url.as_str()).header(AUTHORIZATION, bearer);
        let body = self.body.as_ref().map(Value::to_string).unwrap_or_default();
        if self.body.is_some() {
            request = request.header(CONTENT_TYPE, "application/json");
        } else if self.method == Method::POST {
            // Google answers 411 to a POST without a length.
            request = request.header(CONTENT_LENGTH, 0);
        }
        request.body(body.into()).map_err(|cause| CloudError::new(Class::Permanent, cause.to_string()))
    }
}
