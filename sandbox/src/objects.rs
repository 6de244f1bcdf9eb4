//! Reading and changing the clouds' objects from outside, as a person in a console or another tool would.
//!
//! These changes are immediate, and pass by tokens, quotas, faults and the call log. What a cloud knows about an
//! object but does not show in it, such as a lock, appears here under the key `sandbox`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::exchange::{Cloud, Refusal};
use crate::world::World;
use crate::{Lock, Sandbox, azure, gce, gke, spot};

/// Names an object in a cloud. As text it is a path, such as `gce/acme-prod/europe-west1/api`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[expect(missing_docs, reason = "the fields are the parts of the path that each variant shows")]
pub enum Object {
    /// `gce/PROJECT/REGION/NAME`. The region `global` holds global checks, which only aggregated lists show.
    HealthCheck { project: String, region: String, name: String },
    /// `azure/SUBSCRIPTION/NAME`
    ResourceGroup { subscription: String, name: String },
    /// `spot/ID`. A name in place of the id means the first cluster of that name.
    OceanCluster { id: String },
    /// `gke/PROJECT/LOCATION/NAME`
    GkeCluster { project: String, location: String, name: String },
}

impl Object {
    /// A GCE health check.
    pub fn health_check(project: &str, region: &str, name: &str) -> Self {
        Self::HealthCheck { project: project.into(), region: region.into(), name: name.into() }
    }

    /// An Azure resource group.
    pub fn resource_group(subscription: &str, name: &str) -> Self {
        Self::ResourceGroup { subscription: subscription.into(), name: name.into() }
    }

    /// An Ocean cluster.
    pub fn ocean_cluster(id_or_name: &str) -> Self {
        Self::OceanCluster { id: id_or_name.into() }
    }

    /// A GKE cluster.
    pub fn gke_cluster(project: &str, location: &str, name: &str) -> Self {
        Self::GkeCluster { project: project.into(), location: location.into(), name: name.into() }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HealthCheck { project, region, name } => write!(f, "gce/{project}/{region}/{name}"),
            Self::ResourceGroup { subscription, name } => write!(f, "azure/{subscription}/{name}"),
            Self::OceanCluster { id } => write!(f, "spot/{id}"),
            Self::GkeCluster { project, location, name } => write!(f, "gke/{project}/{location}/{name}"),
        }
    }
}

impl FromStr for Object {
    type Err = Error;

    fn from_str(path: &str) -> Result<Self, Error> {
        match path.split('/').collect::<Vec<_>>()[..] {
            ["gce", project, region, name] => Ok(Self::health_check(project, region, name)),
            ["azure", subscription, name] => Ok(Self::resource_group(subscription, name)),
            ["spot", id] => Ok(Self::ocean_cluster(id)),
            ["gke", project, location, name] => Ok(Self::gke_cluster(project, location, name)),
            _ => Err(Error::Invalid(format!(
                "'{path}' names no object: write gce/PROJECT/REGION/NAME, azure/SUBSCRIPTION/NAME, spot/ID or \
                 gke/PROJECT/LOCATION/NAME"
            ))),
        }
    }
}

impl TryFrom<String> for Object {
    type Error = Error;

    fn try_from(path: String) -> Result<Self, Error> {
        path.parse()
    }
}

impl From<Object> for String {
    fn from(object: Object) -> Self {
        object.to_string()
    }
}

