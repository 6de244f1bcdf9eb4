//! Terraform out and in, for the three kinds that a Terraform resource also describes.
//!
//! Out: `arguments` turns a spec into a resource's arguments, `configuration` puts those in a module, and `syntax`
//! writes it. In: `state_file` finds the instances, `settings` turns one into a spec, and `adoption` writes manifests.
//! Both ways follow the kind's schema, since a field's name in snake case is its name in Terraform.

mod adoption;
mod arguments;
mod configuration;
mod settings;
mod state_file;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use fleetward_shared::model::{Kind, Spec};
use serde_json::Value;

pub use adoption::{Adoption, adopt};
pub use configuration::{Configuration, Subject, render};

/// The kinds that have a resource type, each with that type.
const TYPES: [(Kind, &str); 3] = [
    (Kind::GceHealthCheck, "google_compute_region_health_check"),
    (Kind::AzureResourceGroup, "azurerm_resource_group"),
    (Kind::OceanCluster, "spotinst_ocean_gke_import"),
];

/// Fields that are not sent as settings, and that the resource has all the same.
const ALSO_IN_TERRAFORM: [(Kind, &[&str]); 2] = [
    (Kind::GceHealthCheck, &["name", "project", "region", "description"]),
    (Kind::OceanCluster, &["clusterName", "location", "controllerClusterId", "updatePolicy"]),
];

/// The schema of `kind`, with only the fields that its resource has under the same name.
fn shared_fields(kind: Kind) -> &'static Value {
    static SCHEMAS: LazyLock<BTreeMap<Kind, Value>> = LazyLock::new(|| {
        let narrow = |(kind, also): (Kind, &[&str])| {
            let mut schema = Spec::schema(kind).to_value();
            if let Some(fields) = schema["properties"].as_object_mut() {
                fields.retain(|name, field| {
                    also.contains(&&**name) || (field["x-wire"].is_string() && name != "protocol")
                });
            }
            (kind, schema)
        };
        ALSO_IN_TERRAFORM.into_iter().map(narrow).collect()
    });
    SCHEMAS.get(&kind).unwrap_or(&Value::Null)
}

/// The fields of an object's `schema`.
fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// Whether a health check's `field` lives in the block of its protocol.
fn is_in_protocol_block(field: &Value) -> bool {
    field["x-wire"].as_str().is_some_and(|wire| wire.starts_with("*."))
}

fn snake_case(name: &str) -> String {
    let word_start = |letter: char| letter.is_ascii_uppercase().then_some('_');
    name.chars().flat_map(|letter| word_start(letter).into_iter().chain([letter.to_ascii_lowercase()])).collect()
}

/// The `wanted` names, with a number added to any that an earlier one has.
fn distinct(wanted: &[String]) -> Vec<String> {
    let (reserved, mut taken): (BTreeSet<_>, _) = (wanted.iter().collect(), BTreeMap::<&String, usize>::new());
    let mut choose = |name| {
        let uses = taken.entry(name).or_default();
        loop {
            *uses += 1;
            match format!("{name}-{uses}") {
                _ if *uses == 1 => return name.clone(),
                numbered if !reserved.contains(&numbered) => return numbered,
                _ => {}
            }
        }
    };
    wanted.iter().map(&mut choose).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numbered_name_never_takes_one_that_another_wants() {
        let wanted = ["a", "a", "a-2", "a", "a-2"].map(String::from);
        assert_eq!(distinct(&wanted), ["a", "a-3", "a-2", "a-4", "a-2-2"]);
    }
}
