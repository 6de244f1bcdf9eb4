//! Finds the resource instances in a version 4 state, or in what `show -json` prints of one.

use anyhow::{Result, bail};
use serde_json::Value;

/// One object that a Terraform state knows of.
pub(super) struct Instance {
    /// Such as `module.web.azurerm_resource_group.this["eu"]`.
    pub address: String,
    pub r#type: String,
    pub attributes: Value,
    /// The paths of the attributes that Terraform marks as sensitive.
    pub sensitive: Vec<Vec<String>>,
    /// Why it is not an object that Terraform keeps, if it is not.
    pub not_kept: Option<&'static str>,
}

/// The instances in the file `name`. No error quotes `text`, which is full of secrets.
pub(super) fn instances(name: &str, text: &str) -> Result<Vec<Instance>> {
    const PULL: &str = "give it the output of `terraform state pull` or `terraform show -json`";
    let state: Value = match serde_json::from_str(text) {
        Ok(state) => state,
        Err(cause) => bail!("{name} is not JSON ({cause}); {PULL}"),
    };
    let has = |key| state.get(key).is_some();
    match state["version"].as_u64() {
        _ if has("encrypted_data") => bail!("{name} is encrypted; give it the output of `tofu show -json`"),
        _ if has("planned_values") => bail!("{name} is a plan, not a state; {PULL}, with no plan file"),
        Some(4) => Ok(items(&state["resources"]).flat_map(of_resource).collect()),
        Some(other) => {
            bail!("{name} is a state of version {other}, and only 4 is read; Terraform 0.12 and later write it")
        }
        None if has("format_version") => Ok(of_module(&state["values"]["root_module"])),
        None => bail!("{name} is not a Terraform state; {PULL}"),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn not_kept(mode: &Value, deposed: &Value) -> Option<&'static str> {
    match (mode == "managed", deposed.is_null()) {
        (false, _) => Some("it is a data source"),
        (_, false) => Some("it is deposed, and waits to be destroyed"),
        _ => None,
    }
}

fn of_resource(resource: &Value) -> impl Iterator<Item = Instance> {
    let parts = [&resource["module"], &resource["mode"], &resource["type"], &resource["name"]];
    let parts = parts.into_iter().enumerate().filter(|(place, part)| *place != 1 || *part != "managed");
    let address = parts.filter_map(|(_, part)| part.as_str()).collect::<Vec<_>>().join(".");
    // An index step wraps its key in an object with the key's type.
    let step = |step: &Value| text(step["value"].get("value").unwrap_or(&step["value"]));
    items(&resource["instances"]).map(move |instance| Instance {
        address: instance.get("index_key").map_or_else(|| address.clone(), |key| format!("{address}[{key}]")),
        r#type: text(&resource["type"]),
        attributes: instance["attributes"].clone(),
        sensitive: items(&instance["sensitive_attributes"]).map(|path| items(path).map(step).collect()).collect(),
        not_kept: not_kept(&resource["mode"], &instance["deposed"]),
    })
}

fn of_module(module: &Value) -> Vec<Instance> {
    let own = items(&module["resources"]).map(|resource| Instance {
        address: text(&resource["address"]),
        r#type: text(&resource["type"]),
        attributes: resource["values"].clone(),
        sensitive: marked_paths(&resource["sensitive_values"]),
        not_kept: not_kept(&resource["mode"], &resource["deposed_key"]),
    });
    own.chain(items(&module["child_modules"]).flat_map(of_module)).collect()
}

/// The paths at which `marks` holds `true`.
fn marked_paths(marks: &Value) -> Vec<Vec<String>> {
    let below = |(step, inner): (String, &Value)| {
        marked_paths(inner).into_iter().map(move |rest| [vec![step.clone()], rest].concat())
    };
    match marks {
        Value::Bool(true) => vec![Vec::new()],
        Value::Array(list) => {
            list.iter().enumerate().map(|(at, inner)| (at.to_string(), inner)).flat_map(below).collect()
        }
        Value::Object(members) => members.iter().map(|(name, inner)| (name.clone(), inner)).flat_map(below).collect(),
        _ => Vec::new(),
    }
}