/// Why a change from outside was not made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no such object.
    #[error("the sandbox has no {0}")]
    NotFound(Object),
    /// The cloud could not hold the result.
    #[error("{0}")]
    Invalid(String),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Invalid(refusal.message)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl Sandbox {
    /// An object as it truly is, with no lag and no respelling.
    pub fn get(&self, object: &Object) -> Option<Value> {
        read(&self.world(), object)
    }

    /// Every object of a cloud, in all projects, subscriptions and accounts.
    pub fn list(&self, cloud: Cloud) -> Vec<Value> {
        let world = self.world();
        match cloud {
            Cloud::Gce => gce::outside::list(&world),
            Cloud::Azure => azure::outside::list(&world),
            Cloud::Spot => spot::outside::list(&world),
            Cloud::Gke => gke::list(&world),
            Cloud::Kubernetes | Cloud::SignIn | Cloud::Sink => Vec::new(),
        }
    }

    /// Creates someone else's object from `fields` over working defaults, and gives it as stored.
    ///
    /// A health check or a group of that name is replaced. An Ocean cluster gets a new id; its defaults are the import
    /// of the GKE cluster of its name.
    pub fn insert(&self, object: &Object, fields: Value) -> Result<Value, Error> {
        if !fields.is_object() {
            return Err(Error::Invalid("an object's fields must be a JSON object".into()));
        }
        self.interfere(|world| {
            let mut stored = object.clone();
            match object {
                Object::HealthCheck { project, region, name } => {
                    gce::outside::insert(world, project, region, name, fields)?
                }
                Object::ResourceGroup { subscription, name } => {
                    azure::outside::insert(world, subscription, name, fields)?
                }
                Object::OceanCluster { id } => stored = spot::outside::insert(world, id, fields)?,
                Object::GkeCluster { .. } => gke::insert(world, object, serde_json::from_value(fields)?),
            }
            read(world, &stored).ok_or(Error::NotFound(stored))
        })
    }

    /// Applies a JSON merge patch to an object, and gives the result.
    pub fn patch(&self, object: &Object, patch: Value) -> Result<Value, Error> {
        if !patch.is_object() {
            return Err(Error::Invalid("a merge patch must be a JSON object".into()));
        }
        self.interfere(|world| {
            let mut fields = read(world, object).ok_or_else(|| Error::NotFound(object.clone()))?;
            json_patch::merge(&mut fields, &patch);
            let mut stored = object.clone();
            match object {
                Object::HealthCheck { project, region, name } => {
                    gce::outside::write(world, project, region, name, fields)?
                }
                Object::ResourceGroup { subscription, name } => {
                    azure::outside::write(world, subscription, name, fields)?
                }
                Object::OceanCluster { id } => stored = spot::outside::write(world, id, fields)?,
                Object::GkeCluster { .. } => gke::insert(world, object, serde_json::from_value(fields)?),
            }
            read(world, &stored).ok_or(Error::NotFound(stored))
        })
    }

    /// Deletes an object, whatever uses or locks it.
    pub fn remove(&self, object: &Object) -> Result<(), Error> {
        let removed = self.interfere(|world| match object {
            Object::HealthCheck { project, region, name } => gce::outside::remove(world, project, region, name),
            Object::ResourceGroup { subscription, name } => azure::remove(world, subscription, name),
            Object::OceanCluster { id } => spot::outside::remove(world, id),
            Object::GkeCluster { .. } => world.gke.clusters.remove(object).is_some(),
        });
        removed.then_some(()).ok_or_else(|| Error::NotFound(object.clone()))
    }

    /// Has a backend service use a health check, which then cannot be deleted; or frees the check.
    pub fn set_backend_service(&self, check: &Object, service: Option<&str>) -> Result<(), Error> {
        self.patch(check, json!({"sandbox": {"backendService": service}})).map(drop)
    }

    /// Locks or unlocks a resource group.
    pub fn set_lock(&self, group: &Object, lock: Option<Lock>) -> Result<(), Error> {
        self.patch(group, json!({"sandbox": {"lock": lock}})).map(drop)
    }

    /// Sets what a resource group holds, each as `NAMESPACE/TYPE/NAME`, such as `Microsoft.Compute/disks/data`.
    pub fn set_contents(&self, group: &Object, resources: &[&str]) -> Result<(), Error> {
        self.patch(group, json!({"sandbox": {"contents": resources}})).map(drop)
    }

    /// Runs `change`, and marks its effects as made from outside.
    pub(crate) fn interfere<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.world();
        let before = world.journal.effects.len();
        let result = change(&mut world);
        world.journal.effects[before..].iter_mut().for_each(|effect| effect.outside = true);
        result
    }
}

fn read(world: &World, object: &Object) -> Option<Value> {
    match object {
        Object::HealthCheck { project, region, name } => gce::outside::read(world, project, region, name),
        Object::ResourceGroup { subscription, name } => azure::outside::read(world, subscription, name),
        Object::OceanCluster { id } => spot::outside::read(world, id),
        Object::GkeCluster { .. } => world.gke.clusters.get(object).map(|cluster| json!(cluster.facts)),
    }
}

/// Adds an object's hidden facts to it, unless there are none.
pub(crate) fn reveal<T: Default + PartialEq + Serialize>(mut fields: Value, hidden: &T) -> Value {
    if *hidden != T::default() {
        fields["sandbox"] = json!(hidden);
    }
    fields
}

/// Takes an object's hidden facts out of it.
pub(crate) fn conceal<T: Default + serde::de::DeserializeOwned>(fields: &mut Value) -> Result<T, Error> {
    let hidden = fields.as_object_mut().and_then(|fields| fields.remove("sandbox"));
    Ok(hidden.map(serde_json::from_value).transpose()?.unwrap_or_default())
}
