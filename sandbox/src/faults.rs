//! Injected faults: which calls they hit, and what they do to them.

use std::sync::Arc;
use std::time::Duration;

use jiff::fmt::serde::unsigned_duration::friendly::compact::required as friendly;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::exchange::{Cloud, Refusal, Request};
use crate::world::World;
use crate::{Object, Sandbox};

/// What goes wrong with a call.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Failure {
    /// The call has no effect, and gets this status with the cloud's usual error.
    Status(u16),
    /// The call has no effect, and gets this error in the cloud's shape.
    Error {
        /// The HTTP status.
        status: u16,
        /// GCE's reason, or Azure's or Spot's code.
        code: String,
    },
    /// The call has no effect, and gets exactly this reply.
    Body {
        /// The HTTP status.
        status: u16,
        /// The body, JSON or not.
        body: String,
    },
    /// The call takes effect, yet gets this status with the cloud's usual error.
    StatusAfterEffect(u16),
    /// The caller lacks the permission.
    Denied,
    /// The caller is throttled in the cloud's own way, and told to wait this long if the cloud tells.
    Throttled(#[serde(with = "friendly")] Duration),
    /// The connection drops, and the call has no effect.
    LostRequest,
    /// The call takes effect, and the connection drops.
    LostReply,
    /// The connection drops, and the call takes effect this much later.
    LateEffect(#[serde(with = "friendly")] Duration),
    /// The call takes effect, and only half of the reply's body is sent.
    Truncated,
    /// The call takes effect, and the reply's body is HTML.
    NotJson,
    /// The call has no effect, and is never answered.
    Hang,
    /// The call is held this long before it takes effect.
    Delay(#[serde(with = "friendly")] Duration),
    /// A GCE write or an Azure deletion is accepted, changes nothing, and ends with this error code.
    OperationError(String),
    /// The call succeeds, but the field at this JSON pointer into its body does not stick.
    IgnoreField(String),
    /// Someone else changes an object just before the call takes effect.
    Patch {
        /// What they change.
        object: Object,
        /// A JSON merge patch.
        patch: Value,
    },
    /// A function runs just before the call takes effect.
    #[serde(skip)]
    Hook(Hook),
}

impl Failure {
    /// Runs `hook` just before the call takes effect, for instance between a client's read and its write.
    pub fn hook(hook: impl Fn(&Sandbox) + Send + Sync + 'static) -> Self {
        Self::Hook(Hook(Arc::new(hook)))
    }
}

/// The function of a [`Failure::Hook`].
#[derive(Clone)]
pub struct Hook(Arc<dyn Fn(&Sandbox) + Send + Sync>);

impl Hook {
    pub(crate) fn run(&self, sandbox: &Sandbox) {
        self.0(sandbox);
    }
}

impl std::fmt::Debug for Hook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Hook")
    }
}

/// A failure and the calls that it hits: all of them, until narrowed.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct Fault {
    failure: Failure,
    cloud: Option<Cloud>,
    method: Option<String>,
    path: Option<String>,
    #[serde(default)]
    writes: bool,
    #[serde(default)]
    later_pages: bool,
    #[serde(default)]
    skip: u64,
    times: Option<u64>,
    probability: Option<f64>,
    #[serde(skip)]
    hits: u64,
}

impl Fault {
    /// A fault that hits every call.
    pub fn new(failure: Failure) -> Self {
        Self {
            failure,
            cloud: None,
            method: None,
            path: None,
            writes: false,
            later_pages: false,
            skip: 0,
            times: None,
            probability: None,
            hits: 0,
        }
    }

    /// Only calls to this cloud.
    pub fn cloud(self, cloud: Cloud) -> Self {
        Self { cloud: Some(cloud), ..self }
    }

    /// Only calls with this HTTP method.
    pub fn method(self, method: &str) -> Self {
        Self { method: Some(method.into()), ..self }
    }

    /// Only calls whose path or query contains this text or, if it ends in `$`, whose path ends with it.
    pub fn path(self, path: &str) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// Only calls that are meant to change a cloud.
    pub fn writes(self) -> Self {
        Self { writes: true, ..self }
    }

