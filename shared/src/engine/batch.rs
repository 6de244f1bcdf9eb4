//! From a batch of messages to turns: each resource is claimed once, and each scope is worked on side by side.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures::future::join_all;

use super::turn::Claim;
use super::{Depth, Turn};
use crate::function::{Invocation, WakeUp};
use crate::model::{ResourceId, Scope};
use crate::queue::{Lane, Work};
use crate::{Error, Result, records};

/// What a function does with the resources that it has claimed.
#[async_trait]
pub trait Worker: Sync {
    /// The function's lane.
    fn lane(&self) -> Lane;

    /// Works on resources of one scope, and ends each turn with [`Turn::release`].
    async fn work<'a>(&self, turns: Vec<Turn<'a>>) -> Vec<Result<Option<WakeUp>>>;
}

/// Handles a batch of work for `worker`, with one result for each piece.
pub async fn take_turns(worker: &dyn Worker, invocation: &Invocation, work: Vec<Work>) -> Vec<Result<()>> {
    let named = work.iter().flat_map(|work| if let Work::Turn(ids) = work { &ids[..] } else { &[] });
    let ids: Vec<_> = named.cloned().collect::<BTreeSet<_>>().into_iter().collect();
    let scans = work.iter().map(|work| async move {
        match work {
            Work::Turn(_) => Ok(()),
            Work::Scan(scope) => Box::pin(super::scan(invocation, scope, Depth::Routine)).await.map(drop),
            Work::Round(_) => Err(Error::Refused(format!("the {} function makes no health rounds", worker.lane()))),
        }
    });
    let (failures, scans) = futures::join!(give_turns(worker, invocation, &ids), join_all(scans.collect::<Vec<_>>()));
    let result = |(work, scan): (&Work, Result<()>)| match (work, &failures) {
        (Work::Turn(_), Err(error)) => Err(error.clone()),
        (Work::Turn(ids), Ok(failures)) => ids.iter().find_map(|id| failures.get(id).cloned()).map_or(Ok(()), Err),
        _ => scan,
    };
    work.iter().zip(scans).map(result).collect()
}

/// Claims what is due among `ids`, works on each scope side by side, and returns the failures.
async fn give_turns(
    worker: &dyn Worker,
    invocation: &Invocation,
    ids: &[ResourceId],
) -> Result<BTreeMap<ResourceId, Error>> {
    let stored = records::get_each(&invocation.context, ids).await?;
    let claims = stored.into_iter().map(|stored| async move { Turn::claim(invocation, worker.lane(), stored?).await });
    let (mut failures, mut passed_on) = (BTreeMap::new(), Vec::new());
    let mut scopes = BTreeMap::<Option<Scope>, Vec<Turn>>::new();
    for (id, claim) in ids.iter().zip(join_all(claims.collect::<Vec<_>>()).await) {
        match claim {
            Ok(Claim::Taken(turn)) => {
                scopes.entry(turn.record.spec.address().map(|address| address.scope)).or_default().push(*turn)
            }
            Ok(Claim::Left(wake_up)) => passed_on.extend(wake_up),
            Err(error) => drop(failures.insert(id.clone(), error)),
        }
    }
    let work = scopes.into_values().map(|turns| async move {
        let ids: Vec<_> = turns.iter().map(|turn| turn.record.id.clone()).collect();
        let ends = worker.work(turns).await;
        let woken = invocation.wake(ends.iter().flatten().flatten().cloned().collect::<Vec<_>>()).await;
        let failure = |(id, end): (_, Result<_>)| Some((id, end.err().or(woken.clone().err())?));
        ids.into_iter().zip(ends).filter_map(failure).collect::<Vec<_>>()
    });
    let (passed_on, failed) = futures::join!(invocation.wake(passed_on), join_all(work.collect::<Vec<_>>()));
    failures.extend(failed.into_iter().flatten());
    passed_on.map(|()| failures)
}
