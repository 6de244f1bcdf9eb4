//! Each way of signing in, against the sandbox's token endpoints. Every other host is a loopback port that refuses.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use fleetward_sandbox::*;
use fleetward_shared::cloud::sign_in::VendorSignIn;
use fleetward_shared::cloud::{Api, HttpTransport, SignIn};
use fleetward_shared::secrets::{DeploymentSecrets, SecretRef, Secrets};
use fleetward_tests::cli::{Cli, Ran};
use fleetward_tests::testbed::{self, Ministack};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

const TOKENS: [&str; 3] = ["GOOGLE_OAUTH_ACCESS_TOKEN", "AZURE_ACCESS_TOKEN", "SPOTINST_TOKEN"];

/// A user with no credentials, and a manifest for each cloud. Google's spans twenty regions, and so twenty calls.
async fn signed_out() -> Cli {
    let mut cli = Cli::start().await;
    cli.env.retain(|name, _| !TOKENS.contains(&&**name));
    for (name, value) in testbed::loopback_only().expect("loopback is free") {
        cli.env.entry(name.to_owned()).or_insert(value.into());
    }
    // Whoever runs this may have the real Azure CLI.
    cli.set("PATH", cli.path(""));
    cli.write("ca.pem", cli.sandbox.ca_pem());
    cli.set("SSL_CERT_FILE", cli.path("ca.pem"));
    cli.set("AZURE_AUTHORITY_HOST", cli.server.tls_url());
    let manifest = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "fleetward/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let check = |n| {
        manifest(
            "GceHealthCheck",
            &format!("c{n}"),
            json!({"project": PROJECT, "region": format!("us-east{n}"), "port": 80}),
        )
    };
    cli.write("google.json", Value::from_iter((1..=20).map(check)).to_string());
    let group = json!({"subscription": SUBSCRIPTION, "location": "westeurope", "clusterName": "prod"});
    cli.write("azure.json", manifest("AzureResourceGroup", "prod", group).to_string());
    cli.write(
        "spot.json",
        manifest("OceanCluster", "web", json!({"clusterName": "web", "location": ZONE})).to_string(),
    );
    cli
}

/// Asserts that `cloud` took our token, and gives the paths of the calls that got it.
async fn signs_in(cli: &Cli, cloud: &str) -> Vec<String> {
    cli.sandbox.reset_calls();
    let plan = cli.run(&format!("plan -f {cloud}.json -o json")).await.success().json();
    let changes = plan["changes"].as_array().expect("a plan has changes");
    assert!(!changes.is_empty() && changes.iter().all(|change| change["action"] == "create"), "{plan}");
    cli.sandbox.calls().into_iter().filter(|call| call.cloud == Cloud::SignIn).map(|call| call.path).collect()
}

/// All that is printed by a plan that cannot sign in.
async fn failure(cli: &Cli, cloud: &str) -> String {
    let Ran { code, stdout, stderr } = cli.run(&format!("plan -f {cloud}.json")).await;
    assert_ne!(code, Some(0), "{stdout}{stderr}");
    stdout + &stderr
}

fn user(cli: &Cli, refresh_token: &str) -> String {
    let token_uri = format!("{}/token", cli.server.url());
    json!({"type": "authorized_user", "client_id": "gcloud", "client_secret": "hush", "refresh_token": refresh_token, "token_uri": token_uri})
        .to_string()
}

/// As `gcloud iam workload-identity-pools create-cred-config --aws --enable-imdsv2` writes it.
fn federation(url: &str) -> String {
    json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/aws/providers/aws",
        "subject_token_type": "urn:ietf:params:aws:token-type:aws4_request",
        "token_url": format!("{url}/v1/token"),
        "service_account_impersonation_url": format!("{url}/v1/projects/-/serviceAccounts/fleetward@example.com:generateAccessToken"),
        "credential_source": {
            "environment_id": "aws1",
            "region_url": format!("{url}/no-metadata/zone"),
            "url": format!("{url}/no-metadata/credentials"),
            "imdsv2_session_token_url": format!("{url}/no-metadata/token"),
            "regional_cred_verification_url": "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15",
        },
    })
    .to_string()
}

