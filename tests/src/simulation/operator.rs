//! Plays a schedule's acts, and remembers what was acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use fleetward_sandbox::{PROJECT, ZONE};
use fleetward_shared::model::{Kind, Manifest, Record};
use fleetward_shared::{Context, Error, Result, admission, operate};
use fleetward_webhook::{Settings, SigningKey};
use http::Request;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use standardwebhooks::Webhook;
use tokio::time::sleep;
use tower::ServiceExt;

use super::fleet::{self, Ring, TEMPLATE, Thing, Wish};
use super::process::Process;
use super::rig::WEBHOOK_KEY;
use super::schedule::Act;
use super::{Invariant, Rig};

/// The part that [`Act::Break`] breaks.
const PART: &str = "deployment/kube-system/coredns";

/// The people and systems around Fleetward. They do one thing at a time.
pub(super) struct Operator<'a> {
    pub rig: &'a Arc<Rig>,
    /// What each thing that was ever named must come to; none if it must be gone.
    pub wishes: BTreeMap<Thing, Option<Wish>>,
    /// The last wish of each thing whose deletion was asked for, which stands if that is refused.
    pub deleted: BTreeMap<Thing, Wish>,
    /// Whether a cluster was broken or destroyed in its rollout, or a roll failed or was stopped: the only
    /// reasons for a person to step in.
    pub broke: bool,
    paused: BTreeSet<Thing>,
    latest: Wish,
    /// The id of the last webhook that was acknowledged.
    hook: Option<String>,
}

impl<'a> Operator<'a> {
    pub fn new(rig: &'a Arc<Rig>) -> Self {
        let (wishes, deleted, paused) = Default::default();
        Self { rig, wishes, deleted, broke: false, paused, latest: Wish { size: 100, image: 1 }, hook: None }
    }

    /// Sets up, acts in bad weather, and lets the fleet converge in good.
    pub async fn play(mut self) {
        let (rig, schedule) = (self.rig, &self.rig.schedule);
        self.furnish().await;
        for act in &schedule.setup {
            self.act(act).await;
        }
        self.settle(Duration::from_secs(600)).await;
        rig.state.lock().stormy = true;
        for act in &schedule.acts {
            self.act(act).await;
            self.check_health().await;
        }
        // A single crash must be able to fall on the last step, however late that comes.
        let storm = if schedule.weather.rates.is_empty() { 3600 } else { 10 + rig.draw(200) };
        self.settle(Duration::from_secs(storm)).await;
        rig.state.lock().stormy = false;
        rig.trace("weather", "calm");
        for cluster in std::mem::take(&mut rig.witness.lock().broken) {
            rig.sandbox.mend_part(&cluster.gke_cluster(), PART).expect("the cluster exists");
        }
        for act in &schedule.acts {
            if let Act::FailRolls(cluster) = act {
                self.fail_rolls(*cluster, false);
            }
        }
        for thing in self.paused.clone() {
            self.act(&Act::Resume(thing)).await;
        }
        self.converge().await;
    }

    /// Makes what the acts take for granted: GKE clusters, other people's objects, the rule and the policy.
    async fn furnish(&mut self) {
        let (rig, schedule) = (self.rig, &self.rig.schedule);
        let named = schedule.setup.iter().chain(&schedule.acts).flat_map(|act| match act {
            Act::Apply(things) | Act::Upgrade(things) => &things[..],
            Act::Hook | Act::HookAgain => &[Thing::Hooked],
            _ => &[],
        });
        self.wishes = named.map(|thing| (*thing, None)).collect();
        let mut manifests = BTreeMap::new();
        for thing in self.wishes.keys().copied() {
            rig.witness.lock().things.insert((thing.kind(), thing.name()), thing);
            if thing.kind() == Kind::OceanCluster {
                rig.sandbox.add_gke_cluster(&thing.gke_cluster());
            }
            if matches!(thing, Thing::Shared | Thing::Taken(_) | Thing::Adopted(_)) {
                self.plant(thing);
            }
            let needed = [
                (thing == Thing::Hooked).then(fleet::import_rule),
                (thing.ring() != Ring::Free).then(fleet::policy),
                schedule.guarded.then(|| thing.guard()),
            ];
            manifests.extend(needed.into_iter().flatten().map(|manifest| (manifest.id.clone(), manifest)));
        }
        // What was planted has been there for a while.
        sleep(schedule.weather.lag).await;
        assert!(self.submit(manifests.into_values().collect()).await, "nothing goes wrong yet");
    }

    /// Puts someone else's object where that of `thing` would be.
    fn plant(&self, thing: Thing) {
        self.rig.sandbox.insert(&thing.object(), thing.foreign_fields()).expect("the cloud can hold it");
        let mut witness = self.rig.witness.lock();
        witness.look(self.rig);
        witness.foreign.extend((!matches!(thing, Thing::Adopted(_))).then_some(thing));
    }