    /// Only the pages of a list after its first.
    pub fn later_pages(self) -> Self {
        Self { later_pages: true, ..self }
    }

    /// Spares the first `calls` that match.
    pub fn skip(self, calls: u64) -> Self {
        Self { skip: calls, ..self }
    }

    /// Stops after this many hits.
    pub fn times(self, hits: u64) -> Self {
        Self { times: Some(hits), ..self }
    }

    /// Hits a matching call with this probability, drawn from the sandbox's seed.
    pub fn probability(self, probability: f64) -> Self {
        Self { probability: Some(probability), ..self }
    }

    fn matches(&self, request: &Request) -> bool {
        let on_path = |text: &str| match text.strip_suffix('$') {
            Some(end) => request.path.ends_with(end),
            None => request.path.contains(text) || request.query.contains(text),
        };
        self.times.is_none_or(|times| self.hits < times)
            && self.cloud.is_none_or(|cloud| cloud == request.cloud)
            && self.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(&request.method))
            && self.path.as_deref().is_none_or(on_path)
            && (!self.writes || request.is_write())
            && (!self.later_pages || request.is_later_page())
    }
}

/// Names an injected fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct FaultId(usize);

/// Every fault ever injected; a cleared one stays, spent, so that its hits can be read.
pub(crate) type Faults = Vec<Fault>;

impl Sandbox {
    /// Adds a fault. A call suffers only the first fault that hits it, in the order of injection.
    pub fn inject(&self, fault: Fault) -> FaultId {
        let faults = &mut self.world().faults;
        faults.push(fault);
        FaultId(faults.len() - 1)
    }

    /// How many calls a fault has hit.
    pub fn fault_hits(&self, id: FaultId) -> u64 {
        self.world().faults.get(id.0).map_or(0, |fault| fault.hits)
    }

    /// Ends every fault.
    pub fn clear_faults(&self) {
        self.world().faults.iter_mut().for_each(|fault| fault.times = Some(0));
    }
}

/// The failure that this call suffers, if any.
pub(crate) fn draw(world: &mut World, request: &Request) -> Option<Failure> {
    for fault in world.faults.iter_mut().filter(|fault| fault.matches(request)) {
        if fault.skip > 0 {
            fault.skip -= 1;
        } else if world.chance.happens(fault.probability.unwrap_or(1.0)) {
            fault.hits += 1;
            return Some(fault.failure.clone());
        }
    }
    None
}

/// The error that a cloud usually gives with a status.
pub(crate) fn refusal(cloud: Cloud, status: u16) -> Refusal {
    let code = match (cloud, status) {
        (Cloud::Gce, 400) => "invalid",
        (Cloud::Gce, 401) => "authError",
        (Cloud::Gce, 403) => "forbidden",
        (Cloud::Gce, 404) => "notFound",
        (Cloud::Gce, 429) => "rateLimitExceeded",
        (Cloud::Gce, _) => "backendError",
        (Cloud::Azure, 400) => "BadRequest",
        (Cloud::Azure, 401) => "ExpiredAuthenticationToken",
        (Cloud::Azure, 403) => "AuthorizationFailed",
        (Cloud::Azure, 429) => "SubscriptionRequestsThrottled",
        (Cloud::Azure, _) => "InternalServerError",
        (Cloud::Spot, 401 | 403) => "UNAUTHORIZED",
        (Cloud::Spot, _) => "GENERAL_ERROR",
        (Cloud::Kubernetes, 403) => "Forbidden",
        (Cloud::Kubernetes, _) => "InternalError",
        (Cloud::Gke | Cloud::SignIn | Cloud::Sink, _) => "server_error",
    };
    let message = match status {
        403 => "The caller does not have permission to perform this action.",
        _ => "The request failed because of an injected fault.",
    };
    Refusal::new(status, code, message)
}

/// Removes the member that a JSON pointer names.
pub(crate) fn drop_field(body: &mut Value, pointer: &str) {
    if let Some((parent, key)) = pointer.rsplit_once('/')
        && let Some(Value::Object(parent)) = body.pointer_mut(parent)
    {
        parent.remove(key);
    }
}
