//! The lease: one worker at a time writes a resource's status and its cloud object.

use std::time::Duration;

use jiff::Timestamp;
use tracing::{Instrument, Span};

use super::Setback;
use crate::events::{self, Event, Reason};
use crate::function::{Invocation, WakeUp};
use crate::model::{Kind, Lease, Record, Request, ResourceId, SyncState};
use crate::queue::Lane;
use crate::records::{self, MAX_CONFLICTS};
use crate::store::{Expect, Item, StoreError, Version, Versioned, Write};
use crate::{Error, Result};

/// How long a lease outlasts its invocation. It is also the clock skew between workers that is safe.
const LEASE_MARGIN: Duration = Duration::from_secs(30);

/// A message that comes no more than this before its time is sent again, and not left to the sweep.
const EARLY: Duration = Duration::from_secs(1);

/// A resource whose lease this worker holds.
pub struct Turn<'a> {
    /// The run that holds it.
    pub invocation: &'a Invocation,
    /// The record as it was claimed, with the status as this turn has changed it.
    pub record: Record,
    /// How convergence stood before this turn.
    pub state_before: SyncState,
    /// What others have written since the claim. Their part of it is kept in every write.
    newer: Option<Box<Record>>,
    version: Version,
    events: Vec<Event>,
    forgotten: bool,
}

/// How an attempt to take a lease ended.
pub(super) enum Claim<'a> {
    Taken(Box<Turn<'a>>),
    /// Gone, not due, held by another, or for another function.
    Left(Option<WakeUp>),
}

