//! The kinds of resource: for each a model and its pure rules, and for a cloud kind its client.

pub mod azure;
pub mod fields;
pub mod gce;
pub mod import_rule;
pub mod notifier;
pub mod ocean;
pub mod rollout_policy;

use crate::model::{Address, Controls, Name, Problem};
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

/// The pure rules of a kind that stands for a cloud object.
pub trait CloudSpec: Send + Sync {
    /// How far Fleetward may go.
    fn controls(&self) -> &Controls;

    /// The object that it names.
    fn address(&self) -> Address;
}
