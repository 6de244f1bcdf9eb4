//! The envelope and the addressing that all of Spot's Ocean calls share.

use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::OceanClusterSpec;
use crate::cloud::{Api, Call, CloudError};
use crate::function::Invocation;

/// Where the calls for Ocean on GKE are.
pub(super) const GKE: &[&str] = &["ocean", "gcp", "k8s"];

/// Where the calls that serve every cloud are.
pub(super) const ANY_CLOUD: &[&str] = &["ocean", "k8s"];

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
        self.items_at(step, method, &[GKE, path].concat(), query, body).await
    }

    /// The same, with the whole path.
    pub(super) async fn items_at<T: DeserializeOwned>(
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
        let query = [&[("accountId", account)], query].concat();
        let url = self.invocation.context.clouds.endpoints.url_with(Api::Spot, path, &query);
        let purpose = &format!("{step} {cluster_name} in {location} (account {account})");
        let has_effect_only = matches!(method, Method::PUT | Method::DELETE);
        let reply = Call { api: Api::Spot, account, purpose, method, url, body }.send(self.invocation).await?;
        let items = match items_in(reply.json()?) {
            Some(items) => items,
            // The next read tells whether it worked.
            None if has_effect_only => return Ok(Vec::new()),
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

/// The items of a reply; none if it does not say what they are.
fn items_in(mut document: Value) -> Option<Value> {
    // Spot's description shows the replies about rolls without the envelope; its SDKs read them with it.
    let mut response = document.get_mut("response").map(Value::take).unwrap_or(document);
    if response.is_array() {
        Some(response)
    } else if response["items"].is_array() {
        Some(response["items"].take())
    } else if response["status"].is_string() {
        Some(Value::Array(vec![response]))
    } else {
        // `items` is optional. An empty list leads to a create or a roll, so it takes Spot's own word of success.
        let empty = response["status"]["code"] == 200 && response["count"].as_u64().is_none_or(|count| count == 0);
        (empty && response["items"].is_null()).then(|| Value::Array(Vec::new()))
    }
}
