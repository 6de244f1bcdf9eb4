//! Waits for resources to settle, and says how they ended.

mod display;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use fleetward_shared::model::{Kind, Phase, ResourceId};
use fleetward_shared::progress::{Outlook, Standing, standings};
use fleetward_shared::{Context, health, records};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::exit::Exit;
use crate::output::{self, BAD, GOOD, WARN, counted, harmless, paint, roughly};
use crate::workers::Workers;
use display::Display;

/// How soon work done by another process on the same state file is noticed.
const LOCAL_POLL: Duration = Duration::from_millis(20);

/// The shortest and the longest pause between polls of a deployment, where each read is paid for.
const REMOTE_POLL: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(3));

/// How many lines a list of the summary has, and how many resources one of them names.
const MAX_LINES: usize = 50;
const MAX_SHARING: usize = 10;

/// What counts as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The resource is as declared, or as near as its lifecycle asks.
    Settled,
    /// As `Settled`, and a health resource has been checked since this moment.
    CheckedSince(Timestamp),
    /// The resource is gone.
    Deleted,
    /// The same, and its cloud object stays.
    Forgotten,
    /// Nothing is under way, however it ended.
    Still,
}

impl Goal {
    /// What a resource that has reached it is.
    fn word(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Forgotten => "forgotten",
            Self::Settled | Self::CheckedSince(_) | Self::Still => "settled",
        }
    }
}

/// Whether to sit through soaks and closed windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Only short ones.
    Short,
    /// All.
    Endless,
}

/// Polls resources until none is busy.
pub struct Follower<'a> {
    context: &'a Context,
    workers: Option<&'a Workers>,
    goal: Goal,
    began: Instant,
    /// What is still polled. One that needs a person stays, since the cause may pass while others are busy.
    open: Vec<ResourceId>,
    /// How each of those last stood.
    latest: HashMap<ResourceId, Standing>,
    changing: HashSet<ResourceId>,
    settled: usize,
    display: Display,
}

impl<'a> Follower<'a> {
    /// A follower of `ids`, of which `changing` are reported even if they have settled by the first look.
    pub fn new(
        context: &'a Context,
        workers: Option<&'a Workers>,
        goal: Goal,
        ids: Vec<ResourceId>,
        changing: Vec<ResourceId>,
    ) -> Self {
        let (display, changing) = (Display::new(ids.len(), goal), changing.into_iter().collect());
        let (began, latest) = (Instant::now(), HashMap::new());
        Self { context, workers, goal, began, open: ids, latest, changing, settled: 0, display }
    }

    /// Returns once all that is left needs a person, or more patience. Fails if the state does.
    pub async fn follow(&mut self, patience: Patience) -> Result<()> {
        loop {
            let polled = Instant::now();
            self.poll().await?;
            let keeps_us = |standing: &Standing| match standing.outlook {
                Outlook::Busy => true,
                Outlook::Later(_) => patience == Patience::Endless,
                Outlook::Settled | Outlook::NeedsPerson => false,
            };
            if !self.latest.values().any(keeps_us) {
                return Ok(());
            }
            self.pause(polled.elapsed()).await?;
        }
    }

    async fn poll(&mut self) -> Result<()> {
        // Read first, so that a standing is never older than the check which vouches for it.
        let unchecked = self.unchecked().await?;
        let found = standings(self.context, &self.open).await?;
        self.open.clear();
        for mut standing in found {
            standing.outlook = outlook(self.goal, &mut standing);
            if unchecked.contains(&standing.id) {
                (standing.phase, standing.message, standing.outlook) =
                    (Some(Phase::Pending), String::new(), Outlook::Busy);
            }
            let earlier = self.latest.remove(&standing.id);
            let is_news = match &earlier {
                Some(earlier) => (earlier.phase, &earlier.message) != (standing.phase, &standing.message),
                // What was stuck before may be about to be retried; if not, the summary names it.
                None if standing.outlook == Outlook::NeedsPerson => false,
                None => self.changing.contains(&standing.id) || !is_quiet(&standing),
            };
            if is_news {
                self.display.tell(&standing);
            }
            if matches!(standing.outlook, Outlook::Settled) {
                self.settled += 1;
            } else {
                self.open.push(standing.id.clone());
                self.latest.insert(standing.id.clone(), standing);
            }
        }
        self.display.show(self.settled, self.open.iter().map(|id| &self.latest[id]));
        Ok(())
    }

    /// The health resources whose verdict is older than the goal allows.
    async fn unchecked(&self) -> Result<HashSet<ResourceId>> {
        let Goal::CheckedSince(since) = self.goal else { return Ok(HashSet::new()) };
        let ids: Vec<_> = self.open.iter().filter(|id| Kind::HEALTH.contains(&id.kind)).cloned().collect();
        let stored = records::get_each(self.context, &ids).await?;
        let judged: Vec<_> = stored.iter().flatten().flatten().map(|stored| &stored.value).collect();
        let verdicts = judged.iter().zip(health::verdicts(self.context, &judged).await?);
        Ok(verdicts.filter(|(_, verdict)| verdict.checked < Some(since)).map(|(record, _)| record.id.clone()).collect())
    }

