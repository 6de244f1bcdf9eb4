//! What a kind that stands for a cloud object gives the engine: pure rules, and a client.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::fields::FieldChange;
use super::ocean::RollRequest;
use crate::cloud::CloudError;
use crate::function::Invocation;
use crate::model::{Address, Condition, Controls, Status};

/// A cloud object as it was read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    /// Its [`Address::name`].
    pub name: String,
    /// The cloud's id for it.
    pub id: String,
    /// The state that its marker names.
    pub owner: Option<String>,
    /// Whether the cloud is deleting it.
    pub going: bool,
    /// Its fields, in the shape of the spec.
    pub fields: Value,
    /// What users need of it besides its id.
    pub outputs: Vec<(&'static str, String)>,
}

/// A point at which a kind may need to note something in the status.
#[derive(Clone, Copy, Debug)]
pub enum Moment<'a> {
    /// The object is about to be created with these fields.
    Creating(&'a [FieldChange]),
    /// These changes are about to be sent.
    Updating(&'a [FieldChange]),
    /// The cloud has accepted an update, or an object was adopted.
    Accepted,
    /// The object was seen to match the spec.
    Matched,
}

/// The pure rules of a cloud kind.
pub trait CloudSpec: Client {
    /// How far Fleetward may go.
    fn controls(&self) -> &Controls;

    /// The object that it names.
    fn address(&self) -> Address;

    /// The fields that cannot be changed, with the values that the spec gives them.
    fn fixed(&self) -> Vec<(&'static str, Option<&str>)>;

    /// Whether ownership needs a marker on the object as well as the recorded id.
    fn is_marked(&self) -> bool {
        true
    }

    /// Whether the object is someone else's, to be neither created, adopted nor deleted.
    fn is_shared(&self) -> bool {
        false
    }

    /// Whether the cloud ignores a second create with the same token.
    fn create_is_idempotent(&self) -> bool {
        false
    }

    /// Whether a read may miss a new object even after another has seen it.
    fn reads_are_late(&self) -> bool {
        false
    }

    /// Which of the objects at its address it means, or why that cannot be told.
    fn choose<'a>(&self, _status: &Status, objects: &'a [Object]) -> Result<Option<&'a Object>, String> {
        Ok(objects.first())
    }

    /// Whether `object`, whose marker is in order, is the one that a create with `token` made.
    fn was_made_by(&self, _token: &str, _object: &Object) -> bool {
        true
    }

    /// The token for a new create, from a random `uuid`.
    fn create_token(&self, uuid: uuid::Uuid) -> String {
        uuid.to_string()
    }

    /// What a create would set.
    fn settings(&self) -> Vec<FieldChange>;

    /// Where `object` differs from the spec.
    fn diff(&self, object: &Object, status: &Status) -> Vec<FieldChange>;

    /// Why the cloud would refuse the spec, given what it leaves to `object`, or to the defaults if there is none yet.
    fn contradiction(&self, _object: Option<&Object>) -> Option<String> {
        None
    }

    /// Why `changes` may not be made.
    fn objection(&self, changes: &[FieldChange]) -> Option<String> {
        let fixed = self.fixed();
        let change = changes.iter().find(|change| fixed.iter().any(|(path, _)| *path == change.path))?;
        Some(format!("field cannot be changed: {} is {} in the cloud, not {}", change.path, change.from, change.to))
    }

    /// The roll that making `changes` would owe.
    fn roll_after(&self, _changes: &[FieldChange], _status: &Status) -> Option<RollRequest> {
        None
    }

    /// Notes in `status` what later plans need to know.
    fn remember(&self, _moment: Moment, _status: &mut Status) {}
}

/// One page of a scope's objects.
#[derive(Debug, Default)]
pub struct Page {
    /// The objects that were asked for.
    pub objects: Vec<Object>,
    /// How many the page held in all.
    pub size: usize,
    /// What fetches the next page.
    pub next: Option<String>,
}

/// How a write stands.
#[derive(Clone, Debug)]
pub enum Progress {
    /// It has ended; for a create, with the new object's id if the cloud gave it.
    Done(Option<String>),
    /// It goes on.
    Running {
        /// What [`Client::follow`] takes.
        operation: String,
        /// How long to leave it.
        wait: Duration,
    },
    /// It was accepted, and then failed.
    Failed(CloudError),
}

/// A change to an existing object.
#[derive(Clone, Copy, Debug)]
pub struct Edit<'a> {
    /// The object as last read.
    pub object: &'a Object,
    /// The fields to change.
    pub changes: &'a [FieldChange],
    /// The state's id, for the marker.
    pub owner: &'a str,
    /// The token of the stored intent.
    pub token: &'a str,
}

/// The calls of a cloud kind, made for the object that the spec names.
#[async_trait]
pub trait Client: Send + Sync {
    /// A page of the spec's scope, with the objects whose [`Address::name`] is `wanted`.
    async fn page(
        &self,
        invocation: &Invocation,
        cursor: Option<&str>,
        wanted: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Page, CloudError>;

    /// The objects at the spec's address. An empty answer is the cloud's own word that there is none.
    async fn find(&self, invocation: &Invocation, status: &Status) -> Result<Vec<Object>, CloudError>;

    /// The document to create the object from. Changes nothing.
    async fn draft(&self, invocation: &Invocation, owner: &str, token: &str) -> Result<Value, CloudError>;

    /// Creates the object.
    async fn create(&self, invocation: &Invocation, draft: Value, token: &str) -> Result<Progress, CloudError>;

    /// Changes the object, and puts the marker on it if it lacks it.
    async fn update(&self, invocation: &Invocation, edit: Edit<'_>) -> Result<Progress, CloudError>;

    /// What deleting the object would take with it.
    async fn contents(&self, _invocation: &Invocation) -> Result<Vec<String>, CloudError> {
        Ok(Vec::new())
    }

    /// Deletes the object. One that is gone already counts as deleted.
    async fn delete(&self, invocation: &Invocation, object: &Object, token: &str) -> Result<Progress, CloudError>;

    /// How a write that was running stands now.
    async fn follow(&self, _invocation: &Invocation, _operation: &str) -> Result<Progress, CloudError> {
        Ok(Progress::Done(None))
    }

    /// What a list does not show of the object.
    async fn condition(&self, _invocation: &Invocation, _object: &Object) -> Option<Condition> {
        None
    }
}
