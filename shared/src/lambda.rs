//! What it takes to run a handler on Lambda: its events, its deadline, its logs and its metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use jiff::Timestamp;
pub use lambda_runtime::Error;
use lambda_runtime::{LambdaEvent, Runtime, service_fn};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tracing::Instrument;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::environment::var;
use crate::function::{Function, Invocation, deliver};
use crate::metrics::Metric;
use crate::{Context, connect};

/// The CloudWatch namespace of every [`Metric`].
const NAMESPACE: &str = "Fleetward";

/// Serves a queue's event source mapping. Only the messages that failed are delivered again.
pub async fn serve_queue(function: impl Function) -> Result<(), Error> {
    let context = start()?;
    let handle = async |event: LambdaEvent<SqsEvent>| {
        let records = &event.payload.records;
        let bodies: Vec<_> = records.iter().map(|record| record.body.as_deref().unwrap_or_default()).collect();
        let invocation = invocation(context.clone(), &event.context);
        let done = deliver(&function, invocation, &event.context.request_id, &bodies).await;
        publish_metrics(&context);
        let failed = records.iter().zip(done).filter(|(_, done)| !done);
        let mut response = SqsBatchResponse::default();
        response.set_failures(failed.map(|(record, _)| record.message_id.clone().unwrap_or_default()));
        Ok::<_, Error>(response)
    };
    Runtime::new(service_fn(&handle)).run().await
}

/// Serves a schedule, whose events say nothing.
pub async fn serve_schedule(tick: impl AsyncFn(&Invocation) -> crate::Result<()>) -> Result<(), Error> {
    let context = start()?;
    let handle = async |event: LambdaEvent<IgnoredAny>| {
        let span = tracing::info_span!("invocation", request_id = event.context.request_id);
        let outcome = tick(&invocation(context.clone(), &event.context)).instrument(span).await;
        publish_metrics(&context);
        outcome.map_err(|error| error.to_string())
    };
    Runtime::new(service_fn(&handle)).run().await
}

/// Starts logging JSON, and returns the context of the deployment. It makes no call.
pub fn start() -> Result<Arc<Context>, Error> {
    // Only our own lines: libraries repeat failures that we report, and log whole requests when asked for detail.
    let level = var("FLEETWARD_LOG_LEVEL").map_or(Ok(tracing::Level::INFO), |level| level.parse())?;
    let filter = Targets::new().with_target("fleetward", level).with_target("lambda_runtime", tracing::Level::WARN);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_current_span(false).with_target(false);
    tracing_subscriber::registry().with(lines).with(filter).try_init()?;
    Ok(Arc::new(connect::on_lambda(&deployment()?)?))
}

/// The name of the deployment that this function belongs to.
pub fn deployment() -> Result<String, Error> {
    let name = var("FLEETWARD_STATE").and_then(|state| state.strip_prefix("aws://").map(str::to_owned));
    Ok(name.ok_or("FLEETWARD_STATE must be aws://NAME, where NAME is the deployment's")?)
}

/// The run that Lambda has just begun. It ends when Lambda says, so leases outlast it whatever the timeout.
pub fn invocation(context: Arc<Context>, lambda: &lambda_runtime::Context) -> Invocation {
    let begun = Invocation::begin(context);
    Invocation { deadline: Timestamp::try_from(lambda.deadline()).unwrap_or(begun.deadline), ..begun }
}

/// Logs what was counted since the last call, in a form that CloudWatch turns into metrics.
pub fn publish_metrics(context: &Context) {
    let counts = context.metrics.take();
    if !counts.is_empty() {
        println!("{}", embedded_format(&deployment().unwrap_or_default(), context.clock.now(), &counts));
    }
}

fn embedded_format(deployment: &str, now: Timestamp, counts: &BTreeMap<Metric, u64>) -> Value {
    let name = <&str>::from;
    let unit = |metric| if metric == Metric::SecondsSinceLastSweep { "Seconds" } else { "Count" };
    let metrics: Vec<_> = counts.keys().map(|&metric| json!({"Name": name(metric), "Unit": unit(metric)})).collect();
    let mut line = json!({
        "_aws": {
            "Timestamp": now.as_millisecond(),
            "CloudWatchMetrics": [{"Namespace": NAMESPACE, "Dimensions": [["Deployment"]], "Metrics": metrics}],
        },
        "Deployment": deployment,
    });
    for (&metric, &count) in counts {
        line[name(metric)] = count.into();
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metrics_are_in_the_embedded_format_with_the_deployment_as_their_only_dimension() {
        let counts = [(Metric::DriftFound, 2), (Metric::SecondsSinceLastSweep, 61)].into();
        let expected = json!({
            "_aws": {"Timestamp": 5000, "CloudWatchMetrics": [{
                "Namespace": "Fleetward",
                "Dimensions": [["Deployment"]],
                "Metrics": [{"Name": "DriftFound", "Unit": "Count"}, {"Name": "SecondsSinceLastSweep", "Unit": "Seconds"}],
            }]},
            "Deployment": "prod",
            "DriftFound": 2,
            "SecondsSinceLastSweep": 61,
        });
        assert_eq!(embedded_format("prod", Timestamp::from_second(5).unwrap(), &counts), expected);
    }
}
