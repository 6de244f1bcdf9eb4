//! Moves a fleet from one live store to another, in steps that can each be repeated.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use fleetward_shared::Context;
use fleetward_shared::model::{Kind, Lease, Record};
use fleetward_shared::records::{self, Identity};
use fleetward_shared::store::{Expect, Item, StoreError, Versioned, Write};
use jiff::Timestamp;

use super::arrival::{self, Arrival};
use super::{MOVE_HOLDER, Standing, Transit, admit_secrets, batches, record_in, release, travels};
use crate::output::{self, counted};
use crate::state::State;

const POLL: Duration = Duration::from_millis(250);

/// A move that was found to be possible. Nothing is written until it is [`Move::run`].
pub struct Move<'a> {
    from: &'a State,
    to: &'a State,
    source: Arc<Context>,
    at_source: Standing,
    at_target: Standing,
    id: String,
    /// How many resources the fleet has.
    pub resources: usize,
}

impl<'a> Move<'a> {
    /// Checks that the fleet in `from` can go to `to`, or was on its way there.
    pub async fn prepare(from: &'a State, to: &'a State) -> Result<Self> {
        let (source, target) = (from.open_existing().await?, to.open_to_read().await?);
        let (at_source, at_target) = (Standing::of(&source).await?, Standing::of(&target).await?);
        let Some(Identity { id, moved_to }) = at_source.identity.as_ref().map(|read| read.value.clone()) else {
            bail!("{from} holds no fleet, so there is nothing to move")
        };
        let same_fleet = at_target.id() == Some(&id);
        match (moved_to, &at_source.transit, &at_target.transit) {
            (None, ..) if same_fleet && at_target.is_active() => bail!("{to} is this very state, or an active copy"),
            // The fleet returns to an earlier home, or an earlier attempt got no further than reserving this one.
            (None, ..) if same_fleet => {}
            (None, ..) => arrival::require_empty(&target, &at_target, &to.to_string()).await?,
            (Some(_), Some(Transit::Leaving(ours)), Some(Transit::Arriving(theirs))) if ours == theirs => {}
            (Some(_), Some(Transit::Leaving(_)), _) if same_fleet && at_target.is_active() => {}
            (Some(home), transit, _) => return Err(Transit::explain(transit.as_ref(), &home).into()),
        }
        let stored = source.store.list_all(Kind::ALL.iter().copied().flat_map(records::partitions)).await?;
        admit_secrets(&target, stored.iter().map(|stored| &stored.value))?;
        Ok(Self { from, to, source, at_source, at_target, id, resources: stored.len() })
    }

    /// Whether the source is retired already, so that all that is left is to finish.
    pub fn has_begun(&self) -> bool {
        !self.at_source.is_active()
    }

    /// Whether an earlier run has made the target active.
    pub fn has_ended(&self) -> bool {
        self.has_begun() && self.at_target.is_active()
    }

    /// Moves the fleet.
    pub async fn run(self) -> Result<()> {
        let target = self.to.open().await?;
        if self.has_ended() {
            return arrival::wake(&target).await;
        }
        let token = match &self.at_source.transit {
            Some(Transit::Leaving(token)) => token.clone(),
            _ => self.source.entropy.token(),
        };
        // A target that cannot be written shows here, while the source is still at work.
        let (origin, arriving) = (self.from.absolute()?.to_string(), Transit::Arriving(token.clone()));
        let mut arrival = Arrival::reserve(&target, &self.at_target, &self.id, &origin, &arriving).await?;
        self.retire(token).await?;

        // An `apply` that began before the retirement may still be storing, so copy until the records stand still.
        let mut copied = None;
        loop {
            self.take_every_lease().await?;
            let items = self.source.store.scan().await?;
            let of_records = items.iter().filter(|read| records::id_at(&read.value.key).is_some());
            let versions: BTreeMap<_, _> = of_records.map(|read| (read.value.key.clone(), read.version)).collect();
            if copied.as_ref() == Some(&versions) {
                return arrival.activate().await;
            }
            let items = items.into_iter().map(|read| read.value).filter(|item| travels(&item.key));
            arrival.fill(items.map(released).collect::<Result<_>>()?).await?;
            copied = Some(versions);
        }
    }

    async fn retire(&self, token: String) -> Result<()> {
        let identity = Identity { id: self.id.clone(), moved_to: Some(self.to.absolute()?.to_string()) };
        let writes = vec![
            Write::Put(Item::new(Identity::key(), &identity), Expect::unchanged(self.at_source.identity.as_ref())),
            Write::Put(Item::new(Transit::key(), &Transit::Leaving(token)), Expect::Anything),
        ];
        self.source.store.write(writes).await?;
        output::note(format_args!("{} is retired. If this is interrupted, run the same command again.", self.from));
        Ok(())
    }

    /// Takes each lease for good, as it comes free. Merely seeing it free would not stop a worker that learnt just
    /// before the retirement that the store was active, and is about to claim.
    async fn take_every_lease(&self) -> Result<()> {
        let (source, mut told) = (&self.source, false);
        let ours = Lease { holder: MOVE_HOLDER.to_owned(), token: String::new(), until: Timestamp::MAX };
        loop {
            let mut left = records::list(source, Kind::ALL).await?;
            left.retain(|stored| stored.value.takes_turns() && stored.value.lease.as_ref() != Some(&ours));
            let (held, free): (Vec<_>, Vec<_>) =
                left.into_iter().partition(|stored| stored.value.is_leased(&*source.store, source.clock.now()));
            let take = |Versioned { mut value, version }: Versioned<Record>| {
                value.lease = Some(ours.clone());
                records::put(&value, Expect::Version(version))
            };
            let mut taken_all = held.is_empty();
            for batch in batches(free.into_iter().map(take).collect()) {
                match source.store.write(batch).await {
                    Err(StoreError::Conflict) => taken_all = false,
                    written => drop(written?),
                }
            }
            if taken_all {
                return Ok(());
            }
            if let Some(first) = held.first().filter(|_| !told) {
                let (count, id) = (counted(held.len(), "resource"), &first.value.id);
                output::note(format_args!("Waiting for workers to let go of {count}, such as {id}."));
                told = true;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn released(item: Item) -> Result<Item> {
    let Some(mut record) = record_in(&item)? else { return Ok(item) };
    release(&mut record);
    Ok(records::item(&record))
}
