//! Verdicts as everyone reads them. One that has gone stale, or is of an earlier spec, reads `unknown`.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::past::{self, Change};
use super::stored::{self, Note, Stored};
use super::{heartbeat, interval};
use crate::model::{Condition, ConditionStatus, Health, Kind, Record};
use crate::{Context, Result};

/// What is known of a cluster now.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// The status word; `unknown` once it has gone stale.
    pub health: Health,
    /// Why.
    pub message: String,
    /// The conditions behind it.
    pub conditions: Vec<Condition>,
    /// When the last check of the resource's present generation began, if there has been one.
    pub checked: Option<Timestamp>,
    /// Since when the word has held without a break in the evidence.
    pub since: Option<Timestamp>,
    /// It is healthy by one of Gardener's conventions, and not by evidence.
    pub presumed: bool,
    /// The words of the last day, oldest first, ending with the present one.
    pub past: Vec<Change>,
}

/// What is known of one cluster of a seed or garden.
#[derive(Clone, Debug, PartialEq)]
pub struct ShootVerdict {
    /// On a seed, the shoot's namespace. In a garden, `namespace/name` for a Shoot and `Seed/name` for a Seed.
    pub name: String,
    /// Its health.
    pub verdict: Verdict,
    /// What else there is to say of it.
    pub notes: Vec<Note>,
}

impl Verdict {
    /// Whether a roll may start on it: it is healthy, fresh, and rests on evidence.
    pub fn opens_gate(&self) -> bool {
        self.health == Health::Healthy && !self.presumed
    }

    fn unchecked(message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            health: Health::Unknown,
            message,
            conditions: Vec::new(),
            checked: None,
            since: None,
            presumed: false,
            past: Vec::new(),
        }
    }

    fn fresh(stored: Stored, checked: Option<Timestamp>) -> Self {
        let stored::Judgement { health, message, conditions, presumed, .. } = stored.judgement;
        Self { health, message, conditions, checked, since: Some(stored.since), presumed, past: stored.past }
    }

    /// What is left of it once its evidence no longer counts.
    fn lapsed(mut self, message: String, since: Timestamp) -> Self {
        let outdated = |condition: &Condition| {
            Condition::new(&condition.r#type, ConditionStatus::Unknown, "OutdatedHealthCheckReport", &message, since)
        };
        let conditions = self.conditions.iter().map(outdated).collect();
        Change::lapse(since).add_to(&mut self.past);
        Self { conditions, checked: self.checked, since: Some(since), past: self.past, ..Self::unchecked(message) }
    }
}

/// How long a check of `record` counts: five minutes, or three intervals if that is longer.
pub fn stale_after(record: &Record) -> Duration {
    Duration::from_secs(300).max(interval(&record.spec) * 3)
}

/// The verdict on each of `records`, which are of health kinds, in order.
pub async fn verdicts(context: &Context, records: &[&Record]) -> Result<Vec<Verdict>> {
    Ok(read(context, records).await?.into_iter().map(|(verdict, _)| verdict).collect())
}

/// The verdicts on the clusters of a seed or garden, worst first. Any other resource has none.
pub async fn shoots(context: &Context, record: &Record) -> Result<Vec<ShootVerdict>> {
    if !matches!(record.id.kind, Kind::GardenerSeed | Kind::GardenerGarden) {
        return Ok(Vec::new());
    }
    let (whole, vouches) = read(context, &[record]).await?.remove(0);
    let mut shoots = Vec::new();
    for item in context.store.list(&stored::shoots_of(&record.id), "").await? {
        let stored: Stored = item.value.decode()?;
        if stored.created == record.created {
            let (notes, at) = (stored.judgement.notes.clone(), stored.at);
            let mut verdict = Verdict::fresh(stored, whole.checked);
            verdict.past = past::of_shoot(&verdict.past, &whole.past);
            if !vouches {
                verdict = verdict.lapsed(whole.message.clone(), whole.since.unwrap_or(at));
            }
            shoots.push(ShootVerdict { name: item.value.key.sort, verdict, notes });
        }
    }
    shoots.sort_by_key(|shoot| Reverse(shoot.verdict.health));
    Ok(shoots)
}

/// Each verdict, and whether it vouches for the items of its shoots.
async fn read(context: &Context, records: &[&Record]) -> Result<Vec<(Verdict, bool)>> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
    // Heartbeats are written after verdicts and read before them, so none vouches for a verdict that it replaced.
    let beats = heartbeat::last(context, records).await?;
    let items = context.store.get(&records.iter().map(|record| stored::key(&record.id)).collect::<Vec<_>>()).await?;
    let now = context.clock.now();
    let verdicts = records.iter().zip(beats).zip(items).map(|((record, beat), item)| {
        let stored = match item.map(|item| item.value.decode::<Stored>()) {
            Some(Ok(stored)) if stored.is_of(record) => stored,
            Some(Err(unreadable)) => return (Verdict::unchecked(unreadable.to_string()), false),
            _ => return (Verdict::unchecked("not checked yet"), false),
        };
        let (checked, blind) = (beat.map_or(stored.at, |beat| beat.max(stored.at)), stored.judgement.blind);
        let (verdict, stale) = (Verdict::fresh(stored, Some(checked)), checked + stale_after(record));
        if now <= stale {
            return (verdict, !blind);
        }
        let message = format!("not checked since {checked:.0}, when it was {}", verdict.health);
        (verdict.lapsed(message, stale), false)
    });
    Ok(verdicts.collect())
}
