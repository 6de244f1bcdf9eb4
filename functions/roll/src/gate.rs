//! Health as evidence for rolls.

use std::time::Duration;

use fleetward_shared::function::Invocation;
use fleetward_shared::health::{self, Verdict};
use fleetward_shared::kinds::ocean::Obstacle;
use fleetward_shared::model::{Health, Kind, Record, ResourceId};
use fleetward_shared::queue::{Lane, Work};
use fleetward_shared::{Context, Result, records};
use jiff::Timestamp;

/// A roll starts only on a check at least this recent.
const FRESH: Duration = Duration::from_secs(30);

/// How long a check that was asked for may take before its absence needs a person.
const PATIENCE: Duration = Duration::from_secs(60);

/// The `ClusterHealth` that guards a cluster, and its verdict unless it does not exist.
#[derive(Clone, Debug)]
pub struct Guard {
    /// The health resource.
    pub id: ResourceId,
    /// What it says.
    pub verdict: Option<Verdict>,
}

impl Guard {
    /// The guard of each of `clusters`, in order; none for a cluster without `healthRef`.
    pub async fn of_each(context: &Context, clusters: &[&Record]) -> Result<Vec<Option<Self>>> {
        let id = |cluster: &&Record| {
            Some(ResourceId { kind: Kind::ClusterHealth, name: cluster.spec.ocean()?.settings.health_ref.clone()? })
        };
        let ids: Vec<_> = clusters.iter().filter_map(id).collect();
        let stored = records::get_each(context, &ids).await?.into_iter().collect::<Result<Vec<_>>>()?;
        let existing: Vec<_> = stored.iter().flatten().map(|stored| &stored.value).collect();
        let mut verdicts =
            if existing.is_empty() { Vec::new() } else { health::verdicts(context, &existing).await? }.into_iter();
        let mut guards = ids
            .into_iter()
            .zip(&stored)
            .map(|(id, stored)| Self { id, verdict: stored.as_ref().and_then(|_| verdicts.next()) });
        Ok(clusters.iter().map(|cluster| id(cluster).and_then(|_| guards.next())).collect())
    }

    /// The guard of one cluster.
    pub async fn of(context: &Context, cluster: &Record) -> Result<Option<Self>> {
        Ok(Self::of_each(context, &[cluster]).await?.pop().flatten())
    }

    /// Whether it was checked at `time` or later.
    pub fn checked_since(&self, time: Timestamp) -> bool {
        self.verdict.as_ref().and_then(|verdict| verdict.checked).is_some_and(|checked| checked >= time)
    }

    /// Whether it was checked recently enough for a roll to start on it.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        self.checked_since(now - FRESH)
    }

    /// Its word.
    pub fn health(&self) -> Health {
        self.verdict.as_ref().map_or(Health::Unknown, |verdict| verdict.health)
    }

    /// Whether it is healthy by evidence.
    pub fn is_open(&self) -> bool {
        self.verdict.as_ref().is_some_and(Verdict::opens_gate)
    }

    /// What it says, in words.
    pub fn says(&self) -> String {
        match &self.verdict {
            None => format!("{} does not exist", self.id),
            Some(verdict) if verdict.message.is_empty() || self.is_open() => {
                format!("{} is {}", self.id, verdict.health)
            }
            Some(verdict) => format!("{} is {}: {}", self.id, verdict.health, verdict.message),
        }
    }

    /// What keeps a roll that has been wanted `since` from starting, if anything.
    pub fn obstacle(&self, since: Timestamp, now: Timestamp) -> Option<Obstacle> {
        let unchecked = self.verdict.is_some() && !(self.checked_since(since) && self.is_fresh(now));
        match self.health() {
            _ if self.is_open() && self.is_fresh(now) => None,
            _ if unchecked && (self.is_open() || now < since + PATIENCE) => Some(Obstacle::Passing),
            Health::Progressing => Some(Obstacle::Passing),
            _ => Some(Obstacle::Person),
        }
    }
}

/// Asks for these health resources to be checked now, whatever their interval.
pub async fn check_now(invocation: &Invocation, ids: Vec<ResourceId>) -> Result<()> {
    invocation.send(Lane::HealthCheck, (!ids.is_empty()).then_some((Work::Turn(ids), Duration::ZERO))).await
}

/// How long to leave something that has gone on since `since`: a moment at first, then a quarter of its age.
pub fn next_poll(since: Timestamp, now: Timestamp, longest: Duration) -> Timestamp {
    now + (fleetward_shared::clock::between(since, now) / 4).clamp(Duration::from_millis(300), longest)
}
