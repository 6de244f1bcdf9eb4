//! Resource groups as the sandbox's controls see them.

use serde_json::{Value, json};

use super::{Group, groups, remove, store};
use crate::Error;
use crate::objects::{conceal, reveal};
use crate::world::World;

fn view(group: &Group) -> Value {
    reveal(group.describe(false), &group.hidden)
}

pub(crate) fn read(world: &World, subscription: &str, name: &str) -> Option<Value> {
    world.azure.group(subscription, name).map(view)
}

pub(crate) fn list(world: &World) -> Vec<Value> {
    world.azure.groups.values().flat_map(|groups| groups.values()).map(view).collect()
}

pub(crate) fn insert(world: &mut World, subscription: &str, name: &str, given: Value) -> Result<(), Error> {
    let mut fields = json!({"location": "westeurope"});
    json_patch::merge(&mut fields, &given);
    groups::build(world, subscription, name, &fields)?;
    remove(world, subscription, name);
    write(world, subscription, name, fields)
}

pub(crate) fn write(world: &mut World, subscription: &str, name: &str, mut fields: Value) -> Result<(), Error> {
    let mut group = Group { hidden: conceal(&mut fields)?, ..groups::build(world, subscription, name, &fields)? };
    if let Some(existing) = world.azure.group(subscription, name) {
        group = Group { name: existing.name.clone(), visible: existing.visible, deleting: existing.deleting, ..group };
    }
    store(world, group);
    Ok(())
}
