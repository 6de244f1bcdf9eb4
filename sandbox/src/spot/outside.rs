//! Ocean clusters and their rolls as the sandbox's controls see them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, clusters, rolls};
use crate::exchange::parse;
use crate::objects::conceal;
use crate::world::World;
use crate::{Change, Error, Object, Sandbox, ZONE};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Hidden {
    /// The account to create the cluster in.
    account: Option<String>,
}

fn find<'a>(world: &'a World, id_or_name: &str) -> Option<(&'a String, &'a Cluster)> {
    let clusters = &world.spot.clusters;
    let by_name =
        || clusters.iter().filter(|(_, cluster)| cluster.name == id_or_name).min_by_key(|(_, cluster)| cluster.created);
    clusters.get_key_value(id_or_name).or_else(by_name)
}

fn id_of(world: &World, id_or_name: &str) -> Result<String, Error> {
    find(world, id_or_name).map(|(id, _)| id.clone()).ok_or_else(|| Error::NotFound(Object::ocean_cluster(id_or_name)))
}

pub(crate) fn read(world: &World, id_or_name: &str) -> Option<Value> {
    find(world, id_or_name).map(|(_, cluster)| parse(&cluster.json))
}

pub(crate) fn list(world: &World) -> Vec<Value> {
    world.spot.clusters.values().map(|cluster| parse(&cluster.json)).collect()
}

pub(crate) fn insert(world: &mut World, name: &str, mut given: Value) -> Result<Object, Error> {
    let account = conceal::<Hidden>(&mut given)?.account.unwrap_or_else(|| world.settings.spot_default_account.clone());
    let location = given["gke"]["masterLocation"].as_str().unwrap_or(ZONE);
    let mut fields = clusters::draft(world, &account, location, given["gke"]["clusterName"].as_str().unwrap_or(name));
    fields["name"] = name.into();
    json_patch::merge(&mut fields, &given);
    clusters::complete(&mut fields, &given)?;
    Ok(Object::ocean_cluster(&clusters::create(world, &account, &fields)?))
}

pub(crate) fn write(world: &mut World, id_or_name: &str, fields: Value) -> Result<Object, Error> {
    let (id, mut fields) = (id_of(world, id_or_name)?, clusters::writable(fields));
    clusters::complete(&mut fields, &Value::Null)?;
    clusters::store(world, &id, fields, Change::Updated)?;
    Ok(Object::ocean_cluster(&id))
}

pub(crate) fn remove(world: &mut World, id_or_name: &str) -> bool {
    id_of(world, id_or_name).is_ok_and(|id| clusters::remove(world, &id))
}

impl Sandbox {
    /// Starts someone else's roll of an Ocean cluster, and gives its id.
    pub fn start_roll(&self, cluster: &Object, comment: &str) -> Result<String, Error> {
        let Object::OceanCluster { id } = cluster else {
            return Err(Error::Invalid(format!("{cluster} is not an Ocean cluster")));
        };
        self.interfere(|world| {
            let id = id_of(world, id)?;
            Ok(rolls::start(world, &id, &json!({"comment": comment}))?)
        })
    }

    /// The rolls of an Ocean cluster, oldest first.
    pub fn rolls(&self, cluster: &Object) -> Vec<Value> {
        let world = self.world();
        let Object::OceanCluster { id } = cluster else { return Vec::new() };
        let Some((id, cluster)) = find(&world, id) else { return Vec::new() };
        let mut rolls: Vec<_> = cluster.rolls.iter().collect();
        rolls.sort_by_key(|(_, roll)| roll.created);
        rolls.into_iter().map(|(roll_id, roll)| roll.describe(id, roll_id, false)).collect()
    }
}
