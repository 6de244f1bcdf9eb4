//! The queue on SQS: for each lane, `NAME-LANE` and its dead-letter queue `NAME-LANE-dlq`.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::MessageSystemAttributeName::ApproximateReceiveCount;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry, Message,
    SendMessageBatchRequestEntry,
};
use futures::{StreamExt, stream};
use tokio::sync::OnceCell;

use super::{Delivery, Lane, MAX_BATCH, MAX_SEND_BYTES, Outgoing, Queue, QueueError, check_limits};
use crate::aws_call::{ATTEMPTS, FIRST_PAUSE, explain, pause_before};

const MAX_CALLS_IN_FLIGHT: usize = 16;

/// The longest that SQS holds a receive open.
const MAX_WAIT: Duration = Duration::from_secs(20);

/// Any wait makes SQS ask all its servers, so that an empty answer means an empty queue.
const DEAD_LETTER_WAIT: Duration = Duration::from_secs(1);

/// How long dead letters stay hidden if the command that reads them dies.
const DEAD_LETTER_VISIBILITY: Duration = Duration::from_secs(120);

const COMPLETE: &str = "every required field is set";

/// The queues of a deployment. Making one calls nothing.
pub struct SqsQueue {
    deployment: String,
    client: OnceCell<Client>,
    /// The URL of any of the queues, up to its name.
    base_url: OnceCell<String>,
}

impl SqsQueue {
    /// The queues of the deployment `name`, reached as the environment says. Without `base_url`, which is a queue's URL
    /// up to its name, SQS is asked for it at first use.
    pub fn new(name: &str, base_url: Option<String>) -> Self {
        Self { deployment: name.to_owned(), client: OnceCell::new(), base_url: OnceCell::new_with(base_url) }
    }

    /// The same, reached as `config` says.
    pub fn with_config(name: &str, config: &SdkConfig) -> Self {
        Self { client: client(config).into(), ..Self::new(name, None) }
    }

    async fn at(&self, lane: Lane, suffix: &str) -> Result<OneQueue<'_>, QueueError> {
        let name = format!("{}-{lane}{suffix}", self.deployment);
        let build = async || crate::aws_config::load().await.map(client);
        let client = self.client.get_or_try_init(build).await.map_err(|error| QueueError(error.to_string()))?;
        let look_up = async || {
            let reply = client.get_queue_url().queue_name(&name).send().await.map_err(|error| failed(&name, &error))?;
            Ok::<_, QueueError>(reply.queue_url().unwrap_or_default().trim_end_matches(&name).to_owned())
        };
        let url = format!("{}{name}", self.base_url.get_or_try_init(|| Box::pin(look_up())).await?);
        Ok(OneQueue { client, name, url })
    }
}

