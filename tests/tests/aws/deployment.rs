//! A deployment under ministack, with IAM enforced, and a CLI that has the operators' policy and no more.

use std::time::Duration;

use fleetward_sandbox::{AZURE_CLIENT_ID, AZURE_CLIENT_SECRET, AZURE_TENANT, SPOT_ACCOUNT, SPOT_TOKEN};
use fleetward_tests::aws::{self, Relay};
use fleetward_tests::cli::{self, Cli};
use fleetward_tests::testbed::{self, Ministack, Tofu};
use serde_json::{Value, json};

pub const NAME: &str = "acme";
pub const FUNCTIONS: [&str; 6] = ["import", "update", "roll", "health-check", "sweep", "webhook"];
pub const WEBHOOK_SECRET: &str = "whsec_dGhpcnR5LXR3byBieXRlcyBvZiBhIHRlc3Qga2V5ISE=";

/// Three of the schedule's minutes, with time to spare.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Deployment {
    pub cli: Cli,
    pub relay: Relay,
    pub tofu: Tofu,
    pub outputs: Value,
    ministack: Ministack,
}

impl Deployment {
    /// Deploys the zips in `FLEETWARD_PACKAGE_DIR`, or else the binaries that were built with this test.
    pub async fn start() -> Self {
        let mut cli = Cli::start().await;
        let (relay, ministack) = Relay::with_ministack(&[("AUTH", "true".into())]).await.unwrap();
        let tofu = Tofu::new(ministack.environment()).unwrap();
        cli.write("sandbox-ca.pem", cli.sandbox.ca_pem());
        let package_dir = std::env::var_os("FLEETWARD_PACKAGE_DIR").map_or_else(|| cli.path("dist"), Into::into);
        tofu.write("main.tf.json", &root_module(&cli, &package_dir).to_string()).unwrap();
        let package = async {
            if !package_dir.exists() {
                let binaries = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
                let mut package = tokio::process::Command::new(cli::repository("scripts/package"));
                testbed::output(package.arg("--from").arg(binaries).arg("--out").arg(&package_dir)).await?;
            }
            Ok(())
        };
        tokio::try_join!(package, tofu.run(&["init"])).unwrap();
        tofu.run(&["apply", "-auto-approve", "-parallelism=30"]).await.unwrap();
        let outputs: Value = serde_json::from_str(&tofu.run(&["output", "-json", "all"]).await.unwrap()).unwrap();

        for (name, value) in ministack.environment() {
            cli.set(name, value);
        }
        cli.set("AWS_ENDPOINT_URL", relay.url());
        cli.set("AWS_ACCESS_KEY_ID", outputs["key_id"].as_str().unwrap());
        cli.set("AWS_SECRET_ACCESS_KEY", outputs["key"].as_str().unwrap());
        cli.set("FLEETWARD_STATE", outputs["state"].as_str().unwrap());
        let deployment = Self { cli, relay, tofu, outputs, ministack };
        let google = deployment.cli.sandbox.service_account_json(&deployment.cli.server.url());
        deployment
            .store_secrets(&[
                ("spot-token", SPOT_TOKEN),
                ("google-credentials", &google.to_string()),
                ("azure-client-secret", AZURE_CLIENT_SECRET),
                ("webhook-secret", WEBHOOK_SECRET),
            ])
            .await;
        deployment.grant_batch_actions().await;
        deployment
    }

    /// On AWS, leave to send, delete or reveal a message covers the batch form of that call, which no policy may name.
    /// ministack wants it named, so this gives each principal the batch forms of just what the module gave it.
    async fn grant_batch_actions(&self) {
        let roles =
            FUNCTIONS.map(|function| json!({"RoleName": format!("{NAME}-{function}"), "PolicyName": "fleetward"}));
        let mut reads = Vec::from_iter(roles.iter().map(|role| ("iam", "get_role_policy", role.clone())));
        reads.push((
            "iam",
            "get_policy_version",
            json!({"PolicyArn": self.outputs["operator_policy_arn"], "VersionId": "v1"}),
        ));
        let policies = self.aws(&reads).await;
        let grant = |mut principal: Value, policy: &Value| {
            let statements = policy["Statement"].as_array().unwrap().iter().flat_map(|statement| {
                let granted = ["sqs:SendMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility"].into_iter();
                granted.filter(|action| statement["Action"].to_string().contains(action)).map(|action| {
                    json!({"Effect": statement["Effect"], "Action": format!("{action}Batch"), "Resource": statement["Resource"]})
                })
            });
            principal["PolicyName"] = "batch-forms".into();
            principal["PolicyDocument"] =
                json!({"Version": "2012-10-17", "Statement": Vec::from_iter(statements)}).to_string().into();
            principal
        };
        let for_role = |(role, policy): (_, &Value)| ("iam", "put_role_policy", grant(role, &policy["PolicyDocument"]));
        let mut grants = Vec::from_iter(roles.into_iter().zip(&policies).map(for_role));
        let operators = &policies[FUNCTIONS.len()]["PolicyVersion"]["Document"];
        grants.push(("iam", "put_user_policy", grant(json!({"UserName": "operator"}), operators)));
        self.aws(&grants).await;
    }

