//! Kubernetes objects, cut down to the fields that the rules read.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use serde_with::{As, DefaultOnNull};

/// The kinds that have an object rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[expect(missing_docs, reason = "Kubernetes' and Gardener's own names")]
pub enum ObjectKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    Node,
    ManagedResource,
    MachineDeployment,
}

impl ObjectKind {
    /// Its `apiVersion`.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::Deployment | Self::StatefulSet | Self::DaemonSet => "apps/v1",
            Self::Node => "v1",
            Self::ManagedResource => "resources.gardener.cloud/v1alpha1",
            Self::MachineDeployment => "machine.sapcloud.io/v1alpha1",
        }
    }
}

/// Declares structs that mirror the API's JSON: camelCase, with an absent or null field read as its default.
macro_rules! api_structs {
    ($($(#[$about:meta])* pub struct $name:ident { $($(#[$how:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        #[expect(missing_docs, reason = "the API's own field names")]
        pub struct $name { $($(#[$how])* #[serde(with = "As::<DefaultOnNull>")] pub $field: $type,)* }
    )*};
}
pub(super) use api_structs;

api_structs! {
    /// An object of any [`ObjectKind`], or a Machine. Each kind fills the fields that it has.
    pub struct Object {
        pub metadata: Metadata,
        pub spec: ObjectSpec,
        pub status: ObjectStatus,
    }

    /// What every object has.
    pub struct Metadata {
        pub name: String,
        pub namespace: String,
        pub uid: String,
        pub resource_version: String,
        pub generation: i64,
        pub creation_timestamp: String,
        pub deletion_timestamp: Option<String>,
        pub labels: KnownLabels,
        pub annotations: KnownAnnotations,
    }

    /// The labels that are read.
    pub struct KnownLabels {
        pub node: String,
    }

    /// The annotations that are read.
    pub struct KnownAnnotations {
        #[serde(rename = "node.machine.sapcloud.io/not-managed-by-mcm")]
        pub not_managed: String,
        #[serde(rename = "gardener.cloud/operation")]
        pub operation: String,
    }

    /// What is asked of an object.
    pub struct ObjectSpec {
        pub replicas: Option<i32>,
        pub update_strategy: UpdateStrategy,
        pub unschedulable: bool,
    }

    /// How a DaemonSet is updated.
    pub struct UpdateStrategy {
        pub r#type: String,
        pub rolling_update: RollingUpdate,
    }

    /// A DaemonSet's budget: a number, or a percentage.
    pub struct RollingUpdate {
        pub max_unavailable: Value,
    }

    /// What an object's controller reports.
    pub struct ObjectStatus {
        pub observed_generation: i64,
        pub conditions: Vec<Reported>,
        pub ready_replicas: i32,
        pub available_replicas: i32,
        pub desired_number_scheduled: i32,
        pub current_number_scheduled: i32,
        pub updated_number_scheduled: i32,
        pub number_misscheduled: i32,
        pub number_unavailable: i32,
        pub failed_machines: Vec<FailedMachine>,
        pub current_status: MachineStatus,
    }

    /// A condition as its writer reports it.
    pub struct Reported {
        pub r#type: String,
        pub status: String,
        pub reason: String,
        pub message: String,
        pub last_transition_time: String,
        pub codes: Vec<String>,
    }

    /// A machine that could not be made or removed.
    pub struct FailedMachine {
        pub name: String,
        pub last_operation: Operation,
    }

    /// How far a machine is.
    pub struct MachineStatus {
        pub phase: String,
    }

    /// The last thing that a Gardener controller did.
    pub struct Operation {
        pub r#type: String,
        pub state: String,
        pub description: String,
    }

    /// A ControlPlane or a Worker.
    pub struct Extension {
        pub metadata: Metadata,
        pub spec: ExtensionSpec,
        pub status: ExtensionStatus,
    }

    /// Whose it is, and what for.
    pub struct ExtensionSpec {
        pub r#type: String,
        pub purpose: Option<String>,
    }

    /// Conditions are kept whole, since other writers' are written back as they were.
    pub struct ExtensionStatus {
        pub last_operation: Operation,
        pub conditions: Vec<Value>,
    }
}

impl Object {
    /// Its condition of this type.
    pub fn condition(&self, r#type: &str) -> Option<&Reported> {
        self.status.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// Whether it has a condition of this type that is `True`.
    pub fn is(&self, r#type: &str) -> bool {
        self.condition(r#type).is_some_and(|condition| condition.status == "True")
    }
}

impl fmt::Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

impl fmt::Display for Reported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", self.r#type, self.status)?;
        match (self.reason.as_str(), self.message.as_str()) {
            ("", "") => Ok(()),
            (only, "") | ("", only) => write!(f, " ({only})"),
            (reason, message) => write!(f, " ({reason}: {message})"),
        }
    }
}

impl Extension {
    /// Whether it is one that the profile of `provider_type` checks.
    pub fn belongs_to(&self, provider_type: &str) -> bool {
        self.spec.r#type == provider_type && self.spec.purpose.as_deref().is_none_or(|purpose| purpose == "normal")
    }

    /// Why it is left alone for now, if it is.
    pub fn exemption(&self) -> Option<super::Note> {
        if self.metadata.deletion_timestamp.is_some() {
            return Some(super::Note::Deleting);
        }
        let migrating =
            self.metadata.annotations.operation == "migrate" || self.status.last_operation.r#type == "Migrate";
        migrating.then_some(super::Note::Migrating)
    }
}