fn client(config: &SdkConfig) -> Client {
    let retries = aws_config::retry::RetryConfig::standard().with_initial_backoff(FIRST_PAUSE).with_max_attempts(5);
    Client::from_conf(aws_sdk_sqs::config::Builder::from(config).retry_config(retries).build())
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, lane: Lane, messages: Vec<Outgoing>) -> Result<(), QueueError> {
        check_limits(&messages)?;
        self.at(lane, "").await?.send(&messages).await
    }

    async fn receive(&self, lane: Lane, wait: Duration, visibility: Duration) -> Result<Vec<Delivery>, QueueError> {
        let delivery = |message: Message| Delivery {
            receives: message.attributes().and_then(|all| all.get(&ApproximateReceiveCount)?.parse().ok()).unwrap_or(1),
            body: message.body.unwrap_or_default(),
            receipt: message.receipt_handle.unwrap_or_default(),
        };
        Ok(self.at(lane, "").await?.receive(wait, visibility).await?.into_iter().map(delivery).collect())
    }

    async fn acknowledge(&self, lane: Lane, receipts: Vec<String>) -> Result<(), QueueError> {
        self.at(lane, "").await?.delete(&receipts).await
    }

    /// SQS cannot show a message without hiding it, so this takes them all and then gives them back.
    async fn dead_letters(&self, lane: Lane) -> Result<Vec<String>, QueueError> {
        let dead = self.at(lane, "-dlq").await?;
        let mut letters = HashMap::new();
        loop {
            let known = letters.len();
            let batch = dead.receive(DEAD_LETTER_WAIT, DEAD_LETTER_VISIBILITY).await?;
            letters.extend(batch.into_iter().map(|letter| (letter.message_id.clone(), letter)));
            if letters.len() == known {
                break;
            }
        }
        let (mut bodies, receipts) = bodies_and_receipts(letters.into_values());
        dead.reveal(&receipts).await?;
        bodies.sort_unstable();
        Ok(bodies)
    }

    async fn redrive(&self, lane: Lane) -> Result<usize, QueueError> {
        let (live, dead) = (self.at(lane, "").await?, self.at(lane, "-dlq").await?);
        let mut moved = 0;
        loop {
            let (bodies, receipts) = bodies_and_receipts(dead.receive(DEAD_LETTER_WAIT, DEAD_LETTER_VISIBILITY).await?);
            if bodies.is_empty() {
                return Ok(moved);
            }
            // Sent before they are deleted: a crash between the two doubles a wake-up, and loses none.
            live.send(&Vec::from_iter(bodies.into_iter().map(|body| Outgoing { body, delay: Duration::ZERO }))).await?;
            dead.delete(&receipts).await?;
            moved += receipts.len();
        }
    }
}

fn bodies_and_receipts(messages: impl IntoIterator<Item = Message>) -> (Vec<String>, Vec<String>) {
    messages.into_iter().filter_map(|message| message.body.zip(message.receipt_handle)).unzip()
}

struct OneQueue<'a> {
    client: &'a Client,
    name: String,
    url: String,
}

