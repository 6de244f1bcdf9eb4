//! The backup file, and how it is restored.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail};
use fleetward_shared::model::{FORMAT, Kind, Record, ResourceId};
use fleetward_shared::records::Identity;
use fleetward_shared::store::{Expect, Item, Write, check_limits};
use fleetward_shared::{Error, records};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::arrival::{self, Arrival};
use super::{Standing, Transit, admit_secrets, record_in, release, travels};
use crate::state::State;

/// Every item of a state, as one JSON document, which does not parse if it is cut short.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    /// The format version.
    fleetward_backup: u32,
    /// The fleet's home when it was taken.
    pub origin: String,
    /// When.
    pub taken: Timestamp,
    id: String,
    items: Vec<Item>,
}

/// What a restore did.
pub struct Restored {
    /// How many resources there are.
    pub resources: usize,
    /// Those that it paused.
    pub paused: Vec<ResourceId>,
}

impl Backup {
    /// Reads all of `state`, which may be retired.
    pub async fn take(state: &State) -> Result<Self> {
        let context = state.open_to_read().await?;
        let standing = Standing::of(&context).await?;
        let Some(id) = standing.id() else { bail!("{state} holds no fleet, so there is nothing to back up") };
        if matches!(standing.transit, Some(Transit::Arriving(_) | Transit::Restoring)) {
            bail!("{state} is an inactive copy, and may not be whole; back up the state that it was copied from");
        }
        let taken = context.clock.now();
        let mut items: Vec<_> = context.store.scan().await?.into_iter().map(|read| read.value).collect();
        items.retain(|item| travels(&item.key));
        items.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let moved_to = standing.identity.as_ref().and_then(|identity| identity.value.moved_to.clone());
        let origin = moved_to.unwrap_or(state.absolute()?.to_string());
        Ok(Self { fleetward_backup: FORMAT, origin, taken, id: id.to_owned(), items })
    }

    /// Reads the file `name`, and refuses it unless all of it can be restored.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Header {
            fleetward_backup: u32,
        }
        let explain = |cause: serde_json::Error| match cause.is_eof() {
            true => anyhow::anyhow!("{name} is cut short, so nothing was restored; use another backup"),
            false => anyhow::anyhow!("{name} is not the output of `fleetward state export`: {cause}"),
        };
        let require_known = |found| match found > FORMAT {
            true => Err(Error::Newer { what: name.to_owned(), found }),
            false => Ok(()),
        };
        require_known(serde_json::from_str::<Header>(text).map_err(explain)?.fleetward_backup)?;
        let mut backup: Self = serde_json::from_str(text).map_err(explain)?;
        backup.items.retain(|item| travels(&item.key));
        for item in &backup.items {
            require_known(item.format)?;
            let sound = check_limits(&[Write::Put(item.clone(), Expect::Anything)]).map_err(anyhow::Error::from);
            sound.and(record_in(item)).with_context(|| format!("{name} is damaged"))?;
        }
        Ok(backup)
    }

    /// Refuses a `target` that is not empty, unless a restore of this fleet has left it inactive.
    pub async fn check_target(&self, target: &State) -> Result<()> {
        self.standing_of(target).await.map(drop)
    }

    async fn standing_of(&self, target: &State) -> Result<Standing> {
        let context = target.open_to_read().await?;
        let standing = Standing::of(&context).await?;
        if standing.transit != Some(Transit::Restoring) || standing.id() != Some(&self.id) {
            arrival::require_empty(&context, &standing, &target.to_string()).await?;
        }
        admit_secrets(&context, &self.items)?;
        Ok(standing)
    }

    /// Where the fleet was last, following each move that can be seen from here, and whether it is still active there.
    pub async fn last_home(&self) -> (String, bool) {
        let (mut home, mut seen) = (self.origin.clone(), BTreeSet::new());
        while seen.insert(home.clone()) {
            let identity = async {
                let standing = Standing::of(&*home.parse::<State>().ok()?.open_to_read().await.ok()?).await.ok()?;
                standing.identity.map(|read| read.value).filter(|identity| identity.id == self.id)
            };
            match identity.await {
                Some(Identity { moved_to: Some(next), .. }) => home = next,
                identity => return (home, identity.is_some()),
            }
        }
        (home, false)
    }

    /// Writes every item to `target`, and then lets it act if `activate` says so.
    pub async fn restore(self, target: &State, activate: bool) -> Result<Restored> {
        let standing = self.standing_of(target).await?;
        let (mut restored, mut items) = (Restored { resources: 0, paused: Vec::new() }, self.items);
        for item in &mut items {
            let Some(mut record) = record_in(item)? else { continue };
            release(&mut record);
            if may_have_happened(&record) && !record.is_paused() {
                record.held = true;
                restored.paused.push(record.id.clone());
            }
            restored.resources += 1;
            *item = records::item(&record);
        }
        let context = target.open().await?;
        let mut arrival = Arrival::reserve(&context, &standing, &self.id, &self.origin, &Transit::Restoring).await?;
        arrival.fill(items).await?;
        if activate {
            arrival.activate().await?;
        }
        Ok(restored)
    }
}

/// Whether `record` has a roll or a deletion ahead, which the original may have made since the backup was taken.
fn may_have_happened(record: &Record) -> bool {
    let has_work = record.next_turn().is_some() || record.released.is_some() || record.status.roll.phase().is_some();
    record.is_deleting() || (record.id.kind == Kind::OceanCluster && has_work)
}
