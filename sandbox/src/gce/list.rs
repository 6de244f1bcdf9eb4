//! Lists of health checks, for a region or a whole project.

use std::ops::Bound;

use serde_json::{Value, json};

use super::filter::Filter;
use super::{LINKS, invalid, scope_name};
use crate::exchange::{Outcome, Refusal, Reply, Request, array, page_start, page_token, with_member};
use crate::world::World;

struct Page<'a> {
    /// The reply, less its items.
    head: Value,
    /// Each check's region and JSON.
    items: Vec<(&'a str, &'a str)>,
}

pub(super) fn regional(world: &World, request: &Request, project: &str, region: &str) -> Outcome {
    if let (Some(_), Some(order)) = (request.parameter("filter"), request.parameter("orderBy")) {
        return Err(invalid("orderBy", order, "Specifying both a list filter and sort order is not supported."));
    }
    let Page { head, items } = page(world, request, "compute#healthCheckList", &format!("{project}/{region}/"))?;
    Ok(Reply::ok(if items.is_empty() { head.to_string() } else { with_member(head, "items", &checks(&items)) }))
}

pub(super) fn aggregated(world: &World, request: &Request, project: &str) -> Outcome {
    let Page { head, items } = page(world, request, "compute#healthChecksAggregatedList", &format!("{project}/"))?;
    let mut scopes = json!({});
    // Google names every scope on every page; these two stand for those with nothing to show.
    for region in ["global", "africa-south1"].into_iter().filter(|region| items.iter().all(|item| item.0 != *region)) {
        let scope = scope_name(region);
        let message = format!("There are no results for scope '{scope}' on this page.");
        scopes[&scope] = json!({"warning": {"code": "NO_RESULTS_ON_PAGE", "message": message}});
    }
    let scopes = items.chunk_by(|a, b| a.0 == b.0).fold(scopes.to_string(), |scopes, items| {
        with_member(scopes, &scope_name(items[0].0), &with_member("{}", "healthChecks", &checks(items)))
    });
    Ok(Reply::ok(with_member(head, "items", &scopes)))
}

fn checks(items: &[(&str, &str)]) -> String {
    array(&items.iter().map(|item| item.1).collect::<Vec<_>>())
}

fn page<'a>(world: &'a World, request: &Request, kind: &str, prefix: &str) -> Result<Page<'a>, Refusal> {
    let asked = request.parameter("maxResults").unwrap_or("0");
    let size = match asked.parse::<usize>() {
        Ok(0) => 500,
        Ok(size @ 1..=500) => size,
        _ => return Err(invalid("maxResults", asked, "Must be between 0 and 500.")),
    };
    let token = request.parameter("pageToken");
    let bad_token = || invalid("pageToken", token.unwrap_or_default(), "Supplied restart token is not valid.");
    let start = page_start(prefix, token).ok_or_else(bad_token)?;
    let filter = Filter::new(request.parameter("filter"))?;

    let under_prefix = world.gce.checks.range((start, Bound::Unbounded)).take_while(|(key, _)| key.starts_with(prefix));
    let mut matching =
        under_prefix.filter(|(key, check)| filter.accepts(key.rsplit('/').next().unwrap_or(key), &check.json));
    let found: Vec<_> = matching.by_ref().take(size.min(world.settings.page_size).max(1)).collect();

    let path = request.path.trim_start_matches("/compute/v1/");
    let mut head = json!({"kind": kind, "id": path, "selfLink": format!("{LINKS}/{path}")});
    if let (Some((last, _)), Some(_)) = (found.last(), matching.next()) {
        head["nextPageToken"] = page_token(last).into();
    }
    let items = found.into_iter().map(|(key, check)| (key.split('/').nth(1).unwrap_or_default(), check.json.as_str()));
    Ok(Page { head, items: items.collect() })
}
