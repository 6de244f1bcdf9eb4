//! Rate limits: GCE's quota for each minute, Azure's token buckets, and Spot's sliding window.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use crate::exchange::{Cloud, Headers, Refusal, Request};
use crate::world::World;

const MINUTE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Quotas {
    /// The minute and its calls, by project and group of methods.
    gce: BTreeMap<(String, &'static str), (i64, u32)>,
    /// The tokens left and when they were counted, by subscription and bucket.
    azure: BTreeMap<(String, &'static str), (f64, Timestamp)>,
    /// The times of the last minute's calls, by method and route.
    spot: BTreeMap<String, VecDeque<Timestamp>>,
}

/// Takes one call from the caller's allowance, and gives the headers that tell what is left.
pub(crate) fn spend(world: &mut World, request: &Request) -> Result<Headers, Refusal> {
    if !world.settings.quotas {
        return Ok(Vec::new());
    }
    match request.segments()[..] {
        ["compute", _, "projects", project, ..] => spend_gce(world, request, project),
        ["subscriptions", subscription, ..] => spend_azure(world, request, subscription),
        ["ocean", ..] => spend_spot(world, request),
        _ => Ok(Vec::new()),
    }
}

/// How a cloud refuses a caller who is too fast.
pub(crate) fn throttled(cloud: Cloud, wait: Duration) -> Refusal {
    let seconds = wait.as_secs_f64().ceil().to_string();
    let message = format!("Too many requests. Please try again after '{seconds}' seconds.");
    match cloud {
        Cloud::Gce => Refusal::new(403, "rateLimitExceeded", "Rate Limit Exceeded"),
        Cloud::Spot => Refusal {
            headers: vec![("x-ratelimit-remaining", "0".into()), ("x-ratelimit-reset", seconds)],
            ..Refusal::new(429, "", message)
        },
        _ => {
            let code = if cloud == Cloud::Azure { "SubscriptionRequestsThrottled" } else { "TooManyRequests" };
            Refusal { headers: vec![("retry-after", seconds)], ..Refusal::new(429, code, message) }
        }
    }
}

fn spend_gce(world: &mut World, request: &Request, project: &str) -> Result<Headers, Refusal> {
    let group = match request.segments()[..] {
        [.., "operations", _] | [.., "operations", _, "wait"] => "operations",
        _ if request.is_write() => "writes",
        [.., "healthChecks"] => "lists",
        _ => "reads",
    };
    let minute = world.now.as_second().div_euclid(60);
    let used = world.quotas.gce.entry((project.into(), group)).or_default();
    if used.0 != minute {
        *used = (minute, 0);
    }
    if used.1 >= world.settings.gce_calls_per_minute {
        return Err(throttled(Cloud::Gce, MINUTE));
    }
    used.1 += 1;
    Ok(Vec::new())
}

fn spend_azure(world: &mut World, request: &Request, subscription: &str) -> Result<Headers, Refusal> {
    let (header, size, per_second) = match request.method.as_str() {
        "GET" | "HEAD" => ("x-ms-ratelimit-remaining-subscription-reads", 250.0, 25.0),
        "DELETE" => ("x-ms-ratelimit-remaining-subscription-deletes", 200.0, 10.0),
        _ => ("x-ms-ratelimit-remaining-subscription-writes", 200.0, 10.0),
    };
    let (tokens, counted) =
        world.quotas.azure.entry((subscription.to_lowercase(), header)).or_insert((size, world.now));
    *tokens = (*tokens + world.now.duration_since(*counted).as_secs_f64() * per_second).min(size);
    *counted = world.now;
    if *tokens < 1.0 {
        let mut refusal = throttled(Cloud::Azure, Duration::from_secs(1));
        refusal.headers.push((header, "0".into()));
        return Err(refusal);
    }
    *tokens -= 1.0;
    Ok(vec![(header, tokens.floor().to_string())])
}

fn spend_spot(world: &mut World, request: &Request) -> Result<Headers, Refusal> {
    let is_id = |segment: &&str| ["o-", "ols-", "scr-"].iter().any(|prefix| segment.starts_with(prefix));
    let route: Vec<_> = request.segments().iter().map(|segment| if is_id(segment) { "ID" } else { segment }).collect();
    let window = world.quotas.spot.entry(format!("{} {}", request.method, route.join("/"))).or_default();
    let now = world.now;
    let leaves_in = |call: &Timestamp| MINUTE.saturating_sub(now.duration_since(*call).unsigned_abs());
    while window.front().is_some_and(|call| leaves_in(call).is_zero()) {
        window.pop_front();
    }
    // A refused call counts too, which is how early retries prolong the block.
    window.push_back(now);

    let limit = world.settings.spot_calls_per_minute as usize;
    let limit_header = ("x-ratelimit-limit", limit.to_string());
    let reset = window.get(window.len().saturating_sub(limit)).map_or(MINUTE, leaves_in);
    let Some(remaining) = limit.checked_sub(window.len()) else {
        let mut refusal = throttled(Cloud::Spot, reset);
        refusal.headers.push(limit_header);
        return Err(refusal);
    };
    let reset = reset.as_secs_f64().ceil().to_string();
    Ok(vec![limit_header, ("x-ratelimit-remaining", remaining.to_string()), ("x-ratelimit-reset", reset)])
}
