//! What a later release wrote is left as it is, and the error says to upgrade.

use std::time::Duration;

use fleetward_sandbox::{Cloud, Object, PROJECT};
use fleetward_shared::model::FORMAT;
use fleetward_shared::queue::{Lane, Message, Outgoing};
use fleetward_shared::store::{Expect, Item, Store, Write};
use fleetward_shared::{admission, operate, records};
use fleetward_tests::world::{World, id, manifest};
use serde_json::json;

const ADVICE: &str = "upgrade Fleetward";

#[tokio::test(start_paused = true)]
async fn a_newer_record_is_left_untouched_and_its_neighbours_are_still_repaired() {
    let world = World::default();
    let check = |name| {
        manifest(&format!("GceHealthCheck/{name}"), "project: acme-prod, region: europe-west1, port: 80, timeoutSec: 3")
    };
    world.converge(&(check("newer") + &check("older"))).await;
    let newer = id("GceHealthCheck/newer");
    let keys = [records::key(&newer)];
    let stored = async || world.store.get(&keys).await.unwrap().remove(0).unwrap();
    let item = Item { format: FORMAT + 1, due: Some(world.sandbox.now()), ..stored().await.value };
    world.store.write(vec![Write::Put(item, Expect::Anything)]).await.unwrap();
    let before = stored().await;
    for name in ["newer", "older"] {
        world.sandbox.patch(&Object::health_check(PROJECT, "europe-west1", name), json!({"timeoutSec": 1})).unwrap();
    }

    let manifests = fleetward::manifests::read_text("fleet.yaml", &check("newer")).unwrap().manifests;
    let errors = [
        admission::review(&world.context, manifests).await.err(),
        operate::delete(&world.context, &newer, false).await.err(),
        operate::retry(&world.context, &newer).await.err(),
    ];
    for error in errors.map(|error| error.unwrap().to_string()) {
        assert!(error.contains("/newer has format") && error.ends_with(ADVICE), "{error}");
    }
    world.pass(900).await;
    assert_eq!(stored().await, before);
    let timeouts: Vec<_> = world.sandbox.list(Cloud::Gce).iter().map(|check| check["timeoutSec"].clone()).collect();
    assert_eq!(timeouts, [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_newer_message_ends_unchanged_among_the_dead_letters() {
    let world = World::default();
    let body = json!({"format": FORMAT + 1, "errand": "unheard of"}).to_string();
    assert!(Message::decode(&body).unwrap_err().to_string().ends_with(ADVICE));
    let queue = &world.context.queue;
    queue.send(Lane::Update, vec![Outgoing { body: body.clone(), delay: Duration::ZERO }]).await.unwrap();
    world.pass(3600).await;
    assert_eq!(queue.dead_letters(Lane::Update).await.unwrap(), [body]);
}
