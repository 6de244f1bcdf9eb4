//! Fills a store that may not act until it is whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use fleetward_shared::Context;
use fleetward_shared::function::{Invocation, WakeUp};
use fleetward_shared::model::Kind;
use fleetward_shared::records::{self, Identity};
use fleetward_shared::store::{Expect, Item, StoreError, Version, Write};

use super::{Standing, Transit, batches, travels};

/// An inactive store that only this process may fill.
pub(super) struct Arrival<'a> {
    context: &'a Arc<Context>,
    identity: Identity,
    version: Version,
}

impl<'a> Arrival<'a> {
    /// Makes the store, if it is still as in `standing`, an inactive copy of the state `id`, which is at `origin`.
    pub async fn reserve(
        context: &'a Arc<Context>,
        standing: &Standing,
        id: &str,
        origin: &str,
        transit: &Transit,
    ) -> Result<Self> {
        let identity = Identity { id: id.to_owned(), moved_to: Some(origin.to_owned()) };
        let writes = vec![
            Write::Put(Item::new(Identity::key(), &identity), Expect::unchanged(standing.identity.as_ref())),
            Write::Put(Item::new(Transit::key(), transit), Expect::Anything),
        ];
        Ok(Self { version: context.store.write(writes).await?, context, identity })
    }

    /// Makes the store hold `items` and nothing else, writing only what differs.
    pub async fn fill(&mut self, items: Vec<Item>) -> Result<()> {
        let present = self.context.store.scan().await?.into_iter().map(|read| read.value);
        let mut present: BTreeMap<_, _> =
            present.filter(|item| travels(&item.key)).map(|item| (item.key.clone(), item)).collect();
        let differing = items.into_iter().filter(|item| present.remove(&item.key).as_ref() != Some(item));
        let mut writes: Vec<_> = differing.map(|item| Write::Put(item, Expect::Anything)).collect();
        writes.extend(present.into_keys().map(|key| Write::Delete(key, Expect::Anything)));
        for batch in batches(writes) {
            self.write(batch).await?;
        }
        Ok(())
    }

    /// Lets the store act.
    pub async fn activate(mut self) -> Result<()> {
        self.identity.moved_to = None;
        self.write(vec![Write::Delete(Transit::key(), Expect::Anything)]).await?;
        wake(self.context).await
    }

    /// Each write depends on the last, so that a second run of the command cannot write into a store that the first
    /// has made active.
    async fn write(&mut self, mut writes: Vec<Write>) -> Result<()> {
        writes.push(Write::Put(Item::new(Identity::key(), &self.identity), Expect::Version(self.version)));
        match self.context.store.write(writes).await {
            Ok(version) => self.version = version,
            Err(StoreError::Conflict) => {
                bail!("another command has taken over filling the target; let that one finish")
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

/// Queues whatever is due. It reads the records, since the due index may not show them yet.
pub(super) async fn wake(context: &Arc<Context>) -> Result<()> {
    let stored = records::list(context, Kind::ALL).await?;
    let wake_ups: Vec<_> = stored.iter().filter_map(|stored| WakeUp::of(&stored.value)).collect();
    Ok(Invocation::begin(context.clone()).wake(wake_ups).await?)
}

/// Refuses a target that has resources, or is the retired home of another fleet.
pub(super) async fn require_empty(context: &Context, standing: &Standing, name: &str) -> Result<()> {
    if standing.identity.is_some() && !standing.is_active() {
        bail!("{name} is not empty: it holds an inactive copy of a fleet; name a new file or deployment");
    }
    match records::list(context, Kind::ALL).await?.first() {
        Some(stored) => bail!("{name} is not empty: it holds {}; name a new file or deployment", stored.value.id),
        None => Ok(()),
    }
}
