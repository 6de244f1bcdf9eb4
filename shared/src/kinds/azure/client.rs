//! Resource Manager's resource groups and tags.

use std::time::Duration;

use async_trait::async_trait;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::rules::{TAG, object_from, spelling};
use super::{AzureResourceGroupSpec, OWNER_TAG};
use crate::cloud::{Api, Call, Class, CloudError, Reply, failure};
use crate::function::Invocation;
use crate::kinds::{Client, Edit, Object, Page, Progress};
use crate::model::Status;

const API_VERSION: &str = "2025-04-01";

/// The wait between polls when Azure names none, and the longest that is honoured.
const POLL: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(600));

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct List {
    /// Azure's SDK reads a page without it as empty.
    value: Option<Vec<Value>>,
    next_link: Option<String>,
}

/// Not `SubscriptionNotFound`, which is a 404 too.
fn is_not_found(error: &CloudError) -> bool {
    error.code == "ResourceGroupNotFound"
}

fn link(text: &str) -> Result<Url, CloudError> {
    Url::parse(text)
        .map_err(|cause| CloudError::new(Class::Retry, format!("Azure gave a link that is no URL: {cause}")))
}

/// A 202 says where to ask for the rest.
fn progress(reply: &Reply, earlier: Option<&str>) -> Progress {
    match reply.header("location").or(earlier).filter(|_| reply.response.status() == StatusCode::ACCEPTED) {
        Some(location) => Progress::Running {
            operation: location.to_owned(),
            wait: failure::seconds(&reply.response, "retry-after").unwrap_or(POLL.0).min(POLL.1),
        },
        None => Progress::Done(None),
    }
}

impl AzureResourceGroupSpec {
    fn url(&self, invocation: &Invocation, path: &[&str]) -> Url {
        let path = [&["subscriptions", &self.subscription, "resourcegroups"], path].concat();
        invocation.context.clouds.endpoints.url_with(Api::Azure, &path, &[("api-version", API_VERSION)])
    }

    async fn call(
        &self,
        invocation: &Invocation,
        verb: &str,
        method: Method,
        url: Url,
        body: Option<Value>,
    ) -> Result<Reply, CloudError> {
        let purpose = &format!("{verb} the resource group {} in {}", self.name, self.subscription);
        Call { api: Api::Azure, account: &self.subscription, purpose, method, url, body }.send(invocation).await
    }

    async fn list(
        &self,
        invocation: &Invocation,
        what: &str,
        first: Url,
        cursor: Option<&str>,
    ) -> Result<List, CloudError> {
        let (purpose, url) = (&format!("list {what} in {}", self.subscription), cursor.map_or(Ok(first), link)?);
        let call = Call { api: Api::Azure, account: &self.subscription, purpose, method: Method::GET, url, body: None };
        let List { value, next_link } = call.json(invocation).await?;
        Ok(List { value, next_link: next_link.filter(|link| !link.is_empty()) })
    }
}

