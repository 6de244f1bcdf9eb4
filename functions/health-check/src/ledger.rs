//! Stores the judgements of one check of one resource: each only if it changed, and together with its event.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fleetward_shared::events::{Event, Reason};
use fleetward_shared::health::past::Change;
use fleetward_shared::health::stored::{self, Judgement, Stored};
use fleetward_shared::health::{forget, stale_after};
use fleetward_shared::metrics::Metric;
use fleetward_shared::model::{Health, Kind, Record};
use fleetward_shared::store::{Expect, Item, Key, Versioned, Write};
use fleetward_shared::{Context, Result, records};
use jiff::Timestamp;
use tokio::sync::Semaphore;

/// How many of one resource's items are written at once.
const WRITERS: usize = 32;

/// The stored side of one check.
pub struct Ledger<'a> {
    /// When the check began.
    pub now: Timestamp,
    context: &'a Context,
    record: &'a Record,
    earlier: Option<Versioned<Stored>>,
    /// When the stored verdict went stale, if it has.
    lapsed: Option<Timestamp>,
    writers: Semaphore,
    added: AtomicBool,
}

/// The stored verdicts on the clusters of a seed or garden, by name.
pub type Shoots = BTreeMap<String, Versioned<Stored>>;

impl<'a> Ledger<'a> {
    /// Begins a check of `record`, whose stored verdict is `earlier` and whose last heartbeat is `beat`.
    pub fn open(
        context: &'a Context,
        record: &'a Record,
        earlier: Option<Versioned<Stored>>,
        beat: Option<Timestamp>,
    ) -> Self {
        let now = context.clock.now();
        let current = earlier.as_ref().map(|earlier| &earlier.value).filter(|earlier| earlier.is_of(record));
        let stale = current.map(|earlier| earlier.at.max(beat.unwrap_or(earlier.at)) + stale_after(record));
        let lapsed = stale.filter(|stale| *stale < now);
        Self { now, context, record, earlier, lapsed, writers: Semaphore::new(WRITERS), added: AtomicBool::new(false) }
    }

    /// Whether an operator has asked that nothing be changed in the cluster.
    pub fn is_paused(&self) -> bool {
        self.record.is_paused()
    }

    /// The last judgement of the resource.
    pub fn earlier(&self) -> Option<&Judgement> {
        self.judgement_in(self.earlier.as_ref())
    }

    /// The judgement in `item`, unless it was left by an earlier resource of this name.
    pub fn judgement_in<'s>(&self, item: Option<&'s Versioned<Stored>>) -> Option<&'s Judgement> {
        item.filter(|item| item.value.created == self.record.created).map(|item| &item.value.judgement)
    }

    /// The stored verdicts on the resource's clusters.
    pub async fn shoots(&self) -> Result<Shoots> {
        let items = self.context.store.list(&stored::shoots_of(&self.record.id), "").await?;
        items.into_iter().map(|item| item.decode().map(|stored| (item.value.key.sort, stored))).collect()
    }

    /// Stores the judgement of one of the resource's clusters.
    pub async fn note_shoot(&self, name: &str, shoots: &Shoots, judgement: &Judgement) -> Result<()> {
        let earlier = shoots.get(name);
        let judgement = judgement.clone().succeeding(self.judgement_in(earlier));
        self.count(judgement.health);
        if self.judgement_in(earlier) == Some(&judgement) {
            return Ok(());
        }
        self.store(Some(name), earlier, judgement, false).await
    }

    /// Removes the verdicts on clusters that are no longer there.
    pub async fn keep_shoots(&self, shoots: &Shoots, is_there: impl Fn(&str) -> bool) -> Result<()> {
        let delete = |(name, item): (&String, &Versioned<Stored>)| {
            self.write(vec![Write::Delete(self.key(Some(name)), Expect::Version(item.version))])
        };
        let deletions: Vec<_> = shoots.iter().filter(|(name, _)| !is_there(name)).map(delete).collect();
        futures::future::join_all(deletions).await.into_iter().collect()
    }

    /// Stores the judgement of the resource itself, which vouches for those of its clusters.
    pub async fn close(self, judgement: Judgement) -> Result<()> {
        let judgement = judgement.succeeding(self.earlier());
        if self.record.id.kind == Kind::ClusterHealth || judgement.blind {
            self.count(judgement.health);
        }
        let unbroken = self.lapsed.is_none() && self.earlier.as_ref().is_some_and(|item| item.value.is_of(self.record));
        if !unbroken || self.earlier() != Some(&judgement) {
            self.store(None, self.earlier.as_ref(), judgement, !unbroken).await?;
        }
        // No condition keeps a new item from being added just after its resource was deleted.
        if self.added.load(Relaxed) && records::get(self.context, &self.record.id).await?.is_none() {
            forget(self.context, &self.record.id).await?;
        }
        Ok(())
    }

    async fn store(
        &self,
        shoot: Option<&str>,
        earlier: Option<&Versioned<Stored>>,
        judgement: Judgement,
        afresh: bool,
    ) -> Result<()> {
        let (was, is) = (self.judgement_in(earlier).map(|earlier| earlier.health), judgement.health);
        let event = |health: Health, at, cause: &str| Event {
            at,
            subject: shoot.map(str::to_owned),
            health: Some(health),
            ..Event::new(self.context, self.record, Reason::Health, format!("{health}: {cause}"))
        };
        let mut writes = Vec::new();
        // An event's first write is its line of history, and its second the notification.
        let gap = self.lapsed.filter(|_| shoot.is_none() && was != Some(Health::Unknown));
        writes.extend(gap.and_then(|stale| event(Health::Unknown, stale, "no check was made").writes().next()));
        if was != Some(is) || (gap.is_some() && is != Health::Unknown) {
            let is_news = was.unwrap_or(Health::Healthy) != is;
            let event = event(is, self.context.clock.now(), &judgement.message);
            writes.extend(event.writes().take(if is_news { 2 } else { 1 }));
            if is_news {
                tracing::info!(resource = %self.record.id, shoot, change = self.record.change, "{}", event.message);
            }
        }
        let since = earlier.filter(|_| was == Some(is) && !afresh).map_or(self.now, |earlier| earlier.value.since);
        let mut past = earlier.filter(|_| was.is_some()).map(|earlier| earlier.value.past.clone()).unwrap_or_default();
        let lapse = self.lapsed.filter(|_| shoot.is_none()).map(Change::lapse);
        for change in lapse.into_iter().chain([Change { at: self.now, health: is, blind: judgement.blind }]) {
            change.add_to(&mut past);
        }
        let stored = Stored {
            created: self.record.created,
            generation: self.record.generation,
            at: self.now,
            since,
            judgement,
            past,
        };
        writes.push(Write::Put(Item::new(self.key(shoot), &stored), Expect::unchanged(earlier)));
        self.added.fetch_or(earlier.is_none(), Relaxed);
        self.write(writes).await
    }

    async fn write(&self, writes: Vec<Write>) -> Result<()> {
        let _turn = self.writers.acquire().await;
        self.context.store.write(writes).await?;
        Ok(())
    }

    fn key(&self, shoot: Option<&str>) -> Key {
        shoot.map_or_else(|| stored::key(&self.record.id), |name| Key::new(stored::shoots_of(&self.record.id), name))
    }

    fn count(&self, health: Health) {
        let metric = match health {
            Health::Healthy => Metric::ClustersHealthy,
            Health::Progressing => Metric::ClustersProgressing,
            Health::Unknown => Metric::ClustersUnknown,
            Health::Unhealthy => Metric::ClustersUnhealthy,
        };
        self.context.metrics.add(metric, 1);
    }
}