    async fn act(&mut self, act: &Act) {
        let (rig, sandbox) = (self.rig, &self.rig.sandbox);
        rig.trace("operator", &format!("{act:?}"));
        rig.witness.lock().look(rig);
        let ours = |thing: &Thing| !rig.witness.lock().foreign.contains(thing) && !matches!(thing, Thing::Adopted(_));
        match act {
            Act::Apply(things) => self.apply(things, Wish { size: self.latest.size + 1, ..self.latest }).await,
            Act::Upgrade(things) => self.apply(things, Wish { image: self.latest.image + 1, ..self.latest }).await,
            Act::Revert(things) => {
                rig.witness.lock().reverted = true;
                self.apply(things, Wish { image: self.latest.image.saturating_sub(1), ..self.latest }).await;
            }
            Act::Delete(thing) => self.delete(*thing).await,
            Act::Roll(thing) => self.roll(*thing).await,
            Act::StopRoll(thing) => {
                self.broke = true;
                self.command(async |context| operate::stop_roll(&context, &thing.id()).await).await;
                rig.witness.lock().clusters.get_mut(thing).into_iter().for_each(|nodes| nodes.asked = false);
            }
            Act::ResumeRollout => {
                self.wishes.keys().for_each(|thing| *rig.witness.lock().causes.entry(*thing).or_default() += 1);
                self.command(async |context| operate::resume(&context, &fleet::policy_id()).await).await;
            }
            Act::FailRolls(thing) => {
                self.broke = true;
                self.fail_rolls(*thing, true);
            }
            Act::Pause(thing) => {
                self.paused.insert(*thing);
                self.command(async |context| operate::pause(&context, &thing.id()).await).await;
            }
            Act::Resume(thing) if rig.record(&thing.id()).is_some_and(|record| record.held) => {
                self.command(async |context| operate::resume(&context, &thing.id()).await).await;
            }
            Act::Hook => self.call_hook(format!("event-{}", rig.draw(u64::MAX))).await,
            Act::HookAgain if let Some(id) = self.hook.clone() => self.call_hook(id).await,
            // Whatever these act on may be gone already.
            Act::Drift(thing) if ours(thing) => drop(sandbox.patch(&thing.object(), thing.drift(rig.draw(3) == 0))),
            Act::Destroy(thing) if ours(thing) => {
                let rolling = |record: Record| record.rollout.is_some() && record.status.roll.is_busy();
                self.broke |= sandbox.remove(&thing.object()).is_ok() && rig.record(&thing.id()).is_some_and(rolling);
            }
            Act::ForeignRoll(thing) => drop(sandbox.start_roll(&thing.object(), "someone else's")),
            Act::Replace(thing)
                if ours(thing) && self.can_tell_a_replacement(*thing) && sandbox.remove(&thing.object()).is_ok() =>
            {
                self.plant(*thing);
            }
            Act::Break(thing) => {
                self.broke = true;
                rig.witness.lock().broken.insert(*thing);
                sandbox.break_part(&thing.gke_cluster(), PART).expect("the cluster exists");
            }
            Act::Blackout => {
                rig.state.lock().blackout = true;
                sleep(Duration::from_secs(480)).await;
                self.check_health().await;
                rig.state.lock().blackout = false;
            }
            Act::Wait(time) => sleep(*time).await,
            _ => {}
        }
        rig.witness.lock().look(rig);
    }

    fn fail_rolls(&self, cluster: Thing, fail: bool) {
        let edited = self.rig.sandbox.edit_gke_cluster(&cluster.gke_cluster(), |cluster| cluster.rolls_fail = fail);
        edited.expect("the cluster exists");
    }

    /// No cloud has conditional writes, so a replacement is safe only if the next write follows a read that shows it.
    fn can_tell_a_replacement(&self, thing: Thing) -> bool {
        let at_rest = |record: Record| record.lease.is_none() && record.status.intent.is_none();
        self.rig.record(&thing.id()).is_some_and(at_rest)
            && self.rig.state.lock().stragglers == 0
            && self.rig.schedule.weather.operation_time < Duration::from_secs(1)
            && (thing.kind() == Kind::GceHealthCheck || self.rig.schedule.weather.lag.is_zero())
    }

    /// Runs a command of the CLI, and says whether it was acknowledged.
    pub async fn command(&self, command: impl AsyncFnOnce(Arc<Context>) -> Result<()>) -> bool {
        let outcome = Process::new(self.rig, "cli", 0).run(command).await;
        self.rig.publish("operator", &format!("{outcome:?}"));
        matches!(outcome, Some(Ok(())))
    }

    async fn submit(&self, manifests: Vec<Manifest>) -> bool {
        let apply = async |context| admission::commit(&context, admission::review(&context, manifests).await?).await;
        self.command(async |context| apply(context).await.map(drop)).await
    }

