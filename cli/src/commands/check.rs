//! `fleetward check`.

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use fleetward_shared::health::finding::Trouble;
use fleetward_shared::health::objects::{Object, ObjectKind};
use fleetward_shared::health::rules::{self, Need};
use fleetward_shared::health::shoot::{API_VERSIONS, Shoot};
use fleetward_shared::model::Health;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::manifests;
use crate::output::{self, Format, Table, counted, harmless, health_style, paint};

const KINDS: &str = "Deployment, StatefulSet, DaemonSet, Node, ManagedResource, MachineDeployment and Shoot";

/// Judge the objects in the output of kubectl get, offline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl get nodes,deployments,statefulsets,daemonsets -A -o json | fleetward check -f -
  fleetward check -f shoots.yaml -o json")]
pub struct Args {
    /// YAML or JSON from kubectl get: a file, a folder of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "file", visible_alias = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,

    /// Fail a Deployment or StatefulSet that is scaled to zero, as a check that names it would
    #[arg(long)]
    required: bool,

    /// Exit with 1 unless every object is healthy
    #[arg(long)]
    exit_code: bool,

    /// How to print
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
struct Judged {
    kind: String,
    namespace: String,
    name: String,
    health: Health,
    message: String,
}

pub fn run(args: Args) -> Result<Exit> {
    let need = if args.required { Need::Required } else { Need::Found };
    let (mut items, mut passed_over) = (Vec::new(), 0);
    for (file, text) in manifests::texts(&args.paths)? {
        for object in objects_in(&text).with_context(|| format!("{file} is not the output of kubectl get"))? {
            match judge(&object, need) {
                Some(judged) => items.push(judged),
                None => passed_over += 1,
            }
        }
    }
    if passed_over > 0 {
        output::warn(format_args!("passed over {}; there are rules for {KINDS}", counted(passed_over, "object")));
    }
    if items.is_empty() {
        output::warn("there is no object to judge");
    }
    args.output.print(&json!({"items": items}), || table(&items))?;
    let all_well = !items.is_empty() && items.iter().all(|item| item.health == Health::Healthy);
    Ok(if args.exit_code && !all_well { Exit::Failure } else { Exit::Success })
}

/// The objects of every document, with lists unpacked.
fn objects_in(text: &str) -> Result<Vec<Value>> {
    // JSON is YAML too, but its own parser is many times faster, and takes one object after another.
    let documents: Vec<Value> = match serde_json::Deserializer::from_str(text).into_iter().collect() {
        Ok(documents) => documents,
        Err(_) => {
            // The default budget suits a configuration file, not the dump of a cluster.
            let most = manifests::limits::MAX_INPUT_BYTES / 4;
            let budget = serde_saphyr::budget! { max_events: most, max_nodes: most, max_documents: most };
            let options = serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
            serde_saphyr::from_multiple_with_options(text, options)?
        }
    };
    if documents.is_empty() {
        bail!("it is empty");
    }
    let mut objects = Vec::new();
    for (place, mut document) in documents.into_iter().enumerate() {
        let kind = document["kind"].as_str().with_context(|| format!("document {} has no kind", place + 1))?;
        let Some(of_items) = kind.strip_suffix("List").map(str::to_owned) else {
            objects.push(document);
            continue;
        };
        for mut item in
            serde_json::from_value::<Option<Vec<serde_json::Map<_, _>>>>(document["items"].take())?.unwrap_or_default()
        {
            // The API server's own lists name the kind only once.
            item.entry("kind").or_insert_with(|| json!(of_items));
            item.entry("apiVersion")
                .or_insert_with(|| if of_items.is_empty() { Value::Null } else { document["apiVersion"].clone() });
            objects.push(item.into());
        }
    }
    Ok(objects)
}

/// The word for `object`, if there is a rule for its kind. A dump has no history, so a failure gets no grace.
fn judge(object: &Value, need: Need) -> Option<Judged> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    let (kind, api_version) = (text("/kind"), text("/apiVersion"));
    // Other projects have kinds of the same names.
    let group = |version: &str| version.split_once('/').map(|(group, _)| group.to_owned());
    let is_of = |known: &str| api_version.is_empty() || group(known) == group(&api_version);
    let word = match kind.parse::<ObjectKind>() {
        Ok(kind) if is_of(kind.api_version()) => Object::deserialize(object).map(|object| word_of(kind, &object, need)),
        _ if kind == "Shoot" && API_VERSIONS.into_iter().any(is_of) => Shoot::deserialize(object)
            .map(|shoot| shoot.judge(Timestamp::now()))
            .map(|shoot| (shoot.health, shoot.message)),
        _ => return None,
    };
    let (health, message) = word.unwrap_or_else(|cause| (Health::Unknown, format!("it cannot be read: {cause}")));
    Some(Judged { kind, namespace: text("/metadata/namespace"), name: text("/metadata/name"), health, message })
}

fn word_of(kind: ObjectKind, object: &Object, need: Need) -> (Health, String) {
    match rules::judge(kind, object, need, 0).into_iter().next() {
        Some(finding) if finding.trouble == Trouble::Failing => (Health::Unhealthy, finding.message),
        Some(_) => (Health::Healthy, "rolling out within its budget".into()),
        None if rules::is_parked(kind, object) => (Health::Healthy, "parked at 0 replicas".into()),
        None => (Health::Healthy, String::new()),
    }
}

fn table(items: &[Judged]) -> String {
    let mut worst_first: Vec<_> = items.iter().collect();
    worst_first.sort_by_key(|item| Reverse(item.health));
    let mut table = Table::new(["KIND", "NAMESPACE", "NAME", "HEALTH", "MESSAGE"]);
    for item in worst_first {
        let [kind, namespace, name, message] =
            [&item.kind, &item.namespace, &item.name, &item.message].map(|text| harmless(text).into_owned());
        table.row([kind, namespace, name, paint(health_style(item.health), item.health), message]);
    }
    table.to_string()
}
