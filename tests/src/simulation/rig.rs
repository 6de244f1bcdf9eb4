//! What the processes of one run share: the store, the queue, the clouds, the dice and the record of what happened.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use fastrand::Rng;
use fleetward_sandbox::{AZURE_TOKEN, GOOGLE_TOKEN, SPOT_TOKEN, Sandbox};
use fleetward_shared::model::{Record, ResourceId};
use fleetward_shared::records;
use fleetward_shared::store::{Key, Store};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::witness::Witness;
use super::{Invariant, Mishap, Outcome, Schedule, Violation};
use crate::world::{InProcess, MemoryQueue, MemoryStore, ORIGIN};

/// The key that signs webhooks, in base64.
pub(super) const WEBHOOK_KEY: &str = "c2ltdWxhdGVkLXdlYmhvb2sta2V5LTAx";

pub(super) struct Rig {
    pub schedule: Schedule,
    pub sandbox: Sandbox,
    pub clouds: InProcess,
    pub store: MemoryStore,
    pub queue: MemoryQueue,
    pub started: Instant,
    pub witness: Mutex<Witness>,
    pub state: Mutex<State>,
    rng: Mutex<Rng>,
    trace: Mutex<DefaultHasher>,
}

#[derive(Default)]
pub(super) struct State {
    /// Whether things can go wrong now.
    pub stormy: bool,
    /// Whether messages to the health-check function are lost.
    pub blackout: bool,
    /// Calls on their way to a cloud, and processes that are frozen.
    pub stragglers: usize,
    /// Writes to the store that are more than the schedule's bookkeeping, and the last one's partition.
    pub writes: (u64, String),
    /// What the index of due items last said.
    pub index: Vec<Key>,
    /// Why the last deletion of each resource was refused. Its status says so only until its next change.
    pub refusals: BTreeMap<ResourceId, String>,
    pub outcome: Outcome,
}

impl Rig {
    pub fn new(schedule: Schedule) -> Self {
        let (sandbox, weather) = (Sandbox::seeded(schedule.seed, ORIGIN), &schedule.weather);
        sandbox.configure(|settings| {
            (settings.list_lag, settings.azure_read_lag) = (weather.lag, weather.lag);
            (settings.operation_time, settings.group_deletion_time) = (weather.operation_time, weather.operation_time);
            (settings.roll_time, settings.page_size, settings.log_calls) = (weather.roll_time, 2, false);
        });
        Self {
            clouds: InProcess(sandbox.router()),
            sandbox,
            store: MemoryStore::default(),
            queue: MemoryQueue::default(),
            started: Instant::now(),
            witness: Mutex::default(),
            state: Mutex::default(),
            rng: Mutex::new(Rng::with_seed(!schedule.seed)),
            trace: Mutex::default(),
            schedule,
        }
    }

    /// A number below `limit`.
    pub fn draw(&self, limit: u64) -> u64 {
        self.rng.lock().u64(..limit)
    }

    /// A time up to `longest`.
    pub fn up_to(&self, longest: Duration) -> Duration {
        Duration::from_millis(self.draw(longest.as_millis() as u64 + 1))
    }

    /// Whether `mishap` happens here.
    pub fn strikes(&self, mishap: Mishap) -> bool {
        self.strikes_oftener(mishap, 1.0)
    }

    /// The same, at a place where it is `times` as likely.
    pub fn strikes_oftener(&self, mishap: Mishap, times: f64) -> bool {
        let rate = self.schedule.weather.rates.get(&mishap).filter(|_| self.state.lock().stormy);
        let strikes = rate.is_some_and(|rate| self.rng.lock().f64() < rate * times);
        if strikes {
            *self.state.lock().outcome.mishaps.entry(mishap).or_default() += 1;
            self.trace("weather", &format!("{mishap:?}"));
        }
        strikes
    }

    /// Counts a place at which a process can die, and says whether it does.
    pub fn crashes(&self) -> bool {
        let planned = {
            let state = &mut *self.state.lock();
            state.outcome.steps += u64::from(state.stormy);
            let planned = state.stormy && Some(state.outcome.steps - 1) == self.schedule.crash_at;
            state.outcome.mishaps.extend(planned.then_some((Mishap::Crash, 1)));
            planned
        };
        planned || self.strikes(Mishap::Crash)
    }

    /// Notes something that happened.
    pub fn trace(&self, who: &str, what: &str) {
        let at = self.started.elapsed();
        (at, who, what).hash(&mut *self.trace.lock());
        if self.schedule.verbose {
            println!("{:9.3} {who:16} {what}", at.as_secs_f64());
        }
    }

    /// Notes something that Fleetward stored, sent or logged, in which no secret may be.
    pub fn publish(&self, who: &str, what: &str) {
        self.trace(who, what);
        if [GOOGLE_TOKEN, AZURE_TOKEN, SPOT_TOKEN, WEBHOOK_KEY].iter().any(|secret| what.contains(secret)) {
            self.violate(Invariant::NoSecret, what);
        }
    }

    /// Notes a broken invariant, unless one was broken before.
    pub fn violate(&self, invariant: Invariant, how: impl Display) {
        let detail = format!("at {:.3} s: {how}", self.started.elapsed().as_secs_f64());
        self.trace("VIOLATION", &detail);
        self.state.lock().outcome.violation.get_or_insert(Violation { invariant, detail });
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().outcome.violation.is_some()
    }

    /// The record of `id` as it truly is.
    pub fn record(&self, id: &ResourceId) -> Option<Record> {
        let items = self.store.get(&[records::key(id)]).now_or_never().and_then(Result::ok);
        let item = items.expect("the store in memory reads at once").pop()??;
        Some(item.value.decode().expect("a stored record can be read"))
    }

    pub fn outcome(&self) -> Outcome {
        Outcome {
            fingerprint: self.trace.lock().finish(),
            seconds: self.started.elapsed().as_secs(),
            ..self.state.lock().outcome.clone()
        }
    }
}
