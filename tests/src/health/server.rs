//! A real API server that tests fill with objects, and that Fleetward reads under the roles in `examples/rbac`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fleetward_sandbox::GOOGLE_TOKEN;
use futures::{StreamExt, TryStreamExt};
use reqwest::Method;
use serde_json::{Value, json};

use crate::testbed::{self, KubeApiServer};

/// The token of the account that the shipped roles are bound to. It is also the sandbox's Google token.
pub const READER_TOKEN: &str = GOOGLE_TOKEN;

/// An API server, written to as its administrator.
pub struct Cluster(pub KubeApiServer);

impl Cluster {
    /// Starts one on which the reader has `roles`.
    pub async fn start(roles: &[&str]) -> Result<Self> {
        let reader = (READER_TOKEN, "system:serviceaccount:kube-system:fleetward");
        let cluster = Self(KubeApiServer::start_with_users(&[reader]).await?);
        cluster.grant(&[&["account"], roles].concat()).await?;
        Ok(cluster)
    }

    /// Applies files of `examples/rbac`.
    pub async fn grant(&self, roles: &[&str]) -> Result<()> {
        let files = roles.iter().map(|role| format!("--filename=examples/rbac/{role}.yaml"));
        let mut kubectl = self.0.kubectl()?;
        testbed::output(kubectl.current_dir(testbed::repository()).args(["apply", "--validate=false"]).args(files))
            .await?;
        Ok(())
    }

    /// The reader's kubeconfig.
    pub fn kubeconfig(&self) -> String {
        self.0.kubeconfig(READER_TOKEN)
    }

    /// Makes `object` exist as given, status included. Its controller has observed it unless the status says otherwise.
    pub async fn put(&self, object: &Value) -> Result<()> {
        let (mut object, path) = (object.clone(), path_of(object));
        let status = object.as_object_mut().and_then(|object| object.remove("status"));
        let apply = self.0.request(Method::PATCH, &format!("{path}?fieldManager=test&force=true"));
        let mut stored =
            answer(apply.header("content-type", "application/apply-patch+yaml").body(object.to_string())).await?;
        if let Some(mut status) = status {
            if object["kind"] != "Node" && status["observedGeneration"].is_null() {
                status["observedGeneration"] = stored["metadata"]["generation"].clone();
            }
            stored["status"] = status;
            answer(self.0.request(Method::PUT, &format!("{path}/status")).json(&stored)).await?;
        }
        Ok(())
    }

    /// Puts many objects, a few at a time so that they add nothing to a measure of memory. A namespace must come
    /// before what is in it.
    pub async fn put_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let mut objects = objects.into_iter().peekable();
        while objects.peek().is_some() {
            let (namespaces, rest): (Vec<_>, Vec<_>) =
                objects.by_ref().take(200).partition(|object| object["kind"] == "Namespace");
            for some in [namespaces, rest] {
                futures::stream::iter(&some).map(Ok).try_for_each_concurrent(16, |object| self.put(object)).await?;
            }
        }
        Ok(())
    }

    /// Sends a request about the object that has the kind and name of `like`.
    pub async fn call(&self, method: Method, like: &Value) -> Result<Value> {
        answer(self.0.request(method, &path_of(like))).await
    }

    /// How many requests with any of `verbs` the server has counted, by resource.
    pub async fn requests(&self, verbs: &[&str]) -> Result<BTreeMap<String, usize>> {
        let mut counts = BTreeMap::new();
        for line in self.0.request(Method::GET, "/metrics").send().await?.text().await?.lines() {
            if line.starts_with("apiserver_request_total{")
                && verbs.iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
            {
                let resource = line.split(",resource=\"").nth(1).and_then(|rest| rest.split('"').next());
                let count: usize = line.rsplit(' ').next().unwrap_or_default().parse()?;
                *counts.entry(resource.unwrap_or_default().to_owned()).or_default() += count;
            }
        }
        Ok(counts)
    }
}

async fn answer(request: reqwest::RequestBuilder) -> Result<Value> {
    let response = request.send().await?;
    let (status, text) = (response.status(), response.text().await?);
    ensure!(status.is_success(), "{status}: {text}");
    Ok(serde_json::from_str(&text)?)
}

fn path_of(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let root = if text("/apiVersion") == "v1" { "api" } else { "apis" };
    let namespace =
        object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    format!("/{root}/{}{namespace}/{}s/{}", text("/apiVersion"), text("/kind").to_lowercase(), text("/metadata/name"))
}

/// An object named by `path`, which is `name` or `namespace/name`, with the fields of `rest`.
pub(super) fn object(api_version: &str, kind: &str, path: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (json!(api_version), json!(kind));
    rest["metadata"]["name"] = json!(path.rsplit('/').next());
    if let Some((namespace, _)) = path.split_once('/') {
        rest["metadata"]["namespace"] = json!(namespace);
    }
    rest
}

/// A status whose conditions of these types all hold, or none does.
pub(super) fn status(types: &[&str], hold: bool) -> Value {
    let status = if hold { "True" } else { "False" };
    json!({"conditions": types.iter().map(|r#type| json!({"type": r#type, "status": status})).collect::<Vec<_>>()})
}

/// A node, with a list of images as long as a real one's.
pub fn node(name: &str, ready: bool) -> Value {
    let mut status = status(&["Ready"], ready);
    status["images"] =
        (0..20).map(|n| json!({"names": [format!("registry.example/app@sha256:{n:064}")], "sizeBytes": 1})).collect();
    object("v1", "Node", name, json!({"status": status}))
}

/// The Deployment `namespace/name`.
pub fn deployment(path: &str, replicas: u32, available: bool) -> Value {
    let pod = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "a"}}, "template": pod});
    object("apps/v1", "Deployment", path, json!({"spec": spec, "status": status(&["Available"], available)}))
}
