//! The `health-check` function: judges clusters, seeds and gardens, and stores what changed.
//!
//! It takes no lease and never writes a resource's record. Every write is conditional, so rounds may overlap.

mod cluster;
mod garden;
mod kubernetes;
mod ledger;
mod schedule;
mod seed;
mod summary;

use std::collections::BTreeMap;

use async_trait::async_trait;
use fleetward_shared::function::{Function, Invocation};
use fleetward_shared::health::stored::{self, Stored};
use fleetward_shared::health::{forget, heartbeat};
use fleetward_shared::model::{Health, Record, ResourceId, Spec};
use fleetward_shared::queue::Work;
use fleetward_shared::store::StoreError;
use fleetward_shared::{Error, Result, records};
use futures::future::join_all;

use kubernetes::{Clients, Route};
use ledger::Ledger;
use schedule::{Job, Schedule};

/// How often a check is made again when another round stored its verdict first.
const MAX_RETRIES: usize = 3;

/// The handler. Keep one for the life of the process: it holds the clients, and knows what is in flight.
#[derive(Default)]
pub struct HealthCheck {
    clients: Clients,
    schedule: Schedule,
}

#[async_trait]
impl Function for HealthCheck {
    async fn handle(&self, invocation: &Invocation, work: Vec<Work>) -> Vec<Result<()>> {
        let (context, began) = (&invocation.context, invocation.context.clock.now());
        self.clients.drop_idle(began);
        let mut jobs = BTreeMap::new();
        let mut pieces = Vec::new();
        for piece in work {
            pieces.push(self.schedule.jobs(invocation, piece).await.map(|found| {
                let ids: Vec<_> = found.iter().map(|job| job.record.id.clone()).collect();
                jobs.extend(ids.iter().cloned().zip(found));
                ids
            }));
        }

        let mut jobs: Vec<_> = jobs.into_values().collect();
        // Clusters that were out of reach last time are likely to be slow, so they start last.
        jobs.sort_by_key(|job| job.last_word() == Some(Health::Unknown));
        let outcomes = join_all(jobs.iter().map(|job| self.see_through(invocation, job))).await;
        let checked: Vec<_> = outcomes.iter().flatten().flatten().collect();
        let beaten = heartbeat::beat(context, &checked, began).await;

        let mut failures = BTreeMap::<&ResourceId, &Error>::new();
        for (job, outcome) in jobs.iter().zip(&outcomes) {
            if let Some(error) = outcome.as_ref().err().or(beaten.as_ref().err()) {
                self.schedule.release(&job.record, None);
                failures.insert(&job.record.id, error);
            }
        }
        let first_failure = |ids: Vec<ResourceId>| ids.iter().find_map(|id| failures.get(id).copied().cloned());
        pieces.into_iter().map(|ids| first_failure(ids?).map_or(Ok(()), Err)).collect()
    }
}

impl HealthCheck {
    /// A handler whose calls to Kubernetes go through the context's transport, so that a simulation opens no socket.
    pub fn over_transport() -> Self {
        Self { clients: Clients::new(Route::Transport), schedule: Schedule::default() }
    }

    /// Checks one resource until its verdict is stored, and returns the record that the verdict is on, if there is one.
    async fn see_through(&self, invocation: &Invocation, job: &Job) -> Result<Option<Record>> {
        let (context, id, began) = (&invocation.context, &job.record.id, invocation.context.clock.now());
        let mut outcome = self.check(invocation, job).await;
        for _ in 0..MAX_RETRIES {
            if !matches!(outcome, Err(Error::Store(StoreError::Conflict))) {
                break;
            }
            let Some(record) = records::get(context, id).await? else {
                return forget(context, id).await.map(|()| None);
            };
            let earlier = context.store.read::<Stored>(stored::key(id)).await.transpose();
            outcome = self.check(invocation, &Job { record: record.value, earlier, beat: job.beat }).await;
        }
        self.schedule.release(&job.record, Some(began));
        match outcome {
            // Another delivery would fare no better, and would take the whole batch with it.
            Err(error @ (Error::Newer { .. } | Error::Unreadable { .. })) => {
                tracing::error!(resource = %id, %error, "not checked");
                Ok(None)
            }
            outcome => outcome,
        }
    }

    async fn check(&self, invocation: &Invocation, job: &Job) -> Result<Option<Record>> {
        let (record, earlier) = (&job.record, job.earlier.clone().transpose()?);
        let spec_of = |stored: &Stored| (stored.created, stored.generation);
        if earlier.as_ref().is_some_and(|earlier| spec_of(&earlier.value) > (record.created, record.generation)) {
            return Ok(None);
        }
        let ledger = Ledger::open(&invocation.context, record, earlier, job.beat);
        let judgement = match &record.spec {
            Spec::ClusterHealth(spec) => cluster::judge(&self.clients, invocation, spec, &ledger).await,
            Spec::GardenerSeed(spec) => seed::judge(&self.clients, invocation, spec, &ledger).await?,
            Spec::GardenerGarden(spec) => garden::judge(&self.clients, invocation, spec, &ledger).await?,
            _ => return Ok(None),
        };
        ledger.close(judgement).await?;
        Ok(Some(record.clone()))
    }
}
