//! A queue in memory, on tokio's clock, that keeps SQS's rules and Lambda's hop limit.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use fleetward_shared::queue::{
    Delivery, LAMBDA_HOP_LIMIT, Lane, MAX_BATCH, MAX_RECEIVES, Message, Outgoing, Queue, QueueError, check_limits,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Messages in a map. Delays are rounded up to whole seconds.
#[derive(Debug, Default)]
pub struct MemoryQueue {
    lanes: Mutex<BTreeMap<Lane, Messages>>,
    arrivals: Notify,
}

#[derive(Debug, Default)]
struct Messages {
    waiting: BTreeMap<u64, Waiting>,
    dead: Vec<String>,
    sent: u64,
}

#[derive(Debug)]
struct Waiting {
    body: String,
    visible: Instant,
    receives: u32,
}

impl Messages {
    fn push(&mut self, body: String, delay: Duration) {
        self.sent += 1;
        let visible = Instant::now() + Duration::from_secs(delay.as_secs_f64().ceil() as u64);
        self.waiting.insert(self.sent, Waiting { body, visible, receives: 0 });
    }

    fn take(&mut self, visibility: Duration) -> Vec<Delivery> {
        let now = Instant::now();
        let too_far = |body: &str| Message::decode(body).is_ok_and(|message| message.hop > LAMBDA_HOP_LIMIT);
        let spent = |_: &u64, message: &mut Waiting| {
            message.visible <= now && (message.receives >= MAX_RECEIVES || too_far(&message.body))
        };
        self.dead.extend(self.waiting.extract_if(.., spent).map(|(_, message)| message.body));
        let deliver = |(number, message): (&u64, &mut Waiting)| {
            (message.visible, message.receives) = (now + visibility, message.receives + 1);
            Delivery { body: message.body.clone(), receipt: number.to_string(), receives: message.receives }
        };
        self.waiting.iter_mut().filter(|(_, message)| message.visible <= now).take(MAX_BATCH).map(deliver).collect()
    }
}

impl MemoryQueue {
    fn with<T>(&self, lane: Lane, act: impl FnOnce(&mut Messages) -> T) -> T {
        act(self.lanes.lock().entry(lane).or_default())
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn send(&self, lane: Lane, messages: Vec<Outgoing>) -> Result<(), QueueError> {
        check_limits(&messages)?;
        self.with(lane, |queue| messages.into_iter().for_each(|message| queue.push(message.body, message.delay)));
        self.arrivals.notify_waiters();
        Ok(())
    }

    async fn receive(&self, lane: Lane, wait: Duration, visibility: Duration) -> Result<Vec<Delivery>, QueueError> {
        let deadline = Instant::now() + wait;
        loop {
            let arrival = self.arrivals.notified();
            let (taken, next) = self.with(lane, |queue| {
                (queue.take(visibility), queue.waiting.values().map(|message| message.visible).min())
            });
            if !taken.is_empty() || Instant::now() >= deadline {
                return Ok(taken);
            }
            let _ = tokio::time::timeout_at(next.unwrap_or(deadline).min(deadline), arrival).await;
        }
    }

    async fn acknowledge(&self, lane: Lane, receipts: Vec<String>) -> Result<(), QueueError> {
        self.with(lane, |queue| queue.waiting.retain(|number, _| !receipts.contains(&number.to_string())));
        Ok(())
    }

    async fn dead_letters(&self, lane: Lane) -> Result<Vec<String>, QueueError> {
        Ok(self.with(lane, |queue| queue.dead.clone()))
    }

    async fn redrive(&self, lane: Lane) -> Result<usize, QueueError> {
        let dead = self.with(lane, |queue| std::mem::take(&mut queue.dead));
        let count = dead.len();
        self.send(lane, dead.into_iter().map(|body| Outgoing { body, delay: Duration::ZERO }).collect()).await?;
        Ok(count)
    }
}
