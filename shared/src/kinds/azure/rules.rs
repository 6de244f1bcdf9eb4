//! When a resource group differs from its spec. Only its tags can change, and only some of them are ours.

use serde_json::{Map, Value, json};

use super::{AzureResourceGroupSpec, CLUSTER_TAG, OWNER_TAG, canonical_location};
use crate::kinds::fields::FieldChange;
use crate::kinds::{CloudSpec, Moment, Object};
use crate::model::{Address, Controls, Scope, Status};

/// The start of the path of a change to a tag.
pub(super) const TAG: &str = "tags.";

/// Azure ignores the letter case of a tag's key.
fn same_key(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

fn tag<'a>(tags: &'a Value, key: &str) -> Option<&'a Value> {
    tags.as_object()?.iter().find(|(actual, _)| same_key(actual, key)).map(|(_, value)| value)
}

/// The tag `key` as `group` spells it. Nothing promises that a removal ignores letter case.
pub(super) fn spelling<'a>(group: &'a Object, key: &'a str) -> &'a str {
    let mut keys = group.fields["tags"].as_object().into_iter().flat_map(Map::keys);
    keys.find(|actual| same_key(actual, key)).map_or(key, String::as_str)
}

/// The API's resource as an object; none if it lacks what every group has.
pub(super) fn object_from(group: &Value) -> Option<Object> {
    let id = group["id"].as_str()?;
    Some(Object {
        name: group["name"].as_str()?.to_lowercase(),
        id: canonical_id(id),
        owner: tag(&group["tags"], OWNER_TAG).and_then(Value::as_str).map(str::to_owned),
        going: group["properties"]["provisioningState"] == "Deleting",
        fields: json!({"location": canonical_location(group["location"].as_str()?), "tags": group["tags"]}),
        outputs: Vec::new(),
    })
}

/// Replies spell an id in any letter case; this is the one spelling that Terraform also accepts.
fn canonical_id(id: &str) -> String {
    id.to_lowercase().replacen("/resourcegroups/", "/resourceGroups/", 1)
}

impl AzureResourceGroupSpec {
    /// The group to create.
    pub(super) fn group(&self, owner: &str) -> Value {
        let tags = self.wanted_tags().into_iter().chain([(OWNER_TAG, owner)]);
        json!({"location": self.location, "tags": tags.map(|(key, value)| (key.to_owned(), value.into())).collect::<Map<_, _>>()})
    }

    /// Whether the spec no longer wants the tag `key`, as opposed to setting it or leaving it alone.
    fn drops(&self, key: &str) -> bool {
        let left_alone = match same_key(key, CLUSTER_TAG) {
            true => self.cluster_name.is_omitted(),
            false => self.tags.is_omitted(),
        };
        !left_alone && !self.wanted_tags().keys().any(|wanted| same_key(wanted, key))
    }
}

impl CloudSpec for AzureResourceGroupSpec {
    fn controls(&self) -> &Controls {
        &self.controls
    }

    fn address(&self) -> Address {
        Address { scope: Scope::Azure { subscription: self.subscription.clone() }, name: self.name.to_lowercase() }
    }

    fn fixed(&self) -> Vec<(&'static str, Option<&str>)> {
        vec![
            ("name", Some(&self.name)),
            ("subscription", Some(&self.subscription)),
            ("location", self.location.as_deref()),
        ]
    }

    fn is_shared(&self) -> bool {
        self.shared
    }

    fn reads_are_late(&self) -> bool {
        true
    }

    fn settings(&self) -> Vec<FieldChange> {
        self.diff(&Object::default(), &Status::default())
    }

    fn diff(&self, object: &Object, status: &Status) -> Vec<FieldChange> {
        let (location, tags) = (&object.fields["location"], &object.fields["tags"]);
        let moved = self.location.as_deref().filter(|wanted| location != wanted);
        let set = self.wanted_tags().into_iter().map(|(key, value)| (key, Value::from(value)));
        let dropped = status.own_tags.iter().filter(|key| self.drops(key)).map(|key| (&**key, Value::Null));
        let retagged =
            set.chain(dropped).map(|(key, to)| FieldChange::new(format!("{TAG}{key}"), tag(tags, key).cloned(), to));
        let moved = moved.map(|wanted| FieldChange::new("location", location.clone(), wanted));
        moved.into_iter().chain(retagged.filter(|change| change.from != change.to)).collect()
    }

    fn remember(&self, moment: Moment, status: &mut Status) {
        let keys: Vec<&str> = match moment {
            Moment::Creating(changes) | Moment::Updating(changes) => {
                changes.iter().filter_map(|change| change.path.strip_prefix(TAG)).collect()
            }
            Moment::Accepted => return,
            Moment::Matched => {
                status.own_tags.retain(|key| !self.drops(key));
                // On a group that is ours, a declared tag is ours even if it was there before.
                if self.shared || status.id.is_none() { Vec::new() } else { self.wanted_tags().into_keys().collect() }
            }
        };
        for key in keys {
            if !status.own_tags.iter().any(|own| same_key(own, key)) {
                status.own_tags.push(key.to_owned());
            }
        }
    }
}
