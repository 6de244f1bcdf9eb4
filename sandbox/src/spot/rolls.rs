//! Rolls: replacing a cluster's nodes batch by batch.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::schema::{ROLL, Shape};
use super::{Cluster, Items, find, find_mut, invalid, is_listed, nodes};
use crate::exchange::Refusal;
use crate::world::{Timer, World, stamp};
use crate::{Change, Object};

const KIND: &str = "spotinst:ocean:gcp:k8s:roll";
const IN_PROGRESS: &str = "IN_PROGRESS";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Order {
    batch_size_percentage: Option<usize>,
    respect_pdb: Option<bool>,
    comment: Option<String>,
    launch_spec_ids: Option<Vec<String>>,
    instance_names: Option<Vec<String>>,
}

pub(super) struct Roll {
    order: Order,
    status: &'static str,
    /// Each node's name and status.
    instances: Vec<(String, &'static str)>,
    batch_size: usize,
    batches_done: usize,
    batch_time: Duration,
    pub created: Timestamp,
    updated: Timestamp,
}

impl Roll {
    fn batches(&self) -> usize {
        self.instances.len().div_ceil(self.batch_size)
    }

    /// A list says `id` and `currentBatch` where every other reply says `rollId` and `batchNumber`.
    pub fn describe(&self, cluster: &str, id: &str, in_list: bool) -> Value {
        let count = |list: &Option<Vec<String>>| list.as_ref().map_or(0, Vec::len);
        let scope = match (count(&self.order.launch_spec_ids), count(&self.order.instance_names)) {
            (0, 0) => "Cluster",
            (0, 1) => "Instance",
            (0, _) => "Instances",
            (1, _) => "Vng",
            _ => "Vngs",
        };
        let instances: Vec<_> =
            self.instances.iter().map(|(name, status)| json!({"instanceName": name, "status": status})).collect();
        let (id_key, batch_key) = if in_list { ("id", "currentBatch") } else { ("rollId", "batchNumber") };
        let mut roll = json!({
            id_key: id,
            batch_key: (self.batches_done + 1).min(self.batches()),
            "oceanId": cluster,
            "status": self.status,
            "scope": scope,
            "numOfBatches": self.batches(),
            "progress": {
                "unit": "percent",
                "value": 100.0 * self.batches_done as f64 / self.batches() as f64,
                "detailedStatus": {"oldInstances": instances},
            },
            "createdAt": stamp(self.created),
            "updatedAt": stamp(self.updated),
        });
        json_patch::merge(
            &mut roll,
            &json!({"comment": self.order.comment, "launchSpecIds": self.order.launch_spec_ids}),
        );
        roll
    }
}

fn running(cluster: &Cluster) -> Option<&String> {
    cluster.rolls.iter().find(|(_, roll)| roll.status == IN_PROGRESS).map(|(id, _)| id)
}

/// Starts a roll and gives its id. The same order after the roll has ended rolls again.
pub(super) fn start(world: &mut World, id: &str, sent: &Value) -> Result<String, Refusal> {
    Shape::Required(&ROLL).check("body:roll", sent)?;
    let order = Order::deserialize(sent).map_err(|error| invalid("body:roll", &error.to_string()))?;
    let cluster = find(world, id)?;
    let instances: Vec<_> = choose(world, cluster, &order)?.into_iter().map(|name| (name, "TO_BE_REPLACED")).collect();
    if let Some(other) = running(cluster) {
        return Err(Refusal::new(
            400,
            "CLUSTER_ROLL_ALREADY_IN_PROGRESS",
            format!("The roll {other} is already in progress."),
        ));
    }
    if instances.is_empty() {
        return Err(Refusal::new(
            400,
            "CLUSTER_HAS_NO_ACTIVE_INSTANCES",
            "The cluster has no active instances to roll.",
        ));
    }
    let name = cluster.name.clone();
    let roll_id = world.chance.short_id("scr-");
    let started = Change::RollStarted {
        roll_id: roll_id.clone(),
        comment: order.comment.clone().unwrap_or_default(),
        launch_spec_ids: order.launch_spec_ids.clone().unwrap_or_default(),
        respect_pdb: order.respect_pdb == Some(true),
    };
    let batch_size = (instances.len() * order.batch_size_percentage.unwrap_or(20)).div_ceil(100).max(1);
    let batch_time = world.settings.roll_time / instances.len().div_ceil(batch_size) as u32;
    let now = world.now;
    let roll = Roll {
        order,
        status: IN_PROGRESS,
        instances,
        batch_size,
        batches_done: 0,
        batch_time,
        created: now,
        updated: now,
    };
    find_mut(world, id)?.rolls.insert(roll_id.clone(), roll);
    world.record(Object::ocean_cluster(id), &name, started);
    world.after(batch_time, Timer::FinishRollBatch { cluster: id.into(), roll: roll_id.clone() });
    Ok(roll_id)
}

/// The names of the nodes that an order covers.
fn choose(world: &World, cluster: &Cluster, order: &Order) -> Result<Vec<String>, Refusal> {
    if order.comment.as_ref().is_some_and(|comment| comment.chars().count() > 256) {
        return Err(invalid("body:roll.comment", "length must be less than or equal to 256 characters long"));
    }
    if order.launch_spec_ids.is_some() && order.instance_names.is_some() {
        return Err(invalid("body:roll.launchSpecIds", "conflicts with instanceNames"));
    }
    let launch_specs = order.launch_spec_ids.as_deref().unwrap_or_default();
    let known = nodes::launch_spec_ids(world, cluster);
    if let Some(unknown) = launch_specs.iter().find(|id| !known.contains(id)) {
        return Err(Refusal::new(
            400,
            "CANT_GET_OCEAN_LAUNCH_SPEC",
            format!("The launch spec {unknown} does not exist."),
        ));
    }
    let covered = |node: &nodes::Node| {
        (launch_specs.is_empty() || node.launch_spec.as_ref().is_some_and(|id| launch_specs.contains(id)))
            && order.instance_names.as_ref().is_none_or(|names| names.contains(&node.name))
    };
    Ok(nodes::nodes(world, cluster).into_iter().filter(covered).map(|node| node.name).collect())
}

pub(super) fn get(world: &World, id: &str, roll_id: &str) -> Result<Items, Refusal> {
    Ok((KIND, vec![find_roll(world, id, roll_id)?.describe(id, roll_id, false).to_string()]))
}

pub(super) fn list(world: &World, id: &str) -> Result<Items, Refusal> {
    let listed = find(world, id)?.rolls.iter().filter(|(_, roll)| is_listed(world, roll.created));
    Ok((KIND, listed.map(|(roll_id, roll)| roll.describe(id, roll_id, true).to_string()).collect()))
}

pub(super) fn stop(world: &mut World, id: &str, roll_id: &str, sent: &Value) -> Result<Items, Refusal> {
    if sent["status"] != "STOPPED" {
        return Err(invalid("body:roll.status", "must be one of [STOPPED]"));
    }
    if find_roll(world, id, roll_id)?.status != IN_PROGRESS {
        return Err(Refusal::new(400, "GENERAL_ERROR", format!("The roll {roll_id} is not in progress.")));
    }
    end(world, id, roll_id, "STOPPED");
    get(world, id, roll_id)
}

/// Ends the running roll of a cluster that is being deleted.
pub(super) fn abandon(world: &mut World, id: &str) {
    if let Some(roll_id) = world.spot.clusters.get(id).and_then(running).cloned() {
        end(world, id, &roll_id, "STOPPED");
    }
}

pub(crate) fn finish_batch(world: &mut World, id: &str, roll_id: &str) {
    let Ok(facts) = find(world, id).map(|cluster| cluster.facts(world)) else { return };
    let roll = world.spot.clusters.get_mut(id).and_then(|cluster| cluster.rolls.get_mut(roll_id));
    let Some(roll) = roll.filter(|roll| roll.status == IN_PROGRESS) else { return };
    let fails = facts.rolls_fail || !facts.controller_running;
    let held = if roll.order.respect_pdb == Some(true) { facts.nodes_held_by_pdb } else { 0 };
    let batch = roll.instances.iter_mut().enumerate().skip(roll.batches_done * roll.batch_size).take(roll.batch_size);
    for (index, (_, status)) in batch {
        *status = match index {
            _ if fails => "COULD_NOT_BE_REPLACED",
            index if index < held => "NOT_REPLACED_DUE_TO_PDB",
            _ => "REPLACED",
        };
    }
    if fails {
        return end(world, id, roll_id, "FAILED");
    }
    roll.batches_done += 1;
    roll.updated = world.now;
    if roll.batches_done == roll.batches() {
        return end(world, id, roll_id, "COMPLETED");
    }
    let batch_time = roll.batch_time;
    world.after(batch_time, Timer::FinishRollBatch { cluster: id.into(), roll: roll_id.into() });
}

fn end(world: &mut World, id: &str, roll_id: &str, status: &'static str) {
    let Some(cluster) = world.spot.clusters.get_mut(id) else { return };
    let Some(roll) = cluster.rolls.get_mut(roll_id) else { return };
    roll.status = status;
    roll.updated = world.now;
    let name = cluster.name.clone();
    world.record(
        Object::ocean_cluster(id),
        &name,
        Change::RollEnded { roll_id: roll_id.into(), status: status.into() },
    );
}

fn find_roll<'a>(world: &'a World, id: &str, roll_id: &str) -> Result<&'a Roll, Refusal> {
    let missing = || Refusal::new(400, "GENERAL_ERROR", format!("The roll {roll_id} does not exist."));
    find(world, id)?.rolls.get(roll_id).ok_or_else(missing)
}
