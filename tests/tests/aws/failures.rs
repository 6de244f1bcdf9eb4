//! What Lambda and SQS do to a function that fails.

use std::time::Duration;

use fleetward_sandbox::{Change, Object, PROJECT, ZONE};
use fleetward_shared::queue::sqs::SqsQueue;
use fleetward_shared::queue::{Lane, Message, Outgoing, Queue, Work};
use fleetward_tests::aws::Treatment;
use serde_json::json;

use crate::deployment::{Deployment, NAME};

pub async fn one_malformed_message_of_ten_becomes_a_dead_letter(deployment: &Deployment) {
    let found = deployment.aws(&[("sqs", "get_queue_url", json!({"QueueName": format!("{NAME}-update")}))]).await;
    // As deployed, five receives take ten minutes.
    let hurry = json!({"QueueUrl": found[0]["QueueUrl"], "Attributes": {"VisibilityTimeout": "3"}});
    deployment.aws(&[("sqs", "set_queue_attributes", hurry)]).await;

    let mut bodies = vec![Message::encode(1, Work::Turn(vec!["GceHealthCheck/api".parse().unwrap()])); 9];
    bodies.insert(4, "{not json".to_owned());
    let queue = SqsQueue::with_config(NAME, &deployment.operator().await);
    let batch = bodies.into_iter().map(|body| Outgoing { body, delay: Duration::ZERO });
    queue.send(Lane::Update, batch.collect()).await.unwrap();

    let dead_letters = async || queue.dead_letters(Lane::Update).await.unwrap();
    deployment.eventually("there is a dead letter", async || !dead_letters().await.is_empty()).await;
    // Had the nine failed with it, they would have died with it.
    assert_eq!(dead_letters().await, ["{not json"]);
    assert_eq!(queue.redrive(Lane::Update).await.unwrap(), 1);
}

pub async fn a_function_that_times_out_leaves_its_work_to_the_next(deployment: &Deployment) {
    let (cli, sandbox) = (&deployment.cli, deployment.cli.sandbox.clone());
    sandbox.add_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, "stalled"));
    // Once the cluster exists, the function cannot say so: the worst moment to die.
    deployment.relay.treat(move |call| {
        let is_created = sandbox.get(&Object::ocean_cluster("stalled")).is_some();
        let is_write = ["PutItem", "TransactWriteItems"].contains(&&*call.operation);
        if is_created && is_write && call.request.to_string().contains("stalled") {
            Treatment::Hang
        } else {
            Treatment::Pass
        }
    });
    let manifest = json!({
        "apiVersion": "fleetward/v1",
        "kind": "OceanCluster",
        "metadata": {"name": "stalled"},
        "spec": {"clusterName": "stalled", "location": ZONE, "maxSize": 7},
    });
    cli.write("stalled.json", manifest.to_string());
    let _apply = cli.spawn("apply -f stalled.json --yes");
    deployment.eventually("Lambda ends the import function", async || deployment.timeouts_of("import") > 0).await;
    deployment.relay.treat(|_| Treatment::Pass);

    deployment
        .eventually("the cluster is ready", async || cli.status("OceanCluster/stalled").await["phase"] == "Ready")
        .await;
    let effects = cli.sandbox.effects();
    let creations = effects
        .iter()
        .filter(|effect| effect.name == "stalled" && !effect.outside && matches!(effect.change, Change::Created));
    assert_eq!(creations.count(), 1);
    let cluster = cli.sandbox.get(&Object::ocean_cluster("stalled")).unwrap();
    assert_eq!(cli.status("OceanCluster/stalled").await["id"], cluster["id"]);
}