    /// Calls AWS as the account's root.
    pub async fn aws(&self, calls: &[(&str, &str, Value)]) -> Vec<Value> {
        aws::boto3(&self.ministack, calls).await.unwrap()
    }

    pub async fn store_secrets(&self, secrets: &[(&str, &str)]) {
        let create = |&(name, value): &(&str, &str)| {
            ("secretsmanager", "create_secret", json!({"Name": format!("{NAME}/{name}"), "SecretString": value}))
        };
        self.aws(&Vec::from_iter(secrets.iter().map(create))).await;
    }

    /// What an SDK client needs to call AWS as the operator.
    pub async fn operator(&self) -> aws_config::SdkConfig {
        let [id, key] = ["key_id", "key"].map(|name| self.outputs[name].as_str().unwrap());
        aws::config(self.relay.url(), id, key).await
    }

    /// Where ministack serves `path` of the HTTP API.
    pub fn webhook_url(&self, path: &str) -> String {
        let (_, host) = self.outputs["webhook_url"].as_str().unwrap().split_once("://").unwrap();
        let (id, _) = host.split_once('.').unwrap();
        format!("{}/_aws/execute-api/{id}/$default{path}", self.ministack.url())
    }

    /// The lines in the log group of each of `functions`.
    pub async fn logs<const N: usize>(&self, functions: [&str; N]) -> [Vec<String>; N] {
        let read =
            |function| ("logs", "filter_log_events", json!({"logGroupName": self.outputs["log_groups"][function]}));
        let replies = self.aws(&functions.map(read)).await;
        std::array::from_fn(|place| {
            let events = replies[place]["events"].as_array().unwrap();
            events.iter().flat_map(|event| event["message"].as_str().unwrap().lines()).map(str::to_owned).collect()
        })
    }

    /// How many batches `function` has failed by running out of time.
    pub fn timeouts_of(&self, function: &str) -> usize {
        let failed = format!("Lambda {NAME}-{function} failed");
        self.ministack.log().lines().filter(|line| line.contains(&failed) && line.contains("Timedout")).count()
    }

    /// Waits, for minutes if need be, until `condition` holds.
    pub async fn eventually(&self, what: &str, mut condition: impl AsyncFnMut() -> bool) {
        let waiting = async {
            while !condition().await {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::time::timeout(PATIENCE, waiting).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("ministack's log, with the functions' own:\n{}", self.ministack.log());
        }
    }
}

/// The module as a user would call it, and a user with the operators' policy.
fn root_module(cli: &Cli, package_dir: &std::path::Path) -> Value {
    let mut environment = json!({
        "AZURE_AUTHORITY_HOST": cli.server.tls_url(),
        "SSL_CERT_FILE": cli.path("sandbox-ca.pem"),
        "FLEETWARD_SETTLING_TIME": "1s",
    });
    for (name, value) in cli.server.environment().into_iter().filter(|(name, _)| name.ends_with("_ENDPOINT")) {
        environment[name] = value.into();
    }
    let user = "${aws_iam_user.operator.name}";
    let key = "key_id = aws_iam_access_key.operator.id, key = aws_iam_access_key.operator.secret";
    json!({
        "module": {"fleetward": {
            "source": cli::repository("infra").canonicalize().unwrap(),
            "name": NAME,
            "package_dir": package_dir,
            "spot_account": SPOT_ACCOUNT,
            "azure": {"tenant_id": AZURE_TENANT, "client_id": AZURE_CLIENT_ID},
            "drift_interval": "1m",
            "timeout_seconds": 20,
            "environment": environment,
        }},
        "resource": {
            "aws_iam_user": {"operator": {"name": "operator"}},
            "aws_iam_access_key": {"operator": {"user": user}},
            "aws_iam_user_policy_attachment": {
                "operator": {"user": user, "policy_arn": "${module.fleetward.operator_policy_arn}"},
            },
        },
        "output": {"all": {"sensitive": true, "value": format!("${{merge(module.fleetward, {{{key}}})}}")}},
    })
}
