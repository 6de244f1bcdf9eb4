//! Calls to one API server during one check, each with a deadline.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use fleetward_shared::cloud;
use fleetward_shared::function::Invocation;
use fleetward_shared::health::conditions::abridge;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::wire::Link;
use super::{Collection, Fault};

/// No call waits longer than this.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// How many calls one cluster gets at once.
const CALLS_AT_ONCE: usize = 16;

/// A list that goes on beyond this many objects, or pages, is refused.
const MAX_OBJECTS: usize = 100_000;
const MAX_PAGES: usize = 1000;

/// One cluster.
pub struct Api<'a> {
    invocation: &'a Invocation,
    link: Arc<Link>,
    /// Whether calls carry the Google token.
    google: bool,
    /// How the first call went. A cluster that did not answer it is not waited for again.
    contact: OnceLock<Result<(), Fault>>,
    calls: Semaphore,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    // Naming a deserializer makes the field mandatory, though it may be null: a reply without it is not a list.
    #[serde(deserialize_with = "Option::deserialize", bound = "T: DeserializeOwned")]
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

/// Runs `work` for no longer than one call may take. `who` names what is waited for.
pub(super) async fn in_time<T>(invocation: &Invocation, who: &str, work: impl Future<Output = T>) -> Result<T, Fault> {
    let left = invocation.context.clock.until(invocation.call_deadline());
    let limit = if left < MAX_WAIT { "the time that was left".into() } else { format!("{} s", MAX_WAIT.as_secs()) };
    let timed_out = || Fault::new(format!("timed out: {who} did not answer in {limit}"));
    if left.is_zero() {
        return Err(timed_out());
    }
    tokio::time::timeout(left.min(MAX_WAIT), work).await.map_err(|_| timed_out())
}

impl<'a> Api<'a> {
    pub(super) fn new(invocation: &'a Invocation, link: Arc<Link>, google: bool) -> Self {
        Self { invocation, link, google, contact: OnceLock::new(), calls: Semaphore::new(CALLS_AT_ONCE) }
    }

    /// Whether the server says that it is ready.
    pub async fn readiness(&self) -> Result<(), Fault> {
        self.call("/readyz", None).await.map(drop)
    }

    /// The server's version, as it spells it.
    pub async fn version(&self) -> Result<String, Fault> {
        let version: Value = self.read("/version").await.map_err(|fault| fault.of_trying_to("read the version"))?;
        Ok(version["gitVersion"].as_str().unwrap_or_default().to_owned())
    }

    /// One object, if it exists.
    pub async fn get<T: DeserializeOwned>(&self, collection: &Collection, name: &str) -> Result<Option<T>, Fault> {
        match self.read(&collection.object(name)).await {
            Ok(object) => Ok(Some(object)),
            Err(fault) if fault.is_not_found() => Ok(None),
            Err(fault) => Err(fault.of_trying_to(format_args!("read {name} from the {collection}"))),
        }
    }

