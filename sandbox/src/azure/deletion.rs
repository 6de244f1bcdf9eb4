//! Deleting a resource group: accepted at once, polled through `Location`, and done later with all its contents.

use serde_json::json;

use super::{not_found, remove};
use crate::exchange::{Outcome, Refusal, Reply, Request};
use crate::world::{Timer, World};

pub(super) struct Deletion {
    subscription: String,
    name: String,
    running: bool,
    /// The code with which it fails.
    error: Option<String>,
}

pub(super) fn start(world: &mut World, request: &Request, subscription: &str, name: &str) -> Outcome {
    let group = world.azure.group_mut(subscription, name).ok_or_else(|| not_found(name))?;
    if group.hidden.lock.is_some() {
        return Err(group.locked("delete"));
    }
    group.deleting = true;
    let id = world.chance.uuid();
    let error = request.operation_error.clone();
    let deletion = Deletion { subscription: subscription.into(), name: name.into(), running: true, error };
    world.azure.deletions.insert(id.clone(), deletion);
    world.after(world.settings.group_deletion_time, Timer::FinishGroupDeletion { deletion: id.clone() });
    Ok(accepted(world, request, subscription, &id))
}

pub(super) fn poll(world: &World, request: &Request, id: &str) -> Outcome {
    match world.azure.deletions.get(id) {
        None => Err(Refusal::new(404, "NotFound", "The operation could not be found.")),
        Some(Deletion { running: true, subscription, .. }) => Ok(accepted(world, request, subscription, id)),
        Some(Deletion { error: None, .. }) => Ok(Reply::ok("")),
        Some(Deletion { error: Some(code), name, .. }) => {
            let message = format!("Deletion of resource group '{name}' failed as resources could not be deleted.");
            // This one reply of Azure's has capitals in its keys.
            Ok(Reply::new(409, json!({"Error": {"Code": code, "Message": message}})))
        }
    }
}

fn accepted(world: &World, request: &Request, subscription: &str, id: &str) -> Reply {
    let (origin, version) = (&request.origin, request.parameter("api-version").unwrap_or_default());
    Reply::new(202, "")
        .header(
            "location",
            format!("{origin}/subscriptions/{subscription}/operationresults/{id}?api-version={version}"),
        )
        // Azure says 15 seconds. A quicker deletion says less, or every test of one would take that long.
        .header("retry-after", world.settings.group_deletion_time.as_secs().min(15))
}

pub(crate) fn finish_deletion(world: &mut World, id: &str) {
    let Some(deletion) = world.azure.deletions.get_mut(id) else { return };
    deletion.running = false;
    let (subscription, name, fails) = (deletion.subscription.clone(), deletion.name.clone(), deletion.error.is_some());
    // A group that is not being deleted is a new one of the same name.
    match world.azure.group_mut(&subscription, &name).filter(|group| group.deleting) {
        Some(group) if fails => group.deleting = false,
        Some(_) => _ = remove(world, &subscription, &name),
        None => {}
    }
}
