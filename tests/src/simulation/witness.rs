//! Watches the clouds, and judges each effect as it happens. It knows what people asked, and reads no status.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetward_sandbox::{Change, Effect, Object};
use fleetward_shared::model::Kind;
use jiff::Timestamp;

use super::fleet::{Ring, SOAK, Thing, image_of};
use super::{Invariant, Rig};

/// How old the evidence for a guarded roll can be: 30 s when the gate opens, and the rest of that invocation.
const GATE_AGE: Duration = Duration::from_secs(30 + 60);

#[derive(Default)]
pub(super) struct Witness {
    /// Every thing of the schedule, by kind and name.
    pub things: BTreeMap<(Kind, String), Thing>,
    /// The things whose object is someone else's.
    pub foreign: BTreeSet<Thing>,
    /// The clusters that exist in Spot.
    pub clusters: BTreeMap<Thing, Nodes>,
    /// How many more rolls of each cluster have a cause.
    pub causes: BTreeMap<Thing, u32>,
    /// The clusters that are broken.
    pub broken: BTreeSet<Thing>,
    /// When each cluster last showed its workload to be sound.
    pub evidence: BTreeMap<Thing, Timestamp>,
    /// The clusters that the order of stages has ceased to be about: a deletion, once asked for, takes one out.
    pub leaving: BTreeSet<Thing>,
    /// A rollback passes gates and the order of stages.
    pub reverted: bool,
    comments: BTreeSet<String>,
    seen: usize,
}

/// What one Ocean cluster's nodes run.
#[derive(Default)]
pub(super) struct Nodes {
    id: String,
    /// The image of the nodes. None if they were made from drift or by someone else, which no roll is owed for.
    pub image: Option<u64>,
    /// The image that Fleetward last gave the cluster.
    written: Option<u64>,
    /// Since when the nodes have had each image, if a roll brought it.
    history: Vec<(Option<u64>, Option<Timestamp>)>,
    /// The roll under way: its image, and whether a change of spec caused it.
    pub rolling: Option<(Option<u64>, bool)>,
    /// A person asked for a roll, and none has begun since.
    pub asked: bool,
    /// How many of Fleetward's rolls have begun.
    pub rolls: u32,
}

impl Witness {
    /// Judges what has happened in the clouds since the last look.
    pub fn look(&mut self, rig: &Rig) {
        let effects = rig.sandbox.effects();
        for effect in &effects[std::mem::replace(&mut self.seen, effects.len())..] {
            let kind = match effect.object {
                Object::HealthCheck { .. } => Kind::GceHealthCheck,
                Object::ResourceGroup { .. } => Kind::AzureResourceGroup,
                _ => Kind::OceanCluster,
            };
            let thing = self.things.get(&(kind, effect.name.clone())).copied();
            let tagged = thing == Some(Thing::Shared) && effect.change == Change::Updated;
            if !effect.outside && !tagged && thing.is_none_or(|thing| self.foreign.contains(&thing)) {
                rig.violate(Invariant::NothingForeign, format!("{effect:?}"));
            }
            if let Some(thing) = thing.filter(|_| kind == Kind::OceanCluster) {
                self.follow(rig, thing, effect);
            }
        }
    }

    /// Notes a read of `path` that was answered in full.
    pub fn answered(&mut self, rig: &Rig, path: &str) {
        let cluster = path.strip_prefix("/kubernetes/").filter(|path| path.contains("/deployments"));
        let name = cluster.and_then(|path| path.split('/').nth(3)).map(str::to_owned);
        let thing = name.and_then(|name| self.things.get(&(Kind::OceanCluster, name)));
        if let Some(thing) = thing.filter(|thing| !self.broken.contains(thing)) {
            self.evidence.insert(*thing, rig.sandbox.now());
        }
    }

    fn follow(&mut self, rig: &Rig, thing: Thing, effect: &Effect) {
        let (id, image) = (effect.object.to_string(), rig.sandbox.get(&effect.object).as_ref().and_then(image_of));
        if effect.change == Change::Created {
            let nodes = Nodes { id, image, written: image, history: vec![(image, None)], ..Nodes::default() };
            if let Some(first) = self.clusters.insert(thing, nodes) {
                rig.violate(Invariant::OneObject, format!("{} is both {} and {}", thing.id(), first.id, effect.object));
            }
            return;
        }
        let Some(nodes) = self.clusters.get_mut(&thing) else { return };
        match &effect.change {
            Change::Deleted => drop(self.clusters.remove(&thing)),
            Change::Updated if !effect.outside && image.is_some() && image != nodes.written => {
                nodes.written = image;
                self.check_order(rig, thing, image);
            }
            Change::RollStarted { comment, .. } if !effect.outside => {
                (nodes.rolling, nodes.asked) = (Some((image, !comment.contains("asked for"))), false);
                nodes.rolls += 1;
                self.check_roll(rig, thing, comment);
            }
            Change::RollEnded { status, .. } => {
                if let Some((image, _)) = nodes.rolling.take().filter(|_| status == "COMPLETED") {
                    nodes.image = image;
                    nodes.history.push((image, Some(effect.at)));
                }
            }
            _ => {}
        }
    }

    fn check_roll(&mut self, rig: &Rig, thing: Thing, comment: &str) {
        rig.state.lock().outcome.rolls += 1;
        let causes = self.causes.entry(thing).or_default();
        match causes.checked_sub(1).filter(|_| self.comments.insert(comment.to_owned())) {
            Some(left) => *causes = left,
            None => rig.violate(Invariant::NoRollRepeated, format!("{} rolls again: {comment}", thing.id())),
        }
        let changing = |(other, nodes): &(&Thing, &Nodes)| {
            other.ring() == thing.ring()
                && !self.leaving.contains(other)
                && nodes.rolling.is_some_and(|(_, by_change)| by_change)
        };
        let at_once = self.clusters.iter().filter(changing).count();
        if thing.ring() != Ring::Free && at_once > thing.ring().limit() {
            rig.violate(Invariant::RolloutLimits, format!("{at_once} clusters of {} roll at once", thing.ring()));
        }
        let oldest = rig.sandbox.now() - GATE_AGE - 2 * rig.schedule.weather.skew;
        if rig.schedule.guarded && !self.reverted && self.evidence.get(&thing).is_none_or(|seen| *seen < oldest) {
            rig.violate(Invariant::RolloutLimits, format!("{} rolls without recent good health", thing.id()));
        }
    }

    /// A cluster of the second stage gets an image only once every canary has soaked on that one, or on a later one.
    fn check_order(&self, rig: &Rig, thing: Thing, image: Option<u64>) {
        if thing.ring() != Ring::Prod || self.reverted {
            return;
        }
        let latest = rig.sandbox.now() - SOAK + 2 * rig.schedule.weather.skew;
        for (canary, nodes) in &self.clusters {
            let proves = |(had, since): &(Option<u64>, Option<Timestamp>)| {
                (had.is_none() || *had >= image) && since.is_none_or(|since| since <= latest)
            };
            if canary.ring() == Ring::Canary && !self.leaving.contains(canary) && !nodes.history.iter().any(proves) {
                let how = format!("{} got image {image:?} when {} had {:?}", thing.id(), canary.id(), nodes.history);
                rig.violate(Invariant::RolloutLimits, how);
            }
        }
    }
}
