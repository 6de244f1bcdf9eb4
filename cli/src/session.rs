//! The course of a command that changes something: start the workers, ask, wait, stop, and sum up.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fleetward_shared::model::{Interval, Kind, Phase, ResourceId};
use fleetward_shared::{Context, Error, records};
use futures::{StreamExt, stream};
use jiff::Timestamp;

use crate::exit::Exit;
use crate::follow::{Follower, Goal, Patience};
use crate::signals::Signals;
use crate::state::State;
use crate::workers::{Duty, Workers};
use crate::{output, view};

const REQUESTS_AT_ONCE: usize = 64;

/// How long a command waits for what it asked for.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Waiting")]
pub struct Waiting {
    /// Also sit through long soaks and closed maintenance windows
    #[arg(long)]
    wait: bool,

    /// Store the request and return at once
    #[arg(long, conflicts_with_all = ["wait", "timeout"])]
    no_wait: bool,

    /// Stop waiting after this long, such as 20m; the request stays stored
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Interval>,
}

impl Waiting {
    /// Whether the command returns as soon as its request is stored.
    pub fn is_skipped(self) -> bool {
        self.no_wait
    }
}

/// What a command has asked for.
pub struct Asked {
    /// The resources to wait for.
    pub ids: Vec<ResourceId>,
    /// Those that are expected to change. The others are mentioned only if they turn out to be unsettled.
    pub changing: Vec<ResourceId>,
    /// What counts as done.
    pub goal: Goal,
    /// Whether a part of the request has failed already, and been reported.
    pub failed: bool,
}

impl Asked {
    /// That each of `ids` changes, and settles.
    pub fn settling(ids: Vec<ResourceId>) -> Self {
        Self { changing: ids.clone(), ids, goal: Goal::Settled, failed: false }
    }