#[tokio::test]
async fn gclouds_default_login_is_found_and_one_token_serves_every_call() {
    let cli = signed_out().await;
    std::fs::create_dir_all(cli.path(".config/gcloud")).unwrap();
    cli.write(".config/gcloud/application_default_credentials.json", user(&cli, GOOGLE_REFRESH_TOKEN));
    assert_eq!(signs_in(&cli, "google").await, ["/token"]);
    assert!(cli.sandbox.counts_for(Cloud::Gce).calls >= 20);
}

#[tokio::test]
async fn a_service_accounts_key_is_traded_for_an_access_token() {
    let mut cli = signed_out().await;
    cli.write("key", cli.sandbox.service_account_json(&cli.server.url()).to_string());
    cli.set("GOOGLE_APPLICATION_CREDENTIALS", "key");
    assert_eq!(signs_in(&cli, "google").await, ["/token"]);
}

#[tokio::test]
async fn aws_keys_federate_to_google_without_a_metadata_service() {
    let mut cli = signed_out().await;
    cli.set("GOOGLE_CREDENTIALS", federation(&cli.server.url()));
    for (name, value) in [("AWS_REGION", "us-east-1"), ("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "key")] {
        cli.set(name, value);
    }
    assert_eq!(signs_in(&cli, "google").await.len(), 2);
    assert!(cli.sandbox.calls().iter().all(|call| !call.path.contains("no-metadata")));
}

#[tokio::test]
async fn a_token_that_the_cloud_rejects_is_replaced_once() {
    let mut cli = signed_out().await;
    cli.set("GOOGLE_CREDENTIALS", user(&cli, GOOGLE_REFRESH_TOKEN));
    cli.sandbox.inject(Fault::new(Failure::Status(401)).cloud(Cloud::Gce).times(1));
    assert_eq!(signs_in(&cli, "google").await, ["/token", "/token"]);
}

#[tokio::test]
async fn bad_google_credentials_are_tried_once_and_never_printed() {
    let mut cli = signed_out().await;
    let mut key = cli.sandbox.service_account_json(&cli.server.url());
    key["private_key"] = "hush".into();
    for (document, cause) in [
        (user(&cli, "hush"), "invalid_grant"),
        (key.to_string(), "private_key"),
        (r#"{"type": "external_account", "credential_source": "hush"}"#.to_owned(), "form"),
        (r#"{"type": "authorized_user", "client_id": "hush"}"#.to_owned(), "missing field"),
        (r#"{"type": "authorized_user", "token_uri": "http://hush.invalid/"}"#.to_owned(), "https"),
        ("hush".to_owned(), "neither JSON nor"),
    ] {
        cli.set("GOOGLE_CREDENTIALS", document);
        let said = failure(&cli, "google").await;
        assert!(said.contains(cause) && said.contains("GOOGLE_CREDENTIALS") && !said.contains("hush"), "{said}");
    }
    assert_eq!(cli.sandbox.counts_for(Cloud::SignIn).calls, 1);
}

#[tokio::test]
async fn azure_takes_a_client_secret_or_a_federated_token() {
    let mut cli = signed_out().await;
    cli.set("AZURE_TENANT_ID", AZURE_TENANT);
    cli.set("AZURE_CLIENT_ID", AZURE_CLIENT_ID);
    cli.write("assertion", "header.claims.signature\n");
    cli.set("AZURE_FEDERATED_TOKEN_FILE", "assertion");
    assert_eq!(signs_in(&cli, "azure").await.len(), 1);
    cli.set("AZURE_CLIENT_SECRET", AZURE_CLIENT_SECRET);
    assert_eq!(signs_in(&cli, "azure").await.len(), 1);
    cli.set("AZURE_CLIENT_SECRET", "hush");
    let said = failure(&cli, "azure").await;
    assert!(said.contains("AADSTS7000215") && !said.contains("hush"), "{said}");
}

#[tokio::test]
async fn azure_falls_back_on_its_cli() {
    let cli = signed_out().await;
    let token = json!({"accessToken": AZURE_TOKEN, "tokenType": "Bearer", "expires_on": 4_000_000_000_u64});
    cli.write("az", format!("#!/bin/sh\n[ \"$2\" = get-access-token ] && echo '{token}'\n"));
    std::fs::set_permissions(cli.path("az"), std::fs::Permissions::from_mode(0o755)).unwrap();
    assert!(signs_in(&cli, "azure").await.is_empty());
}

#[tokio::test]
async fn without_credentials_each_cloud_says_what_to_set() {
    let cli = signed_out().await;
    for (cloud, variable) in ["google", "azure", "spot"].into_iter().zip(TOKENS) {
        let said = failure(&cli, cloud).await;
        assert!(said.contains(variable), "{said}");
    }
    assert_eq!(cli.sandbox.counts().calls, 0);
}

/// The libraries read the process's environment, so this test runs itself again inside a function's.
#[tokio::test]
#[ignore = "needs the test bed: ministack"]
async fn a_function_signs_in_with_its_role_and_its_deployments_secrets() {
    if std::env::var_os("AWS_LAMBDA_FUNCTION_NAME").is_some() {
        return inside_a_function().await;
    }
    let (cli, aws) = (signed_out().await, Ministack::start().await.unwrap());
    let secrets = [
        ("keyless/spot-token", format!("{SPOT_TOKEN}\n")),
        ("keyless/google-credentials", federation(&cli.server.url())),
        ("keyed/azure-client-secret", AZURE_CLIENT_SECRET.to_owned()),
    ];
    for (name, value) in secrets {
        let request = reqwest::Client::builder().no_proxy().build().unwrap().post(aws.url());
        let request = request.header("x-amz-target", "secretsmanager.CreateSecret");
        request.json(&json!({"Name": name, "SecretString": value})).send().await.unwrap().error_for_status().unwrap();
    }
    let sts = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut function = tokio::process::Command::new(std::env::current_exe().unwrap());
    function.env_clear().envs(&cli.env).envs(aws.environment()).env("AWS_LAMBDA_FUNCTION_NAME", "update");
    function.env("AZURE_TENANT_ID", AZURE_TENANT).env("AZURE_CLIENT_ID", AZURE_CLIENT_ID);
    function.env("AWS_ENDPOINT_URL_STS", format!("http://{}", sts.local_addr().unwrap()));
    tokio::spawn(axum::serve(sts, axum::Router::new().fallback(web_identity_token)).into_future());
    function.args(["--ignored", "--exact", "a_function_signs_in_with_its_role_and_its_deployments_secrets"]);
    assert!(testbed::output(&mut function).await.unwrap().contains("1 passed"));
    assert_eq!(cli.sandbox.counts_for(Cloud::SignIn).calls, 4);
}

async fn web_identity_token(form: String) -> &'static str {
    for field in
        ["Action=GetWebIdentityToken", "Audience.member.1=api%3A%2F%2FAzureADTokenExchange", "SigningAlgorithm=RS256"]
    {
        assert!(form.contains(field), "{form}");
    }
    "<GetWebIdentityTokenResponse><GetWebIdentityTokenResult><WebIdentityToken>header.claims.signature\
     </WebIdentityToken></GetWebIdentityTokenResult></GetWebIdentityTokenResponse>"
}

async fn inside_a_function() {
    let [keyless, keyed] =
        ["keyless", "keyed"].map(|name| VendorSignIn::on_lambda(name, Arc::new(HttpTransport::default())));
    let token = async |sign_in: &VendorSignIn, api| match sign_in.token(api).await {
        Ok(token) => token.expose_secret().to_owned(),
        Err(error) => error.message,
    };
    for (sign_in, api, expected) in [
        (&keyless, Api::Spot, SPOT_TOKEN),
        (&keyless, Api::Gce, "ya29."),
        (&keyless, Api::Gke, "ya29."),
        (&keyless, Api::Azure, "eyJ"),
        (&keyed, Api::Azure, "eyJ"),
        (&keyed, Api::Spot, "signing in to Spot failed: there is no token: put it in the secret keyed/spot-token"),
        (&keyed, Api::Gce, "signing in to Google failed: there are no credentials"),
    ] {
        let got = token(sign_in, api).await;
        assert!(got.starts_with(expected), "{api}: {got}");
    }
    let find = async |id: &str| DeploymentSecrets::new("keyless").find(&SecretRef::SecretsManager(id.into())).await;
    assert!(
        find("keyless/spot-token").await.is_ok_and(|found| found.is_some_and(|it| it.expose_secret() == SPOT_TOKEN))
    );
    assert!(find("keyless/webhook-secret").await.is_ok_and(|found| found.is_none()));
}
