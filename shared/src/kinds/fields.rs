//! Translates between specs and a cloud's documents, and finds where they differ.
//!
//! All of it follows from the annotations on a spec's fields, read from its JSON Schema:
//!
//! - `x-wire`: the field's place in the cloud's document. A top-level field without it is never sent.
//! - `x-also`: another spelling under which the cloud may return it.
//! - `x-default`: what the cloud shows once it is cleared.
//! - `x-rolls`: changing it replaces nodes.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

/// One field that differs, by its path in the spec.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    /// The field: `autoscaler.cooldown`.
    pub path: String,
    /// What it is; null if nothing.
    pub from: Value,
    /// What it will be; null if nothing.
    pub to: Value,
}

impl FieldChange {
    /// A change of `path`.
    pub fn new(path: impl Into<String>, from: impl Into<Value>, to: impl Into<Value>) -> Self {
        Self { path: path.into(), from: from.into(), to: to.into() }
    }

    /// The same change, seen from the object that has `parent` as a field.
    pub fn within(self, parent: &str) -> Self {
        Self { path: format!("{parent}.{}", self.path), ..self }
    }

    /// The top-level field that it is in.
    pub fn root(&self) -> &str {
        self.path.split('.').next().unwrap_or_default()
    }

    /// What `changes` would mend, for a message.
    pub fn findings(changes: &[Self]) -> String {
        changes
            .iter()
            .map(|Self { path, from, to }| format!("{path} is {from}, not {to}"))
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// The paths of `changes`, for a message.
    pub fn list(changes: &[Self]) -> String {
        changes.iter().map(|change| &*change.path).collect::<Vec<_>>().join(", ")
    }
}

/// The fields of one object that the cloud has too.
#[derive(Debug, Default)]
pub struct Fields(Vec<Node>);

#[derive(Debug)]
struct Node {
    name: String,
    wire: Vec<String>,
    also: Option<String>,
    default: Value,
    rolls: bool,
    required: bool,
    /// Its values are names that the cloud may return in another letter case.
    named: bool,
    /// Its own fields, or those of its items.
    inner: Fields,
}

impl Fields {
    /// The fields of the spec `T`.
    pub fn of<T: JsonSchema>() -> Self {
        Self::from_schema(crate::model::schema_of::<T>().as_value(), true)
    }

    fn from_schema(schema: &Value, top: bool) -> Self {
        let node = |(name, field): (&String, &Value)| {
            let wire = field["x-wire"].as_str().or((!top).then_some(name))?;
            Some(Node {
                name: name.clone(),
                wire: wire.split('.').map(str::to_owned).collect(),
                also: field["x-also"].as_str().map(str::to_owned),
                default: field["x-default"].clone(),
                rolls: field["x-rolls"] == true,
                required: schema["required"]
                    .as_array()
                    .is_some_and(|names| names.iter().any(|required| required == name)),
                named: ["enum", "oneOf", "anyOf"].iter().any(|keyword| field.get(keyword).is_some()),
                inner: Self::from_schema(field.get("items").unwrap_or(field), false),
            })
        };
        Self(schema["properties"].as_object().into_iter().flatten().filter_map(node).collect())
    }

    /// The names of the top-level fields, each with whether it is marked `x-rolls`.
    pub fn roots(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().map(|node| (&*node.name, node.rolls))
    }

    /// A cloud's document in the shape of the spec.
    pub fn read(&self, document: &Value) -> Value {
        let read = |node: &Node| {
            let found = node.wire.iter().try_fold(document, |at, step| at.get(step));
            let found = found.filter(|found| !found.is_null()).or_else(|| document.get(node.also.as_ref()?))?;
            Some((node.name.clone(), node.translate(found, &|value| node.inner.read(value))))
        };
        Value::Object(self.0.iter().filter_map(read).collect())
    }

    /// All that `wanted` sets or clears, in the shape of the cloud's document.
    pub fn write(&self, wanted: &Value) -> Value {
        self.write_where(wanted, "", &|_| true)
    }

