//! Clients that we did not write work against the sandbox, which is the evidence that it speaks the real protocols.

use std::time::Duration;

use anyhow::Result;
use fleetward_sandbox::{AZURE_TOKEN, PROJECT, SPOT_ACCOUNT, SPOT_TOKEN, SUBSCRIPTION, ZONE};
use fleetward_sandbox::{Change, Cloud, Object, Sandbox, Server};
use fleetward_tests::testbed::{self, Tofu};
use serde_json::{Value, json};
use tempfile::TempDir;

async fn serve() -> Result<(Sandbox, Server)> {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(([127, 0, 0, 1], 0).into()).await?;
    Ok((sandbox, server))
}

/// Runs a script of `tests/vendor`, which makes its own assertions.
async fn run_script(sandbox: &Sandbox, script: &str, arguments: &[&str]) -> Result<()> {
    let folder = TempDir::new()?;
    let authority = folder.path().join("ca.pem");
    std::fs::write(&authority, sandbox.ca_pem())?;
    let mut python = testbed::command("python", "python")?;
    python.arg(testbed::repository().join("tests/vendor").join(script)).args(arguments);
    testbed::output(python.env("REQUESTS_CA_BUNDLE", authority)).await.map(drop)
}

fn changes(sandbox: &Sandbox, name: &str) -> Vec<Change> {
    sandbox.effects().into_iter().filter(|effect| effect.name == name).map(|effect| effect.change).collect()
}

