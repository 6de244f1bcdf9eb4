//! Reads an entry of GKE's audit log out of a Pub/Sub push.

use base64::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::report::{Names, News, Report};

const MAX_ID_BYTES: usize = 256;

#[derive(Deserialize)]
struct Push {
    message: Message,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    #[serde(default)]
    data: String,
    message_id: Option<String>,
    publish_time: Option<String>,
}

/// What the push reports, or why it calls for nothing. An error if `body` is not a push at all.
pub(crate) fn read(body: &[u8]) -> Result<Result<Report, &'static str>, String> {
    let push: Push =
        serde_json::from_slice(body).map_err(|cause| format!("the body is not a Pub/Sub push: {cause}"))?;
    Ok(report(&push.message))
}

fn report(message: &Message) -> Result<Report, &'static str> {
    let data = BASE64_STANDARD.decode(&message.data).unwrap_or_default();
    let entry: Value = serde_json::from_slice(&data).map_err(|_| "the message is not a log entry")?;
    let (call, operation) = (&entry["protoPayload"], &entry["operation"]);
    let news = news(call).ok_or("the entry is not of the creation or deletion of a GKE cluster")?;
    if !matches!(&call["status"]["code"], Value::Null) && call["status"]["code"] != 0 {
        return Err("the operation failed");
    }
    if operation["last"] != true {
        return Err("the operation has not finished");
    }
    let names = labelled(&entry["resource"]["labels"]).or_else(|| named(call["resourceName"].as_str()?));
    let cluster = names.ok_or("the entry names no cluster")?.try_into()?;
    // An export can publish one entry twice, so the message's own id is the last resort.
    let id = operation["id"].as_str().or(entry["insertId"].as_str()).or(message.message_id.as_deref());
    let id = id.filter(|id| id.len() <= MAX_ID_BYTES).ok_or("the entry has no id")?;
    let at = entry["timestamp"].as_str().or(message.publish_time.as_deref()).and_then(|time| time.parse().ok());
    Ok(Report { cluster, news, id: id.to_owned(), at: at.ok_or("the entry has no time")? })
}

fn news(call: &Value) -> Option<News> {
    let method = call["methodName"].as_str().filter(|_| call["serviceName"] == "container.googleapis.com")?;
    let (_version, method) = method.strip_prefix("google.container.")?.split_once('.')?;
    match method {
        "ClusterManager.CreateCluster" => Some(News::Created),
        "ClusterManager.DeleteCluster" => Some(News::Deleted),
        _ => None,
    }
}

fn labelled(labels: &Value) -> Option<Names> {
    let label = |name: &str| labels[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    Some(Names { project: label("project_id")?, location: label("location")?, cluster_name: label("cluster_name")? })
}

fn named(resource: &str) -> Option<Names> {
    match resource.split('/').collect::<Vec<_>>()[..] {
        ["projects", project, "zones" | "locations", location, "clusters", name] => {
            Some(Names { project: project.into(), location: location.into(), cluster_name: name.into() })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use fleetward_shared::model::Name;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn creation() -> Value {
        json!({
            "insertId": "1a2b",
            "timestamp": "2026-03-01T10:00:00.123456789Z",
            "resource": {"labels": {"project_id": "acme", "location": "us-east1", "cluster_name": "web"}},
            "operation": {"id": "operation-1", "last": true},
            "protoPayload": {
                "serviceName": "container.googleapis.com",
                "methodName": "google.container.v1.ClusterManager.CreateCluster",
                "resourceName": "projects/acme/locations/us-east1/clusters/by-name",
                "status": {"code": 0},
            },
        })
    }

    fn pushed(data: &[u8]) -> Result<Report, &'static str> {
        read(json!({"message": {"data": BASE64_STANDARD.encode(data)}}).to_string().as_bytes()).unwrap()
    }

    fn with(changes: &[(&str, Value)]) -> Value {
        let mut entry = creation();
        for (pointer, value) in changes {
            if let Some(field) = entry.pointer_mut(pointer) {
                *field = value.clone();
            }
        }
        entry
    }

    #[test]
    fn only_a_finished_successful_creation_or_deletion_is_reported() {
        let method = "/protoPayload/methodName";
        for (pointer, value, expected) in [
            ("/protoPayload/status", json!({}), Some((News::Created, "web"))),
            (method, json!("google.container.v1beta1.ClusterManager.CreateCluster"), Some((News::Created, "web"))),
            (method, json!("google.container.v1.ClusterManager.DeleteCluster"), Some((News::Deleted, "web"))),
            ("/resource", json!(null), Some((News::Created, "by-name"))),
            (method, json!("google.container.v1.ClusterManager.CreateNodePool"), None),
            ("/protoPayload/serviceName", json!("k8s.io"), None),
            ("/protoPayload/status/code", json!(8), None),
            ("/operation", json!({"id": "operation-1", "first": true}), None),
            ("/operation", json!(null), None),
            ("/resource/labels/cluster_name", json!("../web"), None),
        ] {
            let report = pushed(with(&[(pointer, value.clone())]).to_string().as_bytes()).ok();
            let found = report.as_ref().map(|report| (report.news, &*report.cluster.names().cluster_name));
            assert_eq!(found, expected, "{pointer} = {value}");
        }
    }

    const FIELDS: &[&str] = &[
        "/insertId",
        "/timestamp",
        "/resource",
        "/resource/labels/project_id",
        "/resource/labels/location",
        "/resource/labels/cluster_name",
        "/operation",
        "/operation/id",
        "/operation/last",
        "/protoPayload",
        "/protoPayload/methodName",
        "/protoPayload/resourceName",
        "/protoPayload/status/code",
    ];

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            (-2..9).prop_map(Value::from),
            "[a-z0-9/.-]{0,45}".prop_map(Value::from),
            ".{0,20}".prop_map(Value::from),
        ];
        leaf.prop_recursive(2, 6, 3, |inner| prop::collection::vec(inner, 0..3).prop_map(Value::from))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn whatever_the_fields_hold_a_report_is_of_a_finished_success_and_has_usable_names(
            changes in prop::collection::vec((prop::sample::select(FIELDS), any_json()), 1..4),
        ) {
            let entry = with(&changes);
            if let Ok(report) = pushed(entry.to_string().as_bytes()) {
                let Names { location, cluster_name, .. } = report.cluster.names();
                let code = &entry["protoPayload"]["status"]["code"];
                let name = format!("{cluster_name}-{location}");
                prop_assert!(entry["operation"]["last"] == true && (code.is_null() || code == 0));
                prop_assert!(name.parse::<Name>().is_ok());
            }
        }

        #[test]
        fn an_entry_that_is_cut_short_or_is_noise_reports_nothing(cut: prop::sample::Index, noise: Vec<u8>) {
            let whole = creation().to_string();
            prop_assert!(pushed(&whole.as_bytes()[..cut.index(whole.len())]).is_err());
            prop_assert!(pushed(&noise).is_err());
            prop_assert!(read(&noise).is_err());
        }
    }
}
