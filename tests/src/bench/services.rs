//! As much of DynamoDB and SQS as the functions call, over TLS on loopback. It counts what AWS would bill, and unlike
//! ministack it is too fast to be what is measured.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use fleetward_shared::queue::{Outgoing, Queue};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ServerConfig, crypto::aws_lc_rs};

use crate::world::MemoryQueue;

/// The name of the deployment, and so of its table.
pub const NAME: &str = "bench";

/// The items, by partition and sort key.
pub type Table = BTreeMap<(String, String), Value>;

/// What the two services hold, and what they have been asked.
#[derive(Default)]
pub struct Services {
    pub table: Mutex<Table>,
    pub queue: MemoryQueue,
    pub latency: Duration,
    pub billed: Mutex<Billed>,
    /// Each call's service, operation and request, once this is set.
    pub calls: Mutex<Option<Vec<Value>>>,
}

/// Billed units.
#[derive(Clone, Copy, Debug, Default)]
pub struct Billed {
    pub read_units: f64,
    pub write_units: usize,
    pub queue_requests: usize,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn key(item: &Value) -> (String, String) {
    (text(&item["pk"]["S"]).to_owned(), text(&item["sk"]["S"]).to_owned())
}

/// An item's billed bytes, counting a digit as a byte.
pub fn size(item: &Value) -> usize {
    let attributes = item.as_object().into_iter().flatten();
    attributes.map(|(name, value)| name.len() + text(&value["S"]).len() + text(&value["N"]).len()).sum()
}

fn units(bytes: usize, unit: usize) -> usize {
    bytes.div_ceil(unit).max(1)
}

impl Services {
    /// Listens until `tasks` is dropped, and gives the URL and its certificate.
    pub async fn listen(self: Arc<Self>, tasks: &mut JoinSet<()>) -> Result<(String, String)> {
        let (plain, secure) = (TcpListener::bind("127.0.0.1:0").await?, TcpListener::bind("127.0.0.1:0").await?);
        let (inner, url) = (plain.local_addr()?, format!("https://{}", secure.local_addr()?));
        let handler = async move |headers: HeaderMap, body: Bytes| {
            let target = headers.get("x-amz-target").and_then(|target| target.to_str().ok()).unwrap_or_default();
            tokio::time::sleep(self.latency).await;
            match self.answer(target, &serde_json::from_slice(&body).unwrap_or_default()).await {
                Ok(reply) => (StatusCode::OK, reply.to_string()),
                Err(refusal) => (StatusCode::BAD_REQUEST, refusal.to_string()),
            }
        };
        tasks.spawn(serve(plain, axum::Router::new().fallback(handler)));

        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let private = identity.signing_key.serialize_der().try_into().map_err(anyhow::Error::msg)?;
        let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth();
        let acceptor = TlsAcceptor::from(Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], private)?));
        tasks.spawn(async move {
            while let Ok((outer, _)) = secure.accept().await {
                let acceptor = acceptor.clone();
                tokio::spawn(async move {
                    let mut inner = TcpStream::connect(inner).await?;
                    outer.set_nodelay(true).and(inner.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut acceptor.accept(outer).await?, &mut inner).await
                });
            }
        });
        Ok((url, identity.cert.pem()))
    }

    async fn answer(&self, target: &str, request: &Value) -> Result<Value, Value> {
        let (service, operation) = target.split_once('.').unwrap_or_default();
        if let Some(calls) = &mut *self.calls.lock() {
            calls.push(json!([if service == "AmazonSQS" { "sqs" } else { "dynamodb" }, operation, request]));
        }
        match operation {
            "BatchGetItem" => Ok(json!({"Responses": {NAME: self.get(&request["RequestItems"][NAME]["Keys"])}})),
            "Query" => Ok(json!({"Items": self.query(&request["ExpressionAttributeValues"])})),
            "PutItem" => self.write(&[request], 1).ok_or_else(|| json!({"__type": "ConditionalCheckFailedException"})),
            "TransactWriteItems" => {
                let parts = request["TransactItems"].as_array().into_iter().flatten();
                let parts: Vec<_> = parts.map(|part| part.get("Put").unwrap_or(&part["Delete"])).collect();
                let reasons = json!([{"Code": "ConditionalCheckFailed"}]);
                let refusal = json!({"__type": "TransactionCanceledException", "CancellationReasons": reasons});
                self.write(&parts, 2).ok_or(refusal)
            }
            "GetQueueUrl" => Ok(json!({"QueueUrl": format!("queues/{}", text(&request["QueueName"]))})),
            "SendMessageBatch" => self.send(request).await.map_err(|error| json!({"message": error.to_string()})),
            _ => Err(json!({"__type": "UnknownOperationException", "message": target})),
        }
    }

    fn get(&self, keys: &Value) -> Vec<Value> {
        let table = self.table.lock();
        let found: Vec<_> = keys.as_array().into_iter().flatten().map(|wanted| table.get(&key(wanted))).collect();
        self.billed.lock().read_units +=
            found.iter().map(|item| units(item.map_or(0, size), 4096)).sum::<usize>() as f64;
        found.into_iter().flatten().cloned().collect()
    }

    fn query(&self, values: &Value) -> Vec<Value> {
        let table = self.table.lock();
        let (found, price): (Vec<_>, _) = if let Some(shard) = values.get(":shard") {
            let time = |value: &Value| text(&value["N"]).parse::<i64>().ok();
            let is_due = |item: &&Value| item["dueShard"] == *shard && time(&item["dueAt"]) <= time(&values[":now"]);
            // The index holds only keys, and is not read consistently.
            (table.values().filter(is_due).map(|item| json!({"pk": item["pk"], "sk": item["sk"]})).collect(), 0.5)
        } else {
            let (partition, prefix) = (text(&values[":pk"]["S"]), text(&values[":prefix"]["S"]));
            let from = table.range((partition.to_owned(), prefix.to_owned())..);
            let within = from.take_while(|((pk, sk), _)| pk == partition && sk.starts_with(prefix));
            (within.map(|(_, item)| item.clone()).collect(), 1.0)
        };
        self.billed.lock().read_units += price * units(found.iter().map(size).sum(), 4096) as f64;
        found
    }

    /// Makes all of `parts`, or none if a condition fails.
    fn write(&self, parts: &[&Value], price: usize) -> Option<Value> {
        let (mut table, mut hold) = (self.table.lock(), true);
        let key_of = |part: &Value| key(part.get("Item").unwrap_or(&part["Key"]));
        for part in parts {
            let (old, new) = (table.get(&key_of(part)).unwrap_or(&Value::Null), &part["Item"]);
            let indexed =
                [old, new].into_iter().filter(|item| old["dueAt"] != new["dueAt"] && item["dueAt"].is_object());
            self.billed.lock().write_units += price * units(size(old).max(size(new)), 1024) + indexed.count();
            // A condition on absence names no old version, and a missing item has none.
            let expected = part.get("ExpressionAttributeValues");
            hold &= expected.is_none_or(|values| values[":old"] == old["ver"] || values[":new"] == old["ver"]);
        }
        for part in parts.iter().filter(|_| hold) {
            match part.get("Item") {
                Some(item) => table.insert(key_of(part), item.clone()),
                None => table.remove(&key_of(part)),
            };
        }
        hold.then(|| json!({}))
    }

    async fn send(&self, request: &Value) -> Result<Value> {
        let lane = text(&request["QueueUrl"]).split_once(&format!("{NAME}-")).unwrap_or_default().1.parse()?;
        let entries = || request["Entries"].as_array().into_iter().flatten();
        let message = |entry: &Value| Outgoing {
            body: text(&entry["MessageBody"]).to_owned(),
            delay: Duration::from_secs(entry["DelaySeconds"].as_u64().unwrap_or_default()),
        };
        let messages: Vec<_> = entries().map(message).collect();
        self.billed.lock().queue_requests += units(messages.iter().map(|it| it.body.len()).sum(), 64 * 1024);
        self.queue.send(lane, messages).await?;
        let sent = entries().map(|entry| json!({"Id": entry["Id"], "MessageId": "id", "MD5OfMessageBody": ""}));
        Ok(json!({"Successful": sent.collect::<Vec<_>>(), "Failed": []}))
    }
}

/// Serves `router` without waiting to fill packets.
pub async fn serve(listener: TcpListener, router: axum::Router) {
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    let _ = axum::serve(listener, router).await;
}
