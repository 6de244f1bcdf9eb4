//! The functions' own binaries, each behind a loopback stand-in for Lambda's runtime API.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::routing::{get, post};
use bytes::Bytes;
use fleetward_shared::queue::{Lane, Queue};
use http::Uri;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::services::{NAME, Services, serve};
use super::{serving, timing};
use crate::cli::{Cli, binary};

/// The four lanes.
pub const LANES: [Lane; 4] = [Lane::Import, Lane::Update, Lane::Roll, Lane::HealthCheck];

const TIMEOUT: Duration = Duration::from_secs(60);

/// Where Debian keeps its authorities. A function reads as many on Lambda, before its first call to a cloud.
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// A sandbox, DynamoDB and SQS, all over TLS, and a CLI whose state is there.
pub struct Deployment {
    pub cli: Cli,
    pub services: Arc<Services>,
    /// Every invocation since this was last emptied, by function.
    pub invoked: Mutex<BTreeMap<&'static str, Vec<Invoked>>>,
    _servers: JoinSet<()>,
}

/// What one invocation took.
#[derive(Clone, Debug)]
pub struct Invoked {
    /// For an instance's first, from exec.
    pub time: Duration,
    pub processor: Duration,
    pub mib: f64,
    pub log: String,
}

/// One process of a function.
pub struct Instance {
    child: Child,
    events: mpsc::UnboundedSender<String>,
    replies: mpsc::UnboundedReceiver<(Uri, Bytes, Instant)>,
    log: NamedTempFile,
    started: Option<Instant>,
    processor: Duration,
    _api: JoinSet<()>,
}

/// The event for a batch of messages.
pub fn batch<'a>(bodies: impl IntoIterator<Item = &'a str>) -> Value {
    json!({"Records": Vec::from_iter(bodies.into_iter().map(|body| json!({"messageId": "id", "body": body})))})
}

impl Deployment {
    /// Nothing runs yet. Each call to AWS takes `latency`.
    pub async fn start(mut cli: Cli, latency: Duration) -> Result<Self> {
        let (services, mut servers) = (Arc::new(Services { latency, ..Services::default() }), JoinSet::new());
        let (url, certificate) = services.clone().listen(&mut servers).await?;
        cli.write("aws.pem", certificate);
        cli.write(
            "all.pem",
            std::fs::read_to_string(SYSTEM_AUTHORITIES).context(SYSTEM_AUTHORITIES)? + cli.sandbox.ca_pem(),
        );
        let variables = [
            ("FLEETWARD_STATE", format!("aws://{NAME}")),
            ("FLEETWARD_QUEUE_BASE_URL", "queues/".into()),
            ("FLEETWARD_WEBHOOK_SECRET", serving::KEY.into()),
            ("AWS_ENDPOINT_URL", url),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_DEFAULT_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", "key".into()),
            ("AWS_SECRET_ACCESS_KEY", "secret".into()),
            ("AWS_CA_BUNDLE", cli.path("aws.pem").display().to_string()),
            ("SSL_CERT_FILE", cli.path("all.pem").display().to_string()),
        ];
        for (name, value) in fleetward_sandbox::environment(&cli.server.tls_url()).into_iter().chain(variables) {
            cli.set(name, value);
        }
        Ok(Self { cli, services, invoked: Mutex::default(), _servers: servers })
    }

    /// Starts the binary of `function`, which lies beside the CLI's.
    pub async fn function(&self, function: &str) -> Result<Instance> {
        self.instance(Command::new(binary().with_file_name(function))).await
    }

