//! The things that schedules act on: their manifests, and their objects in the clouds.

use std::time::Duration;

use fleetward_sandbox::{Cloud, Object, PROJECT, SUBSCRIPTION, Sandbox, ZONE};
use fleetward_shared::model::{Kind, Labels, Manifest, ResourceId, Spec};
use serde_json::{Value, json};

const REGION: &str = "europe-west1";

/// How long the canaries must stay healthy.
pub(super) const SOAK: Duration = Duration::from_secs(20);

/// The instance type that drift gives a cluster.
pub(super) const STRAY_TYPE: &str = "e2-micro";

/// A cluster's stage in the rollout policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Ring {
    /// No policy selects it.
    Free,
    Canary,
    Prod,
}

impl Ring {
    /// Its `maxConcurrent`.
    pub fn limit(self) -> usize {
        if self == Self::Prod { 2 } else { 1 }
    }
}

/// A cloud resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Thing {
    Check(u8),
    Group(u8),
    Cluster(Ring, u8),
    /// The cluster that the webhook imports.
    Hooked,
    /// Someone else's group, which only gets tags.
    Shared,
    /// Its name is taken by someone else's object, which it may not adopt.
    Taken(Kind),
    /// The same, with `adopt: true`.
    Adopted(Kind),
}

/// What a manifest asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Wish {
    /// The port, the tag or the maximum size. A change rolls nothing.
    pub size: u64,
    /// The number in a cluster's instance type. A change rolls it.
    pub image: u64,
}

impl Thing {
    pub const CLOUDS: [Kind; 3] = [Kind::GceHealthCheck, Kind::AzureResourceGroup, Kind::OceanCluster];

    pub fn kind(self) -> Kind {
        match self {
            Self::Check(_) => Kind::GceHealthCheck,
            Self::Group(_) | Self::Shared => Kind::AzureResourceGroup,
            Self::Cluster(..) | Self::Hooked => Kind::OceanCluster,
            Self::Taken(kind) | Self::Adopted(kind) => kind,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Check(number) => format!("check-{number}"),
            Self::Group(number) => format!("group-{number}"),
            Self::Cluster(ring, number) => format!("{ring}-{number}"),
            Self::Hooked => "hooked".to_owned(),
            Self::Shared => "shared".to_owned(),
            Self::Taken(_) => "taken".to_owned(),
            Self::Adopted(_) => "adopted".to_owned(),
        }
    }

    pub fn id(self) -> ResourceId {
        id(self.kind(), &self.name())
    }

    pub fn ring(self) -> Ring {
        if let Self::Cluster(ring, _) = self { ring } else { Ring::Free }
    }

    pub fn gke_cluster(self) -> Object {
        Object::gke_cluster(PROJECT, ZONE, &self.name())
    }

    /// Its object, by name.
    pub fn object(self) -> Object {
        match self.kind() {
            Kind::GceHealthCheck => Object::health_check(PROJECT, REGION, &self.name()),
            Kind::AzureResourceGroup => Object::resource_group(SUBSCRIPTION, &self.name()),
            _ => Object::ocean_cluster(&self.name()),
        }
    }

    /// Every object that has its name.
    pub fn objects(self, sandbox: &Sandbox) -> Vec<Value> {
        match self.kind() {
            Kind::OceanCluster => {
                sandbox.list(Cloud::Spot).into_iter().filter(|cluster| cluster["name"] == self.name()).collect()
            }
            _ => sandbox.get(&self.object()).into_iter().collect(),
        }
    }

    /// What someone else creates under its name.
    pub fn foreign_fields(self) -> Value {
        match self.kind() {
            Kind::AzureResourceGroup => json!({"location": "westeurope", "tags": {"theirs": "yes"}}),
            _ => json!({}),
        }
    }

    /// A change from outside to the fields that its manifest sets.
    pub fn drift(self, of_image: bool) -> Value {
        match self.kind() {
            Kind::GceHealthCheck => json!({"tcpHealthCheck": {"port": 9}}),
            Kind::AzureResourceGroup => json!({"tags": {"size": "9"}}),
            _ if of_image => json!({"compute": {"instanceTypes": {"whitelist": [STRAY_TYPE]}}}),
            _ => json!({"capacity": {"maximum": 9}}),
        }
    }

