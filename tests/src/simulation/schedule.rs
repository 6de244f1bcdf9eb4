//! What people do in one run, and in what weather.

use std::time::Duration;

use fastrand::Rng;
use strum::IntoEnumIterator;

use super::Scenario;
use super::fleet::{Ring, Thing};
use super::weather::Weather;

/// One run of the simulation.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub(super) seed: u64,
    /// Done, and left to settle, before anything goes wrong.
    pub(super) setup: Vec<Act>,
    pub(super) acts: Vec<Act>,
    pub(super) weather: Weather,
    /// Whether clusters have a `healthRef`.
    pub(super) guarded: bool,
    /// The step at which a process dies, whatever the weather.
    pub(super) crash_at: Option<u64>,
    /// What the store silently drops, to show that the simulation notices.
    pub without: Option<Safeguard>,
    /// Whether to print everything that happens.
    pub verbose: bool,
}

/// Something stored that the guarantees rest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Safeguard {
    /// The record of a call that is about to be made.
    Intent,
    /// The lease.
    Lease,
    /// The mark that a roll is owed.
    OwedRoll,
}

/// What a person, or another system, does.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Act {
    /// Applies these things, with a change that rolls nothing.
    Apply(Vec<Thing>),
    /// Applies these clusters with the next instance type, which rolls them.
    Upgrade(Vec<Thing>),
    /// Applies them with the instance type that they had before.
    Revert(Vec<Thing>),
    Delete(Thing),
    Roll(Thing),
    StopRoll(Thing),
    /// Resumes the rollout, whether or not it has halted.
    ResumeRollout,
    Pause(Thing),
    Resume(Thing),
    /// Asks for [`Thing::Hooked`] through the webhook.
    Hook,
    /// Delivers the last acknowledged webhook again.
    HookAgain,
    /// Changes the object from outside.
    Drift(Thing),
    /// Deletes the object from outside.
    Destroy(Thing),
    /// Puts someone else's object in its place.
    Replace(Thing),
    /// Starts someone else's roll.
    ForeignRoll(Thing),
    /// Breaks a part of the cluster, until the faults stop.
    Break(Thing),
    /// Makes the cluster's rolls fail, until the faults stop.
    FailRolls(Thing),
    /// Loses every message to the health-check function for longer than a verdict lasts.
    Blackout,
    Wait(Duration),
}

/// The sorts of random schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Family {
    /// A basic scenario in bad weather.
    Basic,
    /// Random acts on a few things of any kind.
    Mixed,
    /// Random acts on one or two clusters.
    Rolls,
    /// Random acts on a fleet with a rollout policy, half of them with health gates.
    Rollouts,
    /// The same, with rolls that fail or are stopped, and people who resume or roll back.
    Halts,
}

impl Family {
    /// The family of the schedule that `seed` gives. The costlier a family, the rarer it is.
    pub fn of(seed: u64) -> Self {
        match seed % 20 {
            0 => Self::Rollouts,
            1..=4 => Self::Mixed,
            5..=9 => Self::Rolls,
            10 => Self::Halts,
            _ => Self::Basic,
        }
    }
}

impl Schedule {
    /// `scenario` in fair weather.
    pub fn of(scenario: Scenario) -> Self {
        let (setup, acts) = scenario.acts();
        let guarded = scenario == Scenario::GuardedRoll;
        Self { seed: 0, setup, acts, weather: Weather::fair(), guarded, crash_at: None, without: None, verbose: false }
    }

    /// The same, with a crash at `step`, which is below the [`super::Outcome::steps`] of a run without.
    pub fn crashing_at(self, step: u64) -> Self {
        Self { crash_at: Some(step), ..self }
    }

    /// The same, in the bad weather that follows from `seed`.
    pub fn in_weather(self, seed: u64) -> Self {
        Self { seed, weather: Weather::random(&mut Rng::with_seed(seed.rotate_left(32))), ..self }
    }