#[async_trait]
impl Client for AzureResourceGroupSpec {
    async fn page(
        &self,
        invocation: &Invocation,
        cursor: Option<&str>,
        wanted: &(dyn for<'n> Fn(&'n str) -> bool + Sync),
    ) -> Result<Page, CloudError> {
        let list = self.list(invocation, "the resource groups", self.url(invocation, &[]), cursor).await?;
        let groups = list.value.unwrap_or_default();
        let objects: Option<Vec<_>> = groups.iter().map(object_from).collect();
        let mut objects =
            objects.ok_or_else(|| CloudError::new(Class::Retry, "Azure listed something that is no resource group"))?;
        objects.retain(|object| wanted(&object.name));
        Ok(Page { objects, size: groups.len(), next: list.next_link })
    }

    async fn find(&self, invocation: &Invocation, _: &Status) -> Result<Vec<Object>, CloudError> {
        match self.call(invocation, "read", Method::GET, self.url(invocation, &[&self.name]), None).await {
            Ok(reply) => {
                Ok(vec![object_from(&reply.json()?).ok_or_else(|| reply.unusable("it is no resource group"))?])
            }
            Err(error) if is_not_found(&error) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    async fn draft(&self, invocation: &Invocation, owner: &str, _: &str) -> Result<Value, CloudError> {
        // There is no create-only PUT, and a PUT replaces all tags: so look once more, as late as can be.
        match self.find(invocation, &Status::default()).await?.is_empty() {
            true => Ok(self.group(owner)),
            false => Err(CloudError::new(Class::Retry, format!("the resource group {} has just appeared", self.name))),
        }
    }

    async fn create(&self, invocation: &Invocation, draft: Value, _: &str) -> Result<Progress, CloudError> {
        let reply =
            self.call(invocation, "create", Method::PUT, self.url(invocation, &[&self.name]), Some(draft)).await?;
        Ok(Progress::Done(object_from(&reply.json()?).map(|group| group.id)))
    }

    async fn update(&self, invocation: &Invocation, edit: Edit<'_>) -> Result<Progress, CloudError> {
        let (mut removed, mut merged) = (Map::new(), Map::new());
        for (key, change) in edit.changes.iter().filter_map(|change| Some((change.path.strip_prefix(TAG)?, change))) {
            match change.to {
                Value::Null => removed.insert(spelling(edit.object, key).to_owned(), change.from.clone()),
                _ => merged.insert(key.to_owned(), change.to.clone()),
            };
        }
        if !self.shared && edit.object.owner.as_deref() != Some(edit.owner) {
            merged.insert(OWNER_TAG.to_owned(), edit.owner.into());
        }
        let url = self.url(invocation, &[&self.name, "providers", "Microsoft.Resources", "tags", "default"]);
        // Only these two operations keep the tags that others write meanwhile. Removing first makes room.
        for (operation, tags) in
            [("Delete", removed), ("Merge", merged)].into_iter().filter(|(_, tags)| !tags.is_empty())
        {
            let body = json!({"operation": operation, "properties": {"tags": tags}});
            match self.call(invocation, "tag", Method::PATCH, url.clone(), Some(body)).await {
                // A write made while this one runs would collide with it. The next read shows what is left to do.
                Ok(reply) if reply.response.status() == StatusCode::ACCEPTED => return Ok(progress(&reply, None)),
                Ok(_) => {}
                Err(error) if is_not_found(&error) => return Err(CloudError { class: Class::Retry, ..error }),
                Err(error) => return Err(error),
            }
        }
        Ok(Progress::Done(None))
    }

    async fn contents(&self, invocation: &Invocation) -> Result<Vec<String>, CloudError> {
        let (what, mut cursor) = (format!("the contents of the resource group {}", self.name), None);
        loop {
            let first = self.url(invocation, &[&self.name, "resources"]);
            let list = match self.list(invocation, &what, first, cursor.as_deref()).await {
                // A late read is no proof that it is empty.
                Err(error) if is_not_found(&error) => return Err(CloudError { class: Class::Retry, ..error }),
                outcome => outcome?,
            };
            // Deleting a group takes all that it holds, so silence does not count as empty here.
            let unsaid = || CloudError::new(Class::Retry, format!("could not list {what}: the reply has no value"));
            let held = list.value.ok_or_else(unsaid)?;
            // A page can be empty and still have a successor.
            if !held.is_empty() || list.next_link.is_none() {
                let text = |value: &Value| value.as_str().unwrap_or("?").to_owned();
                return Ok(held
                    .iter()
                    .map(|item| format!("{}/{}", text(&item["type"]), text(&item["name"])))
                    .collect());
            }
            cursor = list.next_link;
        }
    }

    async fn delete(&self, invocation: &Invocation, _: &Object, _: &str) -> Result<Progress, CloudError> {
        match self.call(invocation, "delete", Method::DELETE, self.url(invocation, &[&self.name]), None).await {
            Ok(reply) => Ok(progress(&reply, None)),
            Err(error) if is_not_found(&error) => Ok(Progress::Done(None)),
            Err(error) => Err(error),
        }
    }

    async fn follow(&self, invocation: &Invocation, operation: &str) -> Result<Progress, CloudError> {
        let endpoint = self.url(invocation, &[]);
        // Without a link that may be followed, reading the group tells how things stand.
        let Some(url) = link(operation).ok().filter(|url| url.origin() == endpoint.origin()) else {
            return Ok(Progress::Done(None));
        };
        match self.call(invocation, "finish with", Method::GET, url, None).await {
            Ok(reply) => Ok(progress(&reply, Some(operation))),
            // The link has expired, or lies outside a role on the group; and a 5xx may be its answer for good.
            Err(error) if matches!(error.status, Some(403 | 404 | 500..)) => Ok(Progress::Done(None)),
            Err(error) if error.status == Some(409) || matches!(error.class, Class::Blocked | Class::Permanent) => {
                Ok(Progress::Failed(error))
            }
            Err(error) => Err(error),
        }
    }
}
