//! What a round reads from the seed: a few lists across all namespaces, however many shoots there are.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use fleetward_shared::health::objects::{Extension, Metadata, Object, ObjectKind};
use fleetward_shared::health::shoot::Shoot;
use fleetward_shared::health::table::{ExtensionKind, Target};
use fleetward_shared::health::{GardenerSeedSpec, ShootClient};
use futures::future::join_all;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;

use crate::kubernetes::{Api, Collection, Fault};

const EXTENSIONS: &str = "extensions.gardener.cloud/v1alpha1";

/// A Cluster embeds a whole CloudProfile, so fewer fit in a page.
const CLUSTERS_PER_PAGE: usize = 100;

/// A list, by namespace.
type Listed<T> = Result<BTreeMap<String, Vec<T>>, Fault>;

/// The seed's objects. A list that failed spoils only the checks that need it.
pub struct Inventory<'a> {
    /// The seed.
    pub api: Api<'a>,
    /// The ControlPlanes and Workers of the profile's provider, by namespace.
    pub extensions: BTreeMap<String, Vec<(ExtensionKind, Extension)>>,
    shoots: BTreeMap<String, Result<Shoot, Fault>>,
    objects: BTreeMap<(ObjectKind, &'a str), Listed<Object>>,
    secret_names: &'static [&'static str],
    secrets: [OnceCell<Listed<Secret>>; 2],
    machine_deployments: OnceCell<Listed<Object>>,
    machines: OnceCell<Listed<Object>>,
}

/// One that embeds no usable Shoot must not fail the list.
#[derive(Deserialize)]
struct Cluster {
    metadata: Metadata,
    #[serde(default)]
    spec: ClusterSpec,
}

#[derive(Default, Deserialize)]
struct ClusterSpec {
    #[serde(default, deserialize_with = "readable")]
    shoot: Option<Shoot>,
}

fn readable<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Shoot>, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).ok())
}

#[derive(Deserialize)]
struct Secret {
    metadata: Metadata,
    #[serde(default)]
    data: SecretData,
}

#[derive(Default, Deserialize)]
struct SecretData {
    kubeconfig: Option<String>,
}

/// The collection of one kind of extension resource.
pub fn collection(kind: ExtensionKind) -> Collection {
    Collection::new(EXTENSIONS, &kind.to_string())
}

impl<'a> Inventory<'a> {
    /// Lists what every round needs. An error if it cannot be told which shoots there are, or which are asleep.
    pub async fn read(api: Api<'a>, spec: &'a GardenerSeedSpec) -> Result<Self, Fault> {
        let table = spec.profile.table();
        let mut extensions = BTreeMap::<String, Vec<_>>::new();
        for kind in [ExtensionKind::ControlPlane, ExtensionKind::Worker] {
            let listed: Vec<Extension> = api.list(&collection(kind)).await?;
            for extension in listed.into_iter().filter(|extension| extension.belongs_to(&table.provider_type)) {
                extensions.entry(extension.metadata.namespace.clone()).or_default().push((kind, extension));
            }
        }
        let named = table.checks.iter().filter_map(|row| match row.check.target()? {
            Target::Object(kind, None, name) => Some((kind, name)),
            _ => None,
        });
        let named: BTreeSet<_> = named.collect();
        let clusters = Collection::new(EXTENSIONS, "Cluster").in_pages_of(CLUSTERS_PER_PAGE);
        let lists: Vec<_> =
            named.iter().map(|(kind, name)| objects(&api, Collection::from(*kind).named(name))).collect();
        let (clusters, lists) = tokio::join!(api.list::<Cluster>(&clusters), join_all(lists));
        let embedded = |Cluster { metadata, spec }| {
            let shoot = spec.shoot.ok_or_else(|| Fault::new(format!("the Cluster {metadata} has no readable Shoot")));
            (metadata.name, shoot)
        };
        Ok(Self {
            shoots: clusters?.into_iter().map(embedded).collect(),
            objects: named.into_iter().zip(lists).collect(),
            secret_names: match spec.shoot_client {
                ShootClient::Internal => &["gardener-internal", "gardener"],
                ShootClient::External => &["gardener"],
            },
            secrets: Default::default(),
            machine_deployments: OnceCell::new(),
            machines: OnceCell::new(),
            extensions,
            api,
        })
    }

    /// The Shoot that the Cluster of `namespace` embeds.
    pub fn shoot(&self, namespace: &str) -> Result<&Shoot, Fault> {
        let missing = || Fault::new(format!("the Cluster {namespace} does not exist"));
        self.shoots.get(namespace).ok_or_else(missing)?.as_ref().map_err(Fault::clone)
    }

    /// An object that the table names.
    pub fn object(&self, kind: ObjectKind, namespace: &str, name: &'a str) -> Result<Option<&Object>, Fault> {
        Ok(of(&self.objects[&(kind, name)], namespace)?.first())
    }

    /// A shoot's MachineDeployments.
    pub async fn machine_deployments(&self, namespace: &str) -> Result<&[Object], Fault> {
        of(
            self.machine_deployments.get_or_init(|| objects(&self.api, ObjectKind::MachineDeployment.into())).await,
            namespace,
        )
    }

    /// A shoot's Machines. They are many, and are listed only once some shoot needs them.
    pub async fn machines(&self, namespace: &str) -> Result<&[Object], Fault> {
        let all = || objects(&self.api, Collection::new(ObjectKind::MachineDeployment.api_version(), "Machine"));
        of(self.machines.get_or_init(all).await, namespace)
    }

    /// A shoot's kubeconfig. A later name is tried only if the Secret of an earlier one is known not to exist.
    pub async fn kubeconfig(&self, namespace: &str) -> Result<SecretString, Fault> {
        for (name, listed) in self.secret_names.iter().zip(&self.secrets) {
            let all = || async {
                let secrets = self.api.list(&Collection::new("v1", "Secret").named(name)).await?;
                Ok(by_namespace(secrets, |secret: &Secret| &secret.metadata))
            };
            if let Some(secret) = of(listed.get_or_init(all).await, namespace)?.first() {
                let bytes = secret.data.kubeconfig.as_ref().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
                let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(SecretString::from);
                return text.ok_or_else(|| Fault::new(format!("the Secret {namespace}/{name} holds no kubeconfig")));
            }
        }
        Err(Fault::new(format!("{namespace} has no Secret {}", self.secret_names.join(" or "))))
    }
}

async fn objects(api: &Api<'_>, collection: Collection) -> Listed<Object> {
    Ok(by_namespace(api.list(&collection).await?, |object: &Object| &object.metadata))
}

fn by_namespace<T>(items: Vec<T>, metadata: fn(&T) -> &Metadata) -> BTreeMap<String, Vec<T>> {
    let mut grouped = BTreeMap::<String, Vec<T>>::new();
    for item in items {
        grouped.entry(metadata(&item).namespace.clone()).or_default().push(item);
    }
    grouped
}

fn of<'l, T>(listed: &'l Listed<T>, namespace: &str) -> Result<&'l [T], Fault> {
    Ok(listed.as_ref().map_err(Fault::clone)?.get(namespace).map_or(&[], Vec::as_slice))
}