    /// Starts `command` as Lambda would.
    pub async fn instance(&self, mut command: Command) -> Result<Instance> {
        let ((events, waiting), (reply, replies)) = (mpsc::unbounded_channel::<String>(), mpsc::unbounded_channel());
        let waiting = Arc::new(tokio::sync::Mutex::new(waiting));
        let next = async move || {
            let event = waiting.lock().await.recv().await.unwrap_or_default();
            let headers = [
                ("lambda-runtime-aws-request-id", "8476a536-e9f4-11e8-9739-2dfe598c3fcd".to_owned()),
                ("lambda-runtime-deadline-ms", (jiff::Timestamp::now() + TIMEOUT).as_millisecond().to_string()),
                ("lambda-runtime-invoked-function-arn", "arn:aws:lambda:us-east-1:0:function:bench".to_owned()),
            ];
            (headers, event)
        };
        let answered = async move |uri: Uri, body: Bytes| drop(reply.send((uri, body, Instant::now())));
        let router = axum::Router::new().route("/2018-06-01/runtime/invocation/next", get(next));
        let (listener, log, mut api) = (TcpListener::bind("127.0.0.1:0").await?, NamedTempFile::new()?, JoinSet::new());
        command.env_clear().envs(&self.cli.env).env("AWS_LAMBDA_RUNTIME_API", listener.local_addr()?.to_string());
        command.env("AWS_LAMBDA_FUNCTION_NAME", NAME).env("AWS_LAMBDA_FUNCTION_VERSION", "1");
        command.env("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256").kill_on_drop(true);
        command.stdout(std::fs::File::options().append(true).open(&log)?);
        api.spawn(serve(listener, router.fallback(post(answered))));
        let started = Some(Instant::now());
        Ok(Instance { child: command.spawn()?, events, replies, log, started, processor: Duration::ZERO, _api: api })
    }

    /// Runs `work` while the schedule ticks and up to `instances` of each function read their queue.
    pub async fn running<T>(&self, instances: usize, work: impl Future<Output = Result<T>>) -> Result<T> {
        let pollers = LANES.repeat(instances).into_iter().map(|lane| self.poll(lane));
        tokio::select! {
            outcome = work => outcome,
            Err(error) = futures::future::try_join_all(pollers) => Err(error),
            Err(error) = self.schedule() => Err(error),
        }
    }

    async fn schedule(&self) -> Result<()> {
        let (mut sweep, mut minutes) = (self.function("sweep").await?, tokio::time::interval(Duration::from_secs(60)));
        loop {
            minutes.tick().await;
            let invoked = sweep.invoke(&json!({})).await?;
            self.invoked.lock().entry("sweep").or_default().push(invoked);
        }
    }

    async fn poll(&self, lane: Lane) -> Result<()> {
        let (queue, mut started) = (&self.services.queue, None);
        loop {
            let messages = queue.receive(lane, 60 * TIMEOUT, 6 * TIMEOUT).await?;
            let instance = match &mut started {
                Some(instance) => instance,
                None => started.insert(self.function(lane.into()).await?),
            };
            for some in messages.chunks(if lane == Lane::HealthCheck { 1 } else { 10 }) {
                let invoked = instance.invoke(&batch(some.iter().map(|message| &*message.body))).await?;
                self.invoked.lock().entry(lane.into()).or_default().push(invoked);
                // Lambda's receive, and its delete.
                self.services.billed.lock().queue_requests += 2;
            }
            queue.acknowledge(lane, messages.into_iter().map(|message| message.receipt).collect()).await?;
        }
    }
}

impl Instance {
    /// Hands it `event`, all of which must succeed.
    pub async fn invoke(&mut self, event: &Value) -> Result<Invoked> {
        let began = self.started.take().unwrap_or_else(Instant::now);
        self.events.send(event.to_string())?;
        let reply = tokio::time::timeout(TIMEOUT, self.replies.recv()).await.context("a function timed out")?;
        let ((uri, body, ended), id) = reply.zip(self.child.id()).context("a function has gone")?;
        let (reply, log) = (serde_json::from_slice::<Value>(&body)?, std::fs::read_to_string(&self.log)?);
        self.log.as_file().set_len(0)?;
        let failed = reply["batchItemFailures"][0].is_object() || reply["statusCode"].as_u64() > Some(299);
        ensure!(uri.path().ends_with("/response") && !failed, "a function failed: {reply}\n{log}");
        let nanos = timing::of_threads(id, "schedstat").filter_map(|it| it.split(' ').next()?.parse::<u64>().ok());
        let before = std::mem::replace(&mut self.processor, Duration::from_nanos(nanos.sum()));
        let (processor, mib) = (self.processor.saturating_sub(before), timing::peak_mib(id).unwrap_or_default());
        Ok(Invoked { time: ended - began, processor, mib, log })
    }
}