    /// A command that was not acknowledged may or may not have had its effect, and is never repeated.
    async fn apply(&mut self, things: &[Thing], wish: Wish) {
        self.latest = wish;
        let manifests: Vec<_> = things.iter().map(|thing| thing.manifest(wish, self.rig.schedule.guarded)).collect();
        for thing in things {
            let earlier = self.wishes[thing].or(self.deleted.get(thing).copied());
            if earlier.is_some_and(|earlier| earlier.image != wish.image) {
                *self.rig.witness.lock().causes.entry(*thing).or_default() += 1;
            }
        }
        let change_of = |thing: &Thing| self.rig.record(&thing.id()).map(|record| (record.created, record.generation));
        let before: Vec<_> = things.iter().map(change_of).collect();
        let acknowledged = self.submit(manifests).await;
        let stored =
            |(thing, before): &(&Thing, _)| acknowledged || change_of(thing).is_some_and(|now| Some(now) != *before);
        for (thing, _) in things.iter().zip(before).filter(stored).collect::<Vec<_>>() {
            self.wishes.insert(*thing, Some(wish));
        }
    }

    async fn delete(&mut self, thing: Thing) {
        let Some(wish) = self.wishes.get(&thing).copied().flatten() else { return };
        self.rig.witness.lock().leaving.insert(thing);
        let acknowledged = self.command(async |context| operate::delete(&context, &thing.id(), false).await).await;
        if acknowledged || self.rig.record(&thing.id()).is_none_or(|record| record.is_deleting()) {
            self.wishes.insert(thing, None);
            self.deleted.insert(thing, wish);
        }
    }

    async fn roll(&self, thing: Thing) {
        *self.rig.witness.lock().causes.entry(thing).or_default() += 1;
        let known = self.rig.record(&thing.id()).and_then(|record| record.status.id);
        let rolls = || self.rig.witness.lock().clusters.get(&thing).map(|nodes| nodes.rolls);
        let before = rolls();
        let roll = async |context| operate::roll(&context, &thing.id(), Vec::new(), false).await;
        // A roll of a cluster that was destroyed meanwhile is not owed to its successor, whose nodes are new.
        if self.command(roll).await
            && rolls() == before
            && self.rig.sandbox.get(&thing.object()).is_some_and(|cluster| cluster["id"].as_str() == known.as_deref())
            && let Some(nodes) = self.rig.witness.lock().clusters.get_mut(&thing)
        {
            nodes.asked = true;
        }
    }

    /// A sender delivers an event until it is acknowledged, or gives up.
    async fn call_hook(&mut self, id: String) {
        let (thing, repeated) = (Thing::Hooked, self.hook.as_ref() == Some(&id));
        let body = json!({"project": PROJECT, "location": ZONE, "clusterName": thing.name()}).to_string();
        let mut outcome = None;
        for _ in 0..3 {
            let sent = self.rig.sandbox.now().as_second();
            let post = async |context| post(context, &id, sent, &body).await;
            outcome = Process::new(self.rig, "webhook", 1).run(post).await.and_then(Result::ok);
            if outcome.is_some() {
                self.hook = Some(id.clone());
                break;
            }
        }
        self.rig.trace("operator", &format!("{outcome:?}"));
        let imported = outcome.as_ref().is_some_and(|outcome| outcome == "imported");
        if imported && repeated {
            self.rig.violate(Invariant::NoRequestLost, "a webhook that was delivered again undid a deletion");
        }
        let first = outcome.is_some() && !self.deleted.contains_key(&thing);
        if imported || first || self.rig.record(&thing.id()).is_some_and(|record| !record.is_deleting()) {
            self.wishes.insert(thing, Some(TEMPLATE));
        }
    }
}

/// Posts a signed event to the webhook's router, and returns the outcome that it acknowledges.
async fn post(context: Arc<Context>, id: &str, sent: i64, body: &str) -> Result<Value> {
    let key = format!("whsec_{WEBHOOK_KEY}");
    let signature = Webhook::new(&key).and_then(|key| key.sign(id, sent, body.as_bytes())).expect("the key signs");
    let request = Request::post("/hooks/import")
        .header("webhook-id", id)
        .header("webhook-timestamp", sent)
        .header("webhook-signature", signature)
        .body(Body::from(body.to_owned()));
    let router = fleetward_webhook::router(context, Settings { key: Some(SigningKey::Given(key.into())), push: None });
    let Ok(response) = router.oneshot(request.expect("it is a request")).await;
    let status = response.status();
    let body = response.into_body().collect().await.expect("the body is in memory").to_bytes();
    let reply = serde_json::from_slice::<Value>(&body).ok().filter(|_| status.is_success());
    reply.map(|mut reply| reply["outcome"].take()).ok_or_else(|| Error::Refused(status.to_string()))
}
