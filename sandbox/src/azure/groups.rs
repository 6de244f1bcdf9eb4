//! Creating, updating and listing resource groups.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde_json::{Value, json};

use super::tags::Tags;
use super::{Group, Hidden, bad_content, not_found, read, store};
use crate::exchange::{Outcome, Refusal, Reply, Request, page_start, page_token};
use crate::world::{World, later};

/// A new group from the body of a PUT.
pub(super) fn build(world: &World, subscription: &str, name: &str, body: &Value) -> Result<Group, Refusal> {
    let allowed = |character: char| character.is_alphanumeric() || "_-.()".contains(character);
    if name.chars().count() > 90 || name.ends_with('.') || !name.chars().all(allowed) {
        return Err(Refusal::new(
            400,
            "InvalidResourceGroup",
            format!("The provided resource group name '{name}' is not valid."),
        ));
    }
    let location = body["location"].as_str().unwrap_or_default().to_lowercase().replace(' ', "");
    if location.is_empty() {
        return Err(Refusal::new(400, "LocationRequired", "The location property is required for this definition."));
    }
    if world.settings.missing.contains(&location) {
        let message = format!("The provided location '{location}' is not available for resource group.");
        return Err(Refusal::new(400, "LocationNotAvailableForResourceGroup", message));
    }
    Ok(Group {
        subscription: subscription.into(),
        name: name.into(),
        location,
        managed_by: managed_by(body),
        tags: Tags::read(&body["tags"])?,
        visible: world.now,
        deleting: false,
        hidden: Hidden::default(),
    })
}

fn managed_by(body: &Value) -> Option<String> {
    body["managedBy"].as_str().filter(|manager| !manager.is_empty()).map(String::from)
}

pub(super) fn put(world: &mut World, subscription: &str, name: &str, body: &Value) -> Outcome {
    let sent = build(world, subscription, name, body)?;
    let Some(existing) = world.azure.group(subscription, name) else {
        let limit = world.settings.azure_group_limit;
        if world.azure.groups.get(subscription).map_or(0, BTreeMap::len) >= limit {
            let message = format!("Creating the resource group '{name}' would exceed the quota of '{limit}'.");
            return Err(Refusal::new(409, "ResourceGroupQuotaExceeded", message));
        }
        let visible = later(world.now, world.settings.azure_read_lag);
        return Ok(save(world, 201, Group { visible, ..sent }));
    };
    existing.check_writable()?;
    if existing.location != sent.location {
        let (wanted, actual) = (&sent.location, &existing.location);
        let message = format!(
            "Invalid resource group location '{wanted}'. The Resource group already exists in location '{actual}'."
        );
        return Err(Refusal::new(409, "InvalidResourceGroupLocation", message));
    }
    check_manager(existing, sent.managed_by)?;
    let updated = Group { tags: sent.tags, ..existing.clone() };
    Ok(save(world, 200, updated))
}

pub(super) fn patch(world: &mut World, subscription: &str, name: &str, body: &Value) -> Outcome {
    let mut group = world.azure.group(subscription, name).ok_or_else(|| not_found(name))?.clone();
    group.check_writable()?;
    if !body.is_object() {
        return Err(bad_content("the body is not a JSON object"));
    }
    if let Some(manager) = managed_by(body) {
        check_manager(&group, Some(manager))?;
    }
    if !body["tags"].is_null() {
        group.tags = Tags::read(&body["tags"])?;
    }
    Ok(save(world, 200, group))
}

fn check_manager(group: &Group, sent: Option<String>) -> Result<(), Refusal> {
    if group.managed_by == sent {
        return Ok(());
    }
    Err(Refusal::new(
        400,
        "ResourceGroupManagedByMismatch",
        "The managed by property of the resource group cannot be changed.",
    ))
}

fn save(world: &mut World, status: u16, group: Group) -> Reply {
    let reply = Reply::new(status, group.describe(world.settings.azure_respell));
    store(world, group);
    reply
}

pub(super) fn list(world: &World, request: &Request, subscription: &str) -> Outcome {
    let wanted = request.parameter("$filter").map(tag_filter).transpose()?;
    let shown =
        |group: &Group| group.visible <= world.now && wanted.is_none_or(|(key, value)| group.tags.has(key, value));
    let start = start_of_page(request)?;
    let groups = world.azure.groups.get(subscription).into_iter();
    let groups = groups.flat_map(|groups| groups.range((start.clone(), Bound::Unbounded)));
    let groups = groups.filter(|(_, group)| shown(group));
    page(world, request, groups.map(|(key, group)| (key.as_str(), group.describe(world.settings.azure_respell))))
}

pub(super) fn contents(world: &World, request: &Request, subscription: &str, name: &str) -> Outcome {
    let group = read(world, subscription, name)?;
    let describe = |resource: &String| {
        let (kind, name) = resource.rsplit_once('/').unwrap_or(("Microsoft.Compute/disks", resource));
        let id = format!("{}/providers/{kind}/{name}", group.id());
        (resource.clone(), json!({"id": id, "name": name, "type": kind, "location": group.location}))
    };
    let resources: BTreeMap<_, _> = group.hidden.contents.iter().map(describe).collect();
    let rest = resources.range((start_of_page(request)?, Bound::Unbounded));
    page(world, request, rest.map(|(key, resource)| (key.as_str(), resource.clone())))
}

/// Reads `tagName eq 'KEY'`, with or without `and tagValue eq 'VALUE'`.
fn tag_filter(filter: &str) -> Result<(&str, Option<&str>), Refusal> {
    match filter.split('\'').collect::<Vec<_>>()[..] {
        ["tagName eq ", key, ""] => Ok((key, None)),
        ["tagName eq ", key, " and tagValue eq ", value, ""] => Ok((key, Some(value))),
        _ => Err(Refusal::new(
            400,
            "InvalidFilterInQueryString",
            format!("Invalid $filter '{filter}' specified in the query string."),
        )),
    }
}

fn start_of_page(request: &Request) -> Result<Bound<String>, Refusal> {
    page_start("", request.parameter("$skiptoken"))
        .ok_or_else(|| Refusal::new(400, "InvalidSkipToken", "The $skiptoken is not valid."))
}

fn page<'a>(world: &World, request: &Request, mut items: impl Iterator<Item = (&'a str, Value)>) -> Outcome {
    let top =
        request.parameter("$top").map_or(Some(1000), |top| top.parse().ok().filter(|top| (1..=1000).contains(top)));
    let top: usize =
        top.ok_or_else(|| Refusal::new(400, "InvalidTopInQueryString", "$top must be between 1 and 1000."))?;
    let (keys, values): (Vec<_>, Vec<_>) = items.by_ref().take(top.min(world.settings.page_size).max(1)).unzip();
    let mut reply = json!({});
    reply["value"] = values.into();
    if let (Some(last), Some(_)) = (keys.last(), items.next()) {
        let kept =
            ["api-version", "$filter", "$top"].into_iter().filter_map(|name| Some((name, request.parameter(name)?)));
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(kept).append_pair("$skiptoken", &page_token(last));
        reply["nextLink"] = format!("{}{}?{}", request.origin, request.path, query.finish()).into();
    }
    Ok(Reply::ok(reply))
}
