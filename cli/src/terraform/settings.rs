//! The spec that says what a Terraform instance's attributes do. A field left out is left alone, so whatever may be a
//! placeholder, or may not be what the cloud has, is left out.

use fleetward_shared::kinds::azure::{CLUSTER_TAG, OWNER_TAG};
use fleetward_shared::kinds::gce::{Protocol, unmarked};
use fleetward_shared::model::Kind;
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::state_file::Instance;
use super::{fields, is_in_protocol_block, shared_fields, snake_case};

/// The fields that the provider writes as -1 when they are unset, and for which zero means something. It writes any
/// other unset number as zero.
const ZERO_IS_MEANT: [&str; 2] = ["preemptiblePercentage", "autoHeadroomPercentage"];

/// The spec for `instance`, which is not yet validated. What the user should know of it goes to `notes`.
pub(super) fn spec(kind: Kind, instance: Instance, notes: &mut Vec<String>) -> Value {
    let Instance { mut attributes, sensitive, .. } = instance;
    for path in sensitive {
        // One of Ocean's lists is sent whole, so it cannot do without a part.
        let path = if kind == Kind::OceanCluster { &path[..path.len().min(1)] } else { &path[..] };
        let pointer: String =
            path.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect();
        if attributes.pointer_mut(&pointer).map(Value::take).is_some_and(|taken| !taken.is_null()) {
            notes.push(format!("{} is sensitive, so it is left out", path.join(".")));
        }
    }
    let mut spec = match kind {
        Kind::GceHealthCheck => health_check(&attributes, notes),
        Kind::AzureResourceGroup => resource_group(&attributes, notes),
        _ => ocean_cluster(&attributes, notes),
    };
    spec.retain(|_, value| !value.is_null());
    spec.insert("adopt".into(), true.into());
    spec.into()
}

fn note_marker(owner: Option<&str>, notes: &mut Vec<String>) {
    notes.extend(owner.map(|owner| {
        format!(
            "it has the marker of the Fleetward state {owner}; to manage it from another, add adoptFrom: \"{owner}\""
        )
    }));
}

fn health_check(attributes: &Value, notes: &mut Vec<String>) -> Map<String, Value> {
    let block_of = |protocol: &Protocol| &attributes[snake_case(protocol.block())][0];
    let protocol = Protocol::VARIANTS
        .iter()
        .find(|protocol| block_of(protocol).is_object() || attributes["type"] == json!(protocol));
    let (probe, rest): (Vec<_>, Vec<_>) =
        fields(shared_fields(Kind::GceHealthCheck)).partition(|(_, field)| is_in_protocol_block(field));
    let mut spec = members(attributes, rest);
    spec.append(&mut members(protocol.map_or(&Value::Null, block_of), probe));
    spec.insert("protocol".into(), protocol.map_or_else(|| attributes["type"].clone(), |protocol| json!(protocol)));
    // Older providers kept the region's URL.
    spec.insert("region".into(), attributes["region"].as_str().and_then(|region| region.rsplit('/').next()).into());
    let (description, owner) = unmarked(attributes["description"].as_str().unwrap_or_default());
    spec.insert("description".into(), Some(description).filter(|text| !text.is_empty()).into());
    note_marker(owner, notes);
    spec
}

