//! `fleetward check`.

use fleetward_tests::cli::{Cli, Ran};
use fleetward_tests::health::{deployment, garden_shoot, node};
use serde_json::json;

fn words(ran: Ran) -> Vec<String> {
    let items = ran.success().json()["items"].as_array().cloned().unwrap_or_default();
    let line = |item: &serde_json::Value| {
        format!("{} {} {} {}", item["kind"], item["namespace"], item["name"], item["health"])
    };
    items.iter().map(|item| line(item).replace('"', "")).collect()
}

#[tokio::test]
async fn a_list_several_documents_and_a_stream_of_json_give_the_same_words() {
    let cli = Cli::start().await;
    let foreign = json!({"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "disk"}});
    let objects = [node("a", true), deployment("ns/b", 2, false), foreign, garden_shoot("garden-dev/c", false)];
    let texts = objects.each_ref().map(|object| format!("{object:#}\n"));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    for text in [list, texts.concat(), format!("\u{feff}# a dump\r\n---\n{}---\n", texts.join("---\n"))] {
        cli.write("dump.yaml", text);
        let ran = cli.shell("$FLEETWARD check -f - -o json < dump.yaml").await.says("passed over 1 object");
        assert_eq!(words(ran), ["Node  a healthy", "Deployment ns b unhealthy", "Shoot garden-dev c unhealthy"]);
    }
    cli.run("check -f dump.yaml --exit-code").await.exits(1).prints("0 of 2 replicas are available");
    assert!(!cli.path("fleetward.db").exists());
}

#[tokio::test]
async fn zero_replicas_are_parked_unless_required_and_what_cannot_be_read_is_unknown() {
    let cli = Cli::start().await;
    let items = "- {metadata: {name: off}, spec: {replicas: 0}}\n- {metadata: {name: odd}, spec: {replicas: many}}";
    cli.write("dump.yaml", format!("apiVersion: apps/v1\nkind: StatefulSetList\nitems:\n{items}\n"));
    assert_eq!(
        words(cli.run("check -f dump.yaml -o json").await),
        ["StatefulSet  off healthy", "StatefulSet  odd unknown"]
    );
    assert_eq!(words(cli.run("check -f dump.yaml -o json --required").await)[0], "StatefulSet  off unhealthy");
}

#[tokio::test]
async fn what_is_no_dump_is_refused_with_its_cause() {
    let cli = Cli::start().await;
    for (text, cause) in
        [("", "it is empty"), ("NAME READY\nweb 1/1\n", "document 1 has no kind"), ("kind: [", "line 1")]
    {
        cli.write("dump.yaml", text);
        cli.run("check -f dump.yaml").await.exits(1).says("dump.yaml is not the output of kubectl get").says(cause);
    }
}

#[test]
fn the_example_manifests_are_valid() {
    let examples =
        ["health.yaml", "health-gardener.yaml"].map(|name| fleetward_tests::cli::repository("examples").join(name));
    assert_eq!(fleetward::manifests::read(&examples).unwrap().manifests.len(), 5);
}
