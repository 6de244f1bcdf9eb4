//! Operations. A write takes effect when its operation ends, and may still fail then.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{LINKS, Place, check_possible, invalid, not_found, remove, store};
use crate::Sandbox;
use crate::exchange::{Outcome, Refusal, Reply, Request};
use crate::world::{Timer, World, later, stamp};

/// `wait` returns after this long, whether or not the operation has ended.
const LONGEST_WAIT: Duration = Duration::from_mins(2);

pub(super) enum Action {
    Insert(Value),
    Update(Value),
    Delete,
}

#[derive(Default)]
pub(super) struct Operations {
    by_name: BTreeMap<String, Operation>,
    /// Operations' names, by project and `requestId`.
    by_request: BTreeMap<(String, String), String>,
    /// The keys of the checks with an update or a deletion under way.
    busy: BTreeSet<String>,
}

struct Operation {
    id: u64,
    kind: &'static str,
    target: Place,
    target_id: u64,
    request_id: Option<String>,
    started: Timestamp,
    ends: Timestamp,
    /// What is still to be done; `None` once the operation has ended.
    action: Option<Action>,
    error: Option<Box<Refusal>>,
}

/// The original operation, if this request repeats a `requestId`.
pub(super) fn repeated(world: &World, request: &Request, place: &Place) -> Result<Option<Reply>, Refusal> {
    let Some(id) = request.parameter("requestId") else { return Ok(None) };
    let is_uuid =
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    if !is_uuid || id.chars().all(|c| matches!(c, '0' | '-')) {
        return Err(invalid("requestId", id, "It must be a valid UUID, and not the zero UUID."));
    }
    let operations = &world.gce.operations;
    let name = operations.by_request.get(&(place.project.clone(), id.into()));
    Ok(name.and_then(|name| Some(operations.by_name.get(name)?.describe(name))))
}

pub(super) fn start(world: &mut World, request: &Request, target: Place, action: Action) -> Outcome {
    if !matches!(action, Action::Insert(_)) && !world.gce.operations.busy.insert(target.key()) {
        return Err(Refusal::new(400, "resourceNotReady", format!("The resource '{}' is not ready", target.path())));
    }
    let name = format!("operation-{}-{:x}", world.now.as_millisecond(), world.chance.number());
    let injected =
        |code: &str| Box::new(Refusal::new(status_of(code), code, format!("The operation failed with {code}.")));
    let operation = Operation {
        id: world.chance.number(),
        kind: match request.method.as_str() {
            "POST" => "insert",
            "PUT" => "update",
            "PATCH" => "patch",
            _ => "delete",
        },
        target_id: world.gce.checks.get(&target.key()).map_or_else(|| world.chance.number(), |check| check.id),
        target,
        request_id: request.parameter("requestId").map(String::from),
        started: world.now,
        ends: later(world.now, world.settings.operation_time),
        action: Some(action),
        error: request.operation_error.as_deref().map(injected),
    };
    let reply = operation.describe(&name);
    if let Some(id) = &operation.request_id {
        world.gce.operations.by_request.insert((operation.target.project.clone(), id.clone()), name.clone());
    }
    world.gce.operations.by_name.insert(name.clone(), operation);
    world.after(world.settings.operation_time, Timer::FinishOperation { operation: name });
    Ok(reply)
}

pub(super) fn get(world: &World, project: &str, region: &str, name: &str) -> Outcome {
    let operation = world.gce.operations.by_name.get(name);
    let operation = operation.filter(|found| found.target.project == project && found.target.region == region);
    let missing = || not_found(&format!("projects/{project}/regions/{region}/operations/{name}"));
    operation.map(|operation| operation.describe(name)).ok_or_else(missing)
}

/// How long to hold a request before answering it: zero unless it waits for a running operation.
pub(crate) fn time_to_wait(sandbox: &Sandbox, request: &Request) -> Duration {
    let ["compute", .., "operations", name, "wait"] = request.segments()[..] else { return Duration::ZERO };
    let world = sandbox.world();
    let left = world.gce.operations.by_name.get(name).map(|operation| operation.ends.duration_since(world.now));
    left.and_then(|left| Duration::try_from(left).ok()).unwrap_or_default().min(LONGEST_WAIT)
}