    /// The least part of [`Fields::write`] that makes `changes`.
    pub fn patch(&self, wanted: &Value, changes: &[FieldChange]) -> Value {
        let touched = |path: &str| {
            let mut rests = changes.iter().filter_map(|change| change.path.strip_prefix(path));
            rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.write_where(wanted, "", &touched)
    }

    fn write_where(&self, wanted: &Value, prefix: &str, touched: &dyn Fn(&str) -> bool) -> Value {
        let mut document = Value::Object(Map::new());
        for node in &self.0 {
            let path = format!("{prefix}{}", node.name);
            // The cloud validates a block as sent, so its required members travel with any change to it.
            let Some(value) =
                wanted.get(&node.name).filter(|_| touched(&path) || (node.required && !prefix.is_empty()))
            else {
                continue;
            };
            *node.wire.iter().fold(&mut document, |at, step| &mut at[step]) = match value {
                blank if is_blank(blank) => Value::Null,
                Value::Object(_) => node.inner.write_where(value, &format!("{path}."), touched),
                _ => node.translate(value, &|item| node.inner.write(item)),
            };
        }
        document
    }

    /// Where `actual` is not as `wanted` says. What `wanted` leaves out is left alone, and a server's default, the
    /// order of a list and the letter case of a name are no difference. `earlier` is the spec before: a field that has
    /// gone from a value to null is cleared even if that value is the default.
    pub fn diff(&self, wanted: &Value, actual: &Value, earlier: &Value) -> Vec<FieldChange> {
        let mut changes = Vec::new();
        for node in &self.0 {
            let Some(to) = wanted.get(&node.name) else { continue };
            let (from, before) = (&actual[&node.name], &earlier[&node.name]);
            if to.is_object() {
                changes.extend(node.inner.diff(to, from, before).into_iter().map(|change| change.within(&node.name)));
            } else if node.essence(to) != node.essence(from) || (is_blank(to) && !is_blank(from) && !is_blank(before)) {
                changes.push(FieldChange::new(&node.name, from.clone(), to.clone()));
            }
        }
        changes
    }

    /// The fields that `wanted` sets or clears and `earlier` left out.
    pub fn newly_stated(&self, wanted: &Value, earlier: &Value) -> Vec<FieldChange> {
        let mut changes = Vec::new();
        for node in &self.0 {
            match (wanted.get(&node.name), earlier.get(&node.name)) {
                (Some(to @ Value::Object(_)), before) => {
                    let stated = node.inner.newly_stated(to, before.unwrap_or(&Value::Null));
                    changes.extend(stated.into_iter().map(|change| change.within(&node.name)));
                }
                (Some(to), None) => changes.push(FieldChange::new(&node.name, Value::Null, to.clone())),
                _ => {}
            }
        }
        changes
    }

    /// Everything that `wanted` sets, as changes from nothing.
    pub fn settings(&self, wanted: &Value) -> Vec<FieldChange> {
        let sent = self.0.iter().filter_map(|node| Some((node.name.clone(), wanted.get(&node.name)?.clone())));
        differences(&Value::Null, &Value::Object(sent.collect()))
    }

    /// Whether two specs say the same of the top-level field `name`, down to what they leave out.
    pub fn agree_on(&self, name: &str, one: &Value, other: &Value) -> bool {
        let Some(node) = self.0.iter().find(|node| node.name == name) else { return true };
        match (one.get(name), other.get(name)) {
            (Some(one @ Value::Array(_)), Some(other)) => node.essence(one) == node.essence(other),
            (one, other) => one == other,
        }
    }
}

impl Node {
    /// `value` with `convert` applied to it, or to each of its items, if they are objects that we model.
    fn translate(&self, value: &Value, convert: &dyn Fn(&Value) -> Value) -> Value {
        match value {
            Value::Array(items) => items.iter().map(|item| self.translate(item, convert)).collect(),
            Value::Object(_) if !self.inner.0.is_empty() => convert(value),
            _ => value.clone(),
        }
    }

    /// What is left of `value` without the things that are no difference.
    fn essence(&self, value: &Value) -> Value {
        let plain = |value: &Value| match value {
            Value::String(name) if self.named => name.to_lowercase().into(),
            Value::Number(number) => number.as_f64().into(),
            _ => value.clone(),
        };
        match value {
            Value::Array(items) if !items.is_empty() => {
                let mut items: Vec<_> = items.iter().map(|item| self.essence(item)).collect();
                items.sort_by_cached_key(Value::to_string);
                items.dedup();
                items.into()
            }
            Value::Object(_) => {
                let members = self.inner.0.iter().map(|node| (node.name.clone(), node.essence(&value[&node.name])));
                let members: Map<_, _> = members.filter(|(_, member)| !member.is_null()).collect();
                if members.is_empty() { Value::Null } else { members.into() }
            }
            _ if is_blank(value) || plain(value) == plain(&self.default) => Value::Null,
            _ => plain(value),
        }
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

/// Every leaf at which two JSON values differ, with no knowledge of what they mean.
pub fn differences(from: &Value, to: &Value) -> Vec<FieldChange> {
    fn walk(path: &str, from: &Value, to: &Value, changes: &mut Vec<FieldChange>) {
        let keys: std::collections::BTreeSet<_> =
            [from, to].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
        if keys.is_empty() && from != to {
            changes.push(FieldChange::new(path, from.clone(), to.clone()));
        }
        for key in keys {
            walk(&if path.is_empty() { key.clone() } else { format!("{path}.{key}") }, &from[key], &to[key], changes);
        }
    }
    let mut changes = Vec::new();
    if !(from.is_null() && to.as_object().is_some_and(Map::is_empty)) {
        walk("", from, to, &mut changes);
    }
    changes
}
