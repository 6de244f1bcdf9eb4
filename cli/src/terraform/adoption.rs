//! Manifests that adopt what a Terraform state manages.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use fleetward_shared::model::{Address, Kind};
use serde::Serialize;
use serde_json::{Value, json};

use super::{TYPES, distinct, settings, state_file};
use crate::manifests::{self, API_VERSION};
use crate::output::harmless;

/// What became of a state's instances.
#[derive(Default)]
pub struct Adoption {
    /// One YAML document for each that can be adopted.
    pub manifests: Vec<String>,
    /// The address of each that Fleetward has no use for, and why.
    pub skipped: Vec<(String, String)>,
    /// The address of each that is of one of the three types and makes no valid manifest, and why.
    pub refused: Vec<(String, String)>,
    /// What the user should know of those that were adopted.
    pub notes: Vec<(String, String)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    api_version: &'a str,
    kind: Kind,
    metadata: Value,
    spec: Value,
}

/// Converts the states in `files`, each a name and a text.
pub fn adopt(files: &[(String, String)]) -> Result<Adoption> {
    let (mut adoption, mut found) = (Adoption::default(), BTreeMap::<Kind, Vec<(String, Value)>>::new());
    let mut claimed = BTreeMap::<(Address, String), String>::new();
    for (name, text) in files {
        for instance in state_file::instances(name, text)? {
            let address = instance.address.clone();
            let kind = match (instance.not_kept, TYPES.iter().find(|(_, r#type)| *r#type == instance.r#type)) {
                (None, Some((kind, _))) => *kind,
                (why, _) => {
                    adoption.skipped.push((address, why.unwrap_or("Fleetward has no kind for this type").to_owned()));
                    continue;
                }
            };
            let mut notes = Vec::new();
            let spec = settings::spec(kind, instance, &mut notes);
            match object_named_by(kind, &spec).map(|object| claimed.entry((object, spec["id"].to_string()))) {
                Err(why) => adoption.refused.push((address, why)),
                Ok(Entry::Occupied(first)) => {
                    adoption.skipped.push((address, format!("it is the same object as {}", first.get())));
                }
                Ok(Entry::Vacant(claim)) => {
                    claim.insert(address.clone());
                    adoption.notes.extend(notes.into_iter().map(|note| (address.clone(), note)));
                    found.entry(kind).or_default().push((address, spec));
                }
            }
        }
    }
    for (kind, mut specs) in found {
        // The two forms of a state list the same instances in different orders.
        specs.sort_by(|(one, _), (other, _)| one.cmp(other));
        let names = distinct(&specs.iter().map(|(_, spec)| wanted_name(spec)).collect::<Vec<_>>());
        for ((address, mut spec), name) in specs.into_iter().zip(names) {
            if let Some(fields) = spec.as_object_mut() {
                fields.retain(|field, value| field != "name" || *value != name);
            }
            let yaml = serde_saphyr::to_string(&document(kind, &name, spec))?;
            adoption.manifests.push(format!("# {}\n{yaml}", harmless(&address)));
        }
    }
    Ok(adoption)
}

fn document(kind: Kind, name: &str, spec: Value) -> Document<'static> {
    Document { api_version: API_VERSION, kind, metadata: json!({"name": name}), spec }
}

/// The object that `spec` names, or why `apply` would refuse it.
fn object_named_by(kind: Kind, spec: &Value) -> Result<Address, String> {
    if kind != Kind::OceanCluster && spec["name"].is_null() {
        return Err("its name is missing or sensitive".to_owned());
    }
    let text = json!(document(kind, "unnamed", spec.clone())).to_string();
    let input = manifests::read_text("its manifest", &text).map_err(|invalid| {
        let report = invalid.to_string();
        report.lines().filter_map(|line| line.strip_prefix("error: ")).collect::<Vec<_>>().join("; ")
    })?;
    input.manifests.first().and_then(|manifest| manifest.spec.address()).ok_or_else(String::new)
}

/// The name in the cloud, as far as `metadata.name` allows.
fn wanted_name(spec: &Value) -> String {
    let in_cloud = spec.get("name").unwrap_or(&spec["clusterName"]).as_str().unwrap_or_default();
    let plain = in_cloud.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "-");
    match plain.trim_matches(|letter: char| !letter.is_ascii_alphanumeric()) {
        "" => "group".to_owned(),
        name => name.to_owned(),
    }
}
