//! Importing, creating, updating and deleting Ocean clusters.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Cluster, Items, find, find_mut, invalid, is_listed, nodes, rolls, schema};
use crate::exchange::{Refusal, Request, parse};
use crate::world::{World, stamp};
use crate::{Change, Object};

pub(super) const KIND: &str = "spotinst:ocean:gcp:k8s";
const TEMPLATE_ONLY: &str = "/compute/launchSpecification/useAsTemplateOnly";

/// Drafts a cluster. Nothing is created.
pub(super) fn import(world: &mut World, request: &Request, account: &str) -> Result<Items, Refusal> {
    let parameter = |name| request.parameter(name).ok_or_else(|| invalid(&format!("query:{name}"), "is required"));
    let (name, location) = (parameter("clusterName")?, parameter("location")?);
    let gke = world.gke.clusters.get(&gke_cluster(world, account, location, name));
    if gke.is_none_or(|cluster| cluster.facts.autopilot) {
        return Err(Refusal::new(400, "GENERAL_ERROR", "An unknown error occurred."));
    }
    let mut cluster = draft(world, account, location, name);
    if request.json["cluster"].is_object() {
        json_patch::merge(&mut cluster, &request.json["cluster"]);
    }
    let launch_specs = match request.parameter("includeLaunchSpecs") {
        Some("false") => json!([]),
        _ => json!([nodes::draft_launch_spec("default-pool")]),
    };
    Ok((KIND, vec![json!({"cluster": cluster, "customLaunchSpecs": launch_specs}).to_string()]))
}

/// No call names a project: the account implies it.
fn gke_cluster(world: &World, account: &str, location: &str, name: &str) -> Object {
    Object::gke_cluster(project_of(world, account), location, name)
}

fn project_of<'a>(world: &'a World, account: &str) -> &'a str {
    world.settings.spot_accounts.get(account).map_or("", String::as_str)
}

pub(super) fn draft(world: &mut World, account: &str, location: &str, name: &str) -> Value {
    let controller = world.chance.short_id(&format!("{name}-"));
    let project = project_of(world, account);
    let nodes = world.gke.clusters.get(&gke_cluster(world, account, location, name)).map_or(0, |gke| gke.facts.nodes);
    json!({
        "name": name,
        "controllerClusterId": controller,
        "gke": {"clusterName": name, "masterLocation": location},
        "capacity": {"minimum": 0, "maximum": nodes.max(1000), "target": nodes},
        "autoScaler": {"isEnabled": true, "isAutoConfig": true},
        "compute": {
            "subnetName": "default",
            "availabilityZones": [location],
            "networkInterfaces": [{
                "network": "default",
                "projectId": project,
                "accessConfigs": [{"name": "external-nat", "type": "ONE_TO_ONE_NAT"}],
                "aliasIpRanges": [{"ipCidrRange": "/24", "subnetworkRangeName": format!("gke-{name}-pods")}],
            }],
            "launchSpecification": {
                "sourceImage": nodes::IMAGE,
                "serviceAccount": format!("nodes@{project}.iam.gserviceaccount.com"),
                "tags": [format!("gke-{name}-node")],
                "metadata": [{"key": "cluster-name", "value": name}, {"key": "cluster-location", "value": location}],
                "ipForwarding": true,
                "minCpuPlatform": "Intel Cascade Lake",
                "rootVolumeSizeInGb": 100,
                "rootVolumeType": "pd-standard",
                "shieldedInstanceConfig": {"enableSecureBoot": false, "enableIntegrityMonitoring": true},
            },
        },
    })
}

/// Creates a cluster and gives its id. Spot has no idempotency key: the same body twice makes two.
pub(super) fn create(world: &mut World, account: &str, sent: &Value) -> Result<String, Refusal> {
    schema::CLUSTER.check("body:cluster", sent)?;
    let mut fields = json!({"autoUpdate": {"isEnabled": true}, "strategy": {"preemptiblePercentage": 100}});
    json_patch::merge(&mut fields, sent);
    complete(&mut fields, sent)?;
    let text = |pointer| fields.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let cluster = Cluster {
        account: account.into(),
        name: text("/name").into(),
        gke: gke_cluster(world, account, text("/gke/masterLocation"), text("/gke/clusterName")),
        json: String::new(),
        created: world.now,
        launch_specs: BTreeMap::new(),
        rolls: BTreeMap::new(),
    };
    if is_template_only(&fields) {
        check_has_launch_spec(world, &cluster)?;
    }
    let id = loop {
        let id = world.chance.short_id("o-");
        if !world.spot.clusters.contains_key(&id) {
            break id;
        }
    };
    world.spot.clusters.insert(id.clone(), cluster);
    store(world, &id, fields, Change::Created)?;
    Ok(id)
}

