//! Compute Engine's `regionHealthChecks`: the routes, and the checks as stored.

mod fields;
mod filter;
mod list;
mod operations;
pub(crate) mod outside;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::operations::{Action, Operations};
pub(crate) use self::operations::{finish_operation, forget_operation, time_to_wait};
use crate::exchange::{Outcome, Refusal, Reply, Request, parse};
use crate::world::{World, stamp};
use crate::{Change, Object};

const LINKS: &str = "https://www.googleapis.com/compute/v1";

#[derive(Default)]
pub(crate) struct Gce {
    /// By `PROJECT/REGION/NAME`.
    checks: BTreeMap<String, Check>,
    /// How many checks each project has.
    totals: BTreeMap<String, usize>,
    operations: Operations,
}

struct Check {
    id: u64,
    created: String,
    json: String,
    hidden: Hidden,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Hidden {
    backend_service: Option<String>,
}

/// Where a check is or would be.
#[derive(Clone)]
struct Place {
    project: String,
    region: String,
    name: String,
}

impl Place {
    fn new(project: &str, region: &str, name: &str) -> Self {
        Self { project: project.into(), region: region.into(), name: name.into() }
    }

    fn key(&self) -> String {
        format!("{}/{}/{}", self.project, self.region, self.name)
    }

    fn scope(&self) -> String {
        format!("projects/{}/{}", self.project, scope_name(&self.region))
    }

    fn path(&self) -> String {
        format!("{}/healthChecks/{}", self.scope(), self.name)
    }

    fn record(&self, world: &mut World, change: Change) {
        world.record(Object::health_check(&self.project, &self.region, &self.name), &self.name, change);
    }
}

fn scope_name(region: &str) -> String {
    if region == "global" { region.into() } else { format!("regions/{region}") }
}

pub(crate) fn serve(world: &mut World, request: &Request) -> Outcome {
    let ["compute", "v1", "projects", project, path @ ..] = &request.segments()[..] else {
        return Err(Refusal::unknown_route(request));
    };
    if world.settings.missing.contains(*project) {
        return Err(not_found(&format!("projects/{project}")));
    }
    match (request.method.as_str(), path) {
        ("GET", ["aggregated", "healthChecks"]) => list::aggregated(world, request, project),
        (_, ["regions", region, ..]) if *region == "global" || world.settings.missing.contains(*region) => {
            Err(invalid("region", region, "Unknown region."))
        }
        ("GET", ["regions", region, "healthChecks"]) => list::regional(world, request, project, region),
        ("GET", ["regions", region, "healthChecks", name]) => {
            fields::check_name("healthCheck", name)?;
            Ok(Reply::ok(&find(world, &Place::new(project, region, name))?.json))
        }
        ("POST", ["regions", region, "healthChecks"]) => {
            write(world, request, Place::new(project, region, request.json["name"].as_str().unwrap_or_default()))
        }
        ("PUT" | "PATCH" | "DELETE", ["regions", region, "healthChecks", name]) => {
            write(world, request, Place::new(project, region, name))
        }
        ("GET", ["regions", region, "operations", name])
        | ("POST", ["regions", region, "operations", name, "wait"]) => operations::get(world, project, region, name),
        _ => Err(Refusal::unknown_route(request)),
    }
}

pub(crate) fn error_body(refusal: &Refusal) -> Value {
    let Refusal { status, code, message, .. } = refusal;
    let domain = if matches!(code.as_str(), "rateLimitExceeded" | "quotaExceeded") { "usageLimits" } else { "global" };
    json!({"error": {"code": status, "message": message, "errors": [{"domain": domain, "reason": code, "message": message}]}})
}

/// Checks a write as far as can be done at once, and starts its operation.
fn write(world: &mut World, request: &Request, place: Place) -> Outcome {
    if let Some(original) = operations::repeated(world, request, &place)? {
        return Ok(original);
    }
    if request.method != "DELETE" && !request.json.is_object() {
        return Err(Refusal::new(400, "parseError", "Invalid JSON payload received."));
    }
    let action = match request.method.as_str() {
        "POST" => Action::Insert(fields::complete(&place.name, &request.json)?),
        "DELETE" => Action::Delete,
        "PUT" => Action::Update(fields::complete(&place.name, &request.json)?),
        _ => {
            let mut merged = parse(&find(world, &place)?.json);
            json_patch::merge(&mut merged, &request.json);
            Action::Update(fields::complete(&place.name, &merged)?)
        }
    };
    check_possible(world, &place, &action)?;
    operations::start(world, request, place, action)
}

/// What may stop a write both when it is asked for and when its operation ends.
fn check_possible(world: &World, place: &Place, action: &Action) -> Result<(), Refusal> {
    match action {
        Action::Insert(_) if world.gce.checks.contains_key(&place.key()) => {
            Err(Refusal::new(409, "alreadyExists", format!("The resource '{}' already exists", place.path())))
        }
        Action::Insert(_) => Ok(()),
        Action::Update(_) => find(world, place).map(drop),
        Action::Delete => find(world, place)?.hidden.backend_service.as_ref().map_or(Ok(()), |service| {
            let (check, scope) = (place.path(), place.scope());
            let message = format!(
                "The health_check resource '{check}' is already being used by '{scope}/backendServices/{service}'"
            );
            Err(Refusal::new(400, "resourceInUseByAnotherResource", message))
        }),
    }
}

fn find<'a>(world: &'a World, place: &Place) -> Result<&'a Check, Refusal> {
    world.gce.checks.get(&place.key()).ok_or_else(|| not_found(&place.path()))
}

/// Stores complete fields. An existing check keeps its identity; a new one gets `new_id`.
fn store<'a>(world: &'a mut World, place: &Place, new_id: u64, mut fields: Value) -> &'a mut Check {
    let exists = world.gce.checks.contains_key(&place.key());
    place.record(world, if exists { Change::Updated } else { Change::Created });
    *world.gce.totals.entry(place.project.clone()).or_default() += usize::from(!exists);
    let new = || Check { id: new_id, created: stamp(world.now), json: String::new(), hidden: Hidden::default() };
    let check = world.gce.checks.entry(place.key()).or_insert_with(new);
    fields["kind"] = "compute#healthCheck".into();
    fields["id"] = check.id.to_string().into();
    fields["creationTimestamp"] = check.created.as_str().into();
    fields["selfLink"] = format!("{LINKS}/{}", place.path()).into();
    if place.region != "global" {
        fields["region"] = format!("{LINKS}/{}", place.scope()).into();
    }
    check.json = fields.to_string();
    check
}

fn remove(world: &mut World, place: &Place) -> bool {
    let existed = world.gce.checks.remove(&place.key()).is_some();
    if existed {
        *world.gce.totals.entry(place.project.clone()).or_default() -= 1;
        place.record(world, Change::Deleted);
    }
    existed
}

fn not_found(path: &str) -> Refusal {
    Refusal::new(404, "notFound", format!("The resource '{path}' was not found"))
}

fn invalid(field: &str, value: impl std::fmt::Display, why: &str) -> Refusal {
    Refusal::new(400, "invalid", format!("Invalid value for field '{field}': '{value}'. {why}"))
}
