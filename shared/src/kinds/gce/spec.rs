//! The fields of a `GceHealthCheck`. `x-wire` gives a field's place in the API's resource, where `*` stands for the
//! block of the protocol; `x-default` is what the server puts there when it is cleared.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kinds::Declared;
use crate::model::{Controls, Field, Name, Problem, is_default};

/// What a cleared `checkIntervalSec` or `timeoutSec` becomes.
pub(super) const DEFAULT_SECONDS: u32 = 5;

/// A regional health check on Google Compute Engine.
#[serde_with::apply(Field => #[serde(default, skip_serializing_if = "Field::is_omitted")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GceHealthCheckSpec {
    /// The name in the cloud. Default `metadata.name`. Cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The project's id. Cannot be changed.
    #[schemars(regex(pattern = r"^[a-z0-9][a-z0-9.:-]{0,99}$"))]
    pub project: String,
    /// The region. Cannot be changed.
    #[schemars(regex(pattern = r"^[a-z][a-z0-9-]{0,62}$"))]
    pub region: String,
    /// Free text. The ownership marker is added after it.
    #[schemars(length(max = 2000))]
    pub description: Field<String>,
    /// How to probe. Default `TCP`. Changing it needs `allowDisruptiveChanges`.
    #[serde(default)]
    #[schemars(extend("x-wire" = "type"))]
    pub protocol: Protocol,
    /// The port to probe. Changing it needs `allowDisruptiveChanges`.
    #[schemars(range(min = 1, max = 65535), extend("x-wire" = "*.port"))]
    pub port: Field<u32>,
    /// Whether to probe `port` or each backend's serving port. Changing it needs `allowDisruptiveChanges`.
    #[schemars(extend("x-wire" = "*.portSpecification", "x-default" = "USE_FIXED_PORT"))]
    pub port_specification: Field<PortSpecification>,
    /// The header to send first. Not for gRPC.
    #[schemars(extend("x-wire" = "*.proxyHeader", "x-default" = "NONE"))]
    pub proxy_header: Field<ProxyHeader>,
    /// ASCII text to send. TCP and SSL only.
    #[schemars(length(max = 1024), extend("x-wire" = "*.request", "x-default" = ""))]
    pub request: Field<String>,
    /// ASCII text to expect. Not for gRPC.
    #[schemars(length(max = 1024), extend("x-wire" = "*.response", "x-default" = ""))]
    pub response: Field<String>,
    /// The `Host` header. HTTP, HTTPS and HTTP2 only.
    #[schemars(length(max = 1024), extend("x-wire" = "*.host", "x-default" = ""))]
    pub host: Field<String>,
    /// The path to request. HTTP, HTTPS and HTTP2 only.
    #[schemars(regex(pattern = "^/"), length(max = 1024), extend("x-wire" = "*.requestPath", "x-default" = "/"))]
    pub request_path: Field<String>,
    /// The service to ask about. gRPC only.
    #[schemars(length(max = 1024), extend("x-wire" = "*.grpcServiceName", "x-default" = ""))]
    pub grpc_service_name: Field<String>,
    /// Seconds between probes.
    #[schemars(range(min = 1, max = 300), extend("x-wire" = "checkIntervalSec", "x-default" = 5))]
    pub check_interval_sec: Field<u32>,
    /// Seconds to wait for an answer; at most `checkIntervalSec`.
    #[schemars(range(min = 1, max = 300), extend("x-wire" = "timeoutSec", "x-default" = 5))]
    pub timeout_sec: Field<u32>,
    /// Successes in a row that make a backend healthy.
    #[schemars(range(min = 1, max = 10), extend("x-wire" = "healthyThreshold", "x-default" = 2))]
    pub healthy_threshold: Field<u32>,
    /// Failures in a row that make a backend unhealthy.
    #[schemars(range(min = 1, max = 10), extend("x-wire" = "unhealthyThreshold", "x-default" = 2))]
    pub unhealthy_threshold: Field<u32>,
    /// Logging of probe results.
    #[schemars(extend("x-wire" = "logConfig"))]
    pub log_config: Field<LogConfig>,
    /// Allow a change of port or protocol, which can fail every backend at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_disruptive_changes: bool,
    /// How far Fleetward may go.
    #[serde(flatten)]
    pub controls: Controls,
}

