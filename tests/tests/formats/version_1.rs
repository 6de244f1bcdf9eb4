//! Every build must open `fixtures/v1` whole. Those files never change: a new format gets a folder of its own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use fleetward_sandbox::{PROJECT, ZONE};
use fleetward_shared::events::Event;
use fleetward_shared::function::Invocation;
use fleetward_shared::health::{heartbeat, stored::Stored};
use fleetward_shared::model::{Kind, Record, ResourceId, Scope};
use fleetward_shared::queue::{Lane, Message, Queue};
use fleetward_shared::records::{self, Identity, Transit};
use fleetward_shared::state_file::StateFile;
use fleetward_shared::store::dynamodb::DynamoDbStore;
use fleetward_shared::store::{Expect, Item, Store, Versioned, Write};
use fleetward_tests::aws;
use fleetward_tests::cli::{Cli, repository};
use fleetward_tests::world::World;
use fleetward_webhook::{Settings, SigningKey};
use http_body_util::BodyExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use strum::IntoEnumIterator;
use tower::ServiceExt;

const FAMILIES: &str = "AzureResourceGroup ClusterHealth GardenerGarden GardenerSeed GceHealthCheck ImportRule Notifier \
    OceanCluster RolloutPolicy claims deleted digests events heard heartbeat holds outbox scopes shoots store sweep verdicts";

/// Every field of a record and of its status in version 1, by the object that holds it.
const FIELDS: [(&str, &str); 8] = [
    ("", "id labels generation change created origin spec released rollout held inbox status lease"),
    (
        "/status",
        "generation state message id outputs conditions applied ownTags intent settlingUntil due lane failures writes \
         parked changed deleting orphaning refusal roll rollout",
    ),
    ("/status/intent", "step token at operation"),
    ("/status/roll", "owed waiting running last good due failures accepted refusal"),
    ("/status/roll/running", "request at id progress stopping"),
    ("/status/roll/last", "request id result message at"),
    ("/status/roll/last/request", "reason launchSpecIds force token"),
    ("/status/rollout", "halt resuming resumed reverting retrying soaked soakSeen waitingUntil"),
];

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository("tests/fixtures/v1").join(name)).unwrap()
}

fn copy_of(state_file: &str) -> (tempfile::TempDir, std::path::PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    std::fs::write(&path, fixture(state_file)).unwrap();
    (folder, path)
}

/// Read without writing, which would drop the events that have expired by now.
async fn items_of(state_file: &str) -> Vec<Versioned<Item>> {
    let (_folder, path) = copy_of(state_file);
    let mut items = StateFile::open_read_only(&path).unwrap().scan().await.unwrap();
    items.sort_by(|a, b| a.value.key.cmp(&b.value.key));
    items
}

fn family(item: &Item) -> &str {
    item.key.partition.split('#').next().unwrap()
}

/// Whether `now` has all that `stored` has. A later build may add fields.
fn keeps(now: &Value, stored: &Value) -> bool {
    match (now, stored) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, it)| now.get(name).is_some_and(|now| keeps(now, it))),
        (Value::Array(now), Value::Array(stored)) => {
            now.len() == stored.len() && now.iter().zip(stored).all(|(now, stored)| keeps(now, stored))
        }
        _ => now == stored,
    }
}

#[tokio::test]
async fn every_item_of_the_state_file_is_read_with_no_field_lost() {
    fn reread<T: DeserializeOwned + Serialize>(item: &Item) -> Value {
        json!(item.decode::<T>().unwrap())
    }
    let (items, mut stored_records) = ([items_of("state.db").await, items_of("retired.db").await].concat(), Vec::new());
    for Versioned { value: item, .. } in &items {
        let stored = reread::<Value>(item);
        let now = match family(item) {
            "claims" => reread::<ResourceId>(item),
            "deleted" | "holds" | "sweep" => reread::<Timestamp>(item),
            "events" | "outbox" => reread::<Event>(item),
            "scopes" => reread::<Scope>(item),
            "shoots" | "verdicts" => reread::<Stored>(item),
            "store" if item.key == Identity::key() => reread::<Identity>(item),
            "store" => reread::<Transit>(item),
            // Their types are private, so the next test has their owners read them.
            "digests" | "heard" | "heartbeat" => continue,
            _ => {
                assert_eq!(records::key(&item.decode::<Record>().unwrap().id), item.key);
                stored_records.push(stored.clone());
                reread::<Record>(item)
            }
        };
        assert!(keeps(&now, &stored), "{stored} became {now}");
    }
    let families: BTreeSet<_> = items.iter().map(|item| family(&item.value)).collect();
    assert_eq!(families, FAMILIES.split_whitespace().collect());
    for (object, fields) in FIELDS {
        for path in fields.split_whitespace().map(|field| format!("{object}/{field}")) {
            assert!(stored_records.iter().any(|record| record.pointer(&path).is_some()), "no record has {path}");
        }
    }
}

