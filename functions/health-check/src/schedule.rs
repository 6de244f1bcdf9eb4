//! Which resources a message asks to have checked here and now, and which go on to other invocations.

use std::collections::HashMap;
use std::time::Duration;

use fleetward_shared::clock::between;
use fleetward_shared::function::Invocation;
use fleetward_shared::health::stored::{self, Stored};
use fleetward_shared::health::{heartbeat, interval};
use fleetward_shared::model::{Health, Kind, Record};
use fleetward_shared::queue::{Lane, Work};
use fleetward_shared::store::{Item, Versioned};
use fleetward_shared::{Context, Result, records};
use jiff::Timestamp;
use parking_lot::Mutex;

/// A round stops taking partitions once it has this many clusters, and takes at most twice as many from one.
const LOAD: usize = 300;

/// A seed or garden counts as this many clusters.
const WEIGHT_OF_MANY: usize = 150;

/// The longest that rounds are apart.
const ROUND_GAP: Duration = Duration::from_secs(30);

/// One resource to check.
pub struct Job {
    /// The resource.
    pub record: Record,
    /// Its stored verdict.
    pub earlier: Option<Result<Versioned<Stored>>>,
    /// When its heartbeat says that it was last checked.
    pub beat: Option<Timestamp>,
}

impl Job {
    /// The word of the stored verdict.
    pub fn last_word(&self) -> Option<Health> {
        Some(self.earlier.as_ref()?.as_ref().ok()?.value.judgement.health)
    }
}

/// What this process knows that the store does not yet. It only spares work: losing it changes no verdict.
#[derive(Default)]
pub struct Schedule {
    /// When each partition last had a round.
    rounds: Mutex<HashMap<String, Timestamp>>,
    /// By stamp, until when a round should leave a resource alone.
    taken: Mutex<HashMap<u64, Timestamp>>,
}

type Due = (Record, Option<Timestamp>);

impl Schedule {
    /// The jobs that `work` asks of this invocation. No round of this process takes them until they are released.
    pub async fn jobs(&self, invocation: &Invocation, work: Work) -> Result<Vec<Job>> {
        let context = &invocation.context;
        let mut jobs = Vec::new();
        match work {
            Work::Turn(mut ids) => {
                ids.retain(|id| Kind::HEALTH.contains(&id.kind));
                let items = context.store.get(&ids.iter().map(records::key).collect::<Vec<_>>()).await?;
                jobs = with_verdicts(context, with_beats(context, items.into_iter().flatten()).await?, None).await?;
            }
            Work::Round(partitions) => {
                self.taken.lock().retain(|_, until| *until > context.clock.now());
                let (mut onward, mut load) = (Vec::new(), 0);
                for (place, partition) in partitions.iter().enumerate() {
                    if load >= LOAD {
                        onward.extend(partitions[place..].chunks(place).map(|rest| Work::Round(rest.to_vec())));
                        break;
                    }
                    let here = self.round_of(context, partition, &mut onward).await?;
                    load += here.iter().map(|job| weight(&job.record)).sum::<usize>();
                    jobs.extend(here);
                }
                invocation.send(Lane::HealthCheck, onward.into_iter().map(|work| (work, Duration::ZERO))).await?;
            }
            Work::Scan(_) => {}
        }
        self.taken.lock().extend(jobs.iter().map(|job| (heartbeat::stamp(&job.record), invocation.deadline)));
        Ok(jobs)
    }

    /// Ends the hold on a job. If a check that `began` was stored, rounds leave it alone until its heartbeat can be.
    pub fn release(&self, record: &Record, began: Option<Timestamp>) {
        let until = began.map(|began| began + interval(&record.spec).min(ROUND_GAP) / 2);
        self.taken.lock().insert(heartbeat::stamp(record), until.unwrap_or_default());
    }

    /// The jobs of one partition. Those beyond one invocation's share are added to `onward`.
    async fn round_of(&self, context: &Context, partition: &str, onward: &mut Vec<Work>) -> Result<Vec<Job>> {
        let mut due = with_beats(context, context.store.list(partition, "").await?).await?;
        let (listed, now) = (due.len(), context.clock.now());
        let gap = self.rounds.lock().insert(partition.to_owned(), now).map_or(ROUND_GAP, |last| between(last, now));
        due.retain(|(record, beat)| {
            let is_free = || self.taken.lock().get(&heartbeat::stamp(record)).is_none_or(|until| *until <= now);
            beat.is_none_or(|beat| is_due(between(beat, now), interval(&record.spec), gap)) && is_free()
        });
        let share = due.first().map_or(1, |(record, _)| LOAD / weight(record));
        if due.len() > 2 * share {
            let rest = due.split_off(share);
            onward.extend(rest.chunks(share).map(|some| Work::Turn(some.iter().map(|due| due.0.id.clone()).collect())));
            self.taken.lock().extend(rest.iter().map(|(record, _)| (heartbeat::stamp(record), now + ROUND_GAP / 2)));
        }
        // An item that is fetched alone is billed as four kilobytes, which is about four listed verdicts.
        let whole = (due.len() * 4 > listed).then_some(partition);
        with_verdicts(context, due, whole).await
    }
}

/// Whether this round is nearer to the end of the interval than the next will be, going by the `gap` since the last.
fn is_due(elapsed: Duration, interval: Duration, gap: Duration) -> bool {
    elapsed + gap.min(ROUND_GAP).min(interval) / 2 >= interval
}

fn weight(record: &Record) -> usize {
    if record.id.kind == Kind::ClusterHealth { 1 } else { WEIGHT_OF_MANY }
}

async fn with_beats(context: &Context, items: impl IntoIterator<Item = Versioned<Item>>) -> Result<Vec<Due>> {
    let read =
        |item: Versioned<Item>| item.value.decode().inspect_err(|error| tracing::warn!(%error, "not checked")).ok();
    let records: Vec<Record> = items.into_iter().filter_map(read).collect();
    let beats = heartbeat::last(context, &records.iter().collect::<Vec<_>>()).await?;
    Ok(records.into_iter().zip(beats).collect())
}

/// Adds the stored verdicts, by listing them if the records are most of the partition `whole`.
async fn with_verdicts(context: &Context, due: Vec<Due>, whole: Option<&str>) -> Result<Vec<Job>> {
    let keys: Vec<_> = due.iter().map(|(record, _)| stored::key(&record.id)).collect();
    let items = match whole {
        Some(partition) => context.store.list(&stored::verdicts_of(partition), "").await?,
        None if keys.is_empty() => Vec::new(),
        None => context.store.get(&keys).await?.into_iter().flatten().collect(),
    };
    let items: HashMap<_, _> = items.iter().map(|item| (&item.value.key, item)).collect();
    let job = |((record, beat), key)| Job { record, beat, earlier: items.get(key).map(|item| item.decode()) };
    Ok(due.into_iter().zip(&keys).map(job).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_that_comes_a_little_early_counts_unless_another_follows_soon() {
        for (elapsed, interval, gap, expected) in [
            (22, 30, 22, true),
            (5, 30, 5, false),
            (0, 30, 0, false),
            (22, 30, 1, false),
            (30, 30, 1, true),
            (270, 300, 30, false),
            (290, 300, 3600, true),
            (0, 1, 30, false),
        ] {
            let [elapsed, interval, gap] = [elapsed, interval, gap].map(Duration::from_secs);
            assert_eq!(is_due(elapsed, interval, gap), expected, "{elapsed:?} of {interval:?}, after {gap:?}");
        }
    }
}
