//! A read-only API server for each GKE cluster, with just enough in it to be judged healthy or not.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::exchange::{Outcome, Refusal, Reply, Request};
use crate::gke::{Cluster, node_name};
use crate::world::World;
use crate::{Error, GOOGLE_TOKEN, Object, Sandbox};

/// The workloads of every cluster: kind, namespace and name.
const WORKLOADS: [(&str, &str, &str); 5] = [
    ("Deployment", "default", "storefront"),
    ("Deployment", "kube-system", "coredns"),
    ("Deployment", "kube-system", "metrics-server"),
    ("DaemonSet", "kube-system", "kube-proxy"),
    ("StatefulSet", "default", "database"),
];

impl Sandbox {
    /// A kubeconfig for a GKE cluster's simulated API server. It works once the sandbox is served.
    pub fn kubeconfig(&self, cluster: &Object) -> String {
        let server = format!("https://{}", self.world().gke.simulated_endpoint(cluster));
        let authority = BASE64_STANDARD.encode(self.ca_pem());
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "clusters": [{"name": "sandbox", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "sandbox", "user": {"token": GOOGLE_TOKEN}}],
        });
        format!("{kubeconfig:#}\n")
    }

    /// Breaks `apiserver`, `node/NAME`, or a workload such as `deployment/kube-system/coredns`.
    pub fn break_part(&self, cluster: &Object, part: &str) -> Result<(), Error> {
        self.edit_gke_cluster(cluster, |facts| _ = facts.broken.insert(part.into()))
    }

    /// Undoes [`Sandbox::break_part`].
    pub fn mend_part(&self, cluster: &Object, part: &str) -> Result<(), Error> {
        self.edit_gke_cluster(cluster, |facts| _ = facts.broken.remove(part))
    }
}

pub(crate) fn serve(world: &mut World, request: &Request) -> Outcome {
    let ("GET", ["kubernetes", "gke", project, location, name, path @ ..]) =
        (request.method.as_str(), &request.segments()[..])
    else {
        return Err(Refusal::new(405, "MethodNotAllowed", "The simulated API server is read-only."));
    };
    let cluster = world.gke.clusters.get(&Object::gke_cluster(project, location, name));
    let Some(cluster) = cluster.filter(|cluster| !cluster.facts.broken.contains("apiserver")) else {
        return Err(Refusal::new(503, "ServiceUnavailable", "the server is currently unable to handle the request"));
    };
    if request.parameter("labelSelector").or(request.parameter("fieldSelector")).is_some() {
        return Err(Refusal::new(400, "BadRequest", "The simulated API server has no selectors."));
    }
    match *path {
        ["readyz" | "livez" | "healthz"] => Ok(Reply::ok("ok")),
        ["version"] => Ok(version(&cluster.facts.version)),
        ["api", "v1", "nodes"] => page(request, "v1", "Node", cluster.facts.nodes, |index| node(cluster, name, index)),
        ["api", "v1", "nodes", wanted] => {
            let index = wanted.rsplit('-').next().and_then(|index| index.parse().ok());
            let index = index.filter(|&index| index < cluster.facts.nodes && node_name(name, index) == wanted);
            index.map(|index| Reply::ok(node(cluster, name, index))).ok_or_else(|| not_found("nodes", wanted))
        }
        ["apis", "apps", "v1", plural] => workloads(request, cluster, plural, None, None),
        ["apis", "apps", "v1", "namespaces", namespace, plural] => {
            workloads(request, cluster, plural, Some(namespace), None)
        }
        ["apis", "apps", "v1", "namespaces", namespace, plural, name] => {
            workloads(request, cluster, plural, Some(namespace), Some(name))
        }
        _ => Err(no_such_resource()),
    }
}

pub(crate) fn error_body(refusal: &Refusal) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "message": refusal.message, "reason": refusal.code, "code": refusal.status,
    })
}

fn no_such_resource() -> Refusal {
    Refusal::new(404, "NotFound", "the server could not find the requested resource")
}

fn not_found(plural: &str, name: &str) -> Refusal {
    Refusal::new(404, "NotFound", format!("{plural} \"{name}\" not found"))
}

fn version(version: &str) -> Reply {
    let mut numbers = version.split('.');
    Reply::ok(json!({
        "major": numbers.next(), "minor": numbers.next(), "gitVersion": format!("v{version}"),
        "gitCommit": "0000000", "gitTreeState": "clean", "buildDate": "2026-01-01T00:00:00Z",
        "goVersion": "go1.24", "compiler": "gc", "platform": "linux/amd64",
    }))
}