#[tokio::test]
#[ignore = "needs the test bed: Google's Python clients"]
async fn googles_sdk_signs_in_manages_health_checks_and_verifies_a_push_token() -> Result<()> {
    let (sandbox, server) = serve().await?;
    let key = sandbox.service_account_json(&server.url()).to_string();
    let push_token = sandbox.push_token("https://hooks.example.com", "push@example.com", Value::Null);
    run_script(&sandbox, "google_sdk.py", &[&server.url(), &key, &push_token]).await?;
    assert_eq!(changes(&sandbox, "api"), [Change::Created, Change::Updated, Change::Deleted]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: Azure's Python client"]
async fn azures_sdk_manages_groups_and_tags() -> Result<()> {
    let (sandbox, server) = serve().await?;
    run_script(&sandbox, "azure_sdk.py", &[&server.tls_url(), AZURE_TOKEN, SUBSCRIPTION]).await?;
    assert_eq!(changes(&sandbox, "Prod").last(), Some(&Change::Deleted));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: Spot's Python client"]
async fn spots_sdk_imports_updates_rolls_and_deletes_a_cluster() -> Result<()> {
    let (sandbox, server) = serve().await?;
    sandbox.configure(|settings| settings.roll_time = Duration::from_hours(1));
    run_script(&sandbox, "spot_sdk.py", &[&server.url(), SPOT_TOKEN, SPOT_ACCOUNT]).await?;
    assert_eq!(changes(&sandbox, "web").last(), Some(&Change::Deleted));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: OpenTofu and the google provider"]
async fn tofus_google_provider_creates_updates_and_destroys_a_health_check() -> Result<()> {
    let (sandbox, server) = serve().await?;
    let tofu = Tofu::for_sandbox(&sandbox, &server)?;
    let check = Object::health_check(PROJECT, "europe-west1", "api");
    let declare = |block: &str| {
        let resource = format!(
            r#"resource "google_compute_region_health_check" "api" {{
                 project = "{PROJECT}"
                 region  = "europe-west1"
                 name    = "api"
                 {block}
               }}"#
        );
        tofu.write("main.tf", &resource)
    };

    declare("tcp_health_check { port = 443 }")?;
    tofu.run(&["init"]).await?;
    tofu.run(&["apply", "-auto-approve"]).await?;
    assert_eq!(sandbox.get(&check).unwrap()["tcpHealthCheck"], json!({"port": 443, "proxyHeader": "NONE"}));
    tofu.run(&["plan", "-detailed-exitcode"]).await?;

    declare("http_health_check { port = 8080 }")?;
    tofu.run(&["apply", "-auto-approve"]).await?;
    assert_eq!(sandbox.get(&check).unwrap()["type"], "HTTP");

    tofu.run(&["destroy", "-auto-approve"]).await?;
    assert_eq!(changes(&sandbox, "api"), [Change::Created, Change::Updated, Change::Deleted]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: OpenTofu and the azurerm provider"]
async fn tofus_azurerm_provider_signs_in_imports_a_group_and_sees_its_drift() -> Result<()> {
    let (sandbox, server) = serve().await?;
    let tofu = Tofu::for_sandbox(&sandbox, &server)?;
    let group = Object::resource_group(SUBSCRIPTION, "prod");
    let stored = sandbox.insert(&group, json!({"location": "westeurope", "tags": {"team": "platform"}}))?;
    let configuration = r#"
        provider "azurerm" {
          features {}
        }
        resource "azurerm_resource_group" "prod" {
          name     = "prod"
          location = "West Europe"
          tags     = { team = "platform" }
        }"#;
    tofu.write("main.tf", configuration)?;
    tofu.run(&["init"]).await?;
    tofu.run(&["import", "azurerm_resource_group.prod", stored["id"].as_str().unwrap()]).await?;
    tofu.run(&["plan", "-detailed-exitcode"]).await?;

    sandbox.patch(&group, json!({"tags": {"team": "other"}}))?;
    assert!(tofu.run(&["plan"]).await?.contains(r#""team" = "other" -> "platform""#));
    assert_eq!(sandbox.counts_for(Cloud::Azure).writes, 0);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: kubectl"]
async fn kubectl_reads_the_simulated_kube_apiserver_through_its_kubeconfig() -> Result<()> {
    let (sandbox, _server) = serve().await?;
    let folder = TempDir::new()?;
    let kubeconfig = folder.path().join("kubeconfig");
    std::fs::write(&kubeconfig, sandbox.kubeconfig(&Object::gke_cluster(PROJECT, ZONE, "web")))?;
    let mut kubectl = testbed::command("kubernetes", "kubectl")?;
    kubectl.env("HOME", folder.path()).env("KUBECONFIG", kubeconfig).arg("version");
    assert!(testbed::output(&mut kubectl).await?.contains("Server Version: v1.34.3-gke"));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the test bed: kube-apiserver and etcd"]
async fn the_test_beds_kube_apiserver_enforces_roles_and_ends_with_its_handle() -> Result<()> {
    let server = testbed::KubeApiServer::start_with_users(&[("token", "reader")]).await?;
    assert!(testbed::output(server.kubectl()?.args(["get", "namespaces"])).await?.contains("kube-system"));
    let refusal = testbed::output(server.kubectl()?.args(["--token=token", "get", "nodes"])).await.unwrap_err();
    assert!(refusal.to_string().contains(r#"User "reader" cannot list"#), "{refusal}");
    let address = server.address().to_owned();
    drop(server);
    closes(&address).await
}

#[tokio::test]
#[ignore = "needs the test bed: ministack"]
async fn the_test_beds_ministack_answers_boto3_and_ends_with_its_handle() -> Result<()> {
    let ministack = testbed::Ministack::start().await?;
    let mut python = testbed::command("python", "python")?;
    python
        .envs(ministack.environment())
        .args(["-c", "import boto3; print(boto3.client('dynamodb').list_tables()['TableNames'])"]);
    assert_eq!(testbed::output(&mut python).await?.trim(), "[]");
    let address = ministack.url().trim_start_matches("http://").to_owned();
    drop(ministack);
    closes(&address).await
}

async fn closes(address: &str) -> Result<()> {
    let closed = async {
        while tokio::net::TcpStream::connect(address).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    Ok(tokio::time::timeout(Duration::from_secs(30), closed).await?)
}
