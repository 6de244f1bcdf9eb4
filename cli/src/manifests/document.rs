//! One manifest: its envelope of `apiVersion`, `kind` and `metadata`, and the way from a tree to a typed spec.

use std::path::Path;

use fleetward_shared::model::{Kind, Labels, Manifest, Problem, ResourceId, Spec};
use fleetward_shared::secrets::SecretRef;
use serde_json::Value;

use super::conform::{Field, conform, unknown_field};
use super::fault::Fault;
use super::limits::{MAX_LABELS, MAX_RESOURCE_BYTES};
use super::shape::Shape;
use super::suggest::advice;
use super::tree::{self, Content, Entry, Node, Span};

/// The `apiVersion` of every manifest.
pub const API_VERSION: &str = "fleetward/v1";

/// `status` is passed over, so that what `get` prints can be applied.
const ENVELOPE: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
const METADATA: [&str; 2] = ["name", "labels"];
const MAX_LABEL_BYTES: usize = 253;

/// What could be made of a document.
#[derive(Default)]
pub(super) struct Read {
    /// What it declares, and where it says so.
    pub id: Option<(ResourceId, Span)>,
    /// The manifest, unless its spec has faults.
    pub manifest: Option<Manifest>,
}

/// A kind as typed: in any letter case, singular or plural, with or without separators.
pub fn parse_kind(text: &str) -> Result<Kind, String> {
    let word = text.replace(['-', '_'], "").to_lowercase();
    let singulars = [
        Some(word.clone()),
        word.strip_suffix('s').map(str::to_owned),
        word.strip_suffix("ies").map(|stem| format!("{stem}y")),
    ];
    singulars.into_iter().flatten().find_map(|word| word.parse().ok()).ok_or_else(|| {
        let kinds: Vec<&str> = Kind::ALL.iter().map(Into::into).collect();
        format!("`{text}` is not a kind; {}", advice(text, &kinds, "kinds"))
    })
}

pub(super) fn read(root: &Node<'_>, folder: &Path, faults: &mut Vec<Fault>) -> Read {
    if let Err(fault) = ours(root) {
        faults.push(fault);
        return Read::default();
    }
    let id = identify(root, faults);
    let kind = root.entry("kind").and_then(|kind| parse_kind(kind.value.text()?).ok());
    let shape = kind.map(Shape::of);
    check_keys(root, shape, faults);
    let labels = labels(root, faults);

    let before = faults.len();
    let empty = Node { span: root.span, content: Content::Null };
    let field = root.entry("spec").map_or(Field { name: "spec", span: root.span, node: &empty }, Field::from);
    let value = shape.map(|shape| conform(field, shape, faults)).filter(|_| faults.len() == before);
    let manifest = id.as_ref().zip(value).and_then(|((id, _), value)| {
        let spec = typed(root, id, value, &labels, folder).map_err(|found| faults.extend(found)).ok()?;
        Some(Manifest { id: id.clone(), labels, spec })
    });
    Read { id, manifest }
}

/// Refuses a document that is not meant for Fleetward at all. Its lines are not quoted: it may be a kubeconfig.
fn ours(root: &Node<'_>) -> Result<(), Fault> {
    let text = |key| root.entry(key).and_then(|entry| entry.value.text());
    let kind = text("kind");
    let Some(version) = root.entry("apiVersion") else {
        return match kind {
            Some(_) => Ok(()),
            None => Err(Fault::new(root.span, "this is not a manifest").unquoted().help(format!(
                "a manifest is a mapping of `apiVersion: {API_VERSION}`, `kind`, `metadata` and `spec`"
            ))),
        };
    };
    match (version.value.text(), kind) {
        (Some(found), Some(kind)) if !found.to_lowercase().starts_with("fleetw") && parse_kind(kind).is_err() => {
            let what = if kind == "Config" { "a kubeconfig".to_owned() } else { format!("a Kubernetes {kind}") };
            let fault = Fault::new(version.span(), format!("this is {what} ({found}), not a Fleetward manifest"));
            Err(fault.unquoted().help("move it out of the files and folders that -f names"))
        }
        _ => Ok(()),
    }
}

/// The kind and name of a document, and where its name stands.
pub(super) fn identify(root: &Node<'_>, faults: &mut Vec<Fault>) -> Option<(ResourceId, Span)> {
    let version = |text: &str| match text {
        API_VERSION => Ok(()),
        _ => Err(format!("`{text}` is not a known apiVersion; write `{API_VERSION}`")),
    };
    required(root.entry("apiVersion"), "apiVersion", root.span, version, faults);
    let kind = required(root.entry("kind"), "kind", root.span, parse_kind, faults);
    let metadata = root.entry("metadata");
    let entry = metadata.and_then(|metadata| metadata.value.entry("name"));
    let name = required(entry, "metadata.name", metadata.map_or(root.span, Entry::span), str::parse, faults);
    Some((ResourceId { kind: kind?, name: name? }, entry?.span()))
}

fn required<T>(
    entry: Option<&Entry<'_>>,
    name: &str,
    parent: Span,
    parse: impl Fn(&str) -> Result<T, String>,
    faults: &mut Vec<Fault>,
) -> Option<T> {
    let parsed = match entry.map(|entry| entry.value.text()) {
        Some(Some(text)) => parse(text),
        Some(None) => Err(format!("`{name}` must be text")),
        None => Err(format!("field is required: {name}")),
    };
    parsed.map_err(|message| faults.push(Fault::new(entry.map_or(parent, Entry::span), message))).ok()
}