#[tokio::test]
async fn heartbeats_digests_and_heard_events_still_count() {
    let world = World::default();
    world.crash();
    for item in items_of("state.db").await {
        world.store.write(vec![Write::Put(item.value, Expect::Absent)]).await.unwrap();
    }
    let checked = records::list(&world.context, &[Kind::ClusterHealth]).await.unwrap();
    let checked: Vec<_> = checked.iter().map(|record| &record.value).collect();
    assert!(heartbeat::last(&world.context, &checked).await.unwrap().iter().all(Option::is_some));

    let digest = world.store.list("digests", "").await.unwrap().remove(0);
    fleetward_sweep::notify::drain(&Invocation::begin(world.context.clone())).await.unwrap();
    assert!(!world.store.list("digests", "").await.unwrap().contains(&digest), "no attempt was made to send it");

    let (key, sent) = ("whsec_a2V5", world.sandbox.now().as_second());
    let body = json!({"project": PROJECT, "location": ZONE, "clusterName": "hooked"}).to_string();
    let signature = standardwebhooks::Webhook::new(key).unwrap().sign("event-1", sent, body.as_bytes()).unwrap();
    let request =
        http::Request::post("/hooks/import").header("webhook-id", "event-1").header("webhook-timestamp", sent);
    let request = request.header("webhook-signature", signature).body(Body::from(body)).unwrap();
    let settings = Settings { key: Some(SigningKey::Given(key.into())), push: None };
    let reply = fleetward_webhook::router(world.context.clone(), settings).oneshot(request).await.unwrap();
    let reply: Value = serde_json::from_slice(&reply.collect().await.unwrap().to_bytes()).unwrap();
    assert_eq!(reply["outcome"], "duplicate");
}

#[tokio::test]
async fn the_messages_in_the_state_file_are_delivered() {
    let (_folder, path) = copy_of("state.db");
    let (file, mut sorts) = (StateFile::open(&path).unwrap(), BTreeSet::new());
    for lane in Lane::iter() {
        for delivery in file.receive(lane, Duration::ZERO, Duration::from_secs(60)).await.unwrap() {
            let work = json!(Message::decode(&delivery.body).unwrap().work);
            assert!(keeps(&work, &serde_json::from_str::<Value>(&delivery.body).unwrap()["work"]));
            sorts.extend(work.as_object().unwrap().keys().cloned());
        }
    }
    assert_eq!(Vec::from_iter(sorts), ["round", "scan", "turn"]);
}

#[tokio::test]
async fn get_shows_every_resource_of_the_state_file() {
    let cli = Cli::start().await;
    cli.write("fleetward.db", fixture("state.db"));
    let stored = items_of("state.db").await.iter().filter_map(|item| records::id_at(&item.value.key)).count();
    assert_eq!(cli.run("get -o json").await.success().json()["items"].as_array().unwrap().len(), stored);
    cli.run("describe OceanCluster/halted").await.success().prints("failed");
}

#[tokio::test]
async fn a_retired_state_file_still_says_where_its_fleet_went() {
    let cli = Cli::start().await;
    cli.write("fleetward.db", fixture("retired.db"));
    cli.run("state move --to other.db --yes").await.exits(1).says("/srv/fleetward/fleet.db");
}

#[tokio::test]
async fn dynamodb_items_are_read_and_written_as_in_version_1() {
    let table: Value = serde_json::from_slice(&fixture("dynamodb.json")).unwrap();
    let (scanned, put) = (table.to_string(), Arc::new(Mutex::new(Vec::new())));
    let noted = put.clone();
    let answer = async move |request: Bytes| match serde_json::from_slice::<Value>(&request).unwrap().get("Item") {
        Some(item) => {
            noted.lock().push(item.clone());
            "{}".to_owned()
        }
        None => scanned,
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    let store = DynamoDbStore::with_config("fixture", &aws::config(&url, "test", "test").await);

    let items = items_of("state.db").await;
    assert_eq!(store.scan().await.unwrap(), items);
    for (item, expected) in items.into_iter().zip(table["Items"].as_array().unwrap()) {
        store.write(vec![Write::Put(item.value, Expect::Anything)]).await.unwrap();
        let mut written = put.lock().pop().unwrap();
        written["ver"] = expected["ver"].clone();
        assert_eq!(&written, expected);
    }
}
