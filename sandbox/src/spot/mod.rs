//! Spot Ocean for GKE: the routes, accounts, the envelope, and the clusters as stored.

mod clusters;
mod nodes;
pub(crate) mod outside;
mod rolls;
mod schema;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use self::rolls::Roll;
pub(crate) use self::rolls::finish_batch;
use crate::exchange::{Outcome, Refusal, Reply, Request, array, with_member};
use crate::world::{World, later, stamp};
use crate::{GkeCluster, Object};

/// The SDK's spellings, and those of the OpenAPI document.
const SPELLINGS: [(&str, &str); 3] =
    [("\"headroom\":", "\"headRoom\":"), ("\"numOfUnits\":", "\"numOfUnit\":"), ("\"maxVCpu\":", "\"maxVcpu\":")];

#[derive(Default)]
pub(crate) struct Spot {
    /// By id.
    clusters: BTreeMap<String, Cluster>,
}

struct Cluster {
    account: String,
    name: String,
    /// The GKE cluster behind it.
    gke: Object,
    json: String,
    created: Timestamp,
    /// Those made through the API, by id.
    launch_specs: BTreeMap<String, Value>,
    /// By id, so that lists are in no useful order.
    rolls: BTreeMap<String, Roll>,
}

impl Cluster {
    /// The facts about the GKE cluster behind it. One that is gone has no nodes and no controller.
    fn facts(&self, world: &World) -> GkeCluster {
        let gone =
            || GkeCluster { nodes: 0, launch_specs: Vec::new(), controller_running: false, ..GkeCluster::default() };
        world.gke.clusters.get(&self.gke).map_or_else(gone, |cluster| cluster.facts.clone())
    }
}

/// The kind of a reply's items, and each as JSON.
type Items = (&'static str, Vec<String>);

pub(crate) fn serve(world: &mut World, request: &Request) -> Outcome {
    let segments = request.segments();
    let path = match &segments[..] {
        ["ocean", "gcp", "k8s", path @ ..] => path,
        // The OpenAPI document has the heartbeat with the rest; the Python SDK asks for it here.
        ["ocean", "k8s", path @ ..] if path.last() == Some(&"controllerHeartbeat") => path,
        _ => return Err(Refusal::unknown_route(request)),
    };
    let account = request.parameter("accountId").unwrap_or(&world.settings.spot_default_account).to_owned();
    if !world.settings.spot_accounts.contains_key(&account) {
        return Err(Refusal::new(403, "UNAUTHORIZED", format!("The token has no access to the account {account}.")));
    }
    let (kind, items) = match (request.method.as_str(), path) {
        ("POST", ["cluster", "gke", "import"]) => clusters::import(world, request, &account)?,
        ("POST", ["cluster"]) => {
            let id = clusters::create(world, &account, &request.json["cluster"])?;
            clusters::get(world, &id)?
        }
        ("GET", ["cluster"]) => clusters::list(world, &account),
        (_, ["cluster", id, rest @ ..]) => {
            check_owner(world, &account, id)?;
            serve_cluster(world, request, id, rest)?
        }
        (method, ["launchSpec", rest @ ..]) => {
            let id = request.parameter("oceanId").or(request.json["launchSpec"]["oceanId"].as_str());
            let id = id.ok_or_else(|| invalid("query:oceanId", "is required"))?;
            check_owner(world, &account, id)?;
            match (method, rest) {
                ("GET", []) => nodes::list_launch_specs(world, id)?,
                ("POST", []) => nodes::create_launch_spec(world, id, &request.json["launchSpec"])?,
                ("POST", ["import"]) => nodes::import_launch_spec(request, id)?,
                _ => return Err(Refusal::unknown_route(request)),
            }
        }
        _ => return Err(Refusal::unknown_route(request)),
    };
    let mut list = array(&items);
    if world.settings.spot_respell {
        list = SPELLINGS.iter().fold(list, |list, (sdk, document)| list.replace(sdk, document));
    }
    let response = with_member(json!({"status": status(200), "kind": kind, "count": items.len()}), "items", &list);
    Ok(Reply::ok(with_member(envelope(world, request), "response", &response)))
}

fn serve_cluster(world: &mut World, request: &Request, id: &str, path: &[&str]) -> Result<Items, Refusal> {
    match (request.method.as_str(), path) {
        ("GET", []) => clusters::get(world, id),
        ("PUT", []) => clusters::update(world, id, &request.json["cluster"]),
        ("DELETE", []) => {
            clusters::remove(world, id);
            Ok((clusters::KIND, Vec::new()))
        }
        ("GET", ["nodes"]) => nodes::list(world, request, id),
        ("GET", ["controllerHeartbeat"]) => nodes::heartbeat(world, id),
        ("GET", ["roll"]) => rolls::list(world, id),
        ("POST", ["roll"]) => {
            let roll = rolls::start(world, id, &request.json["roll"])?;
            rolls::get(world, id, &roll)
        }
        ("GET", ["roll", roll]) => rolls::get(world, id, roll),
        ("PUT", ["roll", roll]) => rolls::stop(world, id, roll, &request.json["roll"]),
        _ => Err(Refusal::unknown_route(request)),
    }
}

pub(crate) fn error_body(world: &mut World, request: &Request, refusal: &Refusal) -> Value {
    let mut error = json!({"code": refusal.code, "message": refusal.message});
    if let Some(field) = &refusal.field {
        error["field"] = field.as_str().into();
    }
    let mut body = envelope(world, request);
    body["response"] = match refusal.status {
        429 => json!({"status": status(429), "data": refusal.message}),
        code => json!({"status": status(code), "errors": [error]}),
    };
    body
}

fn envelope(world: &mut World, request: &Request) -> Value {
    let url = format!("{}?{}", request.path, request.query);
    json!({"request": {"id": world.chance.uuid(), "url": url, "method": request.method, "timestamp": stamp(world.now)}})
}

fn status(code: u16) -> Value {
    let reason = axum::http::StatusCode::from_u16(code).ok().and_then(|status| status.canonical_reason());
    json!({"code": code, "message": reason})
}

fn find<'a>(world: &'a World, id: &str) -> Result<&'a Cluster, Refusal> {
    world.spot.clusters.get(id).ok_or_else(|| no_cluster(id))
}

fn find_mut<'a>(world: &'a mut World, id: &str) -> Result<&'a mut Cluster, Refusal> {
    world.spot.clusters.get_mut(id).ok_or_else(|| no_cluster(id))
}

/// Another account's cluster looks like none at all.
fn check_owner(world: &World, account: &str, id: &str) -> Result<(), Refusal> {
    if find(world, id)?.account == account { Ok(()) } else { Err(no_cluster(id)) }
}

/// Whether lists have caught up with something created at that time.
fn is_listed(world: &World, created: Timestamp) -> bool {
    later(created, world.settings.list_lag) <= world.now
}

fn no_cluster(id: &str) -> Refusal {
    Refusal::new(400, "CLUSTER_DOESNT_EXIST", format!("The Ocean cluster {id} does not exist."))
}

fn invalid(field: &str, why: &str) -> Refusal {
    let name = field.rsplit(['.', ':']).next().unwrap_or(field);
    Refusal { field: Some(field.into()), ..Refusal::new(400, "ValidationError", format!("\"{name}\" {why}")) }
}
