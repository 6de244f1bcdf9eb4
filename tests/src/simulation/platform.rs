//! Lambda's part: an invocation for each batch of messages, any number at once, and the scheduled minute.

use std::sync::Arc;
use std::time::Duration;

use fleetward_shared::function::{Function, Invocation, deliver};
use fleetward_shared::queue::{Delivery, LAMBDA_HOP_LIMIT, Lane, Queue};
use strum::IntoEnumIterator;
use tokio::time::sleep;

use super::process::{Process, settings};
use super::{Invariant, Rig, queue};

/// How often the sweep runs.
pub(super) const TICK: Duration = Duration::from_secs(60);

/// Starts the functions. They end with the runtime.
pub(super) fn start(rig: &Arc<Rig>) {
    for lane in Lane::iter() {
        tokio::spawn(poll(rig.clone(), lane));
    }
    let rig = rig.clone();
    tokio::spawn(async move {
        sleep(rig.up_to(TICK)).await;
        loop {
            let tick = async |context| fleetward_sweep::tick(&Invocation::begin(context)).await;
            tokio::spawn(Process::new(&rig, "sweep", 1).run(tick));
            sleep(TICK).await;
        }
    });
}

async fn poll(rig: Arc<Rig>, lane: Lane) {
    loop {
        let batch = rig.queue.receive(lane, 60 * TICK, 6 * settings().timeout).await.expect("the queue works");
        let mut batch = batch.into_iter().peekable();
        // Messages that are there together go to one invocation or to several.
        while batch.peek().is_some() {
            let size = if rig.draw(2) == 0 { 1 } else { usize::MAX };
            tokio::spawn(invoke(rig.clone(), lane, batch.by_ref().take(size).collect()));
        }
    }
}

async fn invoke(rig: Arc<Rig>, lane: Lane, batch: Vec<Delivery>) {
    let (lineages, bodies): (Vec<_>, Vec<_>) = batch.iter().map(queue::open).unzip();
    let lineage = lineages.into_iter().max().unwrap_or_default() + 1;
    if lineage > LAMBDA_HOP_LIMIT {
        return rig.violate(Invariant::ShortChains, format!("Lambda refused to deliver {bodies:?}"));
    }
    let function: Box<dyn Function> = match lane {
        Lane::Import => Box::new(fleetward_import::Import),
        Lane::Update => Box::new(fleetward_update::Update),
        Lane::Roll => Box::new(fleetward_roll::Roll),
        Lane::HealthCheck => Box::new(fleetward_health_check::HealthCheck::over_transport()),
    };
    let process = Process::new(&rig, lane.into(), lineage);
    let (name, bodies): (_, Vec<_>) = (process.name.clone(), bodies.into_iter().map(str::to_owned).collect());
    let handle = async move |context| {
        let bodies: Vec<_> = bodies.iter().map(String::as_str).collect();
        deliver(&*function, Invocation::begin(context), &name, &bodies).await
    };
    let done = process.run(handle).await.unwrap_or_default();
    let receipts = batch.into_iter().zip(done).filter_map(|(delivery, done)| done.then_some(delivery.receipt));
    rig.queue.acknowledge(lane, receipts.collect()).await.expect("the queue works");
}