pub(super) fn get(world: &World, id: &str) -> Result<Items, Refusal> {
    Ok((KIND, vec![find(world, id)?.json.clone()]))
}

pub(super) fn list(world: &World, account: &str) -> Items {
    let listed =
        world.spot.clusters.values().filter(|cluster| cluster.account == account && is_listed(world, cluster.created));
    (KIND, listed.map(|cluster| cluster.json.clone()).collect())
}

/// Objects merge, arrays replace, and null clears.
pub(super) fn update(world: &mut World, id: &str, sent: &Value) -> Result<Items, Refusal> {
    if !sent.is_object() {
        return Err(invalid("body:cluster", "is required"));
    }
    let cluster = find(world, id)?;
    let before = writable(parse(&cluster.json));
    let mut fields = before.clone();
    json_patch::merge(&mut fields, sent);
    complete(&mut fields, sent)?;
    if let Some(key) = ["name", "controllerClusterId", "gke"].into_iter().find(|key| fields[key] != before[key]) {
        return Err(invalid(&format!("body:cluster.{key}"), "cannot be changed"));
    }
    let moves_target =
        !sent["capacity"]["target"].is_null() && fields["capacity"]["target"] != before["capacity"]["target"];
    match (is_template_only(&before), is_template_only(&fields)) {
        (false, true) => check_has_launch_spec(world, cluster)?,
        (true, true) if moves_target => {
            return Err(cannot_update("The target cannot be changed while useAsTemplateOnly is true."));
        }
        _ => {}
    }
    store(world, id, fields, Change::Updated)?;
    get(world, id)
}

pub(super) fn remove(world: &mut World, id: &str) -> bool {
    rolls::abandon(world, id);
    let Some(cluster) = world.spot.clusters.remove(id) else { return false };
    world.record(Object::ocean_cluster(id), &cluster.name, Change::Deleted);
    true
}

/// A stored cluster, less what only Spot sets.
pub(super) fn writable(mut fields: Value) -> Value {
    json_patch::merge(&mut fields, &json!({"id": null, "createdAt": null, "updatedAt": null}));
    fields
}

/// Checks a cluster's fields as they would be after `sent`, and fills in its capacity.
pub(super) fn complete(fields: &mut Value, sent: &Value) -> Result<(), Refusal> {
    schema::CLUSTER.check("body:cluster", fields)?;
    let types = &fields["compute"]["instanceTypes"];
    if ["whitelist", "blacklist", "filters"].iter().filter(|key| !types[key].is_null()).count() > 1 {
        return Err(invalid(
            "body:cluster.compute.instanceTypes",
            "may hold only one of [whitelist, blacklist, filters]",
        ));
    }
    let mut services = fields["compute"]["backendServices"].as_array().into_iter().flatten();
    if services.any(|service| service["locationType"] == "regional" && service["scheme"].is_null()) {
        return Err(invalid("body:cluster.compute.backendServices.scheme", "is required for a regional service"));
    }
    let size = |key: &str, default| fields["capacity"][key].as_u64().unwrap_or(default);
    let (minimum, maximum, target) = (size("minimum", 0), size("maximum", 1000), size("target", 0));
    if minimum > maximum {
        return Err(invalid("body:cluster.capacity.minimum", "must be less than or equal to the maximum"));
    }
    if !sent["capacity"]["target"].is_null() && !(minimum..=maximum).contains(&target) {
        return Err(invalid("body:cluster.capacity.target", "must be between the minimum and the maximum"));
    }
    fields["capacity"] = json!({"minimum": minimum, "maximum": maximum, "target": target.clamp(minimum, maximum)});
    Ok(())
}

pub(super) fn store(world: &mut World, id: &str, mut fields: Value, change: Change) -> Result<(), Refusal> {
    fields["id"] = id.into();
    fields["updatedAt"] = stamp(world.now).into();
    let cluster = find_mut(world, id)?;
    let name = fields["name"].as_str().unwrap_or_default().to_owned();
    fields["createdAt"] = stamp(cluster.created).into();
    cluster.json = fields.to_string();
    cluster.name.clone_from(&name);
    world.record(Object::ocean_cluster(id), &name, change);
    Ok(())
}

fn is_template_only(fields: &Value) -> bool {
    fields.pointer(TEMPLATE_ONLY).is_some_and(|value| value == true)
}

fn check_has_launch_spec(world: &World, cluster: &Cluster) -> Result<(), Refusal> {
    if nodes::launch_spec_ids(world, cluster).is_empty() {
        return Err(cannot_update(
            "useAsTemplateOnly cannot be true while the cluster has no virtual node group (launch spec).",
        ));
    }
    Ok(())
}

fn cannot_update(why: &str) -> Refusal {
    Refusal::new(400, "CANT_UPDATE_OCEAN_ENTITY", why)
}
