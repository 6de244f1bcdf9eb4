//! Health checks as the sandbox's controls see them.

use serde_json::{Value, json};

use super::{Check, Place, fields, store};
use crate::Error;
use crate::exchange::parse;
use crate::objects::{conceal, reveal};
use crate::world::World;

fn view(check: &Check) -> Value {
    reveal(parse(&check.json), &check.hidden)
}

pub(crate) fn read(world: &World, project: &str, region: &str, name: &str) -> Option<Value> {
    world.gce.checks.get(&Place::new(project, region, name).key()).map(view)
}

pub(crate) fn list(world: &World) -> Vec<Value> {
    world.gce.checks.values().map(view).collect()
}

pub(crate) fn insert(world: &mut World, project: &str, region: &str, name: &str, given: Value) -> Result<(), Error> {
    let mut sent = if given["type"].is_null() { json!({"type": "TCP", "tcpHealthCheck": {}}) } else { json!({}) };
    json_patch::merge(&mut sent, &given);
    fields::complete(name, &sent)?;
    remove(world, project, region, name);
    write(world, project, region, name, sent)
}

pub(crate) fn write(world: &mut World, project: &str, region: &str, name: &str, mut sent: Value) -> Result<(), Error> {
    let hidden = conceal(&mut sent)?;
    let (complete, new_id) = (fields::complete(name, &sent)?, world.chance.number());
    store(world, &Place::new(project, region, name), new_id, complete).hidden = hidden;
    Ok(())
}

pub(crate) fn remove(world: &mut World, project: &str, region: &str, name: &str) -> bool {
    super::remove(world, &Place::new(project, region, name))
}