fn page(request: &Request, api_version: &str, kind: &str, total: usize, item: impl Fn(usize) -> Value) -> Outcome {
    let number = |name: &str| {
        let number = request.parameter(name).map_or(Ok(0), str::parse::<usize>);
        number.map_err(|_| Refusal::new(400, "BadRequest", format!("{name} is not valid")))
    };
    let (start, limit) = (number("continue")?, number("limit")?);
    let end = if limit == 0 { total } else { start.saturating_add(limit).min(total) };
    let mut list =
        json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {"resourceVersion": "1"}});
    if end < total {
        list["metadata"]["continue"] = end.to_string().into();
    }
    list["items"] = (start..end).map(item).collect();
    Ok(Reply::ok(list))
}

/// Whether a part is broken, and since when it has been as it is.
fn state(cluster: &Cluster, part: &str) -> (bool, String) {
    (cluster.facts.broken.contains(part), format!("{:.0}", cluster.transitions.get(part).unwrap_or(&cluster.created)))
}

fn condition(kind: &str, holds: bool, reason: &str, since: &str) -> Value {
    json!({"type": kind, "status": if holds { "True" } else { "False" }, "reason": reason, "lastTransitionTime": since})
}

fn metadata(cluster: &Cluster, name: &str) -> Value {
    json!({"name": name, "generation": 1, "resourceVersion": "1", "creationTimestamp": format!("{:.0}", cluster.created)})
}

fn node(cluster: &Cluster, cluster_name: &str, index: usize) -> Value {
    let name = node_name(cluster_name, index);
    let (broken, since) = state(cluster, &format!("node/{name}"));
    let ready = condition("Ready", !broken, if broken { "KubeletNotReady" } else { "KubeletReady" }, &since);
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata(cluster, &name), "spec": {}, "status": {"conditions": [ready]}})
}

fn workloads(
    request: &Request,
    cluster: &Cluster,
    plural: &str,
    namespace: Option<&str>,
    name: Option<&str>,
) -> Outcome {
    let kind = match plural {
        "deployments" => "Deployment",
        "daemonsets" => "DaemonSet",
        "statefulsets" => "StatefulSet",
        _ => return Err(no_such_resource()),
    };
    let in_scope = |one: &&(&str, &str, &str)| one.0 == kind && namespace.is_none_or(|namespace| namespace == one.1);
    let found: Vec<_> = WORKLOADS.iter().filter(in_scope).collect();
    let Some(name) = name else {
        return page(request, "apps/v1", kind, found.len(), |index| workload(cluster, *found[index]));
    };
    let one = found.iter().find(|one| one.2 == name).ok_or_else(|| not_found(&format!("{plural}.apps"), name))?;
    Ok(Reply::ok(workload(cluster, **one)))
}

fn workload(cluster: &Cluster, (kind, namespace, name): (&str, &str, &str)) -> Value {
    let (broken, since) = state(cluster, &format!("{}/{namespace}/{name}", kind.to_lowercase()));
    let wanted = if kind == "DaemonSet" { cluster.facts.nodes } else { 2 };
    let ready = if broken { 0 } else { wanted };
    let replicas =
        json!({"replicas": wanted, "updatedReplicas": wanted, "readyReplicas": ready, "availableReplicas": ready});
    let mut object = match kind {
        "DaemonSet" => json!({
            "spec": {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}}},
            "status": {
                "desiredNumberScheduled": wanted, "currentNumberScheduled": wanted, "updatedNumberScheduled": wanted,
                "numberMisscheduled": 0, "numberReady": ready, "numberAvailable": ready, "numberUnavailable": wanted - ready,
            },
        }),
        "StatefulSet" => json!({"spec": {"replicas": wanted, "serviceName": name}, "status": replicas}),
        _ => json!({"spec": {"replicas": wanted}, "status": replicas}),
    };
    if kind == "Deployment" {
        let reason = if broken { "MinimumReplicasUnavailable" } else { "MinimumReplicasAvailable" };
        object["status"]["conditions"] = json!([
            condition("Available", !broken, reason, &since),
            condition("Progressing", true, "NewReplicaSetAvailable", &format!("{:.0}", cluster.created)),
        ]);
    }
    let labels = json!({"app": name});
    let common = json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": metadata(cluster, name),
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}},
        "status": {"observedGeneration": 1},
    });
    json_patch::merge(&mut object, &common);
    object["metadata"]["namespace"] = namespace.into();
    object
}
