//! What the module itself promises: a stable plan, least privilege, metrics, and no secret out of place.

use std::collections::BTreeSet;

use fleetward_sandbox::{AZURE_CLIENT_SECRET, AZURE_TOKEN, GOOGLE_TOKEN, SPOT_TOKEN};
use fleetward_tests::cli::repository;
use fleetward_tests::testbed;
use serde_json::{Value, json};

use crate::deployment::{Deployment, FUNCTIONS, NAME, WEBHOOK_SECRET};

#[tokio::test]
async fn no_function_depends_on_sqlite_or_the_sandbox() {
    let mut tree = tokio::process::Command::new(env!("CARGO"));
    tree.args(["tree", "--frozen", "--edges=normal", "--prefix=none"]).current_dir(repository(""));
    tree.args(FUNCTIONS.map(|function| format!("--package=fleetward-{function}")));
    // As scripts/package builds them, whatever this build was told.
    let tree = testbed::output(tree.env("CARGO_RESOLVER_FEATURE_UNIFICATION", "selected")).await.unwrap();
    assert!(
        tree.contains("lambda_runtime") && !tree.contains("sqlite") && !tree.contains("fleetward-sandbox"),
        "{tree}"
    );
}

pub async fn a_second_plan_is_empty(deployment: &Deployment) {
    deployment.tofu.run(&["plan", "-detailed-exitcode", "-parallelism=30"]).await.unwrap();
}

pub async fn the_options_plan_and_a_secret_among_them_is_refused(deployment: &Deployment) {
    let plan_with = async |options: Value| {
        deployment.tofu.write("override.tf.json", &json!({"module": {"fleetward": options}}).to_string()).unwrap();
        deployment.tofu.run(&["plan", "-refresh=false"]).await
    };
    let options = json!({
        "vpc": {"subnet_ids": ["subnet-1"], "security_group_ids": ["sg-1"]},
        "gke_push": {"service_account": "push@acme-prod.iam.gserviceaccount.com"},
        "google_federation": json!({"type": "external_account"}).to_string(),
        "dashboard": false,
    });
    let plan = plan_with(options).await.unwrap();
    for expected in ["JoinTheVpc", "FLEETWARD_PUSH_AUDIENCE", "GOOGLE_CREDENTIALS", "1 to destroy"] {
        assert!(plan.contains(expected), "no {expected} in:\n{plan}");
    }
    assert_eq!(plan.matches("subnet-1").count(), 1, "only health-check joins the VPC");

    let secrets = json!({
        "environment": {"SPOTINST_TOKEN": "value"},
        "google_federation": json!({"type": "service_account"}).to_string(),
    });
    let refusal = plan_with(secrets).await.unwrap_err().to_string();
    assert_eq!(refusal.matches("Invalid value for variable").count(), 2, "{refusal}");
}

pub async fn every_call_was_within_its_callers_policy(deployment: &Deployment) {
    let calls = deployment.relay.take_calls();
    let callers = BTreeSet::from_iter(calls.iter().map(|call| &call.key_id));
    assert_eq!(callers.len(), FUNCTIONS.len() + 1, "each function and the operator has a key of its own");
    let denied = Vec::from_iter(
        calls.iter().filter_map(|call| call.refusal.as_ref()).filter(|why| why.contains("AccessDenied")),
    );
    assert!(denied.is_empty(), "{denied:#?}");

    // That proves something only if ministack does deny.
    let operator = aws_sdk_dynamodb::Client::new(&deployment.operator().await);
    assert!(operator.describe_table().table_name(NAME).send().await.is_err());
    assert!(
        deployment.relay.take_calls().iter().any(|call| call.refusal.iter().any(|why| why.contains("AccessDenied")))
    );

    let secret = |name| format!("arn:aws:secretsmanager:us-east-1:000000000000:secret:{name}-AbCdEf");
    let cases = [
        ("health-check", "acme/web-kubeconfig", true),
        ("health-check", "acme/spot-token", false),
        ("sweep", "acme/google-credentials", false),
        ("webhook", "acme/spot-token", false),
        ("roll", "acme/azure-client-secret", false),
        ("update", "other/spot-token", false),
    ];
    let questions = cases.map(|(function, name, _)| {
        let role = &deployment.outputs["roles"][function]["arn"];
        let question = json!({"PolicySourceArn": role, "ActionNames": ["secretsmanager:GetSecretValue"], "ResourceArns": [secret(name)]});
        ("iam", "simulate_principal_policy", question)
    });
    for ((function, name, allowed), answer) in cases.into_iter().zip(deployment.aws(&questions).await) {
        assert_eq!(answer["EvaluationResults"][0]["EvalDecision"] == "allowed", allowed, "{function} reading {name}");
    }
}

pub async fn logs_hold_metrics_and_no_secret(deployment: &Deployment) {
    let logs = deployment.logs(FUNCTIONS).await.concat();
    let state = std::fs::read_to_string(deployment.tofu.path().join("terraform.tfstate")).unwrap();
    for secret in [SPOT_TOKEN, GOOGLE_TOKEN, AZURE_TOKEN, AZURE_CLIENT_SECRET, WEBHOOK_SECRET, "PRIVATE KEY"] {
        assert!(!state.contains(secret) && !logs.iter().any(|line| line.contains(secret)), "{secret}");
    }

    let lines = Vec::from_iter(logs.iter().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
    let metrics = ["ReconcilesSucceeded", "DriftFound", "RollsCompleted", "ClustersUnhealthy", "SecondsSinceLastSweep"];
    for metric in metrics {
        let published = |line: &Value| line["_aws"].is_object() && line["Deployment"] == NAME && line[metric].is_u64();
        assert!(lines.iter().any(published), "{metric} was never published");
        assert!(state.contains(metric), "no alarm or chart uses {metric}");
    }
}
