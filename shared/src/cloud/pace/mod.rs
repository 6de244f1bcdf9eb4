//! Keeps each account within its cloud's limits, without slowing any other.
//!
//! A call waits briefly for quota that the cloud's replies say is coming. Past that, its turn ends with an appointment.
//! If the cloud throttles all the same, the whole account is held, and every other process finds that in the store.

mod allowance;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use url::Url;

use super::{Api, Class, CloudError};
use crate::Context;
use crate::function::Invocation;
use crate::metrics::Metric;
use crate::model::{Scope, Step};
use crate::records::MAX_CONFLICTS;
use crate::store::{Expect, Item, Key, StoreError, Write};
use allowance::{Allowance, Quota};

/// How long a process trusts what it last read of an account's hold.
const HOLD_REREAD: Duration = Duration::from_secs(1);

/// The longest that a call waits for quota; past that, its turn ends and comes again.
const MAX_QUEUEING: Duration = Duration::from_secs(2);

/// Each call in flight may hold a connection, and a process may have only 1,024 files open.
const MAX_IN_FLIGHT: usize = 512;

/// Who else spends the quotas that this process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    /// It does all of the fleet's work, as the CLI does.
    Alone,
    /// It is one of about ten that cannot see each other's calls, as on Lambda.
    OneOfMany,
}

impl Company {
    /// How many calls of one quota may be in flight. All of them are refused when it runs out unannounced.
    fn calls_at_once(self, api: Api, quota: &Quota) -> usize {
        match (self, api) {
            (_, Api::Gke) => 256,
            (Self::Alone, Api::Gce) => 100,
            (Self::Alone, Api::Azure) => 64,
            (Self::Alone, Api::Spot) => 16,
            // Waiting for an operation takes seconds, and is done once for each write.
            (Self::OneOfMany, Api::Gce) if *quota == Quota::Unreported("operations") => 128,
            (Self::OneOfMany, Api::Gce) => 16,
            (Self::OneOfMany, Api::Azure) => 6,
            (Self::OneOfMany, Api::Spot) => 3,
        }
    }

    /// How many turns of one account may be writing. A GCE write is an intent, a call and a wait, which overlap.
    fn writers_at_once(self, api: Api) -> usize {
        self.calls_at_once(api, &Quota::Unreported("writes")) * if api == Api::Gce { 3 } else { 1 }
    }

    /// The tokens of a bucket that are left for calls which we cannot see.
    fn reserve(self) -> u32 {
        if self == Self::Alone { 1 } else { 20 }
    }
}

/// Whose quota a call spends.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Account {
    api: Api,
    name: String,
}

impl Account {
    pub fn new(api: Api, name: &str) -> Self {
        Self { api, name: name.to_lowercase() }
    }

    fn of(scope: &Scope) -> Self {
        match scope {
            Scope::Gce { project, .. } => Self::new(Api::Gce, project),
            Scope::Azure { subscription } => Self::new(Api::Azure, subscription),
            Scope::Spot { account } => Self::new(Api::Spot, account),
        }
    }

    fn hold_key(&self) -> Key {
        Key::new("holds", format!("{}/{}", self.api, self.name))
    }

    fn throttled(&self, until: Timestamp) -> CloudError {
        CloudError::new(Class::Throttled(until), format!("{} is throttling {}", self.api, self.name))
    }
}

pub(crate) struct Pace {
    pub(super) company: Company,
    accounts: Mutex<HashMap<Account, Arc<Limits>>>,
    in_flight: Arc<Semaphore>,
}

struct Limits {
    writers: Arc<Semaphore>,
    held_until: Mutex<Timestamp>,
    hold_read: tokio::sync::Mutex<Timestamp>,
    lines: Mutex<HashMap<Quota, Arc<Line>>>,
}

/// The calls that want one quota.
struct Line {
    quota: Quota,
    allowance: Mutex<Allowance>,
    in_flight: Arc<Semaphore>,
    waiting: AtomicU32,
    /// Held by the first in line.
    appointments: tokio::sync::Mutex<Appointments>,
}

/// The times that this process may give to those whom it turns away.
#[derive(Default)]
struct Appointments {
    next: Timestamp,
    end: Timestamp,
}

/// A place in a line, given up on drop.
struct Place(Arc<Line>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Quota for one call, which counts as unreported until this is dropped.
struct Token(Arc<Line>);

impl Drop for Token {
    fn drop(&mut self) {
        self.0.allowance.lock().settle();
    }
}

/// The right to have one call in flight.
pub(super) struct Slot {
    line: Arc<Line>,
    reserve: u32,
    token: Option<Token>,
    _permits: [OwnedSemaphorePermit; 2],
}

/// The right to prepare one write and make it.
pub(crate) struct Room {
    _token: Option<Token>,
    _permit: OwnedSemaphorePermit,
}

impl Default for Pace {
    fn default() -> Self {
        Self { company: Company::Alone, accounts: Mutex::default(), in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)) }
    }
}

async fn permit(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("the semaphore is never closed")
}

impl Pace {
    fn limits(&self, account: &Account) -> Arc<Limits> {
        let new = || Limits {
            writers: Arc::new(Semaphore::new(self.company.writers_at_once(account.api))),
            held_until: Mutex::default(),
            hold_read: tokio::sync::Mutex::default(),
            lines: Mutex::default(),
        };
        self.accounts.lock().entry(account.clone()).or_insert_with(|| Arc::new(new())).clone()
    }

