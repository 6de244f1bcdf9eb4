//! One Terraform module for a set of resources: providers, resources, imports and outputs.

use std::collections::BTreeSet;

use anyhow::Result;
use fleetward_shared::kinds::Object;
use fleetward_shared::model::{Kind, Manifest, Name, ResourceId, Scope, Spec};
use hcl::{Block, Body, Expression};
use serde_json::json;

use super::arguments::arguments;
use super::syntax::{formatted, literal, reference, text};
use super::{TYPES, distinct};

/// A resource to render.
pub struct Subject {
    /// Its kind and name.
    pub id: ResourceId,
    /// What it is to be.
    pub spec: Spec,
    /// The cloud's id for the object, if there is one already.
    pub cloud_id: Option<String>,
    /// The state whose marker the object carries.
    pub owner: Option<String>,
    /// The object, if it could be read.
    pub object: Option<Object>,
}

impl From<Manifest> for Subject {
    fn from(Manifest { id, spec, .. }: Manifest) -> Self {
        Self { id, spec, cloud_id: None, owner: None, object: None }
    }
}

/// A rendered module.
pub struct Configuration {
    /// Its one file.
    pub hcl: String,
    /// How many resources it manages.
    pub managed: usize,
    /// What it does not manage, and why.
    pub left_out: Vec<(ResourceId, &'static str)>,
}

/// A provider, and the subscription or account that it must be configured for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Provider {
    Azure(String),
    Google,
    /// Empty where the environment says.
    Spot(String),
}

impl Provider {
    fn of(scope: Scope) -> Self {
        match scope {
            Scope::Azure { subscription } => Self::Azure(subscription),
            Scope::Gce { .. } => Self::Google,
            Scope::Spot { account } => Self::Spot(account),
        }
    }

    /// Its name, its source, and the versions that it needs.
    fn requirement(&self) -> [&'static str; 3] {
        match self {
            Self::Azure(_) => ["azurerm", "hashicorp/azurerm", ">= 4.0.0"],
            Self::Google => ["google", "hashicorp/google", ">= 5.11.0"],
            Self::Spot(_) => ["spotinst", "spotinst/spotinst", ">= 1.240.0"],
        }
    }

    fn name(&self) -> &'static str {
        self.requirement()[0]
    }

    /// Where `all` has several of its name, none is the default, so that nothing lands in the wrong one unnoticed.
    fn alias(&self, all: &BTreeSet<Self>) -> Option<String> {
        let alias = match self {
            Self::Azure(subscription) => format!("subscription-{subscription}"),
            Self::Spot(account) if !account.is_empty() => account.clone(),
            _ => return None,
        };
        all.iter().any(|other| other != self && other.name() == self.name()).then_some(alias)
    }

    fn block(&self, all: &BTreeSet<Self>) -> Option<Block> {
        let alias = self.alias(all).map(|alias| ("alias", text(&alias)));
        let block = Block::builder("provider").add_label(self.name()).add_attributes(alias);
        match self {
            Self::Azure(id) => {
                Some(block.add_attribute(("subscription_id", text(id))).add_block(Block::new("features")))
            }
            Self::Spot(account) if !account.is_empty() => Some(block.add_attribute(("account", text(account)))),
            _ => None,
        }
        .map(hcl::BlockBuilder::build)
    }
}