    /// Every object, page by page. If any page fails, so does the list.
    pub async fn list<T: DeserializeOwned>(&self, collection: &Collection) -> Result<Vec<T>, Fault> {
        let failed = |fault: Fault| fault.of_trying_to(format_args!("list the {collection}"));
        let (mut all, mut token) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            let page: Page<T> = self.read(&collection.page(&token)).await.map_err(failed)?;
            all.extend(page.items.unwrap_or_default());
            token = page.metadata.r#continue.unwrap_or_default();
            if all.len() > MAX_OBJECTS {
                break;
            } else if token.is_empty() {
                return Ok(all);
            }
        }
        Err(failed(Fault::new(format!("there are more than {MAX_OBJECTS} objects or {MAX_PAGES} pages"))))
    }

    /// Sends a merge patch. An object that has changed or gone since it was read is left to the next round.
    pub async fn patch(&self, collection: &Collection, name: &str, patch: Value) -> Result<(), Fault> {
        match self.call(&collection.object(name), Some(&patch)).await {
            Err(fault) if !matches!(fault.status, Some(404 | 409)) => {
                Err(fault.of_trying_to(format_args!("patch {name} of the {collection}")))
            }
            _ => Ok(()),
        }
    }

    async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        // The parser's own message would quote the reply, which can be a Secret.
        serde_json::from_slice(&self.call(path, None).await?)
            .map_err(|_| Fault::new("the reply is not the JSON that Kubernetes sends"))
    }

    async fn call(&self, path: &str, patch: Option<&Value>) -> Result<Bytes, Fault> {
        let _turn = self.calls.acquire().await;
        if let Some(Err(silence)) = self.contact.get() {
            return Err(silence.clone());
        }
        let sent = in_time(self.invocation, "the API server", self.signed(path, patch)).await.flatten();
        self.contact.get_or_init(|| sent.as_ref().map(drop).map_err(Fault::clone));
        if sent.as_ref().ok().is_none_or(|(response, _)| response.status() == StatusCode::UNAUTHORIZED) {
            // The address, the authority or the credentials may have changed.
            self.link.spoilt.store(true, Relaxed);
        }
        match sent? {
            (response, _) if response.status().is_success() => Ok(response.into_body()),
            (response, token) => Err(refusal(&response, token)),
        }
    }

    /// The reply, and the token that was sent.
    async fn signed(
        &self,
        path: &str,
        patch: Option<&Value>,
    ) -> Result<(Response<Bytes>, Option<SecretString>), Fault> {
        if !self.google {
            return Ok((self.send(path, patch, self.link.token.as_ref()).await?, self.link.token.clone()));
        }
        let sign_in = &self.invocation.context.clouds.sign_in;
        let mut token = sign_in.token(cloud::Api::Gke).await.map_err(Fault::new)?;
        let mut response = self.send(path, patch, Some(&token)).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            sign_in.rejected(cloud::Api::Gke, &token).await;
            token = sign_in.token(cloud::Api::Gke).await.map_err(Fault::new)?;
            response = self.send(path, patch, Some(&token)).await?;
        }
        Ok((response, Some(token)))
    }

    async fn send(
        &self,
        path: &str,
        patch: Option<&Value>,
        token: Option<&SecretString>,
    ) -> Result<Response<Bytes>, Fault> {
        let request = || {
            let mut request = Request::builder()
                .uri(format!("{}{path}", self.link.base))
                .header(ACCEPT, "application/json, */*")
                .header(USER_AGENT, concat!("fleetward/", env!("CARGO_PKG_VERSION")));
            if let Some(token) = token {
                let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))
                    .map_err(|_| Fault::new("the token has characters that no token has"))?;
                bearer.set_sensitive(true);
                request = request.header(AUTHORIZATION, bearer);
            }
            if patch.is_some() {
                request = request.method(Method::PATCH).header(CONTENT_TYPE, "application/merge-patch+json");
            }
            request.body(patch.map(Value::to_string).unwrap_or_default().into()).map_err(Fault::new)
        };
        let sent = match self.link.transport.send(request()?).await {
            // A connection that was kept since the last round may have been closed meanwhile. Patches carry the
            // object's version, so they are as safe to repeat as reads.
            Err(error) if error.sent => self.link.transport.send(request()?).await,
            sent => sent,
        };
        sent.map_err(|error| Fault::new(format!("no answer from the API server: {error}")))
    }
}

fn refusal(response: &Response<Bytes>, token: Option<SecretString>) -> Fault {
    let status: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let text = status["message"].as_str().map_or_else(|| String::from_utf8_lossy(response.body()), Into::into);
    // `/readyz` lists its checks, one to a line, and marks those that fail.
    let failing: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("[-]")).collect();
    let mut said =
        if failing.is_empty() && status["message"].is_string() { text.to_string() } else { failing.join(", ") };
    if let Some(token) = token.filter(|token| !token.expose_secret().is_empty()) {
        said = said.replace(token.expose_secret(), "[token]");
    }
    let (code, colon) = (response.status().as_u16(), if said.is_empty() { "" } else { ": " });
    Fault { status: Some(code), message: format!("the API server answered {code}{colon}{}", abridge(&[said])) }
}
