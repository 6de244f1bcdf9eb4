//! The schema of whole manifests: as JSON Schema for editors, and as the tables of the manual.

use std::fmt::Write;

use fleetward_shared::model::{Kind, Name, Spec};
use serde_json::{Value, json};

use super::API_VERSION;
use super::limits::MAX_LABELS;
use super::shape::{Map, Shape};

/// The JSON Schema of a manifest of any of `kinds`.
pub fn json(kinds: &[Kind]) -> Value {
    let spec_of = |kind: &Kind| {
        let mut spec = Spec::schema(*kind);
        spec.remove("$schema");
        json!({"if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]}, "then": {"properties": {"spec": spec}}})
    };
    let name = schemars::schema_for!(Name);
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Fleetward manifest",
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "properties": {
            "apiVersion": {"const": API_VERSION},
            "kind": {"enum": kinds},
            "metadata": {
                "type": "object",
                "required": ["name"],
                "properties": {
                    "name": {"type": "string", "pattern": name.get("pattern")},
                    "labels": {"type": "object", "additionalProperties": {"type": "string"}, "maxProperties": MAX_LABELS},
                },
                "additionalProperties": false,
            },
            "spec": {"type": "object"},
            "status": {"description": "Ignored."},
        },
        "patternProperties": {"^x-": {"description": "Ignored; a place for YAML anchors."}},
        "additionalProperties": false,
        "allOf": kinds.iter().map(spec_of).collect::<Vec<_>>(),
    })
}

/// A section for each of `kinds`, with a row for every field.
pub fn markdown(kinds: &[Kind]) -> String {
    let section = |kind: &Kind| {
        let shape = Shape::of(*kind);
        let mut text = format!("## {kind}\n\n{}\n\n| Field | Takes | Meaning |\n|---|---|---|\n", shape.description);
        shape.map.iter().for_each(|map| rows("", map, &mut text));
        text
    };
    kinds.iter().map(section).collect::<Vec<_>>().join("\n")
}

fn rows(prefix: &str, map: &Map, text: &mut String) {
    let (required, optional): (Vec<_>, Vec<_>) = map.fields.iter().partition(|(name, _)| map.required.contains(name));
    for (name, shape) in required.into_iter().chain(optional) {
        let path = format!("{prefix}{name}");
        let mark = if map.required.contains(name) { " (required)" } else { "" };
        let _ = writeln!(text, "| `{path}`{mark} | {} | {} |", takes(shape), shape.description.replace('|', r"\|"));
        // A template repeats the whole table of another kind.
        if shape.is_secret() || path == "template" {
            continue;
        }
        shape.map.iter().for_each(|map| rows(&format!("{path}."), map, text));
        shape.list.iter().flat_map(|list| &list.items.map).for_each(|map| rows(&format!("{path}[]."), map, text));
    }
}

fn takes(shape: &Shape) -> String {
    match &shape.list {
        _ if shape.is_secret() => "a secret reference".to_owned(),
        Some(list) if list.items.map.is_none() => format!("{}, each {}", shape.expectation(), list.items.expectation()),
        _ => shape.expectation(),
    }
}