    /// The schedule that follows from `seed`.
    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let scenario = rng.choice(Scenario::iter().collect::<Vec<_>>()).unwrap_or(Scenario::CreateCheck);
        let mut schedule = Self::of(scenario).in_weather(seed);
        (schedule.setup, schedule.acts, schedule.guarded) = match Family::of(seed) {
            Family::Basic => return schedule,
            Family::Mixed => (Vec::new(), mixed(rng), false),
            Family::Rolls => {
                let clusters: Vec<_> = (0..rng.u8(1..=2)).map(|number| Thing::Cluster(Ring::Free, number)).collect();
                let setup = vec![Act::Apply(clusters.clone())];
                (if rng.bool() { setup } else { Vec::new() }, on_clusters(rng, &clusters, false), false)
            }
            family @ (Family::Rollouts | Family::Halts) => {
                let canaries = (0..rng.u8(1..=2)).map(|number| Thing::Cluster(Ring::Canary, number));
                let fleet: Vec<_> = canaries.chain((0..rng.u8(1..=3)).map(|n| Thing::Cluster(Ring::Prod, n))).collect();
                let guarded = rng.bool();
                let acts = if family == Family::Halts { halts(rng, &fleet) } else { on_clusters(rng, &fleet, guarded) };
                (vec![Act::Apply(fleet)], acts, guarded)
            }
        };
        schedule
    }
}

/// Most pauses are short, so that the next act comes in the middle of an operation.
fn pause(rng: &mut Rng) -> Act {
    let longest = [30, 300, 300, 3000, 3000, 20_000, 100_000][rng.usize(..7)];
    Act::Wait(Duration::from_millis(rng.u64(..longest)))
}

fn mixed(rng: &mut Rng) -> Vec<Act> {
    // Above three in one scope, objects are listed and not read one by one.
    let mut things: Vec<_> = match rng.u8(..6) {
        0 => (0..5).map(Thing::Check).collect(),
        1 => (0..5).map(Thing::Group).collect(),
        _ => Vec::new(),
    };
    let others = [
        Thing::Check(5),
        Thing::Group(5),
        Thing::Cluster(Ring::Free, 0),
        Thing::Hooked,
        Thing::Shared,
        Thing::Taken(rng.choice(Thing::CLOUDS).unwrap_or(Thing::CLOUDS[0])),
        Thing::Adopted(rng.choice(Thing::CLOUDS).unwrap_or(Thing::CLOUDS[0])),
    ];
    let count = rng.usize(1..=2);
    things.extend(rng.choose_multiple(others, count));
    let declared: Vec<_> = things.iter().copied().filter(|thing| *thing != Thing::Hooked).collect();
    let mut acts = vec![Act::Apply(declared.clone())];
    for _ in 0..rng.usize(2..10) {
        let thing = things[rng.usize(..things.len())];
        let act = match (rng.u8(..13), thing) {
            (0..=4, Thing::Hooked) => Act::Hook,
            (5, Thing::Hooked) => Act::HookAgain,
            (0..=3, _) => Act::Apply(vec![thing]),
            (4 | 5, _) => Act::Apply(declared.clone()),
            (6..=8, _) => Act::Delete(thing),
            (9, _) => Act::Drift(thing),
            (10, _) => Act::Destroy(thing),
            (11, _) => Act::Replace(thing),
            _ => Act::Pause(thing),
        };
        acts.extend([pause(rng), act]);
    }
    acts
}

fn on_clusters(rng: &mut Rng, clusters: &[Thing], guarded: bool) -> Vec<Act> {
    let mut acts = vec![Act::Upgrade(clusters.to_vec())];
    for _ in 0..rng.usize(1..7) {
        let cluster = clusters[rng.usize(..clusters.len())];
        let act = match rng.u8(..if guarded { 20 } else { 16 }) {
            0..=3 => Act::Upgrade(clusters.to_vec()),
            4 | 5 => Act::Apply(clusters.to_vec()),
            6 => Act::Revert(clusters.to_vec()),
            7 | 8 => Act::Roll(cluster),
            9 | 10 => Act::Drift(cluster),
            11 => Act::ForeignRoll(cluster),
            12 => Act::Delete(cluster),
            13 => Act::Destroy(cluster),
            14 => Act::Pause(cluster),
            15 => Act::Resume(cluster),
            16 => Act::Blackout,
            _ => Act::Break(cluster),
        };
        acts.extend([pause(rng), act]);
    }
    acts
}

fn halts(rng: &mut Rng, clusters: &[Thing]) -> Vec<Act> {
    let mut acts = vec![Act::Upgrade(clusters.to_vec())];
    for _ in 0..rng.usize(2..9) {
        let cluster = clusters[rng.usize(..clusters.len())];
        let act = match rng.u8(..12) {
            0 | 1 => Act::Upgrade(clusters.to_vec()),
            2 | 3 => Act::Revert(clusters.to_vec()),
            4 => Act::Roll(cluster),
            5..=7 => Act::StopRoll(cluster),
            8 | 9 => Act::FailRolls(cluster),
            _ => Act::ResumeRollout,
        };
        acts.extend([pause(rng), act]);
    }
    acts
}
