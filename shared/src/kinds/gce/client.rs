//! Compute Engine's `regionHealthChecks` and `regionOperations`.

use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::GceHealthCheckSpec;
use super::rules::object_from;
use crate::cloud::{Api, Call, CloudError, Reply, failure};
use crate::function::Invocation;
use crate::kinds::{Client, Edit, Object, Page, Progress};
use crate::model::Status;

/// Most operations end within this, so waiting saves a turn. The rest are polled.
const BRIEF_WAIT: Duration = Duration::from_secs(5);

const POLL: Duration = Duration::from_secs(1);

/// No field is promised. Reading too little is safe: no check counts as gone by a list, and an insert replaces nothing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    #[serde(default, borrow)]
    items: Vec<&'a RawValue>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Named<'a> {
    name: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Operation {
    name: String,
    status: String,
    target_id: Option<String>,
    error: Option<Value>,
    http_error_status_code: Option<u16>,
    http_error_message: Option<String>,
}

fn is_not_found(error: &CloudError) -> bool {
    error.status == Some(404) && error.code == "notFound"
}

impl GceHealthCheckSpec {
    async fn call(
        &self,
        invocation: &Invocation,
        purpose: &str,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<Reply, CloudError> {
        let region = ["compute", "v1", "projects", &self.project, "regions", &self.region];
        let url = invocation.context.clouds.endpoints.url_with(Api::Gce, &[&region, path].concat(), query);
        let purpose = &format!("{purpose} in {}/{}", self.project, self.region);
        Call { api: Api::Gce, account: &self.project, purpose, method, url, body }.send(invocation).await
    }

    /// Sends a write, and follows its operation for a moment.
    async fn write(
        &self,
        invocation: &Invocation,
        verb: &str,
        method: Method,
        token: &str,
        body: Option<Value>,
    ) -> Result<Progress, CloudError> {
        let path = if method == Method::POST { &["healthChecks"][..] } else { &["healthChecks", &self.name] };
        let purpose = format!("{verb} the health check {}", self.name);
        let mut operation: Operation =
            self.call(invocation, &purpose, method, path, &[("requestId", token)], body).await?.json()?;
        if operation.status != "DONE" {
            let path = ["operations", &operation.name, "wait"];
            let wait = self.call(invocation, "wait for an operation", Method::POST, &path, &[], None);
            // The write stands whatever becomes of the wait.
            if let Ok(Ok(Ok(later))) =
                tokio::time::timeout(BRIEF_WAIT, wait).await.map(|reply| reply.map(|reply| reply.json()))
            {
                operation = later;
            }
        }
        Ok(self.progress(invocation, operation))
    }

    /// `DONE` says that an operation has ended, not that it worked.
    fn progress(&self, invocation: &Invocation, operation: Operation) -> Progress {
        match operation {
            Operation { name, status, .. } if status != "DONE" => Progress::Running { operation: name, wait: POLL },
            Operation { error: None, http_error_status_code: None | Some(..400), target_id, .. } => {
                Progress::Done(target_id)
            }
            Operation { error, name, http_error_status_code, http_error_message, .. } => {
                let error = error.unwrap_or_default();
                let first = &error["errors"][0];
                let (code, message) =
                    (first["code"].as_str(), first["message"].as_str().or(http_error_message.as_deref()));
                if code == Some("RESOURCE_NOT_FOUND") {
                    return Progress::Done(None);
                }
                let (status, now) = (http_error_status_code.unwrap_or(500), invocation.context.clock.now());
                let error = failure::describe(Api::Gce, status, code.unwrap_or_default(), message, None, now);
                let message = format!("the operation {name} on the health check {} failed: {error}", self.name);
                Progress::Failed(CloudError { message, uncertain: false, ..error })
            }
        }
    }
}

/// The object has gone, or the operation has expired: either way the next read tells how things stand.
fn done_if_not_found(outcome: Result<Progress, CloudError>) -> Result<Progress, CloudError> {
    outcome.or_else(|error| if is_not_found(&error) { Ok(Progress::Done(None)) } else { Err(error) })
}

#[async_trait]
impl Client for GceHealthCheckSpec {
    async fn page(
        &self,
        invocation: &Invocation,
        cursor: Option<&str>,
        wanted: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Page, CloudError> {
        let query: Vec<_> =
            [("maxResults", "500")].into_iter().chain(cursor.map(|token| ("pageToken", token))).collect();
        let reply =
            self.call(invocation, "list the health checks", Method::GET, &["healthChecks"], &query, None).await?;
        let list: List = reply.json()?;
        let mut objects = Vec::new();
        for item in &list.items {
            if wanted(serde_json::from_str::<Named>(item.get()).map_err(|cause| reply.unusable(cause))?.name) {
                let object = serde_json::from_str(item.get()).ok().and_then(object_from);
                objects.push(object.ok_or_else(|| reply.unusable("an item is no health check"))?);
            }
        }
        Ok(Page { objects, size: list.items.len(), next: list.next_page_token.filter(|token| !token.is_empty()) })
    }

    async fn find(&self, invocation: &Invocation, _: &Status) -> Result<Vec<Object>, CloudError> {
        let purpose = format!("read the health check {}", self.name);
        match self.call(invocation, &purpose, Method::GET, &["healthChecks", &self.name], &[], None).await {
            Ok(reply) => Ok(vec![object_from(reply.json()?).ok_or_else(|| reply.unusable("it is no health check"))?]),
            Err(error) if is_not_found(&error) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    async fn draft(&self, _: &Invocation, owner: &str, _: &str) -> Result<Value, CloudError> {
        Ok(self.resource(owner))
    }

    async fn create(&self, invocation: &Invocation, draft: Value, token: &str) -> Result<Progress, CloudError> {
        self.write(invocation, "create", Method::POST, token, Some(draft)).await
    }

    async fn update(&self, invocation: &Invocation, edit: Edit<'_>) -> Result<Progress, CloudError> {
        done_if_not_found(self.write(invocation, "update", Method::PATCH, edit.token, Some(self.patch(edit))).await)
    }

    async fn delete(&self, invocation: &Invocation, _: &Object, token: &str) -> Result<Progress, CloudError> {
        done_if_not_found(self.write(invocation, "delete", Method::DELETE, token, None).await)
    }

    async fn follow(&self, invocation: &Invocation, operation: &str) -> Result<Progress, CloudError> {
        let reply =
            self.call(invocation, "read an operation", Method::GET, &["operations", operation], &[], None).await;
        done_if_not_found(reply.and_then(|reply| reply.json()).map(|operation| self.progress(invocation, operation)))
    }
}
