//! The arguments of the Terraform resource that describes what a spec does.

use fleetward_shared::kinds::Object;
use fleetward_shared::kinds::azure::{AzureResourceGroupSpec, OWNER_TAG};
use fleetward_shared::kinds::gce::{GceHealthCheckSpec, marked};
use fleetward_shared::kinds::ocean::OceanClusterSpec;
use fleetward_shared::model::{Kind, Spec};
use hcl::{Attribute, Block, Body, Structure};
use serde_json::{Map, Value, json};

use super::syntax::literal;
use super::{Subject, fields, is_in_protocol_block, shared_fields, snake_case};

const INSTANCE_TYPES: [&str; 3] = ["whitelist", "blacklist", "filters"];

/// The arguments of `subject`, and those whose changes Terraform must ignore.
pub(super) fn arguments(subject: &Subject) -> (Body, Vec<&'static str>) {
    let object = subject.object.as_ref();
    match &subject.spec {
        Spec::GceHealthCheck(spec) => (health_check(spec, object, subject.owner.as_deref()), Vec::new()),
        Spec::AzureResourceGroup(spec) => (resource_group(spec, subject), Vec::new()),
        Spec::OceanCluster(spec) => ocean_cluster(spec, object, subject.cloud_id.is_some()),
        _ => Default::default(),
    }
}

/// Terraform resets what its configuration leaves out, so what the spec leaves alone is written as the cloud has it.
fn over(object: Option<&Object>, spec: &Value) -> Value {
    let mut merged = object.map_or_else(|| json!({}), |object| object.fields.clone());
    json_patch::merge(&mut merged, spec);
    merged
}

fn health_check(spec: &GceHealthCheckSpec, object: Option<&Object>, owner: Option<&str>) -> Body {
    let mut settings = over(object, &json!(spec));
    let description = settings["description"].as_str().unwrap_or_default();
    let description = owner.map_or_else(|| description.to_owned(), |owner| marked(description, owner));
    settings["description"] = Some(description).filter(|text| !text.is_empty()).into();
    match (spec.port.get(), settings["portSpecification"] == "USE_SERVING_PORT") {
        (Some(_), true) => settings["portSpecification"] = Value::Null,
        (None, true) => settings["port"] = Value::Null,
        // The provider refuses an empty block.
        (None, false) if settings["port"].is_null() => settings["port"] = spec.protocol.default_port().into(),
        _ => {}
    }
    let (probe, rest): (Vec<_>, Vec<_>) =
        fields(shared_fields(Kind::GceHealthCheck)).partition(|(_, field)| is_in_protocol_block(field));
    let probe = body(&settings, probe.into_iter().filter(|(name, _)| spec.protocol.takes(name)));
    body(&settings, rest).into_iter().chain([block(spec.protocol.block(), probe)]).collect()
}

fn resource_group(spec: &AzureResourceGroupSpec, subject: &Subject) -> Body {
    let present = subject.object.as_ref().and_then(|object| object.fields["tags"].as_object());
    let mut tags: Map<_, _> = present.cloned().unwrap_or_default();
    let owner = subject.owner.as_deref().map(|owner| (OWNER_TAG, owner));
    for (key, value) in spec.wanted_tags().into_iter().chain(owner) {
        // Azure ignores the letter case of a key and Terraform does not, so the cloud's spelling stays.
        let spelt = tags.keys().find(|present| present.to_lowercase() == key.to_lowercase());
        tags.insert(spelt.map_or(key, String::as_str).to_owned(), value.into());
    }
    let tags = (!tags.is_empty()).then(|| ("tags", tags.into()));
    let all = [("name", json!(spec.name)), ("location", json!(spec.location))].into_iter().chain(tags);
    all.map(|(name, value)| Attribute::new(name, literal(&value))).collect()
}

fn ocean_cluster(spec: &OceanClusterSpec, object: Option<&Object>, imported: bool) -> (Body, Vec<&'static str>) {
    let declared = json!(spec);
    let mut settings = over(object, &declared);
    let is_chosen = |name: &str| ![Value::Null, json!([]), json!({})].contains(&declared[name]);
    if INSTANCE_TYPES.into_iter().any(is_chosen) {
        INSTANCE_TYPES.into_iter().filter(|name| !is_chosen(name)).for_each(|name| settings[name] = Value::Null);
    }
    settings["desiredCapacity"] = declared["desiredCapacity"].clone();
    if let Some(config) = spec.roll_config() {
        settings["updatePolicy"]["rollConfig"]["respectPdb"] = config.respect_pdb.unwrap_or(true).into();
    }
    // The autoscaler moves the target, and the provider takes a size that is left out for zero. It never reads the
    // last three back, so after an import it would refuse the first two, and roll the cluster for the third.
    let ignored = [
        ("desired_capacity", true),
        ("min_size", settings["minSize"].is_null()),
        ("max_size", settings["maxSize"].is_null()),
        ("cluster_name", imported),
        ("location", imported),
        ("backend_services", imported && settings["backendServices"].as_array().is_some_and(|list| !list.is_empty())),
    ];
    let ignored = ignored.into_iter().filter_map(|(name, applies)| applies.then_some(name)).collect();
    (body(&settings, fields(shared_fields(Kind::OceanCluster))), ignored)
}

/// What `settings` sets of `members`: attributes first, then a block for each object.
fn body<'a>(settings: &Value, members: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Body {
    let (mut attributes, mut blocks) = (Vec::new(), Vec::new());
    for (name, schema) in members {
        let (value, schema) = (&settings[name], schema.get("items").unwrap_or(schema));
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        if schema.get("properties").is_some() {
            let required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let whole = items.iter().filter(|item| required().all(|name| !item[name].is_null()));
            let bodies = whole.map(|item| body(item, fields(schema))).filter(|body| !body.0.is_empty());
            blocks.extend(bodies.map(|body| block(name, body)));
        } else if !value.is_null() && !items.is_empty() {
            attributes.push(Attribute::new(snake_case(name), literal(value)).into());
        }
    }
    attributes.into_iter().chain(blocks).collect()
}

fn block(name: &str, body: Body) -> Structure {
    Block::builder(snake_case(name)).add_structures(body).build().into()
}
