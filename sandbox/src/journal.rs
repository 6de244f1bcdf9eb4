//! What the sandbox saw: calls, their effects, and notifications.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::exchange::{Cloud, Outcome, Refusal, Reply, Request};
use crate::world::World;
use crate::{Object, Sandbox};

/// The log keeps this many of the latest calls.
const LOGGED_CALLS: usize = 100_000;

/// One call to a cloud.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Call {
    /// When it reached the cloud.
    pub at: Timestamp,
    /// The API that was called.
    pub cloud: Cloud,
    /// The HTTP method.
    pub method: String,
    /// The path, as sent.
    pub path: String,
    /// The query, as sent.
    pub query: String,
    /// The request's body as sent, or null if it was not JSON.
    pub body: Value,
    /// The status of the reply, or 0 if the caller got none.
    pub status: u16,
    /// Whether it was meant to change the cloud, whatever came of it.
    pub write: bool,
    /// Whether it was refused for the caller's rate.
    pub throttled: bool,
}

/// How many calls were made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// All of them.
    pub calls: u64,
    /// Those meant to change a cloud.
    pub writes: u64,
    /// Those refused for the caller's rate.
    pub throttled: u64,
}

/// Something that happened to a health check, a resource group or an Ocean cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Effect {
    /// When it happened.
    pub at: Timestamp,
    /// What it happened to. An Ocean cluster is named by its id.
    pub object: Object,
    /// The object's name in its cloud.
    pub name: String,
    /// Whether it was done through the sandbox's controls, and not through a cloud's API.
    pub outside: bool,
    /// What happened.
    pub change: Change,
}

/// The kinds of [`Effect`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Change {
    /// The object came to exist.
    Created,
    /// The object was written to.
    Updated,
    /// The object ceased to exist.
    Deleted,
    /// A roll of the cluster began.
    RollStarted {
        /// The roll's id.
        roll_id: String,
        /// The comment that it was started with, or the empty string.
        comment: String,
        /// The launch specs that it is limited to.
        launch_spec_ids: Vec<String>,
        /// Whether it respects disruption budgets.
        respect_pdb: bool,
    },
    /// A roll of the cluster ended.
    RollEnded {
        /// The roll's id.
        roll_id: String,
        /// `COMPLETED`, `FAILED` or `STOPPED`.
        status: String,
    },
}

/// A POST to a path under `/sink`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Delivery {
    /// When it arrived.
    pub at: Timestamp,
    /// The whole path.
    pub path: String,
    /// The headers, by their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: String,
}

#[derive(Default)]
pub(crate) struct Journal {
    pub counts: BTreeMap<Cloud, Counts>,
    pub effects: Vec<Effect>,
    calls: VecDeque<Call>,
    deliveries: Vec<Delivery>,
}

impl Sandbox {
    /// The calls to all clouds since the last reset.
    pub fn counts(&self) -> Counts {
        self.world().journal.counts.values().fold(Counts::default(), |sum, one| Counts {
            calls: sum.calls + one.calls,
            writes: sum.writes + one.writes,
            throttled: sum.throttled + one.throttled,
        })
    }

    /// The calls to one cloud since the last reset.
    pub fn counts_for(&self, cloud: Cloud) -> Counts {
        self.world().journal.counts.get(&cloud).copied().unwrap_or_default()
    }

    /// The log of calls since the last reset, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.world().journal.calls.iter().cloned().collect()
    }

    /// Empties the log of calls, and zeroes the counts.
    pub fn reset_calls(&self) {
        let journal = &mut self.world().journal;
        journal.calls.clear();
        journal.counts.clear();
    }

    /// Everything that has happened to the clouds' objects, oldest first.
    pub fn effects(&self) -> Vec<Effect> {
        self.world().journal.effects.clone()
    }

    /// Everything posted to `/sink`, oldest first.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.world().journal.deliveries.clone()
    }
}

pub(crate) fn log(world: &mut World, request: &Request, status: u16, throttled: bool) {
    let (journal, write) = (&mut world.journal, request.is_write());
    let counts = journal.counts.entry(request.cloud).or_default();
    counts.calls += 1;
    counts.writes += u64::from(write);
    counts.throttled += u64::from(throttled);
    if !world.settings.log_calls {
        return;
    }
    if journal.calls.len() == LOGGED_CALLS {
        journal.calls.pop_front();
    }
    journal.calls.push_back(Call {
        at: world.now,
        cloud: request.cloud,
        method: request.method.clone(),
        path: request.path.clone(),
        query: request.query.clone(),
        body: serde_json::from_slice(&request.body).unwrap_or_default(),
        status,
        write,
        throttled,
    });
}

/// Serves the sink.
pub(crate) fn receive(world: &mut World, request: &Request) -> Outcome {
    if request.method != "POST" {
        return Err(Refusal::unknown_route(request));
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    world.journal.deliveries.push(Delivery {
        at: world.now,
        path: request.path.clone(),
        headers: request.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect(),
        body: text(&request.body),
    });
    Ok(Reply::ok(""))
}