    /// Polls take at most a quarter of the time, however large the fleet.
    async fn pause(&self, last_poll: Duration) -> Result<()> {
        let Some(workers) = self.workers else {
            sleep((self.began.elapsed() / 10).clamp(REMOTE_POLL.0, REMOTE_POLL.1).max(last_poll * 3)).await;
            return Ok(());
        };
        let rested = async {
            sleep(last_poll * 3).await;
            let _ = tokio::time::timeout(
                LOCAL_POLL.max(self.began.elapsed() / 100).min(REMOTE_POLL.0),
                workers.progressed(),
            )
            .await;
        };
        tokio::select! {
            () = rested => Ok(()),
            error = workers.broken() => Err(error.into()),
        }
    }

    /// Whether anything is still under way or to come.
    pub fn is_unfinished(&self) -> bool {
        self.open.len() > self.stuck().count()
    }

    fn left(&self) -> impl Iterator<Item = &Standing> {
        self.open.iter().filter_map(|id| self.latest.get(id))
    }

    fn stuck(&self) -> impl Iterator<Item = &Standing> {
        self.left().filter(|standing| matches!(standing.outlook, Outlook::NeedsPerson))
    }

    /// Says on standard error what is stuck and why, what happens when, and how it went in all.
    pub fn sum_up(self) -> Exit {
        self.display.clear();
        let later = |Standing { id, outlook, message, .. }: &'_ Standing| {
            let Outlook::Later(at) = *outlook else { return None };
            let wait = roughly(self.context.clock.until(at));
            Some((id.clone(), format!("for another {wait}: {}", harmless(message))))
        };
        let stuck: Vec<_> = self.stuck().map(|it| (it.id.clone(), self.display.state(it.phase, &it.message))).collect();
        list(paint(BAD, "Needs a person:"), &stuck);
        list(paint(WARN, "Waiting:"), &self.left().filter_map(later).collect::<Vec<_>>());

        let (word, waiting) = (self.goal.word(), self.open.len() - stuck.len());
        let took = self.began.elapsed();
        let took = if took.as_secs() < 60 { format!("{:.1}s", took.as_secs_f32()) } else { roughly(took) };
        let total = counted(self.settled + self.open.len(), "resource");
        let (exit, style, text) = match (stuck.len(), waiting) {
            (0, 0) => (Exit::Success, GOOD, format!("{total} {word} in {took}.")),
            (0, _) => (Exit::Later, WARN, format!("{} of {total} {word} in {took}.", self.settled)),
            _ => (
                Exit::Failure,
                BAD,
                format!("{} of {total} {word} in {took}; `fleetward describe KIND/NAME` tells more.", self.settled),
            ),
        };
        output::note(paint(style, text));
        exit
    }
}

/// What `standing` means for someone who is waiting for `goal`.
fn outlook(goal: Goal, standing: &mut Standing) -> Outlook {
    match (goal, standing.phase, standing.outlook) {
        (Goal::Deleted | Goal::Forgotten, None, _) => Outlook::Settled,
        (Goal::Deleted | Goal::Forgotten, Some(Phase::Deleting), outlook) => outlook,
        (Goal::Deleted | Goal::Forgotten, Some(_), _) => {
            let cause = standing.refusal.as_ref().unwrap_or(&standing.message);
            standing.message = format!("not {}: {cause}", goal.word());
            Outlook::NeedsPerson
        }
        (Goal::Still, _, Outlook::NeedsPerson) => Outlook::Settled,
        (.., outlook) => outlook,
    }
}

fn is_quiet(standing: &Standing) -> bool {
    standing.phase == Some(Phase::Ready) && matches!(standing.outlook, Outlook::Settled)
}

/// Says each thing once, after the resources of which it is true.
fn list(heading: String, entries: &[(ResourceId, String)]) {
    let mut groups = BTreeMap::<&str, Vec<&ResourceId>>::new();
    entries.iter().for_each(|(id, text)| groups.entry(text).or_default().push(id));
    let mut groups = Vec::from_iter(groups);
    // A cause is usually alone, and its consequences many.
    groups.sort_by_key(|(_, ids)| ids.len());
    let line = |(text, ids): &(&str, Vec<_>)| format!("{} {text}", output::some_of(ids, MAX_SHARING, ", "));
    if !groups.is_empty() {
        let lines: Vec<_> = groups.iter().map(line).collect();
        output::note(format_args!("{heading}\n  {}", output::some_of(&lines, MAX_LINES, "\n  ")));
    }
}
