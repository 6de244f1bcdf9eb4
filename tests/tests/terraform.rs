//! Terraform out and in: against the real google and azurerm providers, and for Spot against its schema.

#![allow(clippy::unwrap_used, reason = "all of this is tests")]

use std::collections::BTreeSet;

use fleetward::manifests::read_text;
use fleetward_sandbox::{Cloud, Failure, Fault, Object, PROJECT, SUBSCRIPTION};
use fleetward_shared::kinds::azure::OWNER_TAG;
use fleetward_shared::kinds::gce::unmarked;
use fleetward_tests::cli::{Cli, repository};
use fleetward_tests::testbed::Tofu;
use serde_json::{Value, json};

fn fixture(name: &str) -> String {
    std::fs::read_to_string(repository("tests/fixtures/terraform").join(name)).unwrap()
}

async fn export(cli: &Cli, manifests: &str) -> String {
    cli.write("in.yaml", fixture(manifests));
    cli.run("export terraform -f in.yaml").await.success().stdout
}

fn parsed(hcl: &str) -> Value {
    hcl::from_str(hcl).unwrap_or_else(|cause| panic!("{cause} in:\n{hcl}"))
}

/// The spec of the manifest `name` in `yaml`.
fn spec(yaml: &str, name: &str) -> Value {
    let manifests = read_text("imported.yaml", yaml).unwrap().manifests;
    let found = manifests.iter().find(|manifest| &*manifest.id.name == name);
    found.unwrap_or_else(|| panic!("no {name} in:\n{yaml}")).spec.to_value()
}

fn argument_paths(prefix: &str, body: &hcl::Body, paths: &mut BTreeSet<String>) {
    paths.extend(body.attributes().map(|attribute| format!("{prefix}{}", attribute.key)));
    for block in body.blocks().filter(|block| block.identifier() != "lifecycle") {
        argument_paths(&format!("{prefix}{}.", block.identifier), &block.body, paths);
    }
}

/// The checks and groups of the fixture, applied.
async fn fleet() -> Cli {
    let cli = Cli::start().await;
    cli.sandbox.insert(&Object::resource_group(SUBSCRIPTION, "network"), json!({"location": "westeurope"})).unwrap();
    cli.apply(&fixture("checks-and-groups.yaml")).await.success();
    cli
}

#[tokio::test]
async fn an_ocean_cluster_renders_exactly_the_arguments_of_the_spot_resource() {
    let cli = Cli::start().await;
    let hcl = export(&cli, "ocean.yaml").await;
    let mut paths = BTreeSet::new();
    for resource in hcl::parse(&hcl).unwrap().blocks().filter(|block| block.identifier() == "resource") {
        argument_paths("", &resource.body, &mut paths);
    }
    let known = fixture("ocean-arguments.txt");
    assert_eq!(paths, known.split_whitespace().chain(["provider"]).map(String::from).collect());

    let full = &parsed(&hcl)["resource"]["spotinst_ocean_gke_import"]["full"];
    assert_eq!(full["provider"], "${spotinst.act-1}");
    assert_eq!((&full["min_size"], &full["filters"]["min_memory_gib"]), (&json!(0), &json!(1.5)));
    assert_eq!(full["backend_services"][1]["named_ports"]["ports"], json!([80, 8080]));
    assert_eq!(full["update_policy"]["roll_config"]["respect_pdb"], true, "Fleetward's default is not the provider's");
    assert_eq!(full["lifecycle"], json!({"prevent_destroy": true, "ignore_changes": ["${desired_capacity}"]}));
    assert_eq!(cli.sandbox.counts().calls, 0);
}

#[tokio::test]
async fn labels_are_distinct_and_what_is_not_ours_has_an_output_and_no_resource() {
    let module = parsed(&export(&Cli::start().await, "checks-and-groups.yaml").await);
    let checks = &module["resource"]["google_compute_region_health_check"];
    assert_eq!(
        [&checks["a-b"]["name"], &checks["a-b-2"]["name"], &checks["prefix_1st"]["name"]],
        ["a-b", "dotted", "first"]
    );
    assert!(checks["watched"].is_null() && module["resource"]["azurerm_resource_group"]["network"].is_null());
    assert!(module["import"].is_null());
    let output = |name: &str| &module["output"][name]["value"];
    assert_eq!(output("health_check_http"), "${google_compute_region_health_check.http.id}");
    assert_eq!(output("health_check_watched"), "projects/acme-prod/regions/europe-west1/healthChecks/watched");
    assert_eq!(output("resource_group_network"), "network");
}

