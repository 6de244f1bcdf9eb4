//! Each function from exec to its first response, beside a Python handler that makes the same calls.

use std::time::Duration;

use anyhow::{Result, ensure};
use fleetward_sandbox::{Cloud, GOOGLE_TOKEN, Object, PROJECT, SPOT_TOKEN};
use fleetward_shared::model::Scope;
use fleetward_shared::queue::{Message, Work};
use serde_json::{Value, json};

use super::deployment::{Deployment, Instance, batch};
use super::fleet::{self, REGION};
use super::timing::{Run, compare};
use super::{commands, serving};
use crate::cli::Cli;
use crate::testbed;
use crate::world::id;

/// No call has any latency, so that only the start and the first work are measured.
pub async fn starts(repeats: usize) -> Result<()> {
    let deployment = Deployment::start(Cli::start().await, Duration::ZERO).await?;
    let (cli, services) = (&deployment.cli, &deployment.services);
    cli.sandbox.configure(|settings| {
        (settings.operation_time, settings.roll_time) = (Duration::ZERO, Duration::from_millis(20))
    });
    let clusters = fleet::oceans(&cli.sandbox, 1) + &fleet::watched(&cli.sandbox, 1);
    cli.write("fleet.yaml", fleet::checks(0..1, PROJECT, REGION) + &clusters + &fleet::rule());
    deployment.running(1, Run::fleetward(cli, commands::APPLY)).await?;
    cli.write("fleet.yaml", fleet::checks(1..2, PROJECT, REGION));
    Run::fleetward(cli, "apply -f fleet.yaml --yes --no-wait").await?;
    Run::fleetward(cli, "roll cluster-0 --no-wait").await?;
    let table = services.table.lock().clone();

    let message = |work| batch([&*Message::encode(1, work)]);
    let turn = |resource| message(Work::Turn(vec![id(resource)]));
    let events = [
        ("import", turn("GceHealthCheck/check-1")),
        ("update", message(Work::Scan(Scope::Gce { project: PROJECT.into(), region: REGION.into() }))),
        ("roll", turn("OceanCluster/cluster-0")),
        ("health-check", turn("ClusterHealth/cluster-0")),
        ("sweep", json!({})),
        ("webhook", http_event(cli)?),
    ];
    let prepare = async || {
        services.table.lock().clone_from(&table);
        *services.calls.lock() = Some(Vec::new());
        // Only the runs of `import` leave it.
        let _ = cli.sandbox.remove(&Object::health_check(PROJECT, REGION, "check-1"));
        // The last run's roll ends meanwhile.
        tokio::time::sleep(Duration::from_millis(50)).await;
        cli.sandbox.reset_calls();
    };
    let first = async |mut instance: Instance, event: &Value| -> Result<(Run, Value)> {
        let invoked = instance.invoke(event).await?;
        let (aws, clouds) = (services.calls.lock().take().unwrap_or_default(), cloud_calls(cli));
        let run = Run { time: invoked.time, mib: invoked.mib, calls: (aws.len() + clouds.len()) as u64 };
        Ok((run, json!({"aws": aws, "clouds": clouds})))
    };
    for (function, event) in events {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..repeats {
            prepare().await;
            let (run, calls) = first(deployment.function(function).await?, &event).await?;
            prepare().await;
            let mut python = testbed::command("python", "python")?;
            python.arg(testbed::repository().join("tests/peers/handler.py"));
            let (peer, _) = first(deployment.instance(python).await?, &calls).await?;
            ensure!(peer.calls == run.calls, "{function} made {} calls, and its peer {}", run.calls, peer.calls);
            ours.push(run);
            theirs.push(peer);
        }
        compare(function, &ours, "Python", &theirs);
    }
    Ok(())
}

fn cloud_calls(cli: &Cli) -> Vec<Value> {
    let describe = |call: fleetward_sandbox::Call| {
        let token = if call.cloud == Cloud::Spot { SPOT_TOKEN } else { GOOGLE_TOKEN };
        json!([call.method, format!("{}{}?{}", cli.server.tls_url(), call.path, call.query), token, call.body])
    };
    cli.sandbox.calls().into_iter().map(describe).collect()
}

/// A signed import, as the HTTP API hands it over.
pub(super) fn http_event(cli: &Cli) -> Result<Value> {
    let (headers, body) = serving::import_request(&cli.sandbox, 0)?;
    Ok(json!({
        "version": "2.0",
        "rawPath": "/hooks/import",
        "headers": Value::from_iter(headers.into_iter().chain([("host", "hooks.example.com".to_owned())])),
        "requestContext": {"stage": "$default", "timeEpoch": 0, "http": {"method": "POST", "path": "/hooks/import"}},
        "body": body,
        "isBase64Encoded": false,
    }))
}