fn resource_group(attributes: &Value, notes: &mut Vec<String>) -> Map<String, Value> {
    let mut tags = attributes["tags"].as_object().cloned().unwrap_or_default();
    tags.retain(|_, value| !value.is_null());
    let mut take = |key: &str| {
        let spelt = tags.keys().find(|present| present.eq_ignore_ascii_case(key))?.clone();
        tags.remove(&spelt)
    };
    let (owner, cluster) = (take(OWNER_TAG), take(CLUSTER_TAG));
    note_marker(owner.as_ref().and_then(Value::as_str), notes);
    let spec = [
        ("name", attributes["name"].clone()),
        ("subscription", attributes["id"].as_str().and_then(|id| id.split('/').nth(2)).into()),
        ("location", attributes["location"].clone()),
        ("clusterName", cluster.into()),
        ("tags", (!tags.is_empty()).then_some(tags).into()),
    ];
    spec.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn ocean_cluster(attributes: &Value, notes: &mut Vec<String>) -> Map<String, Value> {
    let mut spec = members(attributes, fields(shared_fields(Kind::OceanCluster)));
    spec.insert("id".into(), attributes["id"].clone());
    let reported = attributes["cluster_controller_id"].as_str().filter(|id| !id.is_empty());
    spec.extend(reported.map(|id| ("controllerClusterId".into(), id.into())));

    let size = |name: &str| spec.get(name).and_then(Value::as_u64);
    let bounds = size("minSize").unwrap_or(0)..=size("maxSize").unwrap_or(u64::MAX);
    if size("desiredCapacity").is_some_and(|target| !bounds.contains(&target)) {
        spec.remove("desiredCapacity");
    }
    let mut services = attributes["backend_services"].as_array().into_iter().flatten();
    if services.any(|service| service["named_ports"].get(1).is_some()) {
        spec.remove("backendServices");
        notes.push("backend_services is left out: the provider sent only one of a service's named_ports".into());
    }
    for service in objects_in(spec.get_mut("backendServices")) {
        if service.get("locationType") != Some(&json!("global")) && service.remove("namedPorts").is_some() {
            notes.push("named_ports is left out: the provider sends it only for a global backend service".into());
        }
    }
    // Left out, it would become true, and the tasks would differ from the cloud's.
    for task in objects_in(spec.get_mut("scheduledTask").and_then(|scheduling| scheduling.get_mut("tasks"))) {
        let respects = &mut task.entry("taskParameters").or_insert(Value::Null)["clusterRoll"]["respectPdb"];
        *respects = (*respects == true).into();
    }
    if let Some(policy) = spec.get_mut("updatePolicy") {
        let should_roll = policy["shouldRoll"] == true;
        match policy.get_mut("rollConfig").and_then(Value::as_object_mut) {
            Some(config) if config.get("respectPdb") == Some(&json!(true)) => {}
            Some(config) => {
                config.remove("respectPdb");
                notes.push("rolls will respect disruption budgets; set respectPdb: false to evict regardless".into());
            }
            None if should_roll => {
                policy.take();
                notes.push("update_policy is left out: should_roll needs a roll_config".into());
            }
            None => {}
        }
    }
    spec
}

fn objects_in(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

/// What the `attributes` of one block set of the fields `wanted`.
fn members<'a>(attributes: &Value, wanted: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Map<String, Value> {
    let member = |(name, schema): (&String, &Value)| {
        let value = convert(&attributes[snake_case(name)], schema)?;
        let is_placeholder = |number| number < 0.0 || (number == 0.0 && !ZERO_IS_MEANT.contains(&&**name));
        (!value.as_f64().is_some_and(is_placeholder)).then(|| (name.clone(), value))
    };
    wanted.into_iter().filter_map(member).collect()
}

/// `value` as the field of `schema` spells it; none if it is empty.
fn convert(value: &Value, schema: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Array(items) => match schema.get("items") {
            Some(schema) => {
                let items: Vec<_> = items.iter().filter_map(|item| convert(item, schema)).collect();
                (!items.is_empty()).then(|| items.into())
            }
            // A block is a list even where there can be only one.
            None => convert(items.first()?, schema),
        },
        Value::Object(_) => Some(members(value, fields(schema))).filter(|set| !set.is_empty()).map(Value::Object),
        Value::String(text) if text.is_empty() => None,
        Value::String(text) if schema["type"] == "integer" => {
            Some(text.parse::<u64>().map_or(value.clone(), Into::into))
        }
        Value::String(text) => {
            let is_meant = |choice: &&Value| choice.as_str().is_some_and(|choice| choice.eq_ignore_ascii_case(text));
            Some(schema["enum"].as_array().into_iter().flatten().find(is_meant).unwrap_or(value).clone())
        }
        _ => Some(value.clone()),
    }
}