#[tokio::test]
async fn the_state_exports_with_imports_and_says_so_when_a_cloud_cannot_be_read() {
    let cli = Cli::start().await;
    cli.run("export terraform").await.exits(1).says("nothing to export");
    cli.sandbox
        .insert(
            &Object::health_check(PROJECT, "europe-west1", "api"),
            json!({"type": "TCP", "tcpHealthCheck": {"port": 1}}),
        )
        .unwrap();
    cli.apply(&cli.example("fleet.yaml")).await.exits(1);
    cli.sandbox.inject(Fault::new(Failure::Denied).cloud(Cloud::Azure));
    cli.sandbox.reset_calls();

    let ran = cli.run("export terraform").await.success().says("Left out GceHealthCheck/api: it is blocked");
    let module = parsed(&ran.says("Terraform may plan to reset").stdout);
    let id = &cli.status("OceanCluster/web").await["id"];
    assert_eq!(module["import"][2], json!({"to": "${spotinst_ocean_gke_import.web}", "id": id}));
    assert!(module["resource"]["azurerm_resource_group"]["prod-weu"]["tags"][OWNER_TAG].is_string());
    assert!(module["resource"]["spotinst_ocean_gke_import"]["web"]["controller_cluster_id"].is_string());
    assert_eq!(cli.sandbox.counts().writes, 0);
}

#[tokio::test]
#[ignore = "needs the test bed: tofu"]
async fn tofu_accepts_an_export_imports_what_fleetward_made_and_plans_no_change() {
    let cli = fleet().await;
    let tofu = Tofu::for_sandbox(&cli.sandbox, &cli.server).unwrap();
    tofu.write("main.tf", &export(&cli, "ocean.yaml").await).unwrap();
    tofu.run(&["fmt", "-check", "-diff"]).await.unwrap();
    tofu.write("main.tf", &export(&cli, "checks-and-groups.yaml").await).unwrap();
    for command in [&["fmt", "-check", "-diff"][..], &["init"], &["validate"]] {
        tofu.run(command).await.unwrap();
    }

    // What the manifests leave alone must survive the handover too.
    let (check, group) =
        (Object::health_check(PROJECT, "europe-west1", "a-b"), Object::resource_group(SUBSCRIPTION, "Prod(weu)"));
    cli.sandbox.patch(&check, json!({"checkIntervalSec": 30, "tcpHealthCheck": {"port": 22}})).unwrap();
    cli.sandbox.patch(&group, json!({"tags": {"billing": "theirs"}})).unwrap();
    cli.run("pause GceHealthCheck/a-b").await.success();
    tofu.write("main.tf", &cli.run("export terraform").await.success().stdout).unwrap();
    tofu.run(&["fmt", "-check", "-diff"]).await.unwrap();
    cli.sandbox.reset_calls();
    let applied = tofu.run(&["apply", "-auto-approve"]).await.unwrap();
    assert!(applied.contains("10 to import, 0 to add, 0 to change, 0 to destroy"), "{applied}");
    assert_eq!(cli.sandbox.counts().writes, 0);

    // And back: the markers in that state are no settings, so the manifests fit the same objects.
    cli.write("state.json", std::fs::read(tofu.path().join("terraform.tfstate")).unwrap());
    let yaml = cli.run("import terraform -f state.json").await.success().says("adoptFrom").stdout;
    assert!(!yaml.contains("[fleetward:") && !yaml.contains(OWNER_TAG), "{yaml}");
    let original = fixture("checks-and-groups.yaml");
    assert_eq!(spec(&yaml, "dotted")["description"], spec(&original, "a.b")["description"]);
    let mut tags = spec(&original, "prod.example.com")["tags"].take();
    tags["billing"] = "theirs".into();
    assert_eq!(spec(&yaml, "Prod-weu")["tags"], tags);
}

