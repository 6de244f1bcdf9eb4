//! `fleetward serve`: the page, and the webhook under load.

use std::time::{Duration, Instant};

use anyhow::Result;
use fleetward_sandbox::{Object, PROJECT, Sandbox, ZONE};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;

use super::fleet;
use super::timing::{Run, millis, peak_mib, percentile, show};
use crate::cli::Cli;

/// The key that requests are signed with.
pub const KEY: &str = "whsec_dGhlIGtleSBvZiB0aGUgYmVuY2htYXJrLCAzMiBieXQ=";

const REQUESTS: usize = 500;
const SENDERS: usize = 32;

/// The headers and body of a signed request to import a cluster, which is added to `sandbox`.
pub fn import_request(sandbox: &Sandbox, number: usize) -> Result<([(&'static str, String); 3], String)> {
    let (name, now) = (format!("new-{number}"), jiff::Timestamp::now().as_second());
    sandbox.add_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, &name));
    let body = json!({"project": PROJECT, "location": ZONE, "clusterName": name}).to_string();
    let signature = standardwebhooks::Webhook::new(KEY)?.sign(&name, now, body.as_bytes())?;
    Ok(([("webhook-id", name), ("webhook-timestamp", now.to_string()), ("webhook-signature", signature)], body))
}

async fn timed(request: reqwest::RequestBuilder) -> Result<Duration> {
    let began = Instant::now();
    request.send().await?.error_for_status()?.bytes().await?;
    Ok(began.elapsed())
}

/// Serves the fleet of `size` that `cli` holds. Every request to the webhook imports a new cluster.
pub async fn serve(mut cli: Cli, size: usize) -> Result<()> {
    cli.set("FLEETWARD_WEBHOOK_SECRET", KEY);
    cli.write("rule.yaml", fleet::rule());
    Run::fleetward(&cli, "apply -f rule.yaml --yes").await?;
    let ((server, url), client) = (cli.serve().await, reqwest::Client::builder().no_proxy().build()?);
    let pages = futures::stream::iter(0..9).then(|_| timed(client.get(&url)));
    let page = percentile(pages.try_collect::<Vec<_>>().await?, 50);
    show(format_args!("{size}: page"), format_args!("{:>9.1} ms", millis(page)));

    let post = async |number| {
        let (headers, body) = import_request(&cli.sandbox, number)?;
        let request = client.post(format!("{}/hooks/import", url.trim_end_matches('/'))).body(body);
        timed(headers.into_iter().fold(request, |request, (name, value)| request.header(name, value))).await
    };
    let began = Instant::now();
    let times: Vec<_> = futures::stream::iter(0..REQUESTS).map(post).buffer_unordered(SENDERS).try_collect().await?;
    let rate = REQUESTS as f64 / began.elapsed().as_secs_f64();
    let [p50, p99] = [50, 99].map(|percent| millis(percentile(times.iter().copied(), percent)));
    let mib = server.0.id().and_then(peak_mib).unwrap_or_default();
    show(format_args!("{size}: webhook"), format_args!("p50 {p50:.1} ms, p99 {p99:.1} ms, {rate:.0}/s, {mib:.0} MiB"));
    Ok(())
}
