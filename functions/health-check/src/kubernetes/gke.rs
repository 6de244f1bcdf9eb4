//! Finds a GKE cluster's API server by its name.

use fleetward_shared::cloud::{Api, Call};
use fleetward_shared::function::Invocation;
use fleetward_shared::health::GkeCluster;
use http::Method;
use kube::Config;
use serde_json::{Value, json};

use super::{Fault, kubeconfig};

/// The address of `cluster`, and the authority that vouches for it. Calls bring the Google token themselves.
pub(super) async fn locate(invocation: &Invocation, cluster: &GkeCluster) -> Result<Config, Fault> {
    let GkeCluster { project, location, name, dns_endpoint } = cluster;
    let path = ["v1", "projects", project, "locations", location, "clusters", name];
    let url = invocation.context.clouds.endpoints.url(Api::Gke, &path);
    let purpose = format!("find the GKE cluster {project}/{location}/{name}");
    let call = Call { api: Api::Gke, account: project, purpose: &purpose, method: Method::GET, url, body: None };
    let found: Value = call.json(invocation).await.map_err(Fault::new)?;
    // GKE names an endpoint even when it is closed, and connecting would fail with no word of why.
    let endpoints = &found["controlPlaneEndpointsConfig"];
    let (open, otherwise) = match dns_endpoint {
        true => (&endpoints["dnsEndpointConfig"]["allowExternalTraffic"], "at its DNS endpoint; allow it, or remove"),
        false => (&endpoints["ipEndpointsConfig"]["enabled"], "at its IP address; set"),
    };
    if open.as_bool() == Some(false) {
        return Err(Fault::new(format!("the GKE cluster {name} takes no traffic {otherwise} gke.dnsEndpoint: true")));
    }
    let (endpoint, authority) = match dns_endpoint {
        // The DNS endpoint has a certificate from a public authority.
        true => (&endpoints["dnsEndpointConfig"]["endpoint"], &Value::Null),
        false => (&found["endpoint"], &found["masterAuth"]["clusterCaCertificate"]),
    };
    let Some(endpoint) = endpoint.as_str().filter(|endpoint| !endpoint.is_empty()) else {
        let (which, status) = (if *dns_endpoint { "DNS" } else { "IP" }, found["status"].as_str().unwrap_or("there"));
        return Err(Fault::new(format!("the GKE cluster {name} is {status}, and has no {which} endpoint")));
    };
    // By way of a kubeconfig, so that proxies apply as they do to any other cluster.
    let server = json!({"server": format!("https://{endpoint}"), "certificate-authority-data": authority});
    let written = json!({
        "clusters": [{"name": "gke", "cluster": server}],
        "contexts": [{"name": "gke", "context": {"cluster": "gke"}}],
    });
    kubeconfig::read(&written.to_string(), Some("gke"), None)
}