/// Renders `subjects`, by kind and name.
pub fn render(mut subjects: Vec<Subject>) -> Result<Configuration> {
    subjects.sort_by(|a, b| a.id.cmp(&b.id));
    let providers: BTreeSet<_> = subjects.iter().filter_map(|subject| provider_of(subject).ok()).collect();
    let (mut blocks, mut outputs, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for of_kind in subjects.chunk_by(|a, b| a.id.kind == b.id.kind) {
        let labels = distinct(&of_kind.iter().map(|subject| label(&subject.id.name)).collect::<Vec<_>>());
        let r#type = TYPES.iter().find(|(kind, _)| *kind == of_kind[0].id.kind).map_or("", |(_, r#type)| r#type);
        for (subject, label) in of_kind.iter().zip(labels) {
            // As in kops, a group is referred to by its name.
            let (prefix, attribute) = match subject.id.kind {
                Kind::GceHealthCheck => ("health_check", "id"),
                Kind::AzureResourceGroup => ("resource_group", "name"),
                _ => ("ocean_cluster", "id"),
            };
            let address = match provider_of(subject) {
                Ok(provider) => {
                    let alias =
                        provider.alias(&providers).map(|alias| ("provider", reference(provider.name(), &[&alias])));
                    blocks.push(resource(subject, r#type, &label, alias.clone()));
                    blocks.extend(subject.cloud_id.as_ref().and(import_id(subject)).map(|id| {
                        let import = Block::builder("import").add_attributes(alias);
                        import.add_attributes([("to", reference(r#type, &[&label])), ("id", text(&id))]).build()
                    }));
                    Some(reference(r#type, &[&label, attribute]))
                }
                Err(why) => {
                    left_out.push((subject.id.clone(), why));
                    literal_address(subject).map(|address| text(&address))
                }
            };
            let output = Block::builder("output").add_label(format!("{prefix}_{label}"));
            outputs.extend(address.map(|address| output.add_attribute(("value", address)).build()));
        }
    }
    let configured = providers.iter().filter_map(|provider| provider.block(&providers));
    let body: Body = [requirements(&providers)].into_iter().chain(configured).chain(blocks).chain(outputs).collect();
    Ok(Configuration { hcl: formatted(&body)?, managed: subjects.len() - left_out.len(), left_out })
}

/// The provider that is to manage `subject`, or why none may.
fn provider_of(subject: &Subject) -> Result<Provider, &'static str> {
    match subject.spec.cloud() {
        None => Err("Terraform has no resource of this kind"),
        Some(spec) if spec.is_shared() => Err("it is shared, so it is someone else's to manage"),
        Some(spec) if !spec.controls().lifecycle.writes() => Err("its lifecycle never writes"),
        Some(spec) => Ok(Provider::of(spec.address().scope)),
    }
}

/// A name as a label, by kops' rule.
fn label(name: &Name) -> String {
    let prefix = if name.starts_with(|first: char| first.is_ascii_digit()) { "prefix_" } else { "" };
    format!("{prefix}{}", name.replace('.', "-"))
}

fn requirements(providers: &BTreeSet<Provider>) -> Block {
    let required: BTreeSet<_> = providers.iter().map(Provider::requirement).collect();
    let required = required
        .into_iter()
        .map(|[name, source, version]| (name, literal(&json!({"source": source, "version": version}))));
    Block::builder("terraform")
        .add_attribute(("required_version", text(">= 1.5")))
        .add_block(Block::builder("required_providers").add_attributes(required).build())
        .build()
}

fn resource(subject: &Subject, r#type: &str, label: &str, provider: Option<(&str, Expression)>) -> Block {
    let (arguments, ignored) = arguments(subject);
    let protected = subject.spec.cloud().is_some_and(|spec| spec.controls().protected);
    let ignored: Vec<_> = ignored.into_iter().map(|name| reference(name, &[])).collect();
    let lifecycle = Block::builder("lifecycle")
        .add_attributes(protected.then_some(("prevent_destroy", true)))
        .add_attributes((!ignored.is_empty()).then_some(("ignore_changes", ignored)))
        .build();
    let resource = Block::builder("resource").add_labels([r#type, label]).add_attributes(provider);
    resource.add_structures(arguments).add_blocks((!lifecycle.body.0.is_empty()).then_some(lifecycle)).build()
}

/// The object's id as its provider spells it.
fn import_id(subject: &Subject) -> Option<String> {
    match &subject.spec {
        Spec::GceHealthCheck(spec) => {
            Some(format!("projects/{}/regions/{}/healthChecks/{}", spec.project, spec.region, spec.name))
        }
        Spec::AzureResourceGroup(spec) => {
            Some(format!("/subscriptions/{}/resourceGroups/{}", spec.subscription, spec.name))
        }
        Spec::OceanCluster(spec) => subject.cloud_id.clone().or_else(|| spec.id.clone()),
        _ => None,
    }
}

/// What the output of a managed resource would be, for one that is not.
fn literal_address(subject: &Subject) -> Option<String> {
    match &subject.spec {
        Spec::AzureResourceGroup(spec) => Some(spec.name.clone()),
        _ => import_id(subject),
    }
}
