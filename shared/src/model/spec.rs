//! What a user declares: one spec type for each kind.

use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Address, Controls, Kind, Labels, Name, ResourceId};
use crate::health::{ClusterHealthSpec, GardenerGardenSpec, GardenerSeedSpec};
use crate::kinds::azure::AzureResourceGroupSpec;
use crate::kinds::gce::GceHealthCheckSpec;
use crate::kinds::import_rule::ImportRuleSpec;
use crate::kinds::notifier::NotifierSpec;
use crate::kinds::ocean::OceanClusterSpec;
use crate::kinds::rollout_policy::RolloutPolicySpec;
use crate::kinds::{CloudSpec, Declared};
use crate::secrets::SecretRef;

/// One resource as declared.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// `kind` and `metadata.name`.
    pub id: ResourceId,
    /// `metadata.labels`.
    pub labels: Labels,
    /// `spec`.
    pub spec: Spec,
}

/// Something wrong with a spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The field, below `spec`, with dots between keys and list positions: `backendServices.0.scheme`.
    pub path: String,
    /// What is wrong, and what to do.
    pub message: String,
}

impl Problem {
    /// A problem with the field at `path`.
    pub fn at(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }
}

macro_rules! specs {
    ($($kind:ident($spec:ty)),* $(,)?) => {
        /// The spec of any kind.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Spec {
            $(#[doc = concat!("The spec of [`Kind::", stringify!($kind), "`].")] $kind(Box<$spec>),)*
        }

        impl Spec {
            /// Reads the `spec` of a manifest of `kind`. The caller has checked it against [`Spec::schema`].
            pub fn from_value(kind: Kind, value: Value) -> serde_json::Result<Self> {
                match kind { $(Kind::$kind => serde_json::from_value(value).map(Self::$kind),)* }
            }

            /// The `spec` of its manifest.
            pub fn to_value(&self) -> Value {
                match self { $(Self::$kind(spec) => serde_json::json!(spec),)* }
            }

            /// The JSON Schema of the `spec` of `kind`, without references. It is the one statement of each field's
            /// name, type and range.
            pub fn schema(kind: Kind) -> Schema {
                match kind { $(Kind::$kind => schema_of::<$spec>(),)* }
            }

            /// Its kind.
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind,)* }
            }

            fn declared(&self) -> &dyn Declared {
                match self { $(Self::$kind(spec) => &**spec,)* }
            }

            fn declared_mut(&mut self) -> &mut dyn Declared {
                match self { $(Self::$kind(spec) => &mut **spec,)* }
            }
        }
    };
}

specs! {
    GceHealthCheck(GceHealthCheckSpec),
    AzureResourceGroup(AzureResourceGroupSpec),
    OceanCluster(OceanClusterSpec),
    ImportRule(ImportRuleSpec),
    ClusterHealth(ClusterHealthSpec),
    GardenerSeed(GardenerSeedSpec),
    GardenerGarden(GardenerGardenSpec),
    RolloutPolicy(RolloutPolicySpec),
    Notifier(NotifierSpec),
}

pub(crate) fn schema_of<T: JsonSchema>() -> Schema {
    SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>()
}

impl Spec {
    /// Fills in what follows from `metadata.name`, spells values as the cloud does, and returns whatever is wrong that
    /// the schema cannot express.
    pub fn complete(&mut self, name: &Name) -> Vec<Problem> {
        self.declared_mut().normalise(name);
        self.declared().problems()
    }

    /// The secrets that it names, each with the path of its field.
    pub fn secrets_mut(&mut self) -> Vec<(&'static str, &mut SecretRef)> {
        self.declared_mut().secrets_mut()
    }

    /// The spec as that of a cloud object, if it is one.
    pub fn cloud(&self) -> Option<&dyn CloudSpec> {
        match self {
            Self::GceHealthCheck(spec) => Some(&**spec),
            Self::AzureResourceGroup(spec) => Some(&**spec),
            Self::OceanCluster(spec) => Some(&**spec),
            _ => None,
        }
    }

    /// The controls of a cloud resource, to change.
    pub fn controls_mut(&mut self) -> Option<&mut Controls> {
        match self {
            Self::GceHealthCheck(spec) => Some(&mut spec.controls),
            Self::AzureResourceGroup(spec) => Some(&mut spec.controls),
            Self::OceanCluster(spec) => Some(&mut spec.settings.controls),
            _ => None,
        }
    }

    /// The cloud object that it names.
    pub fn address(&self) -> Option<Address> {
        self.cloud().map(CloudSpec::address)
    }

    /// The spec as that of an Ocean cluster, if it is one.
    pub fn ocean(&self) -> Option<&OceanClusterSpec> {
        match self {
            Self::OceanCluster(spec) => Some(spec),
            _ => None,
        }
    }
}
