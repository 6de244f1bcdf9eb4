//! Keeps each account within its cloud's limits, without slowing any other.
//!
//! A hold that one process learns of goes into the store, where every other finds it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Api, Class, CloudError};
use crate::Context;
use crate::function::Invocation;
use crate::metrics::Metric;
use crate::store::{Expect, Item, Key, Write};

/// How long a process trusts what it last read of an account's hold.
const HOLD_REREAD: Duration = Duration::from_secs(1);

/// The longest that a call waits for its place; past that, its turn ends and comes again.
const MAX_QUEUEING: Duration = Duration::from_secs(10);

/// Whose quota a call spends.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Account {
    pub api: Api,
    pub name: String,
}

impl Account {
    fn hold_key(&self) -> Key {
        Key::new("holds", format!("{}/{}", self.api, self.name))
    }
}

#[derive(Default)]
pub(super) struct Pace(Mutex<HashMap<Account, Arc<Limits>>>);

struct Limits {
    in_flight: Arc<Semaphore>,
    held_until: Mutex<Timestamp>,
    hold_read: tokio::sync::Mutex<Timestamp>,
    buckets: Mutex<HashMap<&'static str, Bucket>>,
}

/// Our copy of one of Azure's token buckets. Tokens below zero are calls that wait for the refill.
struct Bucket {
    tokens: f64,
    at: Timestamp,
}

/// The header that reports a bucket of Azure's, its size, and its refill each second.
fn azure_bucket(method: &Method) -> (&'static str, f64, f64) {
    match *method {
        Method::GET | Method::HEAD => ("x-ms-ratelimit-remaining-subscription-reads", 250.0, 25.0),
        Method::DELETE => ("x-ms-ratelimit-remaining-subscription-deletes", 200.0, 10.0),
        _ => ("x-ms-ratelimit-remaining-subscription-writes", 200.0, 10.0),
    }
}

/// The right to have one call in flight.
pub(super) struct Slot {
    limits: Arc<Limits>,
    bucket: &'static str,
    _permit: OwnedSemaphorePermit,
}

impl Pace {
    fn limits(&self, account: &Account) -> Arc<Limits> {
        let in_flight = match account.api {
            Api::Gce | Api::Gke => 256,
            Api::Azure => 64,
            Api::Spot => 16,
        };
        let new = || Limits {
            in_flight: Arc::new(Semaphore::new(in_flight)),
            held_until: Mutex::default(),
            hold_read: tokio::sync::Mutex::default(),
            buckets: Mutex::default(),
        };
        self.0.lock().entry(account.clone()).or_insert_with(|| Arc::new(new())).clone()
    }

    /// Waits for a place for one call, or says until when there is none.
    pub async fn admit(&self, invocation: &Invocation, account: &Account, method: &Method) -> Result<Slot, CloudError> {
        let context = &invocation.context;
        let limits = self.limits(account);
        let throttled =
            |until| CloudError::new(Class::Throttled(until), format!("{} is throttling {}", account.api, account.name));
        let (bucket, _, refill) = azure_bucket(method);
        let wait = limits.take(method, context.clock.now());
        if wait > MAX_QUEUEING {
            limits.buckets.lock().entry(bucket).and_modify(|bucket| bucket.tokens += 1.0);
            return Err(throttled(context.clock.now() + wait - Duration::from_secs_f64(50.0 / refill)));
        } else if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        let permit = limits.in_flight.clone().acquire_owned().await.expect("the semaphore is never closed");
        limits.read_hold(context, account).await;
        let held_until = *limits.held_until.lock();
        if held_until > context.clock.now() {
            return Err(throttled(held_until));
        }
        Ok(Slot { limits, bucket, _permit: permit })
    }

    /// Holds `account` back, here and in every other process.
    pub async fn hold(&self, context: &Context, account: &Account, until: Timestamp) {
        context.metrics.add(Metric::Throttled, 1);
        let earlier = self.limits(account).extend_hold(until);
        // Calls that were in flight together are throttled together; one write serves them all.
        if until > earlier + HOLD_REREAD / 2 {
            let item = Item { expires: Some(until), ..Item::new(account.hold_key(), &until) };
            if let Err(error) = context.store.write(vec![Write::Put(item, Expect::Anything)]).await {
                tracing::warn!(%error, "other workers will not hear of this throttling");
            }
        }
    }
}

impl Limits {
    /// Takes a token, and says how long until it exists. Nothing is paced until the cloud has reported a bucket.
    fn take(&self, method: &Method, now: Timestamp) -> Duration {
        let (name, size, refill) = azure_bucket(method);
        let mut buckets = self.buckets.lock();
        let Some(bucket) = buckets.get_mut(name) else { return Duration::ZERO };
        let refilled = crate::clock::between(bucket.at, now).as_secs_f64() * refill;
        *bucket = Bucket { tokens: (bucket.tokens + refilled).min(size.max(bucket.tokens)) - 1.0, at: now };
        Duration::from_secs_f64((-bucket.tokens).max(0.0) / refill)
    }

    fn extend_hold(&self, until: Timestamp) -> Timestamp {
        let mut held_until = self.held_until.lock();
        let earlier = *held_until;
        *held_until = earlier.max(until);
        earlier
    }

    async fn read_hold(&self, context: &Context, account: &Account) {
        let mut read = self.hold_read.lock().await;
        if context.clock.now() >= *read + HOLD_REREAD {
            // If the store cannot say, the cloud will.
            if let Ok(Some(hold)) = context.store.read(account.hold_key()).await {
                self.extend_hold(hold.value);
            }
            *read = context.clock.now();
        }
    }
}

impl Slot {
    /// Learns from a reply how much quota is left, which other clients spend too.
    pub fn note(self, response: &Response<Bytes>, now: Timestamp) {
        let remaining = response.headers().get(self.bucket).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        if let Some(remaining) = remaining.map(f64::from) {
            let mut buckets = self.limits.buckets.lock();
            let bucket = buckets.entry(self.bucket).or_insert(Bucket { tokens: remaining, at: now });
            bucket.tokens = bucket.tokens.min(remaining);
        }
    }
}