impl OneQueue<'_> {
    async fn receive(&self, wait: Duration, visibility: Duration) -> Result<Vec<Message>, QueueError> {
        let wait = wait.min(MAX_WAIT);
        let patience = TimeoutConfig::builder().operation_attempt_timeout(wait + Duration::from_secs(10)).build();
        let call = self.client.receive_message().queue_url(&self.url).max_number_of_messages(MAX_BATCH as i32);
        let call = call.wait_time_seconds(seconds(wait)).visibility_timeout(seconds(visibility));
        let call = call.message_system_attribute_names(ApproximateReceiveCount).customize();
        let reply = call.config_override(aws_sdk_sqs::Config::builder().timeout_config(patience)).send().await;
        Ok(reply.map_err(|error| failed(&self.name, &error))?.messages.unwrap_or_default())
    }

    async fn send(&self, messages: &[Outgoing]) -> Result<(), QueueError> {
        let call = |batch: Vec<(String, &Outgoing)>| {
            let call = batch.into_iter().fold(self.client.send_message_batch(), |call, (id, message)| {
                let entry = SendMessageBatchRequestEntry::builder().id(id).message_body(&message.body);
                call.entries(entry.delay_seconds(seconds(message.delay)).build().expect(COMPLETE))
            });
            async { call.queue_url(&self.url).send().await.map(|reply| reply.failed) }
        };
        self.in_batches(sendable(messages), call).await
    }

    async fn delete(&self, receipts: &[String]) -> Result<(), QueueError> {
        let call = |batch: Vec<(String, &String)>| {
            let call = batch.into_iter().fold(self.client.delete_message_batch(), |call, (id, receipt)| {
                call.entries(
                    DeleteMessageBatchRequestEntry::builder().id(id).receipt_handle(receipt).build().expect(COMPLETE),
                )
            });
            async { call.queue_url(&self.url).send().await.map(|reply| reply.failed) }
        };
        self.in_batches(receipts.chunks(MAX_BATCH).collect(), call).await
    }

    async fn reveal(&self, receipts: &[String]) -> Result<(), QueueError> {
        let call = |batch: Vec<(String, &String)>| {
            let call = batch.into_iter().fold(self.client.change_message_visibility_batch(), |call, (id, receipt)| {
                let entry = ChangeMessageVisibilityBatchRequestEntry::builder().id(id).receipt_handle(receipt);
                call.entries(entry.visibility_timeout(0).build().expect(COMPLETE))
            });
            async { call.queue_url(&self.url).send().await.map(|reply| reply.failed) }
        };
        self.in_batches(receipts.chunks(MAX_BATCH).collect(), call).await
    }

    /// Makes `call` for each of `batches`, giving each entry an id. One batch's failure does not hold up the others.
    async fn in_batches<'e, Entry, Reply, Failure>(
        &self,
        batches: Vec<&'e [Entry]>,
        call: impl Fn(Vec<(String, &'e Entry)>) -> Reply,
    ) -> Result<(), QueueError>
    where
        Reply: Future<Output = Result<Vec<BatchResultErrorEntry>, Failure>>,
        Failure: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let call = &call;
        let one_batch = |batch: &'e [Entry]| async move {
            let mut left: Vec<_> = batch.iter().enumerate().map(|(id, entry)| (id.to_string(), entry)).collect();
            let mut attempt = 0;
            // SQS answers 200 even if entries failed, so the SDK does not send those again.
            loop {
                pause_before(attempt).await;
                attempt += 1;
                let refused = Box::pin(call(left.clone())).await.map_err(|error| failed(&self.name, &error))?;
                let Some(worst) = refused.iter().max_by_key(|entry| entry.sender_fault) else { return Ok(()) };
                if worst.sender_fault || attempt == ATTEMPTS {
                    let (name, code, why) = (&self.name, &worst.code, worst.message().unwrap_or("no reason given"));
                    return Err(QueueError(format!("the SQS queue {name} refused a message: {code}: {why}")));
                }
                left.retain(|(id, _)| refused.iter().any(|entry| entry.id == *id));
            }
        };
        let calls: Vec<_> = batches.into_iter().map(one_batch).collect();
        stream::iter(calls).buffer_unordered(MAX_CALLS_IN_FLIGHT).collect::<Vec<_>>().await.into_iter().collect()
    }
}

/// `messages`, in batches that SQS takes.
fn sendable(mut messages: &[Outgoing]) -> Vec<&[Outgoing]> {
    let mut batches = Vec::new();
    while !messages.is_empty() {
        let mut bytes = 0;
        let fits = |message: &&Outgoing| {
            bytes += message.body.len();
            bytes <= MAX_SEND_BYTES
        };
        let (batch, rest) = messages.split_at(messages.iter().take(MAX_BATCH).take_while(fits).count().max(1));
        batches.push(batch);
        messages = rest;
    }
    batches
}

/// Rounded up, so that nothing happens early.
fn seconds(duration: Duration) -> i32 {
    duration.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX)
}

fn failed(name: &str, error: &(impl ProvideErrorMetadata + std::error::Error + 'static)) -> QueueError {
    QueueError(match error.code() {
        Some("QueueDoesNotExist" | "AWS.SimpleQueueService.NonExistentQueue") => format!(
            "SQS has no queue {name} in this account and region; check AWS_PROFILE and AWS_REGION, or deploy again"
        ),
        _ => format!("the SQS queue {name} cannot be used: {}", explain(error)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_holds_ten_messages_and_one_mebibyte_at_most() {
        let lengths = |sizes: &[usize]| {
            let message = |size: &usize| Outgoing { body: "x".repeat(*size), delay: Duration::ZERO };
            sendable(&Vec::from_iter(sizes.iter().map(message))).iter().map(|batch| batch.len()).collect::<Vec<_>>()
        };
        assert_eq!(lengths(&[1; 21]), [10, 10, 1]);
        assert_eq!(lengths(&[MAX_SEND_BYTES / 2, MAX_SEND_BYTES / 2, 1, MAX_SEND_BYTES]), [2, 1, 1]);
    }
}
