//! The demo's scenes. Each runs real commands, and checks in the sandbox that what it claims is so.

mod stage;

use std::time::Duration;

use anyhow::{Result, ensure};
use axum::http::Request;
use fleetward_sandbox::{Object, PROJECT, SUBSCRIPTION, ZONE};
use fleetward_shared::cloud::{HttpTransport, Transport};
use fleetward_shared::model::{Health, Kind, Phase};
use jiff::Timestamp;
use serde_json::json;

use crate::exit::Exit;
use crate::output::{self, GOOD, harmless, paint};
pub use stage::Stage;
use stage::{WEBHOOK_SECRET, eventually};

const FLEET: &str = include_str!("fleet.yaml");
const RULE: &str = include_str!("rule.yaml");
const IMPORTED: &str = include_str!("imported.yaml");
const HEALTH: &str = include_str!("health.yaml");
const RINGS: &str = include_str!("rings.yaml");
const GUARDS: &str = include_str!("guards.yaml");

const COREDNS: &str = "deployment/kube-system/coredns";
const PRODUCTION: [&str; 2] = ["prod-eu", "prod-us"];

/// Plays every scene.
pub async fn play(stage: &mut Stage) -> Result<()> {
    output::print(
        "Fleetward against simulated Spot, Google and Azure APIs on loopback. Every command is the real one.\n",
    )?;
    plan_and_apply(stage).await?;
    drift_and_repair(stage).await?;
    import_update_roll(stage).await?;
    health(stage).await?;
    halted_rollout(stage).await
}

fn gke(name: &str) -> Object {
    Object::gke_cluster(PROJECT, ZONE, name)
}

async fn plan_and_apply(stage: &Stage) -> Result<()> {
    stage.title("1. Plan and apply")?;
    stage.say("fleet.yaml declares a GCE health check, an Azure resource group, and a GKE cluster for Spot Ocean.")?;
    stage.write("fleet.yaml", FLEET)?;
    stage.run("plan -f fleet.yaml").await?;
    stage.say("A plan writes nothing. Apply it.")?;
    stage.run("apply -f fleet.yaml --yes").await
}

async fn drift_and_repair(stage: &Stage) -> Result<()> {
    stage.title("2. Drift and repair")?;
    stage.say("Someone changes a tag in Azure's portal, and the cluster's size in Spot's console.")?;
    let (group, cluster) = (Object::resource_group(SUBSCRIPTION, "prod-weu"), Object::ocean_cluster("web"));
    stage.sandbox.patch(&group, json!({"tags": {"team": "nobody"}}))?;
    stage.sandbox.patch(&cluster, json!({"capacity": {"maximum": 500}}))?;
    stage.run("plan -f fleet.yaml").await?;
    stage.run("sweep").await?;
    let repaired = stage.sandbox.get(&group).is_some_and(|group| group["tags"]["team"] == "platform")
        && stage.sandbox.get(&cluster).is_some_and(|cluster| cluster["capacity"]["maximum"] == 20);
    ensure!(repaired, "the drift was not repaired");
    stage.run("plan -f fleet.yaml").await
}

async fn import_update_roll(stage: &mut Stage) -> Result<()> {
    stage.title("3. Webhook → import → update → roll")?;
    stage.prepare("rule.yaml", RULE).await?;
    stage.say("An ImportRule now covers every new GKE cluster named batch-*.")?;
    let url = stage.serve().await?;

    stage.say("The GKE cluster batch-1 is created, and a signed request says so.")?;
    stage.sandbox.add_gke_cluster(&gke("batch-1"));
    let body = json!({"project": PROJECT, "location": ZONE, "clusterName": "batch-1"}).to_string();
    let now = Timestamp::now().as_second();
    let signature = standardwebhooks::Webhook::new(WEBHOOK_SECRET)?.sign("demo-1", now, body.as_bytes())?;
    let request = Request::post(format!("{url}/hooks/import"))
        .header("content-type", "application/json")
        .header("webhook-id", "demo-1")
        .header("webhook-timestamp", now)
        .header("webhook-signature", signature);
    let reply = HttpTransport::default().send(request.body(body.clone().into())?).await?;
    output::print(format_args!("POST /hooks/import {body} → {}\n", reply.status()))?;
    ensure!(reply.status().is_success(), "the webhook refused the request");
    let is_imported = |view: &crate::view::View| view.record.id.name.contains("batch-1") && view.phase == Phase::Ready;
    let id = stage.until("batch-1 is imported", Kind::OceanCluster, is_imported).await?.record.id;
    stage.run("get oceanclusters").await?;

    stage.say("Its team asks for bigger machines. That replaces nodes, so the cluster rolls: once.")?;
    stage.write("batch.yaml", &IMPORTED.replace("NAME", &id.name))?;
    stage.run("apply -f batch.yaml --yes").await?;
    ensure!(stage.sandbox.rolls(&Object::ocean_cluster(&id.name)).len() == 1, "the cluster did not roll exactly once");
    Ok(())
}

