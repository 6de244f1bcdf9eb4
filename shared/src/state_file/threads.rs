//! The two threads that talk to SQLite. One reads. The other commits all waiting changes together, so that they share
//! one flush to disk.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::{Fault, schema};

/// Bounds how long one transaction keeps other processes waiting.
const MAX_CHANGES_PER_COMMIT: usize = 2000;

const PURGE_INTERVAL: Duration = Duration::from_secs(3600);

/// A thread with a connection. Dropping it waits for the connection to close, which folds the log into the file.
struct Thread<Job>(Option<(Sender<Job>, JoinHandle<()>)>);

impl<Job: Send + 'static> Thread<Job> {
    fn start(name: &str, serve: impl FnOnce(Receiver<Job>) + Send + 'static) -> std::io::Result<Self> {
        let (jobs, inbox) = channel();
        Ok(Self(Some((jobs, std::thread::Builder::new().name(name.to_owned()).spawn(move || serve(inbox))?))))
    }

    /// If the thread has died the job is dropped, which its caller sees as a missing answer.
    fn submit(&self, job: Job) {
        if let Some((jobs, _)) = &self.0 {
            let _ = jobs.send(job);
        }
    }
}

impl<Job> Drop for Thread<Job> {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.0.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

fn no_answer(_: oneshot::error::RecvError) -> Fault {
    Fault::Other("the thread that serves it has stopped".to_owned())
}

type Query = Box<dyn FnOnce(&mut Connection) + Send>;

/// Runs queries, each on its own snapshot.
pub struct Reader(Thread<Query>);

impl Reader {
    /// Takes over `connection`.
    pub fn start(mut connection: Connection) -> Result<Self, Fault> {
        // Every write empties a reader's cache, so one of 256 KiB serves as well as the default of 2 MiB.
        connection.pragma_update(None, "cache_size", -256)?;
        let serve = move |inbox: Receiver<Query>| inbox.into_iter().for_each(|query| query(&mut connection));
        Ok(Self(Thread::start("state-reader", serve)?))
    }

    /// What `query` finds.
    pub async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let (answer, answered) = oneshot::channel();
        self.0.submit(Box::new(move |connection| {
            let _ = answer.send(connection.transaction().and_then(|snapshot| query(&snapshot)));
        }));
        Ok(answered.await.map_err(no_answer)??)
    }
}

type Change = Box<dyn FnOnce(&Connection) -> rusqlite::Result<()> + Send>;
type Committed = oneshot::Sender<Result<(), Fault>>;

/// Makes changes durable.
pub struct Writer(Thread<(Change, Committed)>);

impl Writer {
    /// Takes over `connection`.
    pub fn start(mut connection: Connection) -> std::io::Result<Self> {
        let serve = move |inbox: Receiver<(Change, Committed)>| {
            let mut next_purge = Instant::now();
            while let Ok(first) = inbox.recv() {
                let waiting = std::iter::once(first).chain(inbox.try_iter()).take(MAX_CHANGES_PER_COMMIT);
                let (mut changes, callers): (Vec<_>, Vec<_>) = waiting.unzip();
                if Instant::now() >= next_purge {
                    changes.insert(0, Box::new(schema::purge));
                    next_purge = Instant::now() + PURGE_INTERVAL;
                }
                let outcome = commit(&mut connection, changes).map_err(Fault::from);
                for caller in callers {
                    let _ = caller.send(outcome.clone());
                }
            }
        };
        Thread::start("state-writer", serve).map(Self)
    }

    /// What `change` returned, once it is on disk.
    pub async fn run<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let (answer, answered) = oneshot::channel();
        let (committed, outcome) = oneshot::channel();
        self.0
            .submit((Box::new(move |connection| change(connection).map(|value| drop(answer.send(value)))), committed));
        outcome.await.map_err(no_answer)??;
        answered.await.map_err(no_answer)
    }
}

fn commit(connection: &mut Connection, changes: Vec<Change>) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    changes.into_iter().try_for_each(|change| change(&transaction))?;
    transaction.commit()
}
