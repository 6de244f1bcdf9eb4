//! When a health check differs from its spec, and what document mends it.

use std::sync::LazyLock;

use serde_json::{Value, json};
use strum::VariantArray;

use super::spec::DEFAULT_SECONDS;
use super::{GceHealthCheckSpec, PortSpecification, Protocol};
use crate::kinds::fields::{FieldChange, Fields};
use crate::kinds::{CloudSpec, Edit, Object};
use crate::model::{Address, Controls, Field, Scope, Status};

static FIELDS: LazyLock<Fields> = LazyLock::new(Fields::of::<GceHealthCheckSpec>);

/// Health checks have no labels, so the marker ends the description.
const MARKER: &str = "[fleetward:";

/// What `x-wire` calls the block of the protocol.
const BLOCK: &str = "*";

/// Changing one of these on a live check can fail every backend at once.
const DISRUPTIVE: [&str; 3] = ["port", "portSpecification", "protocol"];

/// A description with the marker of the state `owner`.
pub fn marked(description: &str, owner: &str) -> String {
    format!("{description}{}{MARKER}{owner}]", if description.is_empty() { "" } else { " " })
}

/// A description without its marker, and the state that the marker names.
pub fn unmarked(description: &str) -> (String, Option<&str>) {
    match description.rsplit_once(MARKER).and_then(|(before, rest)| Some((before, rest.split_once(']')?))) {
        Some((before, (owner, after))) => {
            (format!("{}{after}", before.strip_suffix(' ').unwrap_or(before)), Some(owner))
        }
        None => (description.to_owned(), None),
    }
}

fn protocol_of(name: &Value) -> Option<Protocol> {
    Protocol::VARIANTS.iter().copied().find(|protocol| json!(protocol) == *name)
}

/// The API's resource as an object; none if it lacks what every health check has.
pub(super) fn object_from(mut resource: Value) -> Option<Object> {
    if let Some(protocol) = protocol_of(resource.get("type")?) {
        resource[BLOCK] = resource[protocol.block()].take();
    }
    let (description, owner) = unmarked(resource["description"].as_str().unwrap_or_default());
    let mut fields = FIELDS.read(&resource);
    fields["description"] = description.into();
    Some(Object {
        name: resource["name"].as_str()?.to_owned(),
        id: resource["id"].as_str()?.to_owned(),
        owner: owner.map(str::to_owned),
        going: false,
        fields,
        outputs: resource["selfLink"].as_str().map(|link| ("selfLink", link.to_owned())).into_iter().collect(),
    })
}

impl GceHealthCheckSpec {
    /// The spec with what its port fields imply of each other.
    fn wanted(&self) -> Value {
        let mut wanted = json!(self);
        match (self.port, self.port_specification) {
            (_, Field::Set(PortSpecification::UseServingPort)) => wanted["port"] = Value::Null,
            (Field::Null, _) => wanted["port"] = self.protocol.default_port().into(),
            _ => {}
        }
        // A merge patch would leave `USE_SERVING_PORT` beside the port, and the API refuses the two together.
        if !self.port.is_omitted() && self.port_specification.is_omitted() {
            wanted["portSpecification"] = Value::Null;
        }
        if let Some(fields) = wanted.as_object_mut() {
            let block = ["proxyHeader", "request", "response", "host", "requestPath", "grpcServiceName"];
            fields.retain(|name, _| !block.contains(&&**name) || self.protocol.takes(name));
        }
        wanted
    }

    fn description(&self) -> Option<&str> {
        (!self.description.is_omitted()).then(|| self.description.get().map_or("", String::as_str))
    }

    /// Moves the settings of the protocol into its own block.
    fn with_block(&self, mut document: Value) -> Value {
        if let Some(block) = document.as_object_mut().and_then(|document| document.remove(BLOCK)) {
            document[self.protocol.block()] = block;
        }
        document
    }

