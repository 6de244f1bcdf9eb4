//! Spot's calls for Ocean clusters.

use async_trait::async_trait;
use http::Method;
use serde_json::{Value, json};

use super::rules::{TEMPLATE_ONLY, object_from};
use super::spot::{ANY_CLOUD, GKE};
use super::{OceanClusterSpec, Spot, is_gone};
use crate::cloud::{Class, CloudError};
use crate::function::Invocation;
use crate::kinds::{Client, Edit, Object, Page, Progress};
use crate::model::{Condition, ConditionStatus, Status};

impl OceanClusterSpec {
    /// Spot's API for this cluster.
    pub fn spot<'a>(&'a self, invocation: &'a Invocation) -> Spot<'a> {
        Spot { invocation, spec: self }
    }

    async fn objects(&self, invocation: &Invocation, step: &str, path: &[&str]) -> Result<Vec<Object>, CloudError> {
        let spot = self.spot(invocation);
        let clusters: Vec<Value> = spot.items(step, Method::GET, path, &[], None).await?;
        clusters
            .iter()
            .map(object_from)
            .collect::<Option<_>>()
            .ok_or_else(|| spot.unusable(step, "a cluster has no id"))
    }

    /// Spot's Python SDK and its API description give this call different routes, and either may be the one served.
    async fn heartbeats(&self, invocation: &Invocation, id: &str) -> Result<Vec<Value>, CloudError> {
        let (spot, step) = (self.spot(invocation), "read the controller's heartbeat in");
        let [in_sdk, described] = [ANY_CLOUD, GKE].map(|root| [root, &["cluster", id, "controllerHeartbeat"]].concat());
        match spot.items_at(step, Method::GET, &in_sdk, &[], None).await {
            Err(error) if matches!(error.class, Class::Permanent | Class::Unexplained | Class::Denied) => {
                spot.items_at(step, Method::GET, &described, &[], None).await
            }
            outcome => outcome,
        }
    }
}

#[async_trait]
impl Client for OceanClusterSpec {
    async fn page(
        &self,
        invocation: &Invocation,
        _: Option<&str>,
        wanted: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Page, CloudError> {
        let mut objects = self.objects(invocation, "list the Ocean clusters to find", &["cluster"]).await?;
        let size = objects.len();
        objects.retain(|object| wanted(&object.name));
        Ok(Page { objects, size, next: None })
    }

    async fn find(&self, invocation: &Invocation, status: &Status) -> Result<Vec<Object>, CloudError> {
        if let Some(id) = &status.id {
            match self.objects(invocation, "read the Ocean cluster of", &["cluster", id]).await {
                Ok(found) if !found.is_empty() => return Ok(found),
                Err(error) if !is_gone(&error) => return Err(error),
                _ => {}
            }
        }
        // Someone may have imported the cluster again, and a create of ours may have had its effect.
        let name = crate::kinds::CloudSpec::address(self).name;
        Ok(self.page(invocation, None, &|listed| listed == name).await?.objects)
    }

    async fn draft(&self, invocation: &Invocation, _: &str, token: &str) -> Result<Value, CloudError> {
        let (spot, step) = (self.spot(invocation), "import the GKE cluster");
        let query = [("clusterName", &*self.cluster_name), ("location", &self.location)];
        let hint = "check clusterName and location, and that the account is connected to the cluster's project";
        let imported = spot.item(step, Method::POST, &["cluster", "gke", "import"], &query, Some(json!({}))).await;
        let mut item: Value = imported.map_err(|error| match error.code == "GENERAL_ERROR" {
            true => CloudError { message: format!("{error}; {hint}"), ..error },
            false => error,
        })?;
        match item.get_mut("cluster").map(Value::take).filter(|cluster| cluster["compute"].is_object()) {
            Some(imported) => Ok(self.overlay(imported, token)),
            None => Err(spot.unusable(step, "it holds no cluster")),
        }
    }

    async fn create(&self, invocation: &Invocation, draft: Value, _: &str) -> Result<Progress, CloudError> {
        let (spot, step) = (self.spot(invocation), "create the Ocean cluster of");
        let created: Value = spot.item(step, Method::POST, &["cluster"], &[], Some(json!({"cluster": draft}))).await?;
        let id = created["id"].as_str().ok_or_else(|| spot.unusable(step, "the cluster has no id"))?;
        Ok(Progress::Done(Some(id.to_owned())))
    }

    async fn update(&self, invocation: &Invocation, edit: Edit<'_>) -> Result<Progress, CloudError> {
        let (spot, id) = (self.spot(invocation), &*edit.object.id);
        let mut changes = edit.changes.to_vec();
        if changes.iter().any(|change| change.path == TEMPLATE_ONLY && change.to == true) {
            let groups = spot
                .items::<Value>("list the node groups of", Method::GET, &["launchSpec"], &[("oceanId", id)], None)
                .await;
            if groups.map_err(|error| CloudError { uncertain: false, ..error })?.is_empty() {
                // The other fields need not wait for it.
                changes.retain(|change| change.path != TEMPLATE_ONLY);
            }
            if changes.is_empty() {
                let message =
                    format!("{TEMPLATE_ONLY} needs a virtual node group, and {id} has none; it is set once one exists");
                return Err(CloudError::new(Class::Blocked, message));
            }
        }
        let body = json!({"cluster": Self::patch(&changes, self.wanted())});
        match spot.items::<Value>("update the Ocean cluster of", Method::PUT, &["cluster", id], &[], Some(body)).await {
            Err(error) if is_gone(&error) => Err(CloudError { class: Class::Retry, ..error }),
            outcome => outcome.map(|_| Progress::Done(None)),
        }
    }

    async fn delete(&self, invocation: &Invocation, object: &Object, _: &str) -> Result<Progress, CloudError> {
        let path = ["cluster", &object.id];
        match self
            .spot(invocation)
            .items::<Value>("delete the Ocean cluster of", Method::DELETE, &path, &[], None)
            .await
        {
            Err(error) if !is_gone(&error) => Err(error),
            _ => Ok(Progress::Done(None)),
        }
    }

    async fn condition(&self, invocation: &Invocation, object: &Object) -> Option<Condition> {
        let (status, reason, message) = match self.heartbeats(invocation, &object.id).await {
            Ok(beats) if beats.iter().any(|beat| beat["status"] == "ACTIVE") => {
                (ConditionStatus::True, "HeartbeatSeen", "the Ocean controller is reporting".to_owned())
            }
            Ok(_) => {
                let id = &object.fields["controllerClusterId"];
                let message =
                    format!("no Ocean controller is reporting; install it in the cluster with the identifier {id}");
                (ConditionStatus::False, "HeartbeatMissing", message)
            }
            // It says nothing of the controller, so what was last known stands.
            Err(error) if matches!(error.class, Class::Retry | Class::Throttled(_)) => return None,
            Err(error) => (ConditionStatus::Unknown, "HeartbeatUnreadable", error.message),
        };
        Some(Condition::new("ControllerConnected", status, reason, message, invocation.context.clock.now()))
    }
}
