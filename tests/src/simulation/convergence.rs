//! Whether the fleet has come to what was asked, and stays there without writing.

use std::time::Duration;

use fleetward_shared::health;
use fleetward_shared::model::{Health, Kind, Phase, Record, SyncState};
use fleetward_shared::operate;
use tokio::time::{Instant, sleep};

use super::Invariant::{self, *};
use super::fleet::{self, Thing, Wish};
use super::operator::Operator;
use super::platform::TICK;
use super::process::Process;

/// How long the fleet may take once faults have stopped. The longest back-off is five minutes.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

/// How long a check counts.
const EVIDENCE_AGE: Duration = Duration::from_secs(300);

/// What is not yet as it must be, and which invariant that breaks if it stays so.
type Lack = (Invariant, String);

impl Operator<'_> {
    /// Waits until nothing is lacking, for at most `patience`, and returns what then is.
    pub async fn settle(&mut self, patience: Duration) -> Option<Lack> {
        let began = Instant::now();
        loop {
            let lack = self.lack().err();
            if lack.is_none() || began.elapsed() >= patience || self.rig.has_failed() {
                return lack;
            }
            // Out of step with the health rounds, or every look could meet one of their calls.
            sleep((began.elapsed() / 2).clamp(Duration::from_secs(2), TICK / 2 - Duration::from_secs(1))).await;
            self.check_health().await;
            if self.broke && !self.rig.state.lock().stormy {
                self.step_in().await;
            }
        }
    }

    /// Requires the fleet to settle, and then to go through a drift scan and two health rounds with no write.
    pub async fn converge(&mut self) {
        let (rig, began) = (self.rig, Instant::now());
        while !rig.has_failed() {
            if let Some((invariant, how)) = self.settle(PATIENCE).await {
                return rig.violate(invariant, how);
            }
            let writes = || (rig.state.lock().writes.clone(), rig.sandbox.counts().writes);
            let before = writes();
            sleep(TICK + Duration::from_secs(1)).await;
            if writes() == before && self.lack().is_ok() {
                return;
            } else if began.elapsed() > PATIENCE {
                return rig.violate(Rests, format!("the writes went from {before:?} to {:?}", writes()));
            }
        }
    }

    /// A roll that was stopped or lost, and the rollout that it halted, wait for a person by design.
    async fn step_in(&self) {
        let halted = |record: Record| {
            let failed_back = record.status.state == SyncState::Blocked && !record.status.rollout.reverting.is_empty();
            (record.status.rollout.halt.is_some() || failed_back) && record.inbox.is_empty()
        };
        let stopped = |record: Record| record.status.roll.failure().is_some() && record.inbox.is_empty();
        let stuck = self.wishes.keys().map(|thing| thing.id()).filter(|id| self.rig.record(id).is_some_and(stopped));
        for id in stuck.chain(Some(fleet::policy_id()).filter(|id| self.rig.record(id).is_some_and(halted))) {
            for thing in self.wishes.keys().filter(|thing| id == thing.id() || id.kind == Kind::RolloutPolicy) {
                *self.rig.witness.lock().causes.entry(*thing).or_default() += 1;
            }
            // In a rollout it is the policy that tries again, within its limits.
            if self.rig.record(&id).is_some_and(|record| record.rollout.is_none()) {
                self.command(async |context| operate::retry(&context, &id).await).await;
            }
        }
    }

    /// Requires every verdict of `healthy` to rest on a recent answer from a sound cluster.
    pub async fn check_health(&self) {
        let rig = self.rig;
        for thing in self.wishes.keys().filter(|_| rig.schedule.guarded) {
            let Some(record) = rig.record(&thing.guard().id) else { continue };
            let (began, slack) = (rig.sandbox.now(), 2 * rig.schedule.weather.skew + Duration::from_millis(1));
            let read = async |context: std::sync::Arc<_>| health::verdicts(&context, &[&record]).await;
            let verdicts = Process::new(rig, "cli", 0).run(read).await.and_then(Result::ok).unwrap_or_default();
            let seen = rig.witness.lock().evidence.get(thing).copied();
            for verdict in verdicts.iter().filter(|verdict| verdict.health == Health::Healthy) {
                let needed = verdict.checked.max(Some(began - EVIDENCE_AGE)).map(|time| time - slack);
                if seen < needed {
                    rig.violate(HealthHasEvidence, format!("{} last showed sound at {seen:?}: {verdict:?}", record.id));
                }
            }
        }
    }

    /// The wish that stands again, if its status has said that the deletion of `thing` was rightly refused: the cloud would
    /// not sign in for it, or someone else's object has taken over its id.
    fn after_refusal(&self, thing: Thing) -> Option<Wish> {
        self.rig.record(&thing.id()).filter(|record| !record.is_deleting())?;
        let refusal = self.rig.state.lock().refusals.get(&thing.id())?.clone();
        let replaced = refusal.contains("no longer has our marker") && self.rig.witness.lock().foreign.contains(&thing);
        self.deleted.get(&thing).copied().filter(|_| replaced || refusal.contains("answered 401"))
    }

    fn lack(&self) -> Result<(), Lack> {
        let rig = self.rig;
        rig.witness.lock().look(rig);
        for (thing, wish) in &self.wishes {
            let record = rig.record(&thing.id());
            match (wish.or(self.after_refusal(*thing)), record) {
                (Some(wish), Some(record)) => self.as_wished(*thing, wish, &record)?,
                (Some(_), None) => return Err((NoRequestLost, format!("{} has no record", thing.id()))),
                (None, Some(record)) => return Err((NoRequestLost, format!("not deleted: {}", describe(&record)))),
                (None, None) => {
                    let spared = rig.witness.lock().foreign.contains(thing) || matches!(thing, Thing::Adopted(_));
                    let ours = |object: &serde_json::Value| !spared || object.to_string().contains("fleetward");
                    if let Some(object) = thing.objects(&rig.sandbox).into_iter().find(ours) {
                        return Err((OneObject, format!("{} left an orphan: {object}", thing.id())));
                    }
                }
            }
        }
        match rig.record(&fleet::policy_id()).filter(|policy| policy.status.due.is_some()) {
            Some(policy) => Err((Converges, describe(&policy))),
            None if rig.state.lock().stragglers > 0 => Err((Converges, "calls never cease".to_owned())),
            None => Ok(()),
        }
    }

    fn as_wished(&self, thing: Thing, wish: Wish, record: &Record) -> Result<(), Lack> {
        let witness = self.rig.witness.lock();
        let lack = |invariant, how: &str| Err((invariant, format!("{how}: {}", describe(record))));
        let barred = witness.foreign.contains(&thing) && thing != Thing::Shared;
        let at_rest = record.next_turn().is_none() && record.rollout.is_none();
        if record.phase().0 != if barred { Phase::Blocked } else { Phase::Ready } || !at_rest {
            return lack(Converges, "not settled");
        } else if barred {
            return Ok(());
        }
        let objects = thing.objects(&self.rig.sandbox);
        let [object] = &objects[..] else { return lack(OneObject, &format!("{} objects", objects.len())) };
        if thing == Thing::Shared && object["tags"]["theirs"] != "yes" {
            return lack(NothingForeign, &format!("the owner's tag is gone from {object}"));
        } else if !thing.fulfils(object, wish) {
            return lack(NoRequestLost, &format!("{object} is not as {wish:?}"));
        }
        match witness.clusters.get(&thing) {
            Some(nodes) if nodes.asked => lack(NoRollLost, "the roll that was asked for never began"),
            Some(nodes) if nodes.rolling.is_some() => lack(NoRollLost, "its roll is not followed"),
            Some(nodes) if nodes.image.is_some_and(|image| image != wish.image) => {
                lack(NoRollLost, &format!("the nodes have image {:?}, not {}", nodes.image, wish.image))
            }
            _ => Ok(()),
        }
    }
}

fn describe(record: &Record) -> String {
    format!("{} is {:?}", record.id, record.phase())
}