async fn health(stage: &Stage) -> Result<()> {
    stage.title("4. Health")?;
    stage.prepare("health.yaml", HEALTH).await?;
    let show = async |health: Health| {
        let what = format!("web is {health}");
        stage.until(&what, Kind::ClusterHealth, |view| view.health() == Some(health)).await?;
        stage.run("get clusterhealth/web").await
    };
    stage.say("A ClusterHealth watches the API server, the nodes and the system workloads of web.")?;
    show(Health::Healthy).await?;
    stage.say("CoreDNS loses its pods. Within the grace period, that may yet pass.")?;
    stage.sandbox.break_part(&gke("web"), COREDNS)?;
    show(Health::Progressing).await?;
    stage.say("It does not.")?;
    show(Health::Unhealthy).await?;
    stage.say("CoreDNS is mended.")?;
    stage.sandbox.mend_part(&gke("web"), COREDNS)?;
    show(Health::Healthy).await
}

async fn halted_rollout(stage: &Stage) -> Result<()> {
    stage.title("5. A bad change stops at the canary")?;
    let (sandbox, canary) = (&stage.sandbox, Object::ocean_cluster("web"));
    PRODUCTION.iter().for_each(|name| sandbox.add_gke_cluster(&gke(name)));
    stage.prepare("guards.yaml", GUARDS).await?;
    stage.prepare("rings.yaml", RINGS).await?;
    let production = || PRODUCTION.map(Object::ocean_cluster).map(|it| (sandbox.get(&it), sandbox.rolls(&it)));
    let before = production();

    stage.say("A RolloutPolicy puts web before prod-eu and prod-us. All three get machines on which CoreDNS fails.")?;
    sandbox.configure(|settings| settings.roll_time = Duration::from_secs(15));
    stage.write("rings.yaml", &RINGS.replace("n2-standard-4", "t2a-standard-4"))?;
    let mishap = async {
        eventually("the canary rolls", async || Ok(sandbox.rolls(&canary).pop())).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        anyhow::Ok(sandbox.break_part(&gke("web"), COREDNS)?)
    };
    tokio::try_join!(stage.run_expecting(Exit::Failure, "apply -f rings.yaml --yes"), mishap)?;
    stage.say("The exit code was 1.")?;
    stage.run("get oceanclusters -l ring").await?;

    let delivered = async || Ok(Some(sandbox.deliveries()).filter(|deliveries| !deliveries.is_empty()));
    let deliveries = eventually("the chat is told", delivered).await?;
    stage.say("The team's chat is told of halted rollouts. It received:")?;
    for delivery in &deliveries {
        let message: serde_json::Value = serde_json::from_str(&delivery.body)?;
        let lines = message["text"].as_str().unwrap_or_default().lines();
        output::print(lines.map(|line| format!("  │ {}\n", harmless(line))).collect::<String>())?;
    }
    let stopped = matches!(&sandbox.rolls(&canary)[..], [roll] if roll["status"] == "STOPPED");
    ensure!(stopped && production() == before && deliveries.len() == 1, "the rollout did not halt as it should");
    let moral = "The canary's roll was stopped, production is untouched, and the team got one notification.";
    output::print(format_args!("\n{}\n", paint(GOOD.bold(), moral)))
}