pub(crate) fn finish_operation(world: &mut World, name: &str) {
    let Some(mut operation) = world.gce.operations.by_name.remove(name) else { return };
    if let Some(action) = operation.action.take() {
        if !matches!(action, Action::Insert(_)) {
            world.gce.operations.busy.remove(&operation.target.key());
        }
        if operation.error.is_none() {
            operation.error = perform(world, &operation, action).err().map(Box::new);
        }
    }
    world.gce.operations.by_name.insert(name.into(), operation);
    world.after(world.settings.operation_retention, Timer::ForgetOperation { operation: name.into() });
}

pub(crate) fn forget_operation(world: &mut World, name: &str) {
    if let Some(Operation { target, request_id: Some(id), .. }) = world.gce.operations.by_name.remove(name) {
        world.gce.operations.by_request.remove(&(target.project, id));
    }
}

fn perform(world: &mut World, operation: &Operation, action: Action) -> Result<(), Refusal> {
    let Operation { target, target_id, .. } = operation;
    check_possible(world, target, &action)?;
    if matches!(action, Action::Insert(_)) {
        let total = world.gce.totals.get(&target.project).copied().unwrap_or_default();
        if let Some(limit) = world.settings.gce_check_limit.filter(|&limit| total >= limit) {
            return Err(Refusal::new(
                403,
                "QUOTA_EXCEEDED",
                format!("Quota 'HEALTH_CHECKS' exceeded. Limit: {limit}.0 globally."),
            ));
        }
    } else if super::find(world, target)?.id != *target_id {
        return Err(not_found(&target.path()));
    }
    match action {
        Action::Insert(fields) | Action::Update(fields) => _ = store(world, target, *target_id, fields),
        Action::Delete => _ = remove(world, target),
    }
    Ok(())
}

/// Operations have their own names for the reasons that a refused request gives.
fn code_of(reason: &str) -> &str {
    match reason {
        "notFound" => "RESOURCE_NOT_FOUND",
        "alreadyExists" => "RESOURCE_ALREADY_EXISTS",
        "resourceInUseByAnotherResource" => "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE",
        code => code,
    }
}

fn status_of(code: &str) -> u16 {
    match code {
        "QUOTA_EXCEEDED" | "PERMISSIONS_ERROR" => 403,
        "RESOURCE_NOT_FOUND" => 404,
        "RESOURCE_ALREADY_EXISTS" => 409,
        "INTERNAL_ERROR" => 503,
        _ => 400,
    }
}

impl Operation {
    fn describe(&self, name: &str) -> Reply {
        let (scope, done) = (self.target.scope(), self.action.is_none());
        let mut json = json!({
            "kind": "compute#operation",
            "id": self.id.to_string(),
            "name": name,
            "operationType": self.kind,
            "targetLink": format!("{LINKS}/{}", self.target.path()),
            "targetId": self.target_id.to_string(),
            "status": if done { "DONE" } else { "RUNNING" },
            "progress": if done { 100 } else { 0 },
            "insertTime": stamp(self.started),
            "startTime": stamp(self.started),
            "selfLink": format!("{LINKS}/{scope}/operations/{name}"),
            "region": format!("{LINKS}/{scope}"),
        });
        if let Some(id) = &self.request_id {
            json["clientOperationId"] = id.as_str().into();
        }
        if done {
            json["endTime"] = stamp(self.ends).into();
        }
        if let Some(error) = self.error.as_ref().filter(|_| done) {
            let status =
                axum::http::StatusCode::from_u16(error.status).ok().and_then(|status| status.canonical_reason());
            json["error"] = json!({"errors": [{"code": code_of(&error.code), "message": error.message}]});
            json["httpErrorStatusCode"] = error.status.into();
            json["httpErrorMessage"] = status.unwrap_or_default().to_uppercase().into();
        }
        Reply::ok(json)
    }
}