impl<'a> Turn<'a> {
    /// Takes the lease of `stored` if a turn of `lane` is due.
    pub(super) async fn claim(
        invocation: &'a Invocation,
        lane: Lane,
        mut stored: Option<Versioned<Record>>,
    ) -> Result<Claim<'a>> {
        let context = &invocation.context;
        for _ in 0..MAX_CONFLICTS {
            let Some(Versioned { value: mut record, version }) = stored else { return Ok(Claim::Left(None)) };
            let now = context.clock.now();
            // The holder looks at the record again when it lets go.
            let held = record.is_leased(&*context.store, now);
            match record.next_turn().filter(|(due, _)| !held && *due <= now + EARLY) {
                None => return Ok(Claim::Left(None)),
                Some((due, its_lane)) if due > now || its_lane != lane => return Ok(Claim::Left(WakeUp::of(&record))),
                Some(_) => {}
            }
            let lease = Lease {
                holder: context.store.holder().to_owned(),
                token: context.entropy.token(),
                until: invocation.deadline + LEASE_MARGIN,
            };
            let state_before = record.status.state;
            take_over(&mut record, lease, now);
            match context.store.write(vec![records::put(&record, Expect::Version(version))]).await {
                Ok(version) => {
                    let turn = Turn {
                        invocation,
                        record,
                        state_before,
                        newer: None,
                        version,
                        events: Vec::new(),
                        forgotten: false,
                    };
                    return Ok(Claim::Taken(Box::new(turn)));
                }
                Err(StoreError::Conflict) => stored = records::get(context, &record.id).await?,
                Err(error) => return Err(error.into()),
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// The span under which all of this turn is logged.
    pub fn span(&self) -> Span {
        let Record { id, generation, change, .. } = &self.record;
        tracing::info_span!("turn", resource = %id, generation, change)
    }

    /// The time.
    pub fn now(&self) -> Timestamp {
        self.invocation.context.clock.now()
    }

    /// Adds an event to the next write.
    pub fn tell(&mut self, reason: Reason, message: impl Into<String>) {
        let event = Event::new(&self.invocation.context, &self.record, reason, message);
        tracing::info!(%reason, "{}", event.message);
        self.events.push(event);
    }

    /// Stores the status before a call. It also proves that the lease is still ours, and that nothing new has been asked.
    pub async fn save_before_call(&mut self) -> Result<(), Setback> {
        let proceed = |turn: &Self| {
            !turn
                .newer
                .as_ref()
                .is_some_and(|newer| newer.held || newer.inbox.iter().any(|asked| *asked != Request::Look))
        };
        for _ in 0..MAX_CONFLICTS {
            if !proceed(self) {
                return Err(Setback::Superseded);
            } else if self.try_write(Vec::new()).await? {
                return Ok(());
            }
        }
        Err(Error::from(StoreError::Conflict).into())
    }

    /// Stores the status together with `others`, or nothing if a condition of theirs does not hold.
    pub async fn save_with(&mut self, others: Vec<Write>) -> Result<bool> {
        for _ in 0..MAX_CONFLICTS {
            let version = self.version;
            if self.try_write(others.clone()).await? {
                return Ok(true);
            } else if self.version == version {
                break;
            }
        }
        Ok(false)
    }

    /// Makes [`Turn::release`] remove the record.
    pub fn forget(&mut self) {
        self.forgotten = true;
    }

    /// Stores the status, lets go of the lease, and says what wake-up the resource needs.
    pub async fn release(mut self) -> Result<Option<WakeUp>> {
        let span = self.span();
        let release = async move {
            let token = self.record.lease.take().map(|lease| lease.token);
            for _ in 0..MAX_CONFLICTS {
                let record = self.merged();
                let writes = if self.forgotten {
                    self.removal()
                } else {
                    vec![records::put(&record, Expect::Version(self.version))]
                };
                if self.commit(writes, token.as_deref()).await? {
                    let wake_up = WakeUp::of(&record).filter(|_| !self.forgotten);
                    if let Some(policy) = record.rollout.filter(|_| wake_up.is_none()) {
                        crate::operate::nudge(self.invocation, &ResourceId { kind: Kind::RolloutPolicy, name: policy })
                            .await?;
                    }
                    return Ok(wake_up);
                }
            }
            Err(StoreError::Conflict.into())
        };
        release.instrument(span).await
    }

    fn removal(&self) -> Vec<Write> {
        let mut writes = vec![Write::Delete(records::key(&self.record.id), Expect::Version(self.version))];
        if let Some(address) = self.record.spec.address() {
            writes.push(Write::Delete(records::claim_key(&address), Expect::Anything));
            if self.record.id.kind == Kind::OceanCluster {
                let tombstone = Item::new(records::tombstone_key(&address), &self.now());
                writes.push(Write::Put(
                    Item { expires: Some(self.now() + events::RETENTION), ..tombstone },
                    Expect::Anything,
                ));
            }
        }
        writes
    }

    /// The record to store: our status and lease, and everything else as others have left it.
    fn merged(&self) -> Record {
        let (ours, lease) = (&self.record, self.record.lease.clone());
        match self.newer.as_deref() {
            None => ours.clone(),
            // It now names another object, so what this turn learnt is not about it.
            Some(newer) if newer.spec.address() != ours.spec.address() => Record { lease, ..newer.clone() },
            Some(newer) => Record { status: ours.status.clone(), lease, ..newer.clone() },
        }
    }

    async fn try_write(&mut self, mut writes: Vec<Write>) -> Result<bool> {
        writes.push(records::put(&self.merged(), Expect::Version(self.version)));
        let token = self.record.lease.as_ref().map(|lease| lease.token.clone());
        self.commit(writes, token.as_deref()).await
    }

    /// Writes, with the events so far. After a conflict, reads what changed and returns false.
    async fn commit(&mut self, mut writes: Vec<Write>, token: Option<&str>) -> Result<bool> {
        let context = &self.invocation.context;
        writes.extend(self.events.iter().flat_map(Event::writes));
        match context.store.write(writes).await {
            Ok(version) => {
                self.version = version;
                self.events.clear();
                Ok(true)
            }
            Err(StoreError::Conflict) => {
                let stored = records::get(context, &self.record.id).await?;
                let stored = stored.filter(|stored| stored.value.lease.as_ref().map(|lease| &*lease.token) == token);
                let Versioned { value, version } = stored.ok_or_else(|| Error::LeaseLost(self.record.id.clone()))?;
                (self.newer, self.version) = (Some(Box::new(value)), version);
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Makes `record` the new holder's: its inbox becomes state.
fn take_over(record: &mut Record, lease: Lease, now: Timestamp) {
    let status = &mut record.status;
    if record.lease.replace(lease).is_some() {
        // The last holder never let go, and may have made its call at any moment up to now.
        status.intent.iter_mut().for_each(|intent| intent.at = now);
        status.roll.running.iter_mut().filter(|running| running.id.is_none()).for_each(|running| running.at = now);
    }
    status.generation = record.generation;
    for request in std::mem::take(&mut record.inbox) {
        // Even with no halt on record: the policy may not yet have seen the failure that a person has.
        if record.id.kind == Kind::RolloutPolicy && request == Request::Retry {
            (status.rollout.halt, status.rollout.resuming, status.rollout.resumed) = (None, true, Some(now));
        }
        status.take_in(request, now);
    }
}
