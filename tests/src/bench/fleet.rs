//! The fleets that are measured, as manifests.

use std::ops::Range;
use std::time::Duration;

use fleetward_sandbox::{Object, PROJECT, Sandbox, ZONE};

use crate::cli::Cli;
use crate::world::manifest;

/// The round trip of every call to a cloud.
pub const LATENCY: Duration = Duration::from_millis(50);

/// The region of a fleet that has only one.
pub const REGION: &str = "europe-west1";

/// The binary, and a sandbox whose calls take [`LATENCY`].
pub async fn cli() -> Cli {
    let cli = Cli::start().await;
    slow(&cli.sandbox);
    cli
}

/// Makes every call take [`LATENCY`], and keeps no log of them.
pub fn slow(sandbox: &Sandbox) {
    sandbox.configure(|settings| (settings.latency, settings.log_calls) = (LATENCY, false));
}

/// Health checks in one region.
pub fn checks(numbers: Range<usize>, project: &str, region: &str) -> String {
    let spec = format!("project: {project}, region: {region}, port: 443, checkIntervalSec: 10");
    numbers.map(|n| manifest(&format!("GceHealthCheck/check-{n}"), &spec)).collect()
}

/// Resource groups in the subscription with this number, from 1.
pub fn groups(numbers: Range<usize>, subscription: usize) -> String {
    let spec = format!(
        "subscription: 00000000-0000-0000-0000-{subscription:012}, location: westeurope, tags: {{team: platform}}"
    );
    numbers.map(|n| manifest(&format!("AzureResourceGroup/group-{n}"), &spec)).collect()
}

/// Ocean clusters, whose GKE clusters are added to `sandbox`.
pub fn oceans(sandbox: &Sandbox, count: usize) -> String {
    let spec = |name| format!("clusterName: {name}, location: {ZONE}, minSize: 1, maxSize: 20");
    clusters(sandbox, count).map(|name| manifest(&format!("OceanCluster/{name}"), &spec(name))).collect()
}

/// `ClusterHealth` for GKE clusters by name, which are added to `sandbox`.
pub fn watched(sandbox: &Sandbox, count: usize) -> String {
    let spec = |name| format!("gke: {{project: {PROJECT}, location: {ZONE}, name: {name}}}");
    clusters(sandbox, count).map(|name| manifest(&format!("ClusterHealth/{name}"), &spec(name))).collect()
}

fn clusters(sandbox: &Sandbox, count: usize) -> impl Iterator<Item = String> {
    let names = (0..count).map(|n| format!("cluster-{n}"));
    names.inspect(|name| sandbox.add_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, name)))
}

/// Health checks, 100 to a region and four regions to a project, and groups, 200 to a subscription.
pub fn spread(check_count: usize, group_count: usize) -> String {
    const REGIONS: [&str; 4] = [REGION, "europe-west4", "us-central1", "asia-east1"];
    let check = |n| checks(n..n + 1, &format!("project-{}", n / 400), REGIONS[n / 100 % 4]);
    (0..check_count).map(check).chain((0..group_count).map(|n| groups(n..n + 1, 1 + n / 200))).collect()
}

/// Of each 100 resources, 82 are health checks, 16 groups, one an Ocean cluster and one a `ClusterHealth`.
pub fn mixed(sandbox: &Sandbox, size: usize) -> String {
    let share = size / 100;
    spread(size - 18 * share, 16 * share) + &oceans(sandbox, share) + &watched(sandbox, share)
}

/// A rule that imports every cluster whose name begins with `new-`.
pub fn rule() -> String {
    manifest(
        "ImportRule/new",
        &format!("match: {{project: {PROJECT}, clusterName: 'new-*'}}, template: {{maxSize: 9}}"),
    )
}