    /// The resource to insert.
    pub(super) fn resource(&self, owner: &str) -> Value {
        let description = marked(self.description().unwrap_or_default(), owner);
        let mut resource = json!({"name": self.name, "description": description, BLOCK: {}});
        json_patch::merge(&mut resource, &FIELDS.write(&self.wanted()));
        self.with_block(resource)
    }

    /// The merge patch that makes `edit`.
    pub(super) fn patch(&self, Edit { object, changes, owner, .. }: Edit) -> Value {
        let changed = |path: &str| changes.iter().any(|change| change.path == path);
        let mut patch = FIELDS.patch(&self.wanted(), changes);
        if let Some(earlier) = protocol_of(&object.fields["protocol"]).filter(|_| changed("protocol")) {
            // The new block starts empty, so what the spec leaves alone has to be carried over.
            let mut block = json!({});
            json_patch::merge(&mut block, &FIELDS.write(&object.fields)[BLOCK]);
            if let Some(wanted) = FIELDS.write(&self.wanted()).get(BLOCK) {
                json_patch::merge(&mut block, wanted);
            }
            let kept = block.as_object().into_iter().flatten().filter(|(name, _)| self.protocol.takes(name));
            patch[BLOCK] = Value::Object(kept.map(|(name, value)| (name.clone(), value.clone())).collect());
            patch[earlier.block()] = Value::Null;
        }
        if changed("description") || object.owner.as_deref() != Some(owner) {
            let text = self.description().filter(|_| changed("description")).or(object.fields["description"].as_str());
            patch["description"] = marked(text.unwrap_or_default(), owner).into();
        }
        self.with_block(patch)
    }
}

impl CloudSpec for GceHealthCheckSpec {
    fn controls(&self) -> &Controls {
        &self.controls
    }

    fn address(&self) -> Address {
        Address {
            scope: Scope::Gce { project: self.project.clone(), region: self.region.clone() },
            name: self.name.clone(),
        }
    }

    fn fixed(&self) -> Vec<(&'static str, Option<&str>)> {
        vec![("name", Some(&self.name)), ("project", Some(&self.project)), ("region", Some(&self.region))]
    }

    fn create_is_idempotent(&self) -> bool {
        true
    }

    fn settings(&self) -> Vec<FieldChange> {
        let mut settings = FIELDS.settings(&json!(self));
        settings.extend(self.description.get().map(|text| FieldChange::new("description", Value::Null, &**text)));
        settings
    }

    fn diff(&self, object: &Object, _: &Status) -> Vec<FieldChange> {
        let mut changes = FIELDS.diff(&self.wanted(), &object.fields, &Value::Null);
        let actual = &object.fields["description"];
        changes.extend(
            self.description()
                .filter(|text| actual != text)
                .map(|text| FieldChange::new("description", actual.clone(), text)),
        );
        changes
    }

    fn contradiction(&self, object: Option<&Object>) -> Option<String> {
        let seconds = |name: &str, declared: Field<u32>| {
            let kept = object.filter(|_| declared.is_omitted()).and_then(|object| object.fields[name].as_u64());
            kept.unwrap_or(declared.get().copied().unwrap_or(DEFAULT_SECONDS).into())
        };
        let timeout = seconds("timeoutSec", self.timeout_sec);
        let interval = seconds("checkIntervalSec", self.check_interval_sec);
        (timeout > interval)
            .then(|| format!("timeoutSec {timeout} would be above checkIntervalSec {interval}; set both"))
    }

    fn objection(&self, changes: &[FieldChange]) -> Option<String> {
        let FieldChange { path, from, to } =
            changes.iter().find(|change| DISRUPTIVE.contains(&&*change.path) && !self.allow_disruptive_changes)?;
        Some(format!(
            "changing {path} of a live health check from {from} to {to} can fail every backend; \
             set allowDisruptiveChanges: true to go ahead, or {path}: {from} to keep it"
        ))
    }
}
