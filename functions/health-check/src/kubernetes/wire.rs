//! Carries requests to one API server: through `kube`, or in a simulation through the context's transport.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use bytes::Bytes;
use fleetward_shared::cloud::{MAX_REPLY_BYTES, Transport, TransportError};
use fleetward_shared::function::Invocation;
use http::{Request, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use jiff::Timestamp;
use kube::client::AuthError;
use kube::{Client, Config};
use secrecy::SecretString;

use super::Fault;
use super::api::in_time;

/// How requests reach a cluster.
#[derive(Clone, Copy)]
pub enum Route {
    /// Over connections of their own, with the TLS, proxy and credentials of the kubeconfig.
    Network,
    /// Through the context's transport, with only the kubeconfig's address and token.
    Transport,
}

/// An open way to one cluster.
pub(super) struct Link {
    pub transport: Arc<dyn Transport>,
    /// What goes before a path; empty if the transport knows the address.
    pub base: String,
    pub token: Option<SecretString>,
    /// When a client certificate from an exec plugin runs out.
    pub expires: Option<Timestamp>,
    pub spoilt: Arc<AtomicBool>,
}

impl Link {
    pub async fn open(invocation: &Invocation, route: Route, mut config: Config) -> Result<Self, Fault> {
        let (token, spoilt) = (config.auth_info.token.clone(), Arc::default());
        if let Route::Transport = route {
            let base = config.cluster_url.to_string().trim_end_matches('/').to_owned();
            return Ok(Self {
                transport: invocation.context.clouds.transport.clone(),
                base,
                token,
                expires: None,
                spoilt,
            });
        }
        // A retry would hide the very answers that are being looked for.
        config.default_retry = false;
        let client = if config.auth_info.exec.is_some() || config.auth_info.auth_provider.is_some() {
            // Not a blocking task: the runtime waits for those, and a plugin that hangs would keep us from exiting.
            let (runtime, (built, building)) = (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
            std::thread::spawn(move || {
                let _within = runtime.enter();
                drop(built.send(Client::try_from(config)));
            });
            in_time(invocation, "the kubeconfig's exec plugin", building).await?.map_err(Fault::new)?
        } else {
            Client::try_from(config)
        };
        let client =
            client.map_err(|error| Fault::new(format!("the kubeconfig cannot be used: {}", describe(&error))))?;
        let expires = client.valid_until().and_then(|until| Timestamp::from_second(until.as_second() - 60).ok());
        Ok(Self { transport: Arc::new(Wire(client)), base: String::new(), token, expires, spoilt })
    }
}

struct Wire(Client);

#[async_trait]
impl Transport for Wire {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, TransportError> {
        let sent = self.0.send(request.map(Into::into)).await;
        let (head, body) = sent.map_err(|error| TransportError { sent: true, cause: describe(&error) })?.into_parts();
        match Limited::new(body, MAX_REPLY_BYTES).collect().await {
            Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(TransportError { sent: false, cause: format!("the reply is above {} MiB", MAX_REPLY_BYTES >> 20) })
            }
            Err(error) => Err(TransportError { sent: true, cause: describe(&*error) }),
        }
    }
}

/// The root cause. Those of `kube`'s errors that quote a plugin's output or a proxy's password get words of our own.
fn describe(error: &(dyn Error + 'static)) -> String {
    let causes = || std::iter::successors(Some(error), |error| (*error).source());
    if let Some(kube::Error::ProxyProtocolUnsupported { .. } | kube::Error::ProxyProtocolDisabled { .. }) =
        error.downcast_ref()
    {
        return "the proxy's URL must begin with http:// or https://".into();
    }
    match causes().find_map(|cause| cause.downcast_ref()) {
        Some(AuthError::AuthExecRun { cmd, out }) => format!("the exec plugin {cmd} ended with {}", out.status),
        Some(AuthError::AuthExecParse(_) | AuthError::AuthExec(_) | AuthError::ParseTokenKey(_)) => {
            "the exec plugin or auth provider gave no usable credential".into()
        }
        Some(other) => other.to_string(),
        None => causes().last().unwrap_or(error).to_string(),
    }
}
