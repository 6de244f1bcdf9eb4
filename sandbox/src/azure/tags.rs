//! Tags: their limits, their keys that ignore case, and the Tags API that merges them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{bad_content, not_found, read, store};
use crate::exchange::{Outcome, Refusal, Reply, Request};
use crate::world::World;

/// Each tag's key as first spelled and its value, by its key in lower case.
#[derive(Clone, Default)]
pub(super) struct Tags(BTreeMap<String, (String, String)>);

impl Tags {
    pub fn read(json: &Value) -> Result<Self, Refusal> {
        let given: Option<BTreeMap<String, String>> =
            serde_json::from_value(json.clone()).map_err(|_| bad_content("tags must map names to strings"))?;
        let mut tags = Self::default();
        for (key, value) in given.unwrap_or_default() {
            let refuse = |code, why: &str| Err(Refusal::new(400, code, format!("The tag '{key}' {why}.")));
            if key.is_empty() || key.contains(['<', '>', '%', '&', '\\', '?', '/']) {
                return refuse("InvalidTagNameCharacters", "has an empty name or reserved characters '<,>,%,&,\\,?,/'");
            } else if key.chars().count() > 512 {
                return refuse("InvalidTagNameLength", "has a name of more than 512 characters");
            } else if value.chars().count() > 256 {
                return refuse("InvalidTagValueLength", "has a value of more than 256 characters");
            } else if tags.0.contains_key(&key.to_lowercase()) {
                return refuse("DuplicateTagName", "is given twice: names ignore case");
            }
            tags.0.insert(key.to_lowercase(), (key, value));
        }
        tags.within_limit()
    }

    fn within_limit(self) -> Result<Self, Refusal> {
        if self.0.len() > 50 {
            return Err(Refusal::new(
                400,
                "TooManyTags",
                format!("{} tags are too many: at most 50 are allowed.", self.0.len()),
            ));
        }
        Ok(self)
    }

    fn merge(mut self, other: Self) -> Result<Self, Refusal> {
        for (lower, (key, value)) in other.0 {
            self.0.entry(lower).or_insert((key, String::new())).1 = value;
        }
        self.within_limit()
    }

    /// Removes tags by name where the value given is empty, and by name and value otherwise.
    fn without(mut self, other: &Self) -> Self {
        self.0.retain(|lower, (_, value)| {
            other.0.get(lower).is_none_or(|(_, given)| !given.is_empty() && given != value)
        });
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, key: &str, value: Option<&str>) -> bool {
        self.0.get(&key.to_lowercase()).is_some_and(|(_, actual)| value.is_none_or(|value| value == actual))
    }

    pub fn describe(&self, respell: bool) -> Value {
        let spell = |key: &String| if respell { key.to_uppercase() } else { key.clone() };
        self.0.values().map(|(key, value)| (spell(key), value.as_str())).collect()
    }
}

pub(super) fn serve(world: &mut World, request: &Request, subscription: &str, name: &str) -> Outcome {
    let group = if request.method == "GET" {
        read(world, subscription, name)?.clone()
    } else {
        let mut group = world.azure.group(subscription, name).ok_or_else(|| not_found(name))?.clone();
        group.check_writable()?;
        let sent = Tags::read(&request.json["properties"]["tags"])?;
        group.tags = match (request.method.as_str(), request.json["operation"].as_str()) {
            ("PATCH", Some("Merge")) => group.tags.merge(sent)?,
            ("PATCH", Some("Delete")) => group.tags.without(&sent),
            ("PATCH", Some("Replace")) | ("PUT", _) => sent,
            ("PATCH", _) => return Err(bad_content("operation must be Merge, Replace or Delete")),
            _ => return Err(Refusal::unknown_route(request)),
        };
        store(world, group.clone());
        group
    };
    Ok(Reply::ok(json!({
        "id": format!("{}/providers/Microsoft.Resources/tags/default", group.id()),
        "name": "default",
        "type": "Microsoft.Resources/tags",
        "properties": {"tags": group.tags.describe(world.settings.azure_respell)},
    })))
}
