//! The kinds of resource: for each a model and its pure rules, and for a cloud kind its client.

pub mod azure;
mod cloud_kind;
pub mod fields;
pub mod gce;
pub mod import_rule;
pub mod notifier;
pub mod ocean;
pub mod rollout_policy;

pub use cloud_kind::{Client, CloudSpec, Edit, Moment, Object, Page, Progress};

use crate::model::{Name, Problem};
use crate::secrets::SecretRef;

/// What every spec can do.
pub trait Declared {
    /// Fills in what follows from `metadata.name`, and spells values as the cloud does.
    fn normalise(&mut self, _name: &Name) {}

    /// What is wrong that the schema cannot express.
    fn problems(&self) -> Vec<Problem>;

    /// The secrets that it names, each with the path of its field.
    fn secrets_mut(&mut self) -> Vec<(&'static str, &mut SecretRef)> {
        Vec::new()
    }
}
