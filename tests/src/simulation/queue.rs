//! The queue as a process sees it: it loses, doubles and delays messages, and a send can stop half way.

use std::time::Duration;

use async_trait::async_trait;
use fleetward_shared::queue::{Delivery, Lane, Outgoing, Queue, QueueError};

use super::Mishap;
use super::process::Process;

/// Splits a delivery into the length of its chain, which travels apart from the body as on Lambda, and its body.
pub(super) fn open(delivery: &Delivery) -> (u32, &str) {
    let (lineage, body) = delivery.body.split_once(' ').expect("a process sent it");
    (lineage.parse().expect("it is a number"), body)
}

#[async_trait]
impl Queue for Process {
    async fn send(&self, lane: Lane, mut messages: Vec<Outgoing>) -> Result<(), QueueError> {
        let rig = &self.rig;
        self.step().await;
        let failed = rig.strikes(Mishap::SendPartlyFailed);
        messages.retain(|_| !failed || rig.draw(2) == 0);
        let mut sent = Vec::new();
        for Outgoing { body, delay } in messages {
            rig.publish(&self.name, &format!("sends to {lane} after {delay:?}: {body}"));
            let blacked_out = lane == Lane::HealthCheck && rig.state.lock().blackout;
            let copies = match blacked_out || rig.strikes(Mishap::MessageLost) {
                true => 0,
                false => 1 + usize::from(rig.strikes(Mishap::MessageDoubled)),
            };
            for copy in 0..copies {
                let longest = if rig.strikes(Mishap::MessageDelayed) { 90 } else { 20 * copy as u64 };
                let delay = delay + rig.up_to(Duration::from_secs(longest));
                sent.push(Outgoing { body: format!("{} {body}", self.lineage), delay });
            }
        }
        rig.queue.send(lane, sent).await?;
        self.step().await;
        if failed { Err(QueueError("some messages were not sent".to_owned())) } else { Ok(()) }
    }

    async fn receive(&self, lane: Lane, wait: Duration, visibility: Duration) -> Result<Vec<Delivery>, QueueError> {
        self.rig.queue.receive(lane, wait, visibility).await
    }

    async fn acknowledge(&self, lane: Lane, receipts: Vec<String>) -> Result<(), QueueError> {
        self.rig.queue.acknowledge(lane, receipts).await
    }

    async fn dead_letters(&self, lane: Lane) -> Result<Vec<String>, QueueError> {
        self.rig.queue.dead_letters(lane).await
    }

    async fn redrive(&self, lane: Lane) -> Result<usize, QueueError> {
        self.rig.queue.redrive(lane).await
    }
}
