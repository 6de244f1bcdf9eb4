//! Health at scale: what one round costs when nothing has changed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fleetward_sandbox::{Object, PROJECT, ZONE};
use fleetward_shared::health::verdicts;
use fleetward_shared::model::Kind;
use fleetward_shared::records;
use serde_json::json;

use super::timing::peak_mib;
use crate::health::{Cluster, Rig, Usage, garden_shoot, install_gardener, node, seed_shoot};

/// How many unchanged rounds are measured.
const ROUNDS: usize = 3;

/// The resources whose requests are Fleetward's; the API server reads others by itself.
const READ: &str = "controlplanes workers clusters deployments statefulsets daemonsets managedresources \
                    machinedeployments machines secrets nodes shoots seeds";

/// One unchanged round, after a first that found everything healthy.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Round {
    /// How long the first round took, which opened every connection and stored every verdict.
    pub first: Duration,
    /// The median time of an unchanged one.
    pub time: Duration,
    /// The most memory that this whole process held during any round, in MiB.
    pub peak_mib: u64,
    /// Its use of the store.
    pub store: Usage,
    /// The bytes of the largest item that any round stored.
    pub largest_item: usize,
    /// Its read requests by resource, as a real API server counted them.
    pub reads: BTreeMap<String, usize>,
    /// Its patches, counted likewise.
    pub patches: usize,
    /// Its calls to the sandbox.
    pub sandbox_calls: u64,
}

/// A seed with `azure-2020` and write-back. Every shoot has a connection of its own, to the seed's API server.
pub async fn seed(shoots: usize) -> Result<Round> {
    let (rig, cluster) = (Rig::start().await?, Cluster::start(&["seed", "seed-write-back", "cluster"]).await?);
    install_gardener(&cluster, &["extensions", "resources", "machine"]).await?;
    let objects = (0..shoots).flat_map(|n| seed_shoot(&format!("shoot--project--number-{n}"), &cluster.kubeconfig()));
    cluster.put_all(objects.chain([node("node", true)])).await?;
    let spec =
        json!({"kubeconfig": rig.kubeconfig(&cluster.kubeconfig())?, "profile": "azure-2020", "writeBack": true});
    rig.declare([("GardenerSeed/seed".into(), spec)]).await?;
    measure(rig, Some(&cluster)).await
}

/// A garden, without write-back.
pub async fn garden(shoots: usize) -> Result<Round> {
    let (rig, cluster) = (Rig::start().await?, Cluster::start(&["garden"]).await?);
    install_gardener(&cluster, &["core"]).await?;
    cluster.put_all((0..shoots).map(|n| garden_shoot(&format!("default/number-{n}"), true))).await?;
    rig.declare([("GardenerGarden/garden".into(), json!({"kubeconfig": rig.kubeconfig(&cluster.kubeconfig())?}))])
        .await?;
    measure(rig, Some(&cluster)).await
}

/// One cluster with the default checks.
pub async fn cluster(nodes: usize) -> Result<Round> {
    let (rig, cluster) = (Rig::start().await?, Cluster::start(&["cluster"]).await?);
    cluster.put_all((0..nodes).map(|n| node(&format!("node-{n}"), true))).await?;
    rig.declare([("ClusterHealth/large".into(), json!({"kubeconfig": rig.kubeconfig(&cluster.kubeconfig())?}))])
        .await?;
    measure(rig, Some(&cluster)).await
}

/// GKE clusters by name in the sandbox, whose calls take `latency`. It needs no test bed.
pub async fn gke_fleet(clusters: usize, latency: Duration) -> Result<Round> {
    let rig = Rig::start().await?;
    rig.sandbox.configure(|settings| settings.latency = latency);
    let declare = |n| {
        let name = format!("production-{n}");
        rig.sandbox.add_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, &name));
        (format!("ClusterHealth/{name}"), json!({"gke": {"project": PROJECT, "location": ZONE, "name": name}}))
    };
    rig.declare((0..clusters).map(declare)).await?;
    measure(rig, None).await
}

async fn measure(mut rig: Rig, cluster: Option<&Cluster>) -> Result<Round> {
    // Linux starts the high-water mark again from here.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let timed = async |rig: &mut Rig| {
        rig.skip(30);
        let start = Instant::now();
        rig.round().await.map(|()| start.elapsed())
    };
    let first = timed(&mut rig).await?;
    let mut times = Vec::new();
    for _ in 1..ROUNDS {
        times.push(timed(&mut rig).await?);
    }

    let requests = async |verbs: &[&str]| match cluster {
        Some(cluster) => cluster.requests(verbs).await,
        None => Ok(BTreeMap::new()),
    };
    let (before, largest_item) =
        ((requests(&["LIST", "GET"]).await?, requests(&["PATCH"]).await?), rig.usage().largest_item);
    rig.sandbox.reset_calls();
    let began = rig.context.clock.now();
    times.push(timed(&mut rig).await?);
    let (store, peak_mib) =
        (rig.usage(), peak_mib(std::process::id()).context("the kernel reports no peak memory")? as u64);
    let since = |before: &BTreeMap<String, usize>, now: BTreeMap<String, usize>| -> BTreeMap<_, _> {
        let grown = now.into_iter().map(|(resource, count)| (count - before.get(&resource).unwrap_or(&0), resource));
        grown
            .filter(|(count, resource)| *count > 0 && READ.split(' ').any(|read| read == resource))
            .map(|(a, b)| (b, a))
            .collect()
    };
    let (reads, patches) =
        (since(&before.0, requests(&["LIST", "GET"]).await?), since(&before.1, requests(&["PATCH"]).await?));

    let records = records::list(&rig.context, Kind::HEALTH).await?;
    for verdict in verdicts(&rig.context, &records.iter().map(|record| &record.value).collect::<Vec<_>>()).await? {
        ensure!(
            verdict.opens_gate() && verdict.checked > Some(began),
            "the round measured nothing of worth: {verdict:?}"
        );
    }
    times.sort();
    let (time, patches, sandbox_calls) = (times[ROUNDS / 2], patches.values().sum(), rig.sandbox.counts().calls);
    Ok(Round { first, time, peak_mib, store, largest_item, reads, patches, sandbox_calls })
}
