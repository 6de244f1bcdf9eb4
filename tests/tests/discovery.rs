//! Every request that Fleetward makes of GCE and GKE, checked against Google's discovery documents.

#![allow(clippy::unwrap_used, reason = "all of this is tests")]

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fleetward_sandbox::{Call, Cloud, PROJECT, ZONE};
use fleetward_tests::testbed;
use fleetward_tests::world::{World, manifest};
use regex::Regex;
use serde_json::{Value, json};

const PROTOCOLS: [(&str, &str); 7] = [
    ("TCP", "request: ping, response: pong, proxyHeader: PROXY_V1"),
    ("SSL", "request: ping, response: pong, proxyHeader: NONE"),
    ("HTTP", "host: a.example, requestPath: /up, response: ok, proxyHeader: PROXY_V1"),
    ("HTTPS", "host: a.example, requestPath: /up, response: ok, proxyHeader: NONE"),
    ("HTTP2", "host: a.example, requestPath: /up, response: ok, proxyHeader: NONE"),
    ("GRPC", "grpcServiceName: s"),
    ("GRPC_WITH_TLS", "grpcServiceName: s"),
];

const SET: &str = "description: d, port: 8443, portSpecification: USE_FIXED_PORT, checkIntervalSec: 9, timeoutSec: 8, \
                   healthyThreshold: 3, unhealthyThreshold: 4, logConfig: {enable: true}";

const CLEARED: &str = "description: null, portSpecification: USE_SERVING_PORT, checkIntervalSec: null, \
                       timeoutSec: null, healthyThreshold: null, unhealthyThreshold: null, logConfig: null";

/// One API's discovery document.
struct Document(Value);

impl Document {
    /// The copy that Google's Python client ships.
    async fn of(api: &str) -> Result<Self> {
        let script = "import googleapiclient; print(googleapiclient.__path__[0])";
        let package = testbed::output(testbed::command("python", "python")?.args(["-c", script])).await?;
        let path = format!("{}/discovery_cache/documents/{api}.v1.json", package.trim());
        Ok(Self(serde_json::from_slice(&std::fs::read(path)?)?))
    }

    /// The id of the method that `call` is a valid request to.
    fn check(&self, call: &Call) -> Result<&str> {
        let path = call.path.strip_prefix(&format!("/{}", self.0["servicePath"].as_str().unwrap()));
        let steps: Vec<_> = path.context("the path is not this API's")?.split('/').collect();
        let matches = |method: &&Value| {
            let template = template(method);
            method["httpMethod"] == call.method
                && template.len() == steps.len()
                && template.iter().zip(&steps).all(|(part, step)| part == step || variable(part).is_some())
        };
        let method = methods(&self.0).into_iter().find(matches).context("no method has this verb and path")?;
        for (part, step) in template(method).into_iter().zip(steps) {
            // GKE's flat paths have variables that stand for parts of one parameter.
            if let Some(parameter) = variable(part).and_then(|name| method["parameters"].get(name)) {
                self.conform(part, parameter, &json!(step))?;
            }
        }
        for (name, text) in url::form_urlencoded::parse(call.query.as_bytes()) {
            let parameter = method["parameters"].get(&*name).or(self.0["parameters"].get(&*name));
            let parameter = parameter.filter(|parameter| parameter["location"] == "query");
            let parameter = parameter.with_context(|| format!("there is no query parameter {name}"))?;
            let value = if parameter["type"] == "string" { json!(text) } else { serde_json::from_str(&text)? };
            self.conform(&name, parameter, &value)?;
        }
        ensure!(method["request"].is_null() == call.body.is_null(), "a body is missing, or not wanted");
        self.conform("body", &method["request"], &call.body)?;
        ensure!(call.method == "PATCH" || !has_null(&call.body), "only a merge patch may hold null");
        Ok(method["id"].as_str().unwrap())
    }

    fn conform(&self, place: &str, schema: &Value, value: &Value) -> Result<()> {
        let schema = schema["$ref"].as_str().map_or(schema, |name| &self.0["schemas"][name]);
        let output_only = schema["description"].as_str().is_some_and(|text| text.contains("[Output Only]"));
        ensure!(schema["readOnly"] != true && !output_only, "{place} is output only");
        match (schema["type"].as_str(), value) {
            (_, Value::Null) | (Some("boolean"), Value::Bool(_)) => {}
            (Some("integer"), Value::Number(number)) => {
                let least = if schema["format"] == "uint32" { 0 } else { i32::MIN };
                let fits = number.as_i64().and_then(|number| i32::try_from(number).ok());
                ensure!(fits.is_some_and(|number| number >= least), "{place} is out of range");
            }
            (Some("string"), Value::String(text)) => {
                ensure!(
                    schema["enum"].as_array().is_none_or(|words| words.contains(value)),
                    "{place} is no known word"
                );
                if let Some(pattern) = schema["pattern"].as_str() {
                    ensure!(Regex::new(&format!("^(?:{pattern})$"))?.is_match(text), "{place} breaks its pattern");
                }
            }
            (Some("object"), Value::Object(members)) => {
                for (name, member) in members {
                    let field =
                        schema["properties"].get(name).with_context(|| format!("{place} has no field {name}"))?;
                    self.conform(&format!("{place}.{name}"), field, member)?;
                }
            }
            (wanted, _) => bail!("{place} is not of the type {wanted:?}"),
        }
        Ok(())
    }

