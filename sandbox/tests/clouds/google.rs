//! Sign-in, push events, GKE and the simulated API servers.

use base64::prelude::*;
use fleetward_sandbox::{AZURE_CLIENT_ID, AZURE_TENANT, GOOGLE_REFRESH_TOKEN, JWKS_PATH, PROJECT, SPOT_TOKEN, ZONE};
use fleetward_sandbox::{AuditEvent, Cloud, Object};
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::JwkSet};
use serde_json::{Value, json};

use crate::gce::CHECKS;
use crate::{each, get, pass, sandbox, send_as};

fn web() -> Object {
    Object::gke_cluster(PROJECT, ZONE, "web")
}

#[tokio::test(start_paused = true)]
async fn a_token_works_for_its_own_cloud_until_it_expires() {
    let sandbox = sandbox();
    let list = async |token: &str| send_as(&sandbox, token, &format!("GET {CHECKS}"), String::new()).await.status;
    assert_eq!(list(SPOT_TOKEN).await, 401);
    sandbox.expire_tokens(Cloud::Gce);
    assert_eq!(get(&sandbox, CHECKS).await.status, 401);

    let form = format!("grant_type=refresh_token&refresh_token={GOOGLE_REFRESH_TOKEN}");
    let granted = send_as(&sandbox, "", "POST /token", form).await.json;
    let token = granted["access_token"].as_str().unwrap();
    assert_eq!(list(token).await, 200);
    pass(3600).await;
    assert_eq!(list(token).await, 401);
}

#[tokio::test(start_paused = true)]
async fn wrong_credentials_get_no_token() {
    let entra = format!("POST /{AZURE_TENANT}/oauth2/v2.0/token");
    let application = format!("grant_type=client_credentials&scope=x/.default&client_id={AZURE_CLIENT_ID}");
    let exchange = "grant_type=urn:ietf:params:oauth:grant-type:token-exchange&audience=a&subject_token=unsigned\
        &requested_token_type=urn:ietf:params:oauth:token-type:access_token\
        &subject_token_type=urn:ietf:params:aws:token-type:aws4_request";
    for (line, form, error) in [
        ("POST /token", "grant_type=refresh_token&refresh_token=x".into(), "invalid_grant"),
        ("POST /token", "grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion=x".into(), "invalid_grant"),
        ("POST /v1/token", exchange.into(), "invalid_grant"),
        (&entra, format!("{application}&client_secret=x"), "invalid_client"),
        (&entra, format!("{application}&client_assertion=x"), "invalid_request"),
    ] {
        assert_eq!(send_as(&sandbox(), "", line, form).await.json["error"], error, "{line}");
    }
}

#[tokio::test]
async fn a_push_token_verifies_until_its_key_is_two_rotations_old_and_a_forged_one_never() {
    let sandbox = fleetward_sandbox::Sandbox::new();
    let verifies = async |token: &str| {
        let keys: JwkSet = serde_json::from_value(get(&sandbox, JWKS_PATH).await.json).unwrap();
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_audience(&["hook"]);
        let key = keys.find(&jsonwebtoken::decode_header(token).unwrap().kid.unwrap());
        key.is_some_and(|key| {
            jsonwebtoken::decode::<Value>(token, &DecodingKey::from_jwk(key).unwrap(), &validation).is_ok()
        })
    };
    assert!(!verifies(&sandbox.forged_push_token("hook", "push@example.com")).await);
    assert!(!verifies(&sandbox.push_token("hook", "push@example.com", json!({"exp": 1}))).await);
    let token = sandbox.push_token("hook", "push@example.com", Value::Null);
    for still_valid in [true, true, false] {
        assert_eq!(verifies(&token).await, still_valid);
        sandbox.rotate_push_key();
    }
}

#[test]
fn only_a_finished_creation_has_a_last_operation_and_an_empty_status() {
    for (event, expected) in [
        (AuditEvent::Created, json!([true, null])),
        (AuditEvent::CreationStarted, json!([null, null])),
        (AuditEvent::CreationFailed, json!([true, 8])),
        (AuditEvent::CreationRejected, json!([null, 8])),
    ] {
        let body = sandbox().push_body(&web(), event);
        let data = BASE64_STANDARD.decode(body["message"]["data"].as_str().unwrap()).unwrap();
        let entry: Value = serde_json::from_slice(&data).unwrap();
        assert_eq!(json!([entry["operation"]["last"], entry["protoPayload"]["status"]["code"]]), expected);
    }
}

#[tokio::test]
async fn a_gke_cluster_is_reached_over_tls_at_the_endpoint_and_authority_that_gke_gives() {
    let sandbox = sandbox();
    let _server = sandbox.serve(([127, 0, 0, 1], 0).into()).await.unwrap();
    let cluster = get(&sandbox, &format!("/v1/projects/{PROJECT}/locations/{ZONE}/clusters/web")).await.json;
    let authority = BASE64_STANDARD.decode(cluster["masterAuth"]["clusterCaCertificate"].as_str().unwrap()).unwrap();
    let client =
        reqwest::Client::builder().no_proxy().tls_certs_only([reqwest::Certificate::from_pem(&authority).unwrap()]);
    let request = client.build().unwrap().get(format!("https://{}/readyz", cluster["endpoint"].as_str().unwrap()));
    let reply = request.bearer_auth(fleetward_sandbox::GOOGLE_TOKEN).send().await.unwrap();
    assert_eq!(reply.text().await.unwrap(), "ok");
}

#[tokio::test(start_paused = true)]
async fn nodes_come_in_pages_and_parts_break_and_mend() {
    let (sandbox, base) = (sandbox(), format!("/kubernetes/{}", web()));
    sandbox.break_part(&web(), "node/gke-web-2").unwrap();
    let first = get(&sandbox, &format!("{base}/api/v1/nodes?limit=2")).await.json;
    let token = first["metadata"]["continue"].as_str().unwrap();
    let last = get(&sandbox, &format!("{base}/api/v1/nodes?limit=2&continue={token}")).await.json;
    assert_eq!(last["metadata"].get("continue"), None);
    assert_eq!(each(&last["items"][0]["status"]["conditions"], "status"), ["False"]);

    let (part, path) =
        ("deployment/kube-system/coredns", format!("{base}/apis/apps/v1/namespaces/kube-system/deployments/coredns"));
    sandbox.break_part(&web(), part).unwrap();
    assert_eq!(get(&sandbox, &path).await.json["status"]["availableReplicas"], 0);
    sandbox.mend_part(&web(), part).unwrap();
    assert_eq!(get(&sandbox, &path).await.json["status"]["availableReplicas"], 2);
}
