//! What a queue function is, and how one batch of messages reaches it, on Lambda and in the CLI alike.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tracing::Instrument;

use crate::model::{Record, ResourceId};
use crate::queue::{Lane, Message, Outgoing, Work};
use crate::records::Identity;
use crate::{Context, Error, Result};

/// A chain of messages ends here, at half of Lambda's limit, and the sweep starts the next.
const MAX_HOPS: u32 = 8;

/// Longer waits are left to the sweep, which comes by at least this often.
const MAX_MESSAGE_WAIT: Duration = Duration::from_secs(60);

/// How many resources one message names.
const RESOURCES_PER_MESSAGE: usize = 50;

/// The end of an invocation that is kept for saving results.
const RESERVED_FOR_SAVING: Duration = Duration::from_secs(5);

/// A handler of queue messages.
#[async_trait]
pub trait Function: Send + Sync {
    /// Does a batch of work, and returns one result for each piece, in order. A piece that failed is delivered again.
    async fn handle(&self, invocation: &Invocation, work: Vec<Work>) -> Vec<Result<()>>;
}

/// One run of a function, or of a CLI command.
#[derive(Clone)]
pub struct Invocation {
    /// The world.
    pub context: Arc<Context>,
    /// When the run is cut off.
    pub deadline: Timestamp,
    /// This run's place in its chain of messages; 0 if no message caused it.
    pub hop: u32,
}

impl Invocation {
    /// A run that starts now and begins a chain.
    pub fn begin(context: Arc<Context>) -> Self {
        Self { deadline: context.clock.now() + context.settings.timeout, context, hop: 0 }
    }

    /// When calls to clouds and clusters must have ended, for their results to be saved.
    pub fn call_deadline(&self) -> Timestamp {
        self.deadline - RESERVED_FOR_SAVING
    }

    /// Sends each piece of work after its delay, as the next hop of this chain. At the end of a chain it sends
    /// nothing: whatever is due is in the store.
    pub async fn send(&self, lane: Lane, work: impl IntoIterator<Item = (Work, Duration)>) -> Result<()> {
        let encode = |(work, delay)| Outgoing { body: Message::encode(self.hop + 1, work), delay };
        let messages: Vec<_> = work.into_iter().map(encode).collect();
        if self.hop < MAX_HOPS && !messages.is_empty() {
            self.context.queue.send(lane, messages).await?;
        }
        Ok(())
    }

    /// Sends wake-ups for what is due soon.
    pub async fn wake(&self, wake_ups: impl IntoIterator<Item = WakeUp>) -> Result<()> {
        let mut groups = BTreeMap::<Lane, BTreeMap<Duration, Vec<WakeUp>>>::new();
        for wake_up in wake_ups {
            let wait = self.context.clock.until(wake_up.due);
            if wait <= MAX_MESSAGE_WAIT {
                // Rounding up lets resources that are due at about the same time share a message.
                let step = if wait < Duration::from_secs(1) { 100 } else { 1000 };
                let delay = Duration::from_millis((wait.as_millis() as u64).next_multiple_of(step));
                groups.entry(wake_up.lane).or_default().entry(delay).or_default().push(wake_up);
            }
        }
        for (lane, by_delay) in groups {
            let mut work = Vec::new();
            for (delay, mut group) in by_delay {
                // Resources of one scope travel together, so that one list serves them all.
                group.sort_by(|a, b| (&a.scope, &a.id).cmp(&(&b.scope, &b.id)));
                let ids = |chunk: &[WakeUp]| chunk.iter().map(|wake_up| wake_up.id.clone()).collect();
                work.extend(group.chunks(RESOURCES_PER_MESSAGE).map(|chunk| (Work::Turn(ids(chunk)), delay)));
            }
            self.send(lane, work).await?;
        }
        Ok(())
    }
}

/// Which function must look at a resource next, and when.
#[derive(Clone, Debug)]
pub struct WakeUp {
    id: ResourceId,
    scope: Option<crate::model::Scope>,
    lane: Lane,
    due: Timestamp,
}

impl WakeUp {
    /// The wake-up that `record` needs, if any.
    pub fn of(record: &Record) -> Option<Self> {
        let (due, lane) = record.next_turn()?;
        Some(Self { id: record.id.clone(), scope: record.spec.address().map(|address| address.scope), lane, due })
    }
}

/// Hands a batch of message bodies to `function`, and says for each whether it is done with.
pub async fn deliver(
    function: &dyn Function,
    mut invocation: Invocation,
    request_id: &str,
    bodies: &[&str],
) -> Vec<bool> {
    let batch = async move {
        let mut done = vec![false; bodies.len()];
        let (mut places, mut work) = (Vec::new(), Vec::new());
        for (place, body) in bodies.iter().enumerate() {
            match Message::decode(body) {
                Ok(message) => {
                    invocation.hop = invocation.hop.max(message.hop);
                    places.push(place);
                    work.push(message.work);
                }
                Err(error) => tracing::error!(%error, "message left for the dead-letter queue"),
            }
        }
        let results = match Identity::of_active_store(&invocation.context).await {
            Ok(_) => function.handle(&invocation, work).await,
            // The fleet lives elsewhere now, and so does its work.
            Err(Error::Inactive(_)) => vec![Ok(()); work.len()],
            Err(error) => vec![Err(error); work.len()],
        };
        for (place, result) in places.into_iter().zip(results) {
            done[place] =
                result.inspect_err(|error| tracing::error!(%error, "message will be delivered again")).is_ok();
        }
        done
    };
    batch.instrument(tracing::info_span!("invocation", request_id)).await
}
