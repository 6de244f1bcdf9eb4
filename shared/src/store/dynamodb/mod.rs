//! The store in one DynamoDB table.

mod attributes;
mod write;

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Builder;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes};
use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::sync::{OnceCell, Semaphore};

use super::{Item, Key, Store, StoreError, Version, Versioned, Write, check_limits, shards};
use crate::aws_call::{ATTEMPTS, explain, pause_before};
pub use attributes::due_shard;
use attributes::{Attributes, DUE_INDEX, DUE_SHARDS};

/// The most keys that one BatchGetItem takes.
const KEYS_PER_GET: usize = 100;

/// Each call in flight holds a connection, and a function may have 1,024 files open.
const MAX_CALLS_IN_FLIGHT: usize = 64;

/// The table of a deployment. Making one calls nothing.
pub struct DynamoDbStore {
    table: String,
    holder: String,
    clients: OnceCell<Clients>,
    in_flight: Semaphore,
}

struct Clients {
    reads: Client,
    /// Does not retry, since a writer must know whether an earlier attempt may have taken effect.
    writes: Client,
}

impl Clients {
    fn new(config: Builder) -> Self {
        let retrying = |retries| Client::from_conf(config.clone().retry_config(retries).build());
        let reads = RetryConfig::standard().with_initial_backoff(crate::aws_call::FIRST_PAUSE).with_max_attempts(5);
        Self { reads: retrying(reads), writes: retrying(RetryConfig::disabled()) }
    }
}

impl DynamoDbStore {
    /// The table of the deployment `name`, reached as the environment says.
    pub fn new(name: &str) -> Self {
        Self {
            table: name.to_owned(),
            holder: format!("aws-{}", uuid::Uuid::new_v4().simple()),
            clients: OnceCell::new(),
            in_flight: Semaphore::new(MAX_CALLS_IN_FLIGHT),
        }
    }

    /// The same, reached as `config` says.
    pub fn with_config(name: &str, config: &aws_config::SdkConfig) -> Self {
        Self { clients: Clients::new(config.into()).into(), ..Self::new(name) }
    }

    async fn clients(&self) -> Result<&Clients, StoreError> {
        let build = async || crate::aws_config::load().await.map(|config| Clients::new(config.into()));
        self.clients.get_or_try_init(build).await.map_err(|error| StoreError::Failed(error.to_string()))
    }

    /// Makes `call` once there is room. It is boxed because the SDK's futures are tens of kilobytes each.
    async fn in_turn<F: Future>(&self, call: impl FnOnce() -> F) -> F::Output {
        let _room = self.in_flight.acquire().await;
        Box::pin(call()).await
    }

    fn failed(&self, error: &(impl ProvideErrorMetadata + std::error::Error + 'static)) -> StoreError {
        let table = &self.table;
        StoreError::Failed(match error.code() {
            Some("ResourceNotFoundException") => format!(
                "there is no deployment aws://{table} here: DynamoDB has no table {table} in this account and region; \
                 check AWS_PROFILE and AWS_REGION, or deploy it first"
            ),
            _ => format!("the DynamoDB table {table} cannot be used: {}", explain(error)),
        })
    }

    async fn get_batch(&self, keys: &[&Key]) -> Result<Vec<Attributes>, StoreError> {
        let client = &self.clients().await?.reads;
        let mut wanted: Vec<_> = keys.iter().copied().map(attributes::of_key).collect();
        let (mut found, mut fruitless) = (Vec::new(), 0);
        while fruitless < ATTEMPTS {
            pause_before(fruitless).await;
            let asked = wanted.len();
            let request = KeysAndAttributes::builder().set_keys(Some(wanted)).consistent_read(true).build();
            let call = client.batch_get_item().request_items(&self.table, request.expect("the keys are set"));
            let reply = self.in_turn(|| call.send()).await.map_err(|error| self.failed(&error))?;
            found.extend(reply.responses.into_iter().flat_map(HashMap::into_values).flatten());
            wanted =
                reply.unprocessed_keys.into_iter().flat_map(HashMap::into_values).flat_map(|left| left.keys).collect();
            if wanted.is_empty() {
                return Ok(found);
            }
            // Keys are left over when the table is throttled, so there is a pause even after progress.
            fruitless = if wanted.len() < asked { 1 } else { fruitless + 1 };
        }
        Err(StoreError::Failed(format!("the DynamoDB table {} is throttling reads; try again", self.table)))
    }

    async fn pages(&self, query: QueryFluentBuilder) -> Result<Vec<Attributes>, StoreError> {
        let all = || query.table_name(&self.table).into_paginator().items().send().try_collect();
        self.in_turn(all).await.map_err(|error| self.failed(&error))
    }
}

#[async_trait]
impl Store for DynamoDbStore {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Versioned<Item>>>, StoreError> {
        // DynamoDB refuses a batch that repeats a key, or has one with an empty part, under which nothing is stored.
        let possible = keys.iter().filter(|key| !key.partition.is_empty() && !key.sort.is_empty());
        let distinct = Vec::from_iter(possible.collect::<HashSet<_>>());
        let batches = try_join_all(distinct.chunks(KEYS_PER_GET).map(|batch| self.get_batch(batch))).await?;
        let mut found = HashMap::new();
        for item in batches.into_iter().flatten().map(attributes::to_item) {
            let item = item?;
            found.insert(item.value.key.clone(), item);
        }
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    async fn list(&self, partition: &str, prefix: &str) -> Result<Vec<Versioned<Item>>, StoreError> {
        let query = self.clients().await?.reads.query().consistent_read(true);
        let query = query.expression_attribute_values(":pk", AttributeValue::S(partition.to_owned()));
        let query = match prefix {
            "" => query.key_condition_expression("pk = :pk"),
            _ => query
                .key_condition_expression("pk = :pk AND begins_with(sk, :prefix)")
                .expression_attribute_values(":prefix", AttributeValue::S(prefix.to_owned())),
        };
        self.pages(query).await?.into_iter().map(attributes::to_item).collect()
    }

    async fn scan(&self) -> Result<Vec<Versioned<Item>>, StoreError> {
        let scan = self.clients().await?.reads.scan().table_name(&self.table).consistent_read(true);
        let items = self.in_turn(|| scan.into_paginator().items().send().try_collect()).await;
        items.map_err(|error| self.failed(&error))?.into_iter().map(attributes::to_item).collect()
    }

    async fn write(&self, writes: Vec<Write>) -> Result<Version, StoreError> {
        check_limits(&writes)?;
        let version = Version::random();
        if !writes.is_empty() {
            self.write_until_known(&writes, version).await?;
        }
        Ok(version)
    }

    async fn due(&self, now: Timestamp) -> Result<Vec<Key>, StoreError> {
        let query = self.clients().await?.reads.query().index_name(DUE_INDEX);
        let query = query
            .key_condition_expression("dueShard = :shard AND dueAt <= :now")
            .expression_attribute_values(":now", attributes::number(now.as_millisecond()));
        let of_shard =
            |shard| self.pages(query.clone().expression_attribute_values(":shard", AttributeValue::S(shard)));
        let found = try_join_all(shards(DUE_INDEX, DUE_SHARDS).map(of_shard).collect::<Vec<_>>()).await?;
        found.into_iter().flatten().map(|mut entry| attributes::take_key(&mut entry)).collect()
    }

    fn holder(&self) -> &str {
        &self.holder
    }

    /// Nothing tells us that a function's process has ended, so its leases run out by the clock.
    fn has_ended(&self, _holder: &str) -> bool {
        false
    }
}
