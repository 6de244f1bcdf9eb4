use std::time::Duration;

use fleetward_sandbox::{Failure, Fault, Lock, Object, Sandbox};
use serde_json::{Value, json};

use crate::{Answer, each, get, pass, sandbox, send};

async fn call(sandbox: &Sandbox, method: &str, path: &str, body: Value) -> Answer {
    send(sandbox, &format!("{method} /subscriptions/s/resourcegroups{path}?api-version=2025-04-01"), body).await
}

fn code(answer: &Answer) -> (u16, &str) {
    (answer.status, answer.json["error"]["code"].as_str().unwrap_or_default())
}

fn with_group(fields: Value) -> (Sandbox, Object) {
    let (sandbox, group) = (sandbox(), Object::resource_group("s", "prod"));
    sandbox.insert(&group, fields).expect("a valid group");
    (sandbox, group)
}

#[tokio::test(start_paused = true)]
async fn a_merge_keeps_a_tag_added_just_before_it_but_a_put_erases_it() {
    let (sandbox, group) = with_group(json!({}));
    let patch = json!({"tags": {"policy": "x"}});
    sandbox.inject(Fault::new(Failure::Patch { object: group.clone(), patch }).writes());
    let merge = json!({"operation": "Merge", "properties": {"tags": {"team": "a"}}});
    call(&sandbox, "PATCH", "/PROD/providers/Microsoft.Resources/tags/default", merge).await;
    assert_eq!(sandbox.get(&group).unwrap()["tags"], json!({"policy": "x", "team": "a"}));
    let replaced = call(&sandbox, "PUT", "/prod", json!({"location": "westeurope"})).await;
    assert_eq!((replaced.status, replaced.json.get("tags")), (200, None));
}

#[tokio::test(start_paused = true)]
async fn reads_miss_a_new_group_for_a_while_and_may_respell_it() {
    let sandbox = sandbox();
    sandbox.configure(|settings| (settings.azure_read_lag, settings.azure_respell) = (Duration::from_secs(5), true));
    assert_eq!(call(&sandbox, "PUT", "/prod", json!({"location": "eastus", "tags": {"a": "b"}})).await.status, 201);
    assert_eq!(code(&call(&sandbox, "GET", "/prod", Value::Null).await), (404, "ResourceGroupNotFound"));
    assert_eq!(call(&sandbox, "GET", "", Value::Null).await.json["value"], json!([]));
    pass(5).await;
    let group = call(&sandbox, "GET", "/prod", Value::Null).await.json;
    assert_eq!(json!([group["name"], group["location"], group["tags"]]), json!(["PROD", "EASTUS", {"A": "b"}]));
}

#[tokio::test(start_paused = true)]
async fn a_deletion_is_stopped_by_a_lock_and_otherwise_polled_to_its_end() {
    let (sandbox, group) = with_group(json!({"sandbox": {"lock": "CanNotDelete"}}));
    sandbox.configure(|settings| settings.group_deletion_time = Duration::from_mins(1));
    sandbox.set_contents(&group, &["Microsoft.Compute/disks/data"]).unwrap();
    assert_eq!(each(&call(&sandbox, "GET", "/prod/resources", Value::Null).await.json["value"], "name"), ["data"]);
    assert_eq!(code(&call(&sandbox, "DELETE", "/prod", Value::Null).await), (409, "ScopeLocked"));
    sandbox.set_lock(&group, Some(Lock::ReadOnly)).unwrap();
    assert_eq!(code(&call(&sandbox, "PATCH", "/prod", json!({})).await), (409, "ScopeLocked"));

    sandbox.set_lock(&group, None).unwrap();
    let accepted = call(&sandbox, "DELETE", "/prod", Value::Null).await;
    assert_eq!((accepted.status, accepted.header("retry-after")), (202, "15"));
    assert_eq!(get(&sandbox, accepted.header("location")).await.status, 202);
    assert_eq!(code(&call(&sandbox, "PATCH", "/prod", json!({})).await), (409, "ResourceGroupBeingDeleted"));
    pass(60).await;
    assert_eq!((get(&sandbox, accepted.header("location")).await.status, sandbox.get(&group)), (200, None));
}

#[tokio::test(start_paused = true)]
async fn a_blocked_deletion_leaves_the_group_and_says_so_in_capitalised_keys() {
    let (sandbox, group) = with_group(json!({}));
    sandbox.inject(Fault::new(Failure::OperationError("ResourceGroupDeletionBlocked".into())).method("DELETE"));
    let accepted = call(&sandbox, "DELETE", "/prod", Value::Null).await;
    pass(1).await;
    assert_eq!(get(&sandbox, accepted.header("location")).await.json["Error"]["Code"], "ResourceGroupDeletionBlocked");
    assert_eq!(sandbox.get(&group).unwrap()["properties"]["provisioningState"], "Succeeded");
}

#[tokio::test(start_paused = true)]
async fn bad_names_bad_tags_and_a_full_subscription_are_refused() {
    let (sandbox, _) = with_group(json!({}));
    sandbox.configure(|settings| settings.azure_group_limit = 1);
    let many: Value = (0..51).map(|index| (index.to_string(), "")).collect();
    for (path, tags, refusal) in [
        ("/dot.", json!({}), (400, "InvalidResourceGroup")),
        ("/prod", json!({"a/b": ""}), (400, "InvalidTagNameCharacters")),
        ("/prod", many, (400, "TooManyTags")),
        ("/second", json!({}), (409, "ResourceGroupQuotaExceeded")),
    ] {
        assert_eq!(code(&call(&sandbox, "PUT", path, json!({"location": "westeurope", "tags": tags})).await), refusal);
    }
}

#[tokio::test(start_paused = true)]
async fn the_bucket_of_reads_holds_250_and_refills_at_25_a_second() {
    let (sandbox, _) = with_group(json!({}));
    sandbox.configure(|settings| settings.quotas = true);
    for allowed in [250, 25] {
        for left in (0..allowed).rev() {
            let read = call(&sandbox, "GET", "/prod", Value::Null).await;
            assert_eq!(read.header("x-ms-ratelimit-remaining-subscription-reads"), left.to_string());
        }
        let refused = call(&sandbox, "GET", "/prod", Value::Null).await;
        assert_eq!((code(&refused), refused.header("retry-after")), ((429, "SubscriptionRequestsThrottled"), "1"));
        pass(1).await;
    }
}
