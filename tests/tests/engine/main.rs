//! The engine and the three cloud kinds, on a virtual clock against the sandbox.

#![allow(clippy::unwrap_used, reason = "all of this is tests")]

mod azure;
mod gce;
mod ocean;
mod on_a_real_cluster;
mod ownership;
mod properties;
mod rollouts;
mod rolls;
mod turns;

use fleetward_sandbox::{Call, Object, PROJECT, SUBSCRIPTION, ZONE};
use fleetward_shared::model::Phase;
use fleetward_shared::progress::Standing;
use fleetward_tests::world::{World, manifest};
use serde_json::Value;

const CHECK: &str = "GceHealthCheck/api";
const GROUP: &str = "AzureResourceGroup/prod";
const WEB: &str = "OceanCluster/web";

const ROLLING: &str = "updatePolicy: {shouldRoll: true, conditionedRoll: true, rollConfig: {batchSizePercentage: 20}}";

fn check(rest: &str) -> String {
    named_check("api", rest)
}

fn named_check(name: &str, rest: &str) -> String {
    manifest(&format!("GceHealthCheck/{name}"), &format!("project: {PROJECT}, region: europe-west1, {rest}"))
}

fn the_check() -> Object {
    Object::health_check(PROJECT, "europe-west1", "api")
}

fn group(rest: &str) -> String {
    manifest(GROUP, &format!("subscription: {SUBSCRIPTION}, location: westeurope, {rest}"))
}

fn the_group() -> Object {
    Object::resource_group(SUBSCRIPTION, "prod")
}

fn web(rest: &str) -> String {
    manifest(WEB, &format!("clusterName: web, location: {ZONE}, {rest}"))
}

fn the_cluster() -> Object {
    Object::ocean_cluster("web")
}

fn gke(name: &str) -> Object {
    Object::gke_cluster(PROJECT, ZONE, name)
}

/// The writes that reached a cloud since the calls were last reset.
fn writes(world: &World) -> Vec<Call> {
    world.sandbox.calls().into_iter().filter(|call| call.write).collect()
}

/// A fault that answers with exactly `body`.
fn answer(status: u16, body: &Value) -> fleetward_sandbox::Fault {
    fleetward_sandbox::Fault::new(fleetward_sandbox::Failure::Body { status, body: body.to_string() })
}

fn cloud(world: &World, object: &Object) -> Value {
    world.sandbox.get(object).unwrap()
}

#[track_caller]
fn assert_stands(standing: &Standing, phase: Phase, words: &[&str]) {
    assert_eq!(standing.phase, Some(phase), "{standing:#?}");
    for word in words {
        assert!(standing.message.contains(word), "{word:?} is not in {standing:#?}");
    }
}

/// Asserts that `yaml` plans empty, and that applying it and sweeping write nothing anywhere.
async fn assert_at_rest(world: &World, yaml: &str) {
    assert_eq!(world.plan(yaml).await.changes, []);
    world.sandbox.reset_calls();
    let stored = world.store.writes();
    world.converge(yaml).await;
    assert_eq!(world.sweep().await, []);
    assert_eq!((writes(world).len(), world.store.writes()), (0, stored));
}
