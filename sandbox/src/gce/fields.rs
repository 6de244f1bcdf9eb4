//! A health check's writable fields: what Compute Engine refuses, what it drops, and what it fills in.

use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use super::invalid;
use crate::exchange::Refusal;

/// A type of check, its block, its default port, and the block's text fields.
type Protocol = (&'static str, &'static str, Option<u64>, &'static [&'static str]);

const STREAM: &[&str] = &["request", "response", "proxyHeader"];
const WEB: &[&str] = &["host", "requestPath", "response", "proxyHeader"];
const GRPC: &[&str] = &["grpcServiceName"];
const PROTOCOLS: [Protocol; 7] = [
    ("TCP", "tcpHealthCheck", Some(80), STREAM),
    ("SSL", "sslHealthCheck", Some(443), STREAM),
    ("HTTP", "httpHealthCheck", Some(80), WEB),
    ("HTTPS", "httpsHealthCheck", Some(443), WEB),
    ("HTTP2", "http2HealthCheck", Some(443), WEB),
    ("GRPC", "grpcHealthCheck", None, GRPC),
    ("GRPC_WITH_TLS", "grpcTlsHealthCheck", None, GRPC),
];

pub(super) fn check_name(field: &str, name: &str) -> Result<(), Refusal> {
    let valid = name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    valid
        .then_some(())
        .ok_or_else(|| invalid(field, name, "Must be a match of regex '[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?'"))
}

/// The fields of the check `name` as they would be stored. Unknown and output-only fields are dropped.
pub(super) fn complete(name: &str, sent: &Value) -> Result<Value, Refusal> {
    check_name("resource.name", name)?;
    if !sent["name"].is_null() && sent["name"] != name {
        return Err(invalid("resource.name", &sent["name"], "A health check cannot be renamed."));
    }
    if sent["sourceRegions"].as_array().is_some_and(|regions| !regions.is_empty()) {
        return Err(invalid("resource.sourceRegions", &sent["sourceRegions"], "Only a global health check has them."));
    }
    let mut check = Map::from_iter([("name".to_owned(), name.into())]);
    if let Some(description) = text(sent, "resource", "description")? {
        if description.chars().count() > 2048 {
            return Err(invalid("resource.description", description, "Must be at most 2048 characters."));
        }
        check.insert("description".into(), description.into());
    }
    for (field, default, most) in [
        ("checkIntervalSec", 5, 300),
        ("timeoutSec", 5, 300),
        ("healthyThreshold", 2, 10),
        ("unhealthyThreshold", 2, 10),
    ] {
        check.insert(field.into(), number(sent, "resource", field, 1..=most)?.unwrap_or(default).into());
    }
    if check["timeoutSec"].as_u64() > check["checkIntervalSec"].as_u64() {
        return Err(invalid(
            "resource.timeoutSec",
            &check["timeoutSec"],
            "It must not be greater than checkIntervalSec.",
        ));
    }
    // Logging that is off does not show in replies.
    if sent["logConfig"]["enable"] == true {
        check.insert("logConfig".into(), serde_json::json!({"enable": true}));
    }

    let mut given = PROTOCOLS.iter().filter(|protocol| !sent[protocol.1].is_null());
    match (given.next(), given.next()) {
        (Some(protocol), None) if sent["type"] == protocol.0 && sent[protocol.1].is_object() => {
            check.insert("type".into(), protocol.0.into());
            check.insert(protocol.1.into(), block(protocol, &sent[protocol.1])?);
            Ok(check.into())
        }
        _ => Err(invalid(
            "resource.type",
            &sent["type"],
            "Exactly one protocol's block must be given, and match the type.",
        )),
    }
}

fn block(&(_, name, default_port, texts): &Protocol, sent: &Value) -> Result<Value, Refusal> {
    let parent = format!("resource.{name}");
    let refuse = |field: &str, why| Err(invalid(&format!("{parent}.{field}"), &sent[field], why));
    let mut block = Map::new();
    for &field in texts {
        let value = match (field, text(sent, &parent, field)?.filter(|text| !text.is_empty())) {
            ("proxyHeader", None) => "NONE",
            ("requestPath", None) => "/",
            (_, None) => continue,
            ("proxyHeader", Some(value)) if !matches!(value, "NONE" | "PROXY_V1") => {
                return refuse(field, "Unknown value.");
            }
            ("requestPath", Some(value)) if !value.starts_with('/') => return refuse(field, "It must start with '/'."),
            (_, Some(value)) if !value.is_ascii() || value.len() > 1024 => {
                return refuse(field, "At most 1024 ASCII characters.");
            }
            (_, Some(value)) => value,
        };
        block.insert(field.into(), value.into());
    }
    if text(sent, &parent, "portName")?.is_some_and(|name| !name.is_empty()) {
        return refuse("portName", "Named ports are not supported.");
    }
    let specification = text(sent, &parent, "portSpecification")?;
    match (specification, number(sent, &parent, "port", 1..=65535)?) {
        (Some("USE_SERVING_PORT"), None) => {}
        (Some("USE_SERVING_PORT"), Some(_)) => return refuse("port", "It must be left out with USE_SERVING_PORT."),
        (None | Some("USE_FIXED_PORT"), port) => match port.or(default_port) {
            Some(port) => _ = block.insert("port".into(), port.into()),
            None => return refuse("port", "A port is required."),
        },
        (Some(_), _) => return refuse("portSpecification", "It must be USE_FIXED_PORT or USE_SERVING_PORT."),
    }
    block.extend(specification.map(|specification| ("portSpecification".into(), specification.into())));
    Ok(block.into())
}

fn text<'a>(sent: &'a Value, parent: &str, field: &str) -> Result<Option<&'a str>, Refusal> {
    match &sent[field] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        other => Err(invalid(&format!("{parent}.{field}"), other, "Must be a string.")),
    }
}

fn number(sent: &Value, parent: &str, field: &str, range: RangeInclusive<u64>) -> Result<Option<u64>, Refusal> {
    let number = sent[field].as_u64().filter(|number| range.contains(number));
    if number.is_none() && !sent[field].is_null() {
        let why = format!("Must be between {} and {}.", range.start(), range.end());
        return Err(invalid(&format!("{parent}.{field}"), &sent[field], &why));
    }
    Ok(number)
}
