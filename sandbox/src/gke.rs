//! GKE clusters: the facts that Ocean and the simulated API servers go by, and `clusters.get`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};

use base64::prelude::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::exchange::{Outcome, Refusal, Reply, Request};
use crate::keys::TLS;
use crate::world::World;
use crate::{Error, Object, Sandbox};

/// The facts about a GKE cluster. They also govern any Ocean cluster that was imported from it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct GkeCluster {
    /// How many nodes it has. They are named `gke-NAME-0` and so on.
    pub nodes: usize,
    /// The ids of its Ocean cluster's launch specs, over which the nodes are spread.
    pub launch_specs: Vec<String>,
    /// Whether Ocean's controller runs in it. Without one there is no heartbeat, and rolls fail.
    pub controller_running: bool,
    /// Whether its rolls fail at the end of their current batch.
    pub rolls_fail: bool,
    /// How many nodes a roll that respects disruption budgets leaves as they are.
    pub nodes_held_by_pdb: usize,
    /// Whether it is an Autopilot cluster, which Ocean cannot import.
    pub autopilot: bool,
    /// Its Kubernetes version, without the `v`.
    pub version: String,
    /// The `HOST:PORT` of a real API server, in place of the simulated one.
    pub endpoint: Option<String>,
    /// The certificate authority of that real API server.
    pub ca_pem: Option<String>,
    /// Its broken parts: `apiserver`, `node/NAME`, or a workload such as `deployment/kube-system/coredns`.
    pub broken: BTreeSet<String>,
}

impl Default for GkeCluster {
    fn default() -> Self {
        Self {
            nodes: 3,
            launch_specs: vec!["ols-1".into()],
            controller_running: true,
            rolls_fail: false,
            nodes_held_by_pdb: 0,
            autopilot: false,
            version: "1.34.3-gke.100".into(),
            endpoint: None,
            ca_pem: None,
            broken: BTreeSet::new(),
        }
    }
}

pub(crate) struct Cluster {
    pub facts: GkeCluster,
    /// When each part last broke or was mended.
    pub transitions: BTreeMap<String, Timestamp>,
    pub created: Timestamp,
}

#[derive(Default)]
pub(crate) struct Gke {
    pub clusters: BTreeMap<Object, Cluster>,
    pub tls_address: Option<SocketAddr>,
}

impl Gke {
    /// The host, port and path of a cluster's simulated API server. Port 0 says that nothing listens.
    pub fn simulated_endpoint(&self, cluster: &Object) -> String {
        format!("{}/kubernetes/{cluster}", self.tls_address.unwrap_or((Ipv4Addr::LOCALHOST, 0).into()))
    }
}

pub(crate) fn node_name(cluster: &str, index: usize) -> String {
    format!("gke-{cluster}-{index}")
}

impl Sandbox {
    /// Creates a healthy GKE cluster of three nodes.
    pub fn add_gke_cluster(&self, cluster: &Object) {
        insert(&mut self.world(), cluster, GkeCluster::default());
    }

    /// Changes the facts about a GKE cluster.
    pub fn edit_gke_cluster(&self, cluster: &Object, edit: impl FnOnce(&mut GkeCluster)) -> Result<(), Error> {
        let mut world = self.world();
        let mut facts = world.gke.clusters.get(cluster).ok_or_else(|| Error::NotFound(cluster.clone()))?.facts.clone();
        edit(&mut facts);
        insert(&mut world, cluster, facts);
        Ok(())
    }
}

pub(crate) fn insert(world: &mut World, object: &Object, facts: GkeCluster) {
    // A day old, so that its nodes are past any allowance for starting up.
    let created = world.now - std::time::Duration::from_hours(24);
    let new = || Cluster { facts: GkeCluster::default(), transitions: BTreeMap::new(), created };
    let cluster = world.gke.clusters.entry(object.clone()).or_insert_with(new);
    let changed = cluster.facts.broken.symmetric_difference(&facts.broken);
    cluster.transitions.extend(changed.map(|part| (part.clone(), world.now)));
    cluster.facts = facts;
}

pub(crate) fn list(world: &World) -> Vec<Value> {
    let describe = |(object, cluster): (&Object, &Cluster)| {
        let mut facts = json!(cluster.facts);
        facts["object"] = json!(object);
        facts
    };
    world.gke.clusters.iter().map(describe).collect()
}

pub(crate) fn serve(world: &mut World, request: &Request) -> Outcome {
    let ("GET", ["v1", "projects", project, "locations" | "zones", location, "clusters", name]) =
        (request.method.as_str(), &request.segments()[..])
    else {
        return Err(Refusal::unknown_route(request));
    };
    let path = format!("projects/{project}/zones/{location}/clusters/{name}");
    let object = Object::gke_cluster(project, location, name);
    let missing = || Refusal::new(404, "notFound", format!("Not found: {path}."));
    let Cluster { facts, created, .. } = world.gke.clusters.get(&object).ok_or_else(missing)?;
    let authority = facts.ca_pem.as_deref().unwrap_or_else(|| &TLS.ca_pem);
    Ok(Reply::ok(json!({
        "name": name,
        "location": location,
        "zone": location,
        "selfLink": format!("https://container.googleapis.com/v1/{path}"),
        "status": "RUNNING",
        "createTime": format!("{created:.0}"),
        "currentMasterVersion": facts.version,
        "currentNodeCount": facts.nodes,
        "autopilot": if facts.autopilot { json!({"enabled": true}) } else { json!({}) },
        "endpoint": facts.endpoint.clone().unwrap_or_else(|| world.gke.simulated_endpoint(&object)),
        "masterAuth": {"clusterCaCertificate": BASE64_STANDARD.encode(authority)},
    })))
}

pub(crate) fn error_body(refusal: &Refusal) -> Value {
    let status = match refusal.status {
        400 => "INVALID_ARGUMENT",
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        429 => "RESOURCE_EXHAUSTED",
        503 => "UNAVAILABLE",
        _ => "INTERNAL",
    };
    json!({"error": {"code": refusal.status, "message": refusal.message, "status": status}})
}
