//! The reader, from text to manifests or to the report that a user sees.

use std::fs;

use serde_json::{Value, json};

use super::*;

const CLEAN: &str = "apiVersion: fleetward/v1
kind: GceHealthCheck
metadata:
  name: api
  labels: {env: prod}
spec:
  project: acme-prod
  region: europe-west1
  port: 443
";

fn manifests(text: &str) -> Vec<Manifest> {
    read_text("fleet.yaml", text).unwrap_or_else(|invalid| panic!("{invalid}")).manifests
}

fn document(kind: &str, spec: &str) -> String {
    format!("apiVersion: fleetward/v1\nkind: {kind}\nmetadata: {{name: web}}\nspec: {spec}\n")
}

fn ocean(fields: &str) -> String {
    document("OceanCluster", &format!("{{clusterName: web, location: us-central1-a, {fields}}}"))
}

fn spec(text: &str) -> Value {
    manifests(text)[0].spec.to_value()
}

#[track_caller]
fn assert_refused(text: &str, expected: &[&str]) -> String {
    let report = read_text("fleet.yaml", text).map(|_| ()).unwrap_err().to_string();
    for part in expected {
        assert!(report.contains(part), "no {part:?} in:\n{report}");
    }
    report
}

#[test]
fn files_as_people_save_them_read_as_the_clean_file_does() {
    let json = json!({"apiVersion": "fleetward/v1", "kind": "GceHealthCheck",
        "metadata": {"name": "api", "labels": {"env": "prod"}},
        "spec": {"project": "acme-prod", "region": "europe-west1", "port": 443}});
    let anchored =
        "x-base: &base {project: acme-prod, port: 80}\nx-more: &more {region: europe-west1, project: other}\n"
            .to_owned()
            + &CLEAN.replace("project: acme-prod\n  region: europe-west1", "<<: [*base, *more]");
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', " # why\n"),
        format!("---\n# nothing\n---\n{CLEAN}...\n---\n"),
        CLEAN.replace("443", "\"443\"").replace("GceHealthCheck", "gcehealthcheck"),
        format!("{CLEAN}  protocol: tcp\n  adopt: no\n  paused:\n"),
        anchored,
        json.to_string(),
        format!("{json:#}").replace("  ", "\t"),
        json!([json]).to_string(),
        json!({"items": [json]}).to_string(),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fleet.yaml");
    for bytes in texts.iter().map(String::as_bytes).chain([utf16.as_slice()]) {
        fs::write(&path, bytes).unwrap();
        let read = read(std::slice::from_ref(&path)).unwrap_or_else(|invalid| panic!("{invalid}"));
        assert_eq!(read.manifests, manifests(CLEAN), "{}", String::from_utf8_lossy(bytes));
    }
}

#[test]
fn where_text_is_expected_it_keeps_its_spelling() {
    let fields = "{subscription: 00000000-0000-0000-0000-000000000001, location: West Europe, \
        tags: {country: NO, version: 1.10, cost: 0042, on: true, 7: 1e3, word: 'null', gone: null}}";
    let spec = spec(&document("AzureResourceGroup", fields));
    assert_eq!(spec["location"], "westeurope");
    assert_eq!(
        spec["tags"],
        json!({"country": "NO", "version": "1.10", "cost": "0042", "on": "true", "7": "1e3", "word": "null", "gone": null})
    );
}

#[test]
fn left_out_null_and_zero_stay_three_things() {
    let spec = spec(&ocean("minSize: 0, maxSize: null"));
    let found = ["minSize", "maxSize", "desiredCapacity"].map(|field| spec.get(field));
    assert_eq!(found, [Some(&json!(0)), Some(&Value::Null), None]);
}

#[test]
fn all_errors_show_at_once_with_place_snippet_and_suggestion() {
    let first = CLEAN.replace("443", "70000").replace("region", "regoin") + "  protocol: HTPP\n";
    let text = format!("{first}---\na: [\n---\n{}", ocean("min_size: 1"));
    assert_refused(
        &text,
        &[
            "fleet.yaml:8:3",
            "  regoin: europe-west1",
            "did you mean `region`?",
            "fleet.yaml:9:9",
            "a whole number, 1 to 65535",
            "did you mean `HTTP`?",
            "not valid YAML",
            "did you mean `minSize`?",
            "5 errors",
        ],
    );
}

#[test]
fn each_common_mistake_is_named_with_its_mend() {
    let cases: [(String, &[&str]); 18] = [
        (CLEAN.replace("  port", "\tport"), &["tab", "spaces", "fleet.yaml:9"]),
        (format!("{CLEAN}  port: 80\n"), &["duplicate key `port`", "line 9", "fleet.yaml:10:3"]),
        (format!("{CLEAN}{CLEAN}"), &["duplicate key `kind`", "`---`"]),
        (format!("{CLEAN}---\n{CLEAN}"), &["GceHealthCheck/api is declared twice", "fleet.yaml:4", "fleet.yaml:14:9"]),
        ("apiVersion: apps/v1\nkind: Deployment\n".into(), &["a Kubernetes Deployment", "1 error "]),
        (CLEAN.replace("GceHealthCheck", "GceHealthChek"), &["did you mean `GceHealthCheck`?"]),
        (CLEAN.replace("  port", "\u{a0}\u{a0}port"), &["no-break space", "fleet.yaml:9"]),
        (CLEAN.replace("/v1", "/v2"), &["write `fleetward/v1`"]),
        (CLEAN.replace("  project: acme-prod\n", ""), &["field is required: project", "fleet.yaml:6:1"]),
        (CLEAN.replace("  port", "port"), &["it belongs under `spec`"]),
        (CLEAN.replace("443", "0443"), &["octal", "write 443"]),
        (CLEAN.replace("443", "!Ref port"), &["tag !Ref"]),
        (CLEAN.replace("name: api", "name: Api"), &["not a GCE name", "fleet.yaml:4:9"]),
        (format!("{CLEAN}  requestPath: /ready\n"), &["does not apply", "fleet.yaml:10:16"]),
        (ocean("whitelist: n2-standard-4"), &["write [n2-standard-4]"]),
        (ocean("maxSize: 99999999999"), &["too large"]),
        (document("RolloutPolicy", "{stages: [{selector: {}, soak: 30}]}"), &["not a duration", "fleet.yaml:4:38"]),
        ("# nothing\n".into(), &["no manifests"]),
    ];
    for (text, expected) in cases {
        assert_refused(&text, expected);
    }
}

