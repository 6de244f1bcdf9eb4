//! Ways for a test to use ministack: boto3 for what Fleetward itself never calls, and a relay that watches and
//! disturbs what it does call.

use std::sync::Arc;

use anyhow::Result;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sqs::config::Credentials;
use axum::body::Body;
use axum::response::IntoResponse;
use bytes::Bytes;
use fleetward_shared::queue::{Lane, MAX_RECEIVES};
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::testbed::{self, Ministack};

const BOTO3: &str = "
import boto3, json, sys
print(json.dumps([getattr(boto3.client(s), o)(**a) for s, o, a in json.loads(sys.argv[1])], default=str))
";

/// Makes `calls`, each a service, a boto3 method and its arguments, as the account's root, and gives their replies.
pub async fn boto3(ministack: &Ministack, calls: &[(&str, &str, Value)]) -> Result<Vec<Value>> {
    let mut python = testbed::command("python", "python")?;
    python.envs(ministack.environment()).args(["-c", BOTO3, &serde_json::to_string(calls)?]);
    Ok(serde_json::from_str(&testbed::output(&mut python).await?)?)
}

/// Makes the table of the deployment `name`, and none of its functions.
pub async fn create_table(ministack: &Ministack, name: &str) -> Result<()> {
    let keys =
        |hash, range| json!([{"AttributeName": hash, "KeyType": "HASH"}, {"AttributeName": range, "KeyType": "RANGE"}]);
    let attributes = [("pk", "S"), ("sk", "S"), ("dueShard", "S"), ("dueAt", "N")];
    let index = json!({"IndexName": "due", "KeySchema": keys("dueShard", "dueAt"), "Projection": {"ProjectionType": "KEYS_ONLY"}});
    let table = json!({
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": keys("pk", "sk"),
        "AttributeDefinitions": attributes.map(|(name, kind)| json!({"AttributeName": name, "AttributeType": kind})),
        "GlobalSecondaryIndexes": [index],
    });
    boto3(ministack, &[("dynamodb", "create_table", table)]).await.map(drop)
}

/// Makes the queues of the deployment `name`, with nothing that reads them.
pub async fn create_queues(ministack: &Ministack, name: &str) -> Result<()> {
    let queues = [Lane::Import, Lane::Update, Lane::Roll, Lane::HealthCheck].into_iter().flat_map(|lane| {
        let dead = format!("{name}-{lane}-dlq");
        let arn = format!("arn:aws:sqs:us-east-1:000000000000:{dead}");
        let policy = json!({"deadLetterTargetArn": arn, "maxReceiveCount": MAX_RECEIVES}).to_string();
        [
            json!({"QueueName": dead}),
            json!({"QueueName": format!("{name}-{lane}"), "Attributes": {"RedrivePolicy": policy}}),
        ]
    });
    boto3(ministack, &Vec::from_iter(queues.map(|queue| ("sqs", "create_queue", queue)))).await.map(drop)
}

/// What an SDK client needs to call `url` with an access key.
pub async fn config(url: &str, key_id: &str, secret: &str) -> SdkConfig {
    let config = aws_config::defaults(BehaviorVersion::latest()).empty_test_environment();
    let credentials = Credentials::new(key_id, secret, None, None, "test");
    config.endpoint_url(url).region(Region::new("us-east-1")).credentials_provider(credentials).load().await
}

/// A call that reached the relay.
#[derive(Clone, Debug)]
pub struct Call {
    /// The access key that signed it.
    pub key_id: String,
    /// Such as `PutItem`.
    pub operation: String,
    /// Its JSON.
    pub request: Value,
    /// What ministack said, if that was an error.
    pub refusal: Option<String>,
}

/// What the relay does with a call.
pub enum Treatment {
    /// Passes it on.
    Pass,
    /// Passes it on, and answers 500 whatever came of it.
    LoseReply,
    /// Neither passes it on nor answers.
    Hang,
    /// Answers in ministack's place.
    Answer(StatusCode, Value),
}

type Rule = Box<dyn FnMut(&Call) -> Treatment + Send>;

/// Stands in front of ministack, on loopback, until it is dropped.
pub struct Relay {
    url: String,
    shared: Arc<Mutex<Shared>>,
    _server: JoinSet<std::io::Result<()>>,
}

struct Shared {
    upstream: String,
    rule: Rule,
    calls: Vec<Call>,
}

impl Relay {
    /// A relay and the ministack behind it, whose functions call AWS through the relay. It also gets `variables`.
    pub async fn with_ministack(variables: &[(&str, String)]) -> Result<(Self, Ministack)> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let ministack = Ministack::start_with(&[variables, &[("AWS_ENDPOINT_URL", url.clone())]].concat()).await?;
        let shared =
            Shared { upstream: ministack.url().to_owned(), rule: Box::new(|_| Treatment::Pass), calls: vec![] };
        let shared = Arc::new(Mutex::new(shared));
        let (state, client) =
            (shared.clone(), reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build()?);
        let handler = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let request = client.request(method, format!("{}{uri}", state.lock().upstream));
            relay(&state, request, headers, body).await.unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response())
        };
        let router = axum::Router::new().fallback(handler).layer(axum::extract::DefaultBodyLimit::disable());
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, router).into_future());
        Ok((Self { url, shared, _server: server }, ministack))
    }

    /// The endpoint of every service.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// From now on, `rule` decides what becomes of each call.
    pub fn treat(&self, rule: impl FnMut(&Call) -> Treatment + Send + 'static) {
        self.shared.lock().rule = Box::new(rule);
    }

    /// The calls that were passed on since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.shared.lock().calls)
    }
}

async fn relay(
    shared: &Mutex<Shared>,
    request: reqwest::RequestBuilder,
    headers: HeaderMap,
    body: Bytes,
) -> Result<axum::response::Response> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut call = Call {
        key_id: header("authorization").split(['=', '/']).nth(1).unwrap_or_default().to_owned(),
        operation: header("x-amz-target").rsplit('.').next().unwrap_or_default().to_owned(),
        request: serde_json::from_slice(&body).unwrap_or_default(),
        refusal: None,
    };
    let treatment = (shared.lock().rule)(&call);
    match treatment {
        Treatment::Hang => return std::future::pending().await,
        Treatment::Answer(status, reply) => return Ok((status, reply.to_string()).into_response()),
        Treatment::Pass | Treatment::LoseReply => {}
    }
    // The Host header goes along unchanged, since it is signed.
    let reply = request.headers(headers).body(body).send().await?;
    let (status, headers, body) = (reply.status(), reply.headers().clone(), reply.bytes().await?);
    call.refusal = (!status.is_success()).then(|| String::from_utf8_lossy(&body).into_owned());
    shared.lock().calls.push(call);
    Ok(match treatment {
        Treatment::LoseReply => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        _ => (status, headers, Body::from(body)).into_response(),
    })
}