    /// The ids of the methods that `world` has called on `cloud`, all in valid requests.
    fn called(&self, world: &World, cloud: Cloud) -> Result<Vec<&str>> {
        let calls = world.sandbox.calls().into_iter().filter(|call| call.cloud == cloud);
        let ids = calls.map(|call| self.check(&call).with_context(|| format!("{call:?}")));
        Ok(ids.collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
    }
}

fn methods(resource: &Value) -> Vec<&Value> {
    let members = |key| resource[key].as_object().into_iter().flat_map(serde_json::Map::values);
    members("methods").chain(members("resources").flat_map(methods)).collect()
}

fn template(method: &Value) -> Vec<&str> {
    method["flatPath"].as_str().or(method["path"].as_str()).unwrap().split('/').collect()
}

fn variable(part: &str) -> Option<&str> {
    part.strip_prefix('{')?.strip_suffix('}')
}

fn has_null(value: &Value) -> bool {
    value.as_object().is_some_and(|members| members.values().any(|member| member.is_null() || has_null(member)))
}

/// A check for each protocol. Each `shift` moves every check on to the next protocol.
fn fleet(shift: usize, settings: &str) -> String {
    let check = |place: usize| {
        let (protocol, own) = PROTOCOLS[(place + shift) % PROTOCOLS.len()];
        let head = format!("project: {PROJECT}, region: europe-west1, allowDisruptiveChanges: true");
        manifest(&format!("GceHealthCheck/c{place}"), &format!("{head}, protocol: {protocol}, {own}, {settings}"))
    };
    (0..PROTOCOLS.len()).map(check).collect()
}

#[tokio::test(start_paused = true)]
#[ignore = "needs the test bed: python"]
async fn every_request_to_compute_engine_is_as_its_discovery_document_says() -> Result<()> {
    let (compute, world) = (Document::of("compute").await?, World::default());
    world.sandbox.configure(|settings| settings.page_size = 3);
    for (shift, settings) in [(0, SET), (0, CLEARED), (1, SET)] {
        world.converge(&fleet(shift, settings)).await;
    }
    // Too slow for the first wait, so that an operation is polled too.
    world.sandbox.configure(|settings| settings.operation_time = Duration::from_secs(8));
    assert_eq!(world.delete("GceHealthCheck/c0").await.phase, None);
    let expected = [
        "compute.regionHealthChecks.delete",
        "compute.regionHealthChecks.get",
        "compute.regionHealthChecks.insert",
        "compute.regionHealthChecks.list",
        "compute.regionHealthChecks.patch",
        "compute.regionOperations.get",
        "compute.regionOperations.wait",
    ];
    assert_eq!(compute.called(&world, Cloud::Gce)?, expected);

    let calls = world.sandbox.calls();
    assert!(calls.iter().any(|call| call.query.contains("pageToken")));
    let inserts: Vec<_> = calls.iter().filter(|call| call.write && call.method == "POST").collect();
    let sent: BTreeSet<_> = inserts.iter().filter_map(|call| call.body["type"].as_str()).chain(["INVALID"]).collect();
    let types = compute.0["schemas"]["HealthCheck"]["properties"]["type"]["enum"].as_array().unwrap();
    assert_eq!(sent, types.iter().filter_map(Value::as_str).collect::<BTreeSet<_>>());

    // The check can fail.
    let valid = || inserts[0].clone();
    for (wrong, said) in [
        (Call { method: "PUT".into(), ..valid() }, "no method"),
        (Call { path: valid().path.replace("europe", "Europe"), ..valid() }, "breaks its pattern"),
        (Call { query: "requestID=1".into(), ..valid() }, "no query parameter"),
        (Call { body: json!({"tcpHealthCheck": {"host": "a"}}), ..valid() }, "has no field host"),
        (Call { body: json!({"timeoutSec": "5"}), ..valid() }, "not of the type"),
        (Call { body: json!({"type": "tcp"}), ..valid() }, "no known word"),
        (Call { body: json!({"id": "1"}), ..valid() }, "output only"),
        (Call { body: json!({"logConfig": null}), ..valid() }, "merge patch"),
    ] {
        assert!(compute.check(&wrong).unwrap_err().to_string().contains(said), "{said}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
#[ignore = "needs the test bed: python"]
async fn the_gke_lookup_and_the_fields_that_it_reads_are_as_the_discovery_document_says() -> Result<()> {
    let (container, world) = (Document::of("container").await?, World::default());
    let spec = format!("gke: {{project: {PROJECT}, location: {ZONE}, name: web}}");
    world.submit(&manifest("ClusterHealth/web", &spec)).await;
    world.pass(90).await;
    assert_eq!(container.called(&world, Cloud::Gke)?, ["container.projects.locations.clusters.get"]);
    for (path, kind) in [
        ("status", "string"),
        ("endpoint", "string"),
        ("masterAuth.clusterCaCertificate", "string"),
        ("controlPlaneEndpointsConfig.dnsEndpointConfig.endpoint", "string"),
        ("controlPlaneEndpointsConfig.dnsEndpointConfig.allowExternalTraffic", "boolean"),
        ("controlPlaneEndpointsConfig.ipEndpointsConfig.enabled", "boolean"),
    ] {
        let cluster = json!({"$ref": "Cluster"});
        let field = path.split('.').fold(&cluster, |at, name| {
            &container.0["schemas"][at["$ref"].as_str().unwrap_or_default()]["properties"][name]
        });
        assert_eq!(field["type"], kind, "{path}");
    }
    Ok(())
}