#[tokio::test]
#[ignore = "needs the test bed: tofu"]
async fn what_tofu_manages_is_adopted_with_no_change_but_the_marker() {
    let cli = Cli::start().await;
    let tags = json!({"KubernetesCluster": "prod.example.com", "country": "NO", "version": "1.10"});
    let group = Object::resource_group(SUBSCRIPTION, "Prod(weu)");
    cli.sandbox.insert(&group, json!({"location": "westeurope", "tags": tags})).unwrap();
    let tofu = Tofu::for_sandbox(&cli.sandbox, &cli.server).unwrap();
    std::fs::create_dir(tofu.path().join("module")).unwrap();
    ["main.tf", "module/main.tf"].into_iter().for_each(|name| tofu.write(name, &fixture(name)).unwrap());
    tofu.run(&["init"]).await.unwrap();
    tofu.run(&["apply", "-auto-approve"]).await.unwrap();
    cli.write("state.json", std::fs::read(tofu.path().join("terraform.tfstate")).unwrap());
    cli.write("shown.json", tofu.run(&["show", "-json"]).await.unwrap());

    let ran = cli.run("import terraform -f state.json").await.success().says("Wrote 6 manifests, and skipped 2");
    let ran = ran.says("Skipped terraform_data.password").says("request_path is sensitive");
    let ran = ran.prints(r#"# module.checks["us-central1"].google_compute_region_health_check.tcp[1]"#);
    assert!(!ran.stdout.contains("hunter2") && !ran.stderr.contains("hunter2"), "{}", ran.stdout);
    assert_eq!(cli.shell("$FLEETWARD import terraform -f - < shown.json").await.success().stdout, ran.stdout);

    let objects = || [cli.sandbox.list(Cloud::Gce), cli.sandbox.list(Cloud::Azure)].concat();
    let before = objects();
    cli.sandbox.reset_calls();
    cli.apply(&ran.stdout).await.success();
    assert_eq!((before.len(), cli.sandbox.counts().writes), (6, 6));
    for (mut before, mut after) in before.into_iter().zip(objects()) {
        if let Some(tags) = after.get_mut("tags").and_then(Value::as_object_mut) {
            assert!(tags.remove(OWNER_TAG).is_some());
        } else {
            let (description, owner) = unmarked(after["description"].as_str().unwrap());
            assert!(owner.is_some());
            after["description"] = description.into();
            before["description"] = before["description"].as_str().unwrap_or_default().into();
        }
        assert_eq!(before, after);
    }
}

#[tokio::test]
async fn an_ocean_state_is_adopted_without_its_placeholders_and_with_no_write_or_roll() {
    let cli = Cli::start().await;
    let web = json!({
        "capacity": {"minimum": 2, "maximum": 20, "target": 7},
        "autoScaler": {"cooldown": 300, "resourceLimits": {"maxVCpu": 90, "maxMemoryGib": 512}},
        "strategy": {"preemptiblePercentage": 0, "scalingOrientation": "COST", "drainingTimeout": 120},
        "scheduling": {"tasks": [{"isEnabled": true, "taskType": "clusterRoll", "cronExpression": "0 1 * * 6"}]},
        "compute": {
            "launchSpecification": {"rootVolumeType": "pd-ssd"},
            "instanceTypes": {"whitelist": null, "filters": {"includeFamilies": ["n2"], "minVcpu": 2, "maxMemoryGiB": 64.5}},
            "backendServices": [
                {"backendServiceName": "public", "locationType": "global", "namedPorts": {"name": "http", "ports": [80, 8080]}},
                {"backendServiceName": "inner", "locationType": "regional", "scheme": "INTERNAL"},
            ],
        },
    });
    let mut state = fixture("ocean.tfstate");
    for (name, mut cluster) in [("web", web), ("bare", json!({}))] {
        cluster["controllerClusterId"] = format!("{name}-1").into();
        cluster["gke"] = json!({"clusterName": name, "masterLocation": "us-central1-a"});
        let stored = cli.sandbox.insert(&Object::ocean_cluster(name), cluster).unwrap();
        state = state.replace(&format!("o-{name}"), stored["id"].as_str().unwrap());
    }
    cli.write("state.json", state);

    let ran = cli.run("import terraform -f state.json").await.success().says("deposed").says("random_password.db");
    let yaml = ran.says("named_ports is left out").says("should_roll needs a roll_config").stdout;
    assert!(!yaml.contains("hunter2") && !yaml.contains(": -1"), "{yaml}");
    let (web, bare) = (spec(&yaml, "web"), spec(&yaml, "bare"));
    assert_eq!(web["filters"], json!({"includeFamilies": ["n2"], "minVcpu": 2, "maxMemoryGib": 64.5}));
    assert_eq!(web["strategy"]["preemptiblePercentage"], 0);
    assert_eq!(web["updatePolicy"], json!({"shouldRoll": true, "rollConfig": {"batchSizePercentage": 25}}));
    assert!(["minSize", "maxSize", "desiredCapacity"].iter().all(|size| bare.get(size).is_none()), "{bare}");

    cli.apply(&yaml).await.success();
    assert_eq!(cli.status("OceanCluster/web").await["id"], web["id"]);
    assert_eq!(cli.sandbox.counts().writes, 0);
}

#[tokio::test]
async fn a_file_that_is_no_usable_state_gets_its_cause_and_is_never_quoted() {
    let cli = Cli::start().await;
    let named_port = json!({"version": 4, "resources": [{
        "mode": "managed", "type": "google_compute_region_health_check", "name": "old",
        "instances": [{"attributes": {
            "name": "old", "project": "p", "region": "r", "tcp_health_check": [{"port_specification": "USE_NAMED_PORT"}],
        }}],
    }]});
    for (text, cause) in [
        (r#"password = "hunter2""#.to_owned(), "is not JSON"),
        (r#"{"version": 4, "resources": [{"name": "hunter2"#.to_owned(), "is not JSON"),
        (r#"{"version": 3, "modules": "hunter2"}"#.to_owned(), "version 3"),
        (r#"{"encrypted_data": "hunter2"}"#.to_owned(), "is encrypted"),
        (r#"{"format_version": "1.2", "planned_values": {}}"#.to_owned(), "is a plan"),
        (r#""hunter2""#.to_owned(), "is not a Terraform state"),
        (named_port.to_string(), "USE_NAMED_PORT"),
    ] {
        cli.write("state.json", text);
        let ran = cli.run("import terraform -f state.json").await.exits(1).says(cause);
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("hunter2"), "{ran:?}");
    }
}