#[test]
fn a_secret_written_in_place_of_its_reference_is_not_repeated() {
    for url in ["https://hooks.example/T0PSECRET", "{value: T0PSECRET}", "{env: A, file: T0PSECRET}"] {
        let report =
            assert_refused(&document("Notifier", &format!("{{url: {url}}}")), &["fleet.yaml:4", "{env: NAME}"]);
        assert!(!report.contains("T0PSECRET"), "{report}");
    }
}

#[test]
fn control_characters_in_a_manifest_do_not_reach_the_terminal() {
    let invalid = read_text("f", &format!("{CLEAN}  \"\\e[2J\u{9b}\": 1\n")).unwrap_err().styled();
    assert!(!invalid.contains("\x1b[2J") && !invalid.contains('\u{9b}'), "{invalid:?}");
}

#[test]
fn folders_are_read_at_any_depth_and_file_references_follow_their_manifest() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    for (path, text) in [
        ("a.YAML", CLEAN.to_owned()),
        ("deep/er/b.yml", document("Notifier", "{url: {file: ./hook.txt}}")),
        ("deep/README.md", "not: [yaml".to_owned()),
        (".github/ci.yml", "on: push".to_owned()),
    ] {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
    let read = read(&[root.join("deep/.."), root.join("a.YAML")]).unwrap().manifests;
    assert_eq!(read.len(), 2);
    assert_eq!(read[1].spec.to_value()["url"], json!({"file": root.join("deep/er/hook.txt")}));
}

#[test]
fn a_fault_found_later_is_shown_at_its_field() {
    let input = read_text("fleet.yaml", &format!("{}---\n{CLEAN}", ocean("minSize: 1"))).unwrap();
    let problem = Problem::at("region", "field cannot be changed: region");
    let elsewhere = ("OceanCluster/stored".parse().unwrap(), Problem::at("", "two policies select it"));
    let report = input.sources.locate(&[(input.manifests[1].id.clone(), problem), elsewhere]).to_string();
    assert!(report.contains("fleet.yaml:13:11") && report.contains("cannot be changed"), "{report}");
    assert!(report.contains("OceanCluster/stored: two policies"), "{report}");
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let mut bomb = "x-0: &a0 [lol]\n".to_owned();
    for level in 1..30 {
        bomb += &format!("x-{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
    }
    assert_refused(&bomb, &["aliases expand"]);
    assert_refused("a: &a [*a]", &["inside the anchor"]);
    assert_refused(&format!("a: {}{}", "[".repeat(100), "]".repeat(100)), &["limit of 32 levels"]);
    assert_refused(&ocean(&format!("whitelist: [{}]", "n2-standard-4,".repeat(5000))), &["limit of 64 KiB"]);
    assert_refused(&"\n---".repeat(limits::MAX_RESOURCES + 1), &["limit of 250000 resources"]);
    let labels: Vec<_> = (0..65).map(|n| format!("l{n}: x")).collect();
    assert_refused(&CLEAN.replace("env: prod", &labels.join(", ")), &["limit of 64 labels"]);
    let report = assert_refused(&"---\nwhat: 1\n".repeat(500), &["500 errors", "first 100"]);
    assert_eq!(report.matches("error:").count(), 100);
}

#[test]
fn every_field_of_every_schema_compiles_to_something_that_can_be_written() {
    fn visit(path: &str, shape: &shape::Shape) {
        assert!(!shape.expectation().is_empty(), "{path}");
        shape.text.iter().flat_map(|text| &text.pattern).for_each(|pattern| assert!(!pattern.matches("\0"), "{path}"));
        shape.list.iter().for_each(|list| visit(path, &list.items));
        if let Some(map) = &shape.map {
            map.fields.iter().for_each(|(name, field)| visit(&format!("{path}.{name}"), field));
            map.others.iter().for_each(|others| visit(path, others));
        }
    }
    fleetward_shared::model::Kind::ALL.iter().for_each(|kind| visit(kind.into(), shape::Shape::of(*kind)));
}

#[test]
fn no_damage_to_a_file_makes_the_reader_panic() {
    let text = format!("{CLEAN}---\n{}", ocean("whitelist: &w [é], blacklist: *w, strategy: {<<: {}}"));
    let boundaries = (0..text.len()).filter(|at| text.is_char_boundary(*at));
    for (at, damage) in boundaries.zip(["\t", "\r", "é", ": ", "[", "}", "- ", "\"", "*", "\n", "? "].iter().cycle()) {
        for damaged in [format!("{}{damage}{}", &text[..at], &text[at..]), text[..at].to_owned()] {
            if let Err(invalid) = read_text("f", &damaged) {
                assert!(invalid.to_string().contains("nothing was changed"));
            }
        }
    }
}