    /// Makes `request` of each of `ids`. A refusal is reported and stops no other, unless all are refused.
    pub async fn of_each(
        ids: Vec<ResourceId>,
        request: impl AsyncFn(&ResourceId) -> fleetward_shared::Result<()>,
    ) -> Result<Self> {
        let (mut taken, mut refusals) = (Vec::new(), Vec::new());
        // Kind by kind, so that a cluster is asked before whatever it refers to.
        let mut ids = ids;
        ids.sort();
        for kind in ids.chunk_by(|a, b| a.kind == b.kind) {
            let results: Vec<_> = stream::iter(kind).map(|id| request(id)).buffered(REQUESTS_AT_ONCE).collect().await;
            for (id, result) in kind.iter().zip(results) {
                match result {
                    Ok(()) => taken.push(id.clone()),
                    Err(refusal @ (Error::Refused(_) | Error::NotFound(_))) => {
                        refusals.push(anyhow::Error::from(refusal))
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        let last = taken.is_empty().then(|| refusals.pop()).flatten();
        refusals.iter().for_each(|refusal| _ = Exit::report(refusal));
        last.map_or(Ok(Self { failed: !refusals.is_empty(), ..Self::settling(taken) }), Err)
    }

    /// Also waits for the rest of any rollout that these resources are, or take part in.
    pub async fn with_rollouts(mut self, context: &Context) -> Result<Self> {
        let stored = records::list(context, &[Kind::OceanCluster]).await?;
        let members = stored.iter().filter_map(|stored| Some((&stored.value.id, stored.value.rollout.clone()?)));
        let members: Vec<_> =
            members.map(|(id, name)| (id.clone(), ResourceId { kind: Kind::RolloutPolicy, name })).collect();
        let mut ids: BTreeSet<_> = self.ids.into_iter().collect();
        let is_touched = |(cluster, policy): &&(_, _)| ids.contains(cluster) || ids.contains(policy);
        let policies: BTreeSet<_> = members.iter().filter(is_touched).map(|(_, policy)| policy.clone()).collect();
        ids.extend(members.into_iter().filter(|(_, policy)| policies.contains(policy)).map(|(cluster, _)| cluster));
        self.ids = ids.into_iter().chain(policies).collect::<BTreeSet<_>>().into_iter().collect();
        Ok(self)
    }
}

/// Runs `ask`, which only a second signal cuts short, and then waits for what it asked for.
pub async fn run(
    state: &State,
    context: &Arc<Context>,
    waiting: Waiting,
    ask: impl Future<Output = Result<Asked>>,
) -> Result<Exit> {
    let (mut signals, began) = (Signals::listen()?, context.clock.now());
    let workers = (state.is_local() && !waiting.no_wait).then(|| Workers::start(context.clone(), Duty::Command));
    let outcome = async {
        let mut ask = std::pin::pin!(ask);
        let Asked { ids, changing, goal, failed } = tokio::select! {
            asked = &mut ask => asked?,
            () = signals.next() => {
                output::note("Interrupted: storing the whole request first. Interrupt again to stop now.");
                tokio::select! {
                    asked = ask => asked.map(|_| output::note(format_args!("Stored; nothing is lost. {}", who_carries_on(state))))?,
                    () = signals.next() => output::note("Only a part was stored; run the same command again."),
                }
                return Ok(Exit::Interrupted);
            }
        };
        let exit = if waiting.no_wait {
            output::note(format_args!("Stored. {}", who_carries_on(state)));
            Exit::Success
        } else {
            let clusters: Vec<_> = ids.iter().filter(|id| id.kind == Kind::OceanCluster).cloned().collect();
            let mut follower = Follower::new(context, workers.as_ref(), goal, ids, changing);
            let cut_short = wait(&mut follower, waiting, &mut signals).await?;
            report_rolls(context, &clusters, began, goal).await?;
            conclude(state, follower, cut_short)
        };
        Ok(if failed && exit != Exit::Interrupted { Exit::Failure } else { exit })
    };
    let outcome = outcome.await;
    if let Some(workers) = workers {
        tokio::select! {
            () = workers.stop() => warn_of_undelivered(context).await,
            () = signals.next() => {}
        }
    }
    outcome
}

/// Nobody can be notified that a notifier fails, and between commands nothing tries it again.
async fn warn_of_undelivered(context: &Context) {
    let notifiers = view::load(context, &[Kind::Notifier]).await.unwrap_or_default();
    for failing in notifiers.iter().filter(|notifier| notifier.phase == Phase::Blocked) {
        output::warn(format_args!("{} keeps messages that it could not send: {}", failing.record.id, failing.message));
    }
}

/// Why a wait ended early, and the exit code for that.
type CutShort = Option<(&'static str, Exit)>;

async fn wait(follower: &mut Follower<'_>, waiting: Waiting, signals: &mut Signals) -> Result<CutShort> {
    let patience = if waiting.wait { Patience::Endless } else { Patience::Short };
    let limit = waiting.timeout.map_or(Duration::MAX, Duration::from);
    tokio::select! {
        ended = tokio::time::timeout(limit, follower.follow(patience)) => match ended {
            Ok(ended) => ended.map(|()| None),
            Err(_) => Ok(Some(("The timeout has passed", Exit::Later))),
        },
        () = signals.next() => Ok(Some(("Interrupted", Exit::Interrupted))),
    }
}

/// Prints how each roll that has ended since `began` went, which names any nodes that it left.
async fn report_rolls(context: &Context, clusters: &[ResourceId], began: Timestamp, goal: Goal) -> Result<()> {
    let stored = records::get_each(context, clusters).await?;
    let ended = stored.iter().flatten().flatten().filter_map(|stored| {
        let last = stored.value.status.roll.last.as_ref().filter(|last| last.at >= began)?;
        // One that went wrong is in the summary, unless stopping it was the aim.
        let shown = last.result.is_success() || goal == Goal::Still;
        shown.then(|| format!("{}: {}\n", stored.value.id, output::harmless(&last.message)))
    });
    output::BARS.suspend(|| output::print(ended.collect::<String>()))
}

fn conclude(state: &State, follower: Follower<'_>, cut_short: CutShort) -> Exit {
    let unfinished = follower.is_unfinished();
    let exit = follower.sum_up();
    if let Some((why, code)) = cut_short {
        output::note(format_args!("{why}; nothing is lost. {}", who_carries_on(state)));
        return if (exit, code) == (Exit::Failure, Exit::Later) { exit } else { code };
    }
    if unfinished {
        output::note(format_args!("{} To stay until then, pass --wait.", who_carries_on(state)));
    }
    exit
}

fn who_carries_on(state: &State) -> &'static str {
    match state {
        State::File(_) => "The work goes on only while `fleetward serve`, `apply` or `sweep` runs on this state.",
        State::Aws(_) => "The deployment carries on by itself; `fleetward get --watch` shows how far it is.",
    }
}