fn check_keys(root: &Node<'_>, spec: Option<&Shape>, faults: &mut Vec<Fault>) {
    let in_spec = |key: &str| spec.and_then(|spec| spec.map.as_ref()).is_some_and(|map| map.fields.contains_key(key));
    // Keys that begin `x-` give anchors somewhere to stand, as in Compose files.
    for entry in root.entries().iter().filter(|entry| !ENVELOPE.contains(&&*entry.key) && !entry.key.starts_with("x-"))
    {
        let home = METADATA.contains(&&*entry.key).then_some("metadata").or(in_spec(&entry.key).then_some("spec"));
        faults.push(unknown_field(entry, "the manifest", &ENVELOPE[..4], home));
    }
    let metadata = root.entry("metadata").map_or(&[][..], |metadata| metadata.value.entries());
    for entry in metadata.iter().filter(|entry| !METADATA.contains(&&*entry.key)) {
        let fault = unknown_field(entry, "metadata", &METADATA, None);
        faults.push(if entry.key == "namespace" {
            fault.help("Fleetward has no namespaces; use a label")
        } else {
            fault
        });
    }
}

fn labels(root: &Node<'_>, faults: &mut Vec<Fault>) -> Labels {
    let Some(block) = root.entry("metadata").and_then(|metadata| metadata.value.entry("labels")) else {
        return Labels::new();
    };
    if !matches!(block.value.content, Content::Map(_) | Content::Null) {
        faults.push(Fault::new(block.span(), "`labels` must be a mapping, as in {env: prod}"));
    } else if block.value.entries().len() > MAX_LABELS {
        faults.push(Fault::new(block.span(), format!("this is above the limit of {MAX_LABELS} labels")));
    }
    let mut labels = Labels::new();
    for entry @ Entry { key, key_span, value } in block.value.entries() {
        let is_plain = |c: char| c.is_alphanumeric() || "-_./:".contains(c);
        if key.is_empty() || key.len() > MAX_LABEL_BYTES || !key.chars().all(is_plain) {
            let rule = format!("use 1 to {MAX_LABEL_BYTES} letters, digits and -_./:");
            faults.push(Fault::new(*key_span, format!("{key:?} is not a label key")).help(rule));
        }
        match value.text().filter(|text| text.len() <= MAX_LABEL_BYTES) {
            Some(text) => drop(labels.insert(key.to_string(), text.to_owned())),
            None => {
                let message = format!("the label `{key}` must be text of at most {MAX_LABEL_BYTES} bytes");
                faults.push(Fault::new(entry.span(), message));
            }
        }
    }
    labels
}

/// The completed spec that `value`, which has the right shape, stands for.
fn typed(root: &Node<'_>, id: &ResourceId, value: Value, labels: &Labels, folder: &Path) -> Result<Spec, Vec<Fault>> {
    if serde_json::to_vec(&(&value, labels)).is_ok_and(|json| json.len() > MAX_RESOURCE_BYTES) {
        return Err(vec![tree::too_large(root.span)]);
    }
    let mut spec = Spec::from_value(id.kind, value).map_err(|cause| {
        let (message, spec) = (cause.to_string(), root.entry("spec"));
        let span = spec.and_then(|spec| quoted_in(&message, &spec.value)).or(spec.map(Entry::span));
        vec![Fault::new(span.unwrap_or(root.span), format!("{id}: {message}"))]
    })?;
    let mut problems = spec.complete(&id.name);
    for (field, reference) in spec.secrets_mut() {
        if let SecretRef::File(path) = reference {
            match absolute(folder, path) {
                Ok(absolute) => *path = absolute,
                Err(cause) => problems.push(Problem::at(field, format!("its file cannot be found: {cause}"))),
            }
        }
    }
    if problems.is_empty() { Ok(spec) } else { Err(problems.iter().map(|problem| place(root, id, problem)).collect()) }
}

/// `path` from `folder`, spelt the same wherever the command is run, so that it never reads as a change.
fn absolute(folder: &Path, path: &Path) -> std::io::Result<std::path::PathBuf> {
    let base = match path.strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => Path::new(".").join(folder).canonicalize()?.join(path),
    };
    std::path::absolute(base)
}

/// The text below `node` that `message` quotes. A type that parses itself names the value, but not its place.
fn quoted_in(message: &str, node: &Node<'_>) -> Option<Span> {
    match &node.content {
        Content::Text(text) => message.contains(&format!("{text:?}")).then_some(node.span),
        Content::List(items) => items.iter().find_map(|item| quoted_in(message, item)),
        _ => node.entries().iter().find_map(|entry| quoted_in(message, &entry.value)),
    }
}

/// `problem` as a fault at its field, or at the nearest that is written out.
pub(super) fn place(root: &Node<'_>, id: &ResourceId, problem: &Problem) -> Fault {
    let spec = root.entry("spec");
    let name = root.entry("metadata").and_then(|metadata| metadata.value.entry("name"));
    let field = spec.and_then(|spec| descend(&spec.value, &problem.path));
    let fallback = if matches!(problem.path.as_str(), "" | "name") { name } else { spec };
    Fault::new(field.or(fallback.map(Entry::span)).unwrap_or(root.span), format!("{id}: {}", problem.message))
}

fn descend(node: &Node<'_>, path: &str) -> Option<Span> {
    if let Content::List(items) = &node.content {
        let (place, rest) = path.split_once('.').unwrap_or((path, ""));
        let item = items.get(place.parse::<usize>().ok()?)?;
        return descend(item, rest).or(Some(item.span));
    }
    // A key of the user's own may have dots in it.
    node.entry(path).map(Entry::span).or_else(|| {
        let (key, rest) = path.split_once('.')?;
        node.entry(key).map(|entry| descend(&entry.value, rest).unwrap_or(entry.span()))
    })
}
