//! Azure Resource Manager's resource groups: the routes, and the groups as stored.

mod deletion;
mod groups;
pub(crate) mod outside;
mod tags;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::deletion::Deletion;
pub(crate) use self::deletion::finish_deletion;
use self::tags::Tags;
use crate::exchange::{Outcome, Refusal, Reply, Request};
use crate::world::World;
use crate::{Change, Object};

/// A management lock on a resource group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lock {
    /// Blocks deletion.
    CanNotDelete,
    /// Blocks deletion and updates.
    ReadOnly,
}

#[derive(Default)]
pub(crate) struct Azure {
    /// By subscription and then name, both in lower case.
    groups: BTreeMap<String, BTreeMap<String, Group>>,
    /// By the opaque id in their `Location`.
    deletions: BTreeMap<String, Deletion>,
}

#[derive(Clone)]
struct Group {
    subscription: String,
    name: String,
    location: String,
    managed_by: Option<String>,
    tags: Tags,
    /// Reads miss the group until then.
    visible: Timestamp,
    deleting: bool,
    hidden: Hidden,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Hidden {
    lock: Option<Lock>,
    contents: Vec<String>,
}

impl Azure {
    fn group(&self, subscription: &str, name: &str) -> Option<&Group> {
        self.groups.get(&subscription.to_lowercase())?.get(&name.to_lowercase())
    }

    fn group_mut(&mut self, subscription: &str, name: &str) -> Option<&mut Group> {
        self.groups.get_mut(&subscription.to_lowercase())?.get_mut(&name.to_lowercase())
    }
}

impl Group {
    fn id(&self) -> String {
        format!("/subscriptions/{}/resourceGroups/{}", self.subscription, self.name)
    }

    fn describe(&self, respell: bool) -> Value {
        let spell = |text: &str| if respell { text.to_uppercase() } else { text.to_owned() };
        let mut json = json!({
            "id": format!("/subscriptions/{}/resourceGroups/{}", self.subscription, spell(&self.name)),
            "name": spell(&self.name),
            "type": "Microsoft.Resources/resourceGroups",
            "location": spell(&self.location),
            "properties": {"provisioningState": if self.deleting { "Deleting" } else { "Succeeded" }},
        });
        if let Some(manager) = &self.managed_by {
            json["managedBy"] = manager.as_str().into();
        }
        if !self.tags.is_empty() {
            json["tags"] = self.tags.describe(respell);
        }
        json
    }

    /// Refuses a write that a lock or a running deletion forbids.
    fn check_writable(&self) -> Result<(), Refusal> {
        if self.deleting {
            let message = format!(
                "The resource group '{}' is in deprovisioning state and cannot perform this operation.",
                self.name
            );
            return Err(Refusal::new(409, "ResourceGroupBeingDeleted", message));
        }
        if self.hidden.lock == Some(Lock::ReadOnly) { Err(self.locked("write")) } else { Ok(()) }
    }

    fn locked(&self, operation: &str) -> Refusal {
        let id = self.id();
        let message = format!(
            "The scope '{id}' cannot perform {operation} operation because following scope(s) are locked: '{id}'."
        );
        Refusal::new(409, "ScopeLocked", message)
    }
}

pub(crate) fn serve(world: &mut World, request: &Request) -> Outcome {
    let segments = request.segments();
    let lower: Vec<_> = segments.iter().map(|segment| segment.to_lowercase()).collect();
    let ["subscriptions", subscription, path @ ..] = &lower.iter().map(String::as_str).collect::<Vec<_>>()[..] else {
        return Err(Refusal::unknown_route(request));
    };
    if request.parameter("api-version").is_none() {
        let message = "The api-version query parameter (?api-version=) is required for all requests.";
        return Err(Refusal::new(400, "MissingApiVersionParameter", message));
    }
    if world.settings.missing.contains(*subscription) {
        return Err(Refusal::new(
            404,
            "SubscriptionNotFound",
            format!("The subscription '{subscription}' could not be found."),
        ));
    }
    let name = segments.get(3).copied().unwrap_or_default();
    match (request.method.as_str(), path) {
        ("GET", ["resourcegroups"]) => groups::list(world, request, subscription),
        ("GET", ["resourcegroups", _]) => {
            Ok(Reply::ok(read(world, subscription, name)?.describe(world.settings.azure_respell)))
        }
        ("HEAD", ["resourcegroups", _]) => read(world, subscription, name).map(|_| Reply::new(204, "")),
        ("PUT", ["resourcegroups", _]) => groups::put(world, subscription, name, &request.json),
        ("PATCH", ["resourcegroups", _]) => groups::patch(world, subscription, name, &request.json),
        ("DELETE", ["resourcegroups", _]) => deletion::start(world, request, subscription, name),
        ("GET", ["resourcegroups", _, "resources"]) => groups::contents(world, request, subscription, name),
        (_, ["resourcegroups", _, "providers", "microsoft.resources", "tags", "default"]) => {
            tags::serve(world, request, subscription, name)
        }
        ("GET", ["operationresults", _]) => deletion::poll(world, request, name),
        // The azurerm provider asks for these as it starts.
        ("GET", ["providers"]) => {
            Ok(Reply::ok(json!({"value": [{"namespace": "Microsoft.Resources", "registrationState": "Registered"}]})))
        }
        _ => Err(Refusal::unknown_route(request)),
    }
}

pub(crate) fn error_body(refusal: &Refusal) -> Value {
    json!({"error": {"code": refusal.code, "message": refusal.message}})
}

/// A group as reads see it, which may be late.
fn read<'a>(world: &'a World, subscription: &str, name: &str) -> Result<&'a Group, Refusal> {
    world.azure.group(subscription, name).filter(|group| group.visible <= world.now).ok_or_else(|| not_found(name))
}

fn store(world: &mut World, group: Group) {
    let (object, name) = (Object::resource_group(&group.subscription, &group.name), group.name.clone());
    let groups = world.azure.groups.entry(group.subscription.to_lowercase()).or_default();
    let replaced = groups.insert(name.to_lowercase(), group);
    world.record(object, &name, if replaced.is_some() { Change::Updated } else { Change::Created });
}

pub(crate) fn remove(world: &mut World, subscription: &str, name: &str) -> bool {
    let groups = world.azure.groups.get_mut(&subscription.to_lowercase());
    let Some(group) = groups.and_then(|groups| groups.remove(&name.to_lowercase())) else { return false };
    world.record(Object::resource_group(&group.subscription, &group.name), &group.name, Change::Deleted);
    true
}

fn not_found(name: &str) -> Refusal {
    Refusal::new(404, "ResourceGroupNotFound", format!("Resource group '{name}' could not be found."))
}

fn bad_content(why: &str) -> Refusal {
    Refusal::new(400, "InvalidRequestContent", format!("The request content was invalid: {why}."))
}
