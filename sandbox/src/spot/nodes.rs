//! What runs in an Ocean cluster: its nodes, their launch specs, and the controller.

use serde_json::{Value, json};

use super::{Cluster, Items, find, find_mut, invalid};
use crate::exchange::{Refusal, Request};
use crate::gke::node_name;
use crate::world::{World, stamp};

pub(super) const IMAGE: &str =
    "https://www.googleapis.com/compute/v1/projects/gke-node-images/global/images/gke-cos-125";
const LAUNCH_SPEC: &str = "spotinst:ocean:gcp:k8s:launchSpec";

pub(super) struct Node {
    pub name: String,
    pub launch_spec: Option<String>,
}

pub(super) fn nodes(world: &World, cluster: &Cluster) -> Vec<Node> {
    let facts = cluster.facts(world);
    let mut launch_specs = facts.launch_specs.into_iter().cycle();
    (0..facts.nodes)
        .map(|index| Node { name: node_name(&cluster.name, index), launch_spec: launch_specs.next() })
        .collect()
}

pub(super) fn launch_spec_ids(world: &World, cluster: &Cluster) -> Vec<String> {
    cluster.facts(world).launch_specs.into_iter().chain(cluster.launch_specs.keys().cloned()).collect()
}

pub(super) fn list(world: &World, request: &Request, id: &str) -> Result<Items, Refusal> {
    let cluster = find(world, id)?;
    let wanted = |node: &Node| {
        request.parameter("instanceName").is_none_or(|name| name == node.name)
            && request.parameter("launchSpecId").is_none_or(|id| Some(id) == node.launch_spec.as_deref())
    };
    let describe = |node: Node| {
        json!({
            "instanceName": node.name, "nodeName": node.name, "launchSpecId": node.launch_spec,
            "instanceType": "n2-standard-4", "availabilityZone": crate::ZONE, "lifeCycle": "Spot",
            "registrationStatus": "Registered", "createdAt": stamp(cluster.created),
        })
        .to_string()
    };
    Ok(("spotinst:ocean:gcp:k8s:nodes", nodes(world, cluster).into_iter().filter(wanted).map(describe).collect()))
}

pub(super) fn heartbeat(world: &World, id: &str) -> Result<Items, Refusal> {
    let heartbeat = if find(world, id)?.facts(world).controller_running {
        json!({"status": "ACTIVE", "lastHeartbeat": stamp(world.now)})
    } else {
        json!({"status": "INACTIVE", "lastHeartbeat": null})
    };
    Ok(("spotinst:ocean:k8s:controllerHeartbeat", vec![heartbeat.to_string()]))
}

pub(super) fn draft_launch_spec(pool: &str) -> Value {
    json!({"name": pool, "sourceImage": IMAGE, "labels": [{"key": "cloud.google.com/gke-nodepool", "value": pool}]})
}

pub(super) fn import_launch_spec(request: &Request, id: &str) -> Result<Items, Refusal> {
    let pool = request.parameter("nodePoolName").ok_or_else(|| invalid("query:nodePoolName", "is required"))?;
    let mut draft = draft_launch_spec(pool);
    draft["oceanId"] = id.into();
    Ok((LAUNCH_SPEC, vec![draft.to_string()]))
}

pub(super) fn create_launch_spec(world: &mut World, id: &str, sent: &Value) -> Result<Items, Refusal> {
    if !sent.is_object() {
        return Err(invalid("body:launchSpec", "is required"));
    }
    let (launch_spec_id, mut launch_spec) = (world.chance.short_id("ols-"), sent.clone());
    json_patch::merge(&mut launch_spec, &json!({"id": launch_spec_id, "oceanId": id, "createdAt": stamp(world.now)}));
    let item = launch_spec.to_string();
    find_mut(world, id)?.launch_specs.insert(launch_spec_id, launch_spec);
    Ok((LAUNCH_SPEC, vec![item]))
}

pub(super) fn list_launch_specs(world: &World, id: &str) -> Result<Items, Refusal> {
    let cluster = find(world, id)?;
    let describe = |launch_spec: String| match cluster.launch_specs.get(&launch_spec) {
        Some(created) => created.to_string(),
        None => json!({"id": launch_spec, "oceanId": id, "name": format!("pool-{launch_spec}"), "sourceImage": IMAGE})
            .to_string(),
    };
    Ok((LAUNCH_SPEC, launch_spec_ids(world, cluster).into_iter().map(describe).collect()))
}