    /// Whether `object` is as `wish` asks.
    pub fn fulfils(self, object: &Value, wish: Wish) -> bool {
        match self.kind() {
            Kind::GceHealthCheck => object["tcpHealthCheck"]["port"] == wish.size,
            Kind::AzureResourceGroup => object["tags"]["size"].as_str() == Some(&wish.size.to_string()),
            _ => object["capacity"]["maximum"] == wish.size && image_of(object) == Some(wish.image),
        }
    }

    pub fn manifest(self, wish: Wish, guarded: bool) -> Manifest {
        let mut spec = match self.kind() {
            Kind::GceHealthCheck => {
                json!({"project": PROJECT, "region": REGION, "port": wish.size, "allowDisruptiveChanges": true})
            }
            Kind::AzureResourceGroup => json!({
                "subscription": SUBSCRIPTION,
                "location": "westeurope",
                "tags": {"size": wish.size.to_string()},
                "shared": self == Self::Shared,
            }),
            _ => {
                let mut spec = ocean_settings(wish);
                (spec["clusterName"], spec["location"]) = (self.name().into(), ZONE.into());
                spec
            }
        };
        spec["adopt"] = matches!(self, Self::Adopted(_)).into();
        if guarded {
            spec["healthRef"] = self.name().into();
        }
        Manifest { labels: Labels::from([("ring".to_owned(), self.ring().to_string())]), ..manifest(self.id(), spec) }
    }

    /// The `ClusterHealth` that guards it.
    pub fn guard(self) -> Manifest {
        let gke = json!({"project": PROJECT, "location": ZONE, "name": self.name()});
        let checks = json!([{"condition": "SystemComponentsHealthy", "deployment": "kube-system/coredns"}]);
        manifest(id(Kind::ClusterHealth, &self.name()), json!({"gke": gke, "gracePeriod": "0s", "checks": checks}))
    }
}

/// The number in the instance type of `cluster`, if a manifest gave it that type.
pub(super) fn image_of(cluster: &Value) -> Option<u64> {
    cluster["compute"]["instanceTypes"]["whitelist"][0].as_str()?.strip_prefix("n2-image-")?.parse().ok()
}

/// What the import rule asks for.
pub(super) const TEMPLATE: Wish = Wish { size: 50, image: 1 };

pub(super) fn import_rule() -> Manifest {
    let spec = json!({"match": {"project": PROJECT, "clusterName": "hook*"}, "template": ocean_settings(TEMPLATE)});
    manifest(id(Kind::ImportRule, "hooks"), spec)
}

pub(super) fn policy_id() -> ResourceId {
    id(Kind::RolloutPolicy, "rings")
}

pub(super) fn policy() -> Manifest {
    let stage = |ring: Ring, soak: Duration| {
        let soak = format!("{}s", soak.as_secs());
        json!({"selector": {"ring": ring.to_string()}, "maxConcurrent": ring.limit(), "soak": soak})
    };
    manifest(policy_id(), json!({"stages": [stage(Ring::Canary, SOAK), stage(Ring::Prod, Duration::ZERO)]}))
}

fn ocean_settings(wish: Wish) -> Value {
    json!({
        "maxSize": wish.size,
        "whitelist": [format!("n2-image-{}", wish.image)],
        "updatePolicy": {"shouldRoll": true, "conditionedRoll": true, "rollConfig": {"batchSizePercentage": 50}},
    })
}

fn id(kind: Kind, name: &str) -> ResourceId {
    ResourceId { kind, name: name.parse().expect("it is a valid name") }
}

fn manifest(id: ResourceId, spec: Value) -> Manifest {
    let mut spec = Spec::from_value(id.kind, spec).expect("it is a spec of its kind");
    assert_eq!(spec.complete(&id.name), []);
    Manifest { id, labels: Labels::new(), spec }
}