    fn join(&self, account: &Account, quota: Quota) -> Place {
        let new = |quota: &Quota| Line {
            quota: quota.clone(),
            allowance: Mutex::default(),
            in_flight: Arc::new(Semaphore::new(self.company.calls_at_once(account.api, quota))),
            waiting: AtomicU32::new(0),
            appointments: tokio::sync::Mutex::default(),
        };
        let line = self.limits(account).lines.lock().entry(quota).or_insert_with_key(|it| Arc::new(new(it))).clone();
        line.waiting.fetch_add(1, Ordering::Relaxed);
        Place(line)
    }

    /// Waits until a turn may set about `step` in `scope`. So the reads and the intent that go before a write are
    /// spent only on writes that can follow at once, and those that have begun finish before others begin.
    pub async fn make_room(&self, invocation: &Invocation, scope: &Scope, step: Step) -> Result<Room, CloudError> {
        let (context, account) = (&invocation.context, Account::of(scope));
        let (limits, give_up) = (self.limits(&account), context.clock.now() + MAX_QUEUEING);
        let bucket = Quota::Bucket(if step == Step::Delete { "deletes" } else { "writes" });
        let place = (account.api == Api::Azure).then(|| self.join(&account, bucket));
        let _permit = permit(&limits.writers).await;
        if context.clock.now() >= invocation.call_deadline() {
            return Err(CloudError::new(Class::Throttled(context.clock.now()), "this invocation has no time left"));
        }
        let _token = match place {
            Some(place) => Some(self.take(context, &account, place, give_up).await?),
            None => None,
        };
        limits.check_hold(context, &account).await.map(|()| Room { _token, _permit })
    }

    /// Waits for a place for one call, or says until when there is none.
    pub(super) async fn admit(
        &self,
        context: &Context,
        account: &Account,
        method: &Method,
        url: &Url,
    ) -> Result<Slot, CloudError> {
        let give_up = context.clock.now() + MAX_QUEUEING;
        let place = self.join(account, Quota::of(account.api, method, url));
        let (line, own) = (place.0.clone(), permit(&place.0.in_flight).await);
        let token = match line.quota {
            // Taken when room was made.
            Quota::Bucket("writes" | "deletes") | Quota::Unreported(_) => None,
            _ => Some(self.take(context, account, place, give_up).await?),
        };
        let _permits = [own, permit(&self.in_flight).await];
        self.limits(account).check_hold(context, account).await?;
        Ok(Slot { line, reserve: self.company.reserve(), token, _permits })
    }

    async fn take(
        &self,
        context: &Context,
        account: &Account,
        place: Place,
        give_up: Timestamp,
    ) -> Result<Token, CloudError> {
        let line = &place.0;
        let mut appointments = line.appointments.lock().await;
        loop {
            let now = context.clock.now();
            let Err(wait) = line.allowance.lock().take(&line.quota, now) else { return Ok(Token(line.clone())) };
            if now + wait <= give_up {
                tokio::time::sleep(wait).await;
                continue;
            }
            // A window opens for all at once, and a bucket for one after another.
            let Some(spacing) = line.quota.spacing() else { return Err(account.throttled(now + wait)) };
            if appointments.next < now || appointments.next >= appointments.end {
                let (earliest, length) =
                    (appointments.end.max(now + wait), spacing * line.waiting.load(Ordering::Relaxed));
                let next = match self.company {
                    Company::Alone => earliest,
                    Company::OneOfMany => book(context, account, &line.quota, earliest, length).await,
                };
                *appointments = Appointments { next, end: next + length };
            }
            appointments.next += spacing;
            return Err(account.throttled(appointments.next));
        }
    }

    /// Holds `account` back, here and in every other process.
    pub(super) async fn hold(&self, context: &Context, account: &Account, until: Timestamp) {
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

/// The start of a stretch of `length` that no other process has given out. If the store cannot say, some are given out
/// twice, and those who come too early get another.
async fn book(context: &Context, account: &Account, quota: &Quota, earliest: Timestamp, length: Duration) -> Timestamp {
    let key = Key::new("holds", format!("{}/{quota}", account.hold_key().sort));
    for _ in 0..MAX_CONFLICTS {
        let Ok(booked) = context.store.read::<Timestamp>(key.clone()).await else { break };
        let start = booked.as_ref().map_or(earliest, |booked| booked.value.max(earliest));
        let item = Item { expires: Some(start + length), ..Item::new(key.clone(), &(start + length)) };
        match context.store.write(vec![Write::Put(item, Expect::unchanged(booked.as_ref()))]).await {
            Err(StoreError::Conflict) => {}
            _ => return start,
        }
    }
    earliest
}

impl Limits {
    fn extend_hold(&self, until: Timestamp) -> Timestamp {
        let mut held_until = self.held_until.lock();
        let earlier = *held_until;
        *held_until = earlier.max(until);
        earlier
    }

    async fn check_hold(&self, context: &Context, account: &Account) -> Result<(), CloudError> {
        let mut read = self.hold_read.lock().await;
        if context.clock.now() >= *read + HOLD_REREAD {
            // If the store cannot say, the cloud will.
            if let Ok(Some(hold)) = context.store.read(account.hold_key()).await {
                self.extend_hold(hold.value);
            }
            *read = context.clock.now();
        }
        let held_until = *self.held_until.lock();
        if held_until > context.clock.now() { Err(account.throttled(held_until)) } else { Ok(()) }
    }
}

impl Slot {
    /// Learns from a reply how much quota is left.
    pub fn note(mut self, response: &Response<Bytes>, now: Timestamp) {
        drop(self.token.take());
        self.line.allowance.lock().note(&self.line.quota, response.headers(), self.reserve, now);
    }
}