/// Logging of probe results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogConfig {
    /// Whether to log.
    #[serde(default, skip_serializing_if = "Field::is_omitted")]
    #[schemars(extend("x-default" = false))]
    pub enable: Field<bool>,
}

/// How to probe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::VariantArray)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[expect(missing_docs, reason = "the protocols' own names")]
pub enum Protocol {
    #[default]
    Tcp,
    Ssl,
    Http,
    Https,
    Http2,
    Grpc,
    GrpcWithTls,
}

impl Protocol {
    /// The block of the API's resource that holds this protocol's settings.
    pub fn block(self) -> &'static str {
        match self {
            Self::Tcp => "tcpHealthCheck",
            Self::Ssl => "sslHealthCheck",
            Self::Http => "httpHealthCheck",
            Self::Https => "httpsHealthCheck",
            Self::Http2 => "http2HealthCheck",
            Self::Grpc => "grpcHealthCheck",
            Self::GrpcWithTls => "grpcTlsHealthCheck",
        }
    }

    /// The port that the server picks when none is given.
    pub fn default_port(self) -> Option<u32> {
        match self {
            Self::Tcp | Self::Http => Some(80),
            Self::Ssl | Self::Https | Self::Http2 => Some(443),
            Self::Grpc | Self::GrpcWithTls => None,
        }
    }

    /// Whether its block has the field `name`.
    pub fn takes(self, name: &str) -> bool {
        let own: &[&str] = match self {
            Self::Tcp | Self::Ssl => &["proxyHeader", "request", "response"],
            Self::Http | Self::Https | Self::Http2 => &["proxyHeader", "host", "requestPath", "response"],
            Self::Grpc | Self::GrpcWithTls => &["grpcServiceName"],
        };
        own.contains(&name) || ["port", "portSpecification"].contains(&name)
    }
}

/// Which port to probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum PortSpecification {
    /// `port`.
    UseFixedPort,
    /// The port on which each backend serves.
    UseServingPort,
}

/// The header to send before any data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ProxyHeader {
    /// None.
    None,
    /// Version 1 of the PROXY protocol.
    ProxyV1,
}

impl Declared for GceHealthCheckSpec {
    fn normalise(&mut self, name: &Name) {
        if self.name.is_empty() {
            self.name = name.to_string();
        }
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let name = &self.name;
        let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if !plain
            || name.len() > 63
            || name.ends_with('-')
            || !name.starts_with(|first: char| first.is_ascii_lowercase())
        {
            let rule = "up to 63 lower-case letters, digits and '-', from a letter to a letter or digit";
            problems.push(Problem::at("name", format!("{name:?} is not a GCE name: set spec.name to {rule}")));
        }
        let texts = [
            ("request", &self.request),
            ("response", &self.response),
            ("host", &self.host),
            ("requestPath", &self.request_path),
            ("grpcServiceName", &self.grpc_service_name),
        ];
        let set = texts.iter().filter_map(|(field, text)| Some((*field, text.get()?.is_ascii())));
        for (field, ascii) in set.chain(self.proxy_header.get().map(|_| ("proxyHeader", true))) {
            if !self.protocol.takes(field) {
                let protocol = serde_json::json!(self.protocol);
                problems.push(Problem::at(field, format!("{field} does not apply to protocol {protocol}")));
            } else if !ascii {
                problems.push(Problem::at(field, format!("{field} must be ASCII")));
            }
        }
        match (self.port.get(), self.port_specification.get()) {
            (Some(_), Some(PortSpecification::UseServingPort)) => {
                problems.push(Problem::at("port", "leave out port with portSpecification USE_SERVING_PORT"));
            }
            (None, None | Some(PortSpecification::UseFixedPort)) if self.protocol.default_port().is_none() => {
                problems.push(Problem::at("port", "field is required: port (gRPC has no default port)"));
            }
            _ => {}
        }
        let seconds =
            |field: Field<u32>| (!field.is_omitted()).then(|| field.get().copied().unwrap_or(DEFAULT_SECONDS));
        if let (Some(timeout), Some(interval)) = (seconds(self.timeout_sec), seconds(self.check_interval_sec))
            && timeout > interval
        {
            problems
                .push(Problem::at("timeoutSec", format!("timeoutSec {timeout} is above checkIntervalSec {interval}")));
        }
        problems
    }
}
