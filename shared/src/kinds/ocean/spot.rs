//! The envelope and the addressing that all of Spot's Ocean calls share.

use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::OceanClusterSpec;
use crate::cloud::{Api, Call, CloudError};
use crate::function::Invocation;

/// The one call that is the same for every cloud, and so is not below `/ocean/gcp`.
pub(super) const HEARTBEAT: &str = "controllerHeartbeat";

/// Whether Spot says that the cluster does not exist, which it does with a 400 and a code.
pub fn is_gone(error: &CloudError) -> bool {
    ["CLUSTER_DOESNT_EXIST", "CANT_GET_OCEAN_CLUSTER"].contains(&&*error.code)
}

/// Spot's API, for one cluster.
#[derive(Clone, Copy)]
pub struct Spot<'a> {
    /// The run that makes the calls.
    pub invocation: &'a Invocation,
    /// The cluster, and its account.
    pub spec: &'a OceanClusterSpec,
}

impl Spot<'_> {
    /// Makes a call below `/ocean/gcp/k8s`, and returns the reply's items. `step` is followed by the cluster's name in
    /// an error.
    pub(super) async fn items<T: DeserializeOwned>(
        self,
        step: &str,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<Vec<T>, CloudError> {
        let OceanClusterSpec { cluster_name, location, settings, .. } = self.spec;
        // Without it, Spot silently picks the organisation's default account.
        let account = settings.account.as_deref().unwrap_or_default();
        let prefix: &[&str] =
            if path.last() == Some(&HEARTBEAT) { &["ocean", "k8s"] } else { &["ocean", "gcp", "k8s"] };
        let (path, query) = ([prefix, path].concat(), [&[("accountId", account)], query].concat());
        let url = self.invocation.context.clouds.endpoints.url_with(Api::Spot, &path, &query);
        let purpose = &format!("{step} {cluster_name} in {location} (account {account})");
        let expects_items = method != Method::DELETE;
        let reply = Call { api: Api::Spot, account, purpose, method, url, body }.send(self.invocation).await?;
        let mut document: Value = reply.json()?;
        // Spot's description shows the replies about rolls without the envelope; its SDK reads them with it.
        let items = match document.pointer_mut("/response/items").map(Value::take) {
            Some(items) => items,
            None if !expects_items => return Ok(Vec::new()),
            None if document.is_array() => document,
            None if document.get("items").is_some() => document["items"].take(),
            None if document.get("response").is_none() && document.get("status").is_some() => {
                Value::Array(vec![document])
            }
            None => return Err(reply.unusable("it has no items")),
        };
        serde_json::from_value(items).map_err(|cause| reply.unusable(cause))
    }

    /// The same, for a call that answers with one item.
    pub(super) async fn item<T: DeserializeOwned>(
        self,
        step: &str,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<T, CloudError> {
        let item = self.items(step, method, path, query, body).await?.into_iter().next();
        item.ok_or_else(|| self.unusable(step, "it is empty"))
    }

    /// The error for a successful reply that lacks what it should hold.
    pub(super) fn unusable(self, step: &str, why: &str) -> CloudError {
        let message = format!(
            "could not {step} {} in {}: Spot's reply is unusable: {why}",
            self.spec.cluster_name, self.spec.location
        );
        CloudError { class: crate::cloud::Class::Unexplained, ..CloudError::uncertain(message) }
    }
}
