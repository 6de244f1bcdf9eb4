//! Notifications, from the outbox of a real state file to the sandbox's sink.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use fleetward_sandbox::{Cloud, Failure, Fault, Object, PROJECT, ZONE};
use fleetward_shared::clock::Clock;
use fleetward_shared::events::{Event, Reason};
use fleetward_shared::function::Invocation;
use fleetward_shared::model::{Health, Record};
use fleetward_shared::store::{Expect, Item, Key, Store, StoreError, Version, Versioned, Write};
use fleetward_shared::{Context, connect, records};
use fleetward_sweep::notify;
use fleetward_tests::cli::{Cli, eventually};
use jiff::Timestamp;
use serde_json::{Value, json};

const KEY: &str = "whsec_dGhlIGtleSBvZiB0aGVzZSB0ZXN0cywgMzIgYnl0ZXM=";

/// A state, and processes that each see it at a chosen second.
struct Post {
    cli: Cli,
    origin: Timestamp,
}

impl Post {
    async fn start() -> Self {
        let cli = Cli::start().await;
        cli.write("key", KEY);
        Self { cli, origin: Timestamp::now() }
    }

    async fn at(&self, second: u64) -> Context {
        let context = connect::embedded(&self.cli.path("fleetward.db")).await.expect("the state opens");
        Context { clock: Clock::starting_at(self.origin + Duration::from_secs(second)), ..context }
    }

    /// Stores a notifier that posts to the sink under its name.
    async fn notifier(&self, name: &str, mut spec: Value) {
        self.cli.write(name, format!("{}/sink/{name}/hush\n", self.cli.server.url()));
        spec["url"] = json!({"file": self.cli.path(name)});
        let manifest =
            json!({"apiVersion": "fleetward/v1", "kind": "Notifier", "metadata": {"name": name}, "spec": spec});
        let read =
            fleetward::manifests::read_text(name, &manifest.to_string()).unwrap_or_else(|_| panic!("{manifest}"));
        let record = Record::new(read.manifests[0].clone(), "change", self.origin);
        self.at(0).await.store.write(vec![records::put(&record, Expect::Absent)]).await.expect("it is new");
    }

    async fn program(&self, name: &str) {
        self.notifier(name, json!({"format": "StandardWebhooks", "signingKey": {"file": self.cli.path("key")}})).await;
    }

    /// Stores an event of `reason` for each of `resources`, which are labelled with their names.
    async fn happen(&self, second: u64, reason: Reason, resources: &[impl AsRef<str>], message: &str) {
        let context = self.at(second).await;
        for some in resources.chunks(50) {
            let event = |resource: &str| Event {
                id: context.entropy.token(),
                at: context.clock.now(),
                resource: resource.parse().expect("it is an id"),
                subject: None,
                labels: resource.split_once('/').map(|(_, name)| ("name".into(), name.into())).into_iter().collect(),
                reason,
                health: (reason == Reason::Health).then_some(Health::Unhealthy),
                message: message.to_owned(),
                change: "change".into(),
            };
            let writes = some.iter().flat_map(|resource| event(resource.as_ref()).writes()).collect();
            context.store.write(writes).await.expect("it is stored");
        }
    }

    async fn fail(&self, second: u64, clusters: usize, message: &str) {
        let names: Vec<_> = (0..clusters).map(|n| format!("ClusterHealth/c{second}-{n}")).collect();
        self.happen(second, Reason::Health, &names, message).await;
    }

    async fn flush(&self, second: u64) {
        notify::flush(&Invocation::begin(self.at(second).await.into())).await.expect("the state works");
    }

    /// The id and body of each message that reached `name`.
    fn received(&self, name: &str) -> Vec<(String, Value)> {
        let deliveries = self.cli.sandbox.deliveries().into_iter().filter(|delivery| delivery.path.contains(name));
        let read = |delivery: fleetward_sandbox::Delivery| {
            (delivery.headers["webhook-id"].clone(), serde_json::from_str(&delivery.body).expect("it is JSON"))
        };
        deliveries.map(read).collect()
    }

    fn texts(&self, name: &str) -> Vec<String> {
        self.received(name).iter().filter_map(|(_, body)| Some(body["text"].as_str()?.to_owned())).collect()
    }

    /// Asserts that `name` got `events` events, each under one id, and that a repeated id had the same body.
    fn assert_each_once(&self, name: &str, events: usize) {
        let mut messages = BTreeMap::new();
        for (id, body) in self.received(name) {
            assert_eq!(*messages.entry(id).or_insert(body.clone()), body);
        }
        let all = messages.values().flat_map(|body| body["data"]["events"].as_array().expect("it has events"));
        let ids: Vec<_> = all.map(|event| event["id"].to_string()).collect();
        assert_eq!((ids.len(), BTreeSet::from_iter(&ids).len()), (events, events));
    }

    async fn is_idle(&self) -> bool {
        self.at(0).await.store.due(Timestamp::MAX).await.expect("the state works").is_empty()
    }
}

#[tokio::test]
async fn one_incident_is_one_message() {
    let post = Post::start().await;
    post.notifier("slack", json!({})).await;
    let incident = [
        (0, Reason::Health, "ClusterHealth/web", "<!channel> coredns is down"),
        (4, Reason::RollEnded, "OceanCluster/web", "the roll was stopped"),
        (8, Reason::RolloutHalted, "RolloutPolicy/rings", "halted by web"),
    ];
    for (second, reason, resource, message) in incident {
        post.happen(second, reason, &[resource], message).await;
        post.flush(second + 3).await;
    }
    post.flush(19).await;
    let [text] = &post.texts("slack")[..] else { panic!("{:?}", post.texts("slack")) };
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines[0], "Fleetward: 1 rollout halted, 1 cluster unhealthy, 1 roll ended");
    assert!(lines[1].ends_with("ClusterHealth/web: &lt;!channel&gt; coredns is down"), "{text}");
    assert!(lines[3].ends_with("halted by web") && post.is_idle().await, "{text}");
}

#[tokio::test]
async fn events_that_never_stop_are_still_sent() {
    let post = Post::start().await;
    post.notifier("slack", json!({})).await;
    for second in (0..=48).step_by(8) {
        post.fail(second, 1, "down").await;
        post.flush(second + 1).await;
    }
    assert!(post.texts("slack")[0].starts_with("Fleetward: 7 clusters unhealthy\n"));
}

#[tokio::test]
async fn a_hundred_clusters_failing_together_make_one_digest_however_many_sweeps_run() {
    let post = Post::start().await;
    post.notifier("slack", json!({})).await;
    post.program("program").await;
    post.fail(0, 100, "down").await;
    futures::future::join_all([20; 4].map(|second| post.flush(second))).await;
    let [text] = &post.texts("slack")[..] else { panic!("{:?}", post.texts("slack")) };
    assert!(text.starts_with("Fleetward: 100 clusters unhealthy\n") && text.contains("… and 85 more"), "{text}");
    assert_eq!(post.received("program").len(), 1);
    post.assert_each_once("program", 100);
}

#[tokio::test]
async fn more_than_one_item_holds_is_split_and_nothing_is_lost() {
    let post = Post::start().await;
    post.program("program").await;
    post.fail(0, 500, &"x".repeat(2000)).await;
    post.flush(20).await;
    post.assert_each_once("program", 500);
    assert!((2..10).contains(&post.received("program").len()) && post.is_idle().await);
}

#[tokio::test]
async fn each_notifier_gets_only_what_its_filters_pass() {
    let post = Post::start().await;
    post.notifier("drift", json!({"events": ["Drift"]})).await;
    post.notifier("both", json!({"events": ["Drift", "Health"], "selector": {"name": "web"}})).await;
    post.notifier("neither", json!({"events": ["RollStarted"]})).await;
    post.happen(0, Reason::Drift, &["OceanCluster/web", "OceanCluster/api"], "").await;
    post.happen(0, Reason::Health, &["ClusterHealth/web", "ClusterHealth/api"], "").await;
    post.flush(20).await;
    assert!(post.texts("drift")[0].starts_with("Fleetward: 2 resources drifted\n"));
    assert!(post.texts("both")[0].starts_with("Fleetward: 1 cluster unhealthy, 1 resource drifted\n"));
    assert!(post.texts("neither").is_empty() && post.is_idle().await);
}

#[tokio::test]
async fn with_no_notifier_the_outbox_is_emptied() {
    let post = Post::start().await;
    post.fail(0, 250, "down").await;
    post.flush(1).await;
    assert!(post.is_idle().await);
}

#[tokio::test]
async fn a_failing_receiver_is_tried_less_and_less_and_later_events_wait_behind_as_one() {
    let post = Post::start().await;
    post.program("program").await;
    let echo = Failure::Body { status: 500, body: "no such hook: /sink/program/hush".into() };
    let outage = post.cli.sandbox.inject(Fault::new(echo).cloud(Cloud::Sink));
    for second in (0..1200).step_by(20) {
        post.fail(second, 1, "down").await;
        post.flush(second + 15).await;
    }
    assert!((7..=11).contains(&post.cli.sandbox.fault_hits(outage)));
    let stored = format!("{:?}", post.at(0).await.store.scan().await.unwrap());
    assert!(stored.contains("the receiver answered 500") && !stored.contains("hush"));

    post.cli.sandbox.clear_faults();
    post.flush(1900).await;
    let summaries: Vec<_> =
        post.received("program").into_iter().map(|(_, mut body)| body["data"]["summary"].take()).collect();
    assert_eq!(summaries, ["1 cluster unhealthy", "59 clusters unhealthy"]);
}

#[tokio::test]
async fn retry_after_is_heeded_and_a_message_is_given_up_after_three_days() {
    let post = Post::start().await;
    post.program("program").await;
    let refusals = post.cli.sandbox.inject(Fault::new(Failure::Throttled(Duration::from_secs(100))).cloud(Cloud::Sink));
    post.fail(0, 1, "down").await;
    for (second, attempts, idle) in [(20, 1, false), (110, 1, false), (125, 2, false), (260_000, 3, true)] {
        post.flush(second).await;
        assert_eq!((post.cli.sandbox.fault_hits(refusals), post.is_idle().await), (attempts, idle), "at {second}");
    }
}

#[tokio::test]
async fn a_receiver_that_hangs_holds_up_no_other_and_a_sweep_that_dies_loses_nothing() {
    let post = Post::start().await;
    post.program("a-dead").await;
    post.program("b-live").await;
    let hang = post.cli.sandbox.inject(Fault::new(Failure::Hang).path("a-dead").times(1));
    post.fail(0, 1, "down").await;
    let both_called = async || post.cli.sandbox.fault_hits(hang) == 1 && !post.received("b-live").is_empty();
    tokio::select! {
        () = post.flush(20) => panic!("the sweep ended before the live receiver had its message"),
        () = eventually("both are called", both_called) => {}
    }
    post.flush(60).await;
    post.assert_each_once("a-dead", 1);
    post.assert_each_once("b-live", 1);
}

/// A store whose process dies just before, or just after, one of its writes.
struct Dying {
    store: Arc<dyn Store>,
    /// Each write has two moments.
    moments_left: AtomicI64,
}

#[async_trait]
impl Store for Dying {
    async fn write(&self, writes: Vec<Write>) -> Result<Version, StoreError> {
        let live = || match self.moments_left.fetch_sub(1, Relaxed) {
            1.. => Ok(()),
            _ => Err(StoreError::Failed("died".into())),
        };
        live()?;
        let version = self.store.write(writes).await?;
        live().map(|()| version)
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Versioned<Item>>>, StoreError> {
        self.store.get(keys).await
    }

    async fn list(&self, partition: &str, prefix: &str) -> Result<Vec<Versioned<Item>>, StoreError> {
        self.store.list(partition, prefix).await
    }

    async fn scan(&self) -> Result<Vec<Versioned<Item>>, StoreError> {
        self.store.scan().await
    }

    async fn due(&self, now: Timestamp) -> Result<Vec<Key>, StoreError> {
        self.store.due(now).await
    }

    fn holder(&self) -> &str {
        self.store.holder()
    }

    fn has_ended(&self, holder: &str) -> bool {
        self.store.has_ended(holder)
    }
}

#[tokio::test]
async fn a_crash_at_any_write_loses_no_event_and_a_repeat_is_the_same_message() {
    let mut repeats = 0;
    for moments in 0.. {
        let post = Post::start().await;
        post.program("program").await;
        post.fail(0, 120, "down").await;
        let context = post.at(20).await;
        let store = Arc::new(Dying { store: context.store.clone(), moments_left: moments.into() });
        let survived = notify::flush(&Invocation::begin(Context { store, ..context }.into())).await.is_ok();
        post.fail(30, 1, "down later").await;
        post.flush(90).await;
        post.assert_each_once("program", 121);
        assert!(post.is_idle().await);
        repeats += usize::from(post.received("program").len() == 3);
        if survived {
            break;
        }
    }
    assert_eq!(repeats, 1, "only a crash between the post and its record repeats a message");
}

#[tokio::test]
async fn a_message_is_signed_as_standard_webhooks_specifies() {
    let post = Post::start().await;
    post.program("program").await;
    post.fail(0, 1, "désolé").await;
    post.flush(20).await;
    let delivery = post.cli.sandbox.deliveries().remove(0);
    let headers =
        delivery.headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    standardwebhooks::Webhook::new(KEY).unwrap().verify(delivery.body.as_bytes(), &headers).unwrap();
}

#[tokio::test]
async fn a_canary_that_breaks_in_mid_roll_makes_one_message_and_a_dead_notifier_shows_why() {
    let mut post = Post::start().await;
    post.cli.set("SLACK_WEBHOOK_URL", post.cli.server.url() + "/sink/slack");
    post.cli.set("AUDIT_WEBHOOK_URL", "http://hush.invalid/");
    let (cli, gke) = (&post.cli, |name| Object::gke_cluster(PROJECT, ZONE, name));
    cli.sandbox.add_gke_cluster(&gke("web"));
    cli.sandbox.add_gke_cluster(&gke("api"));
    cli.sandbox.configure(|settings| settings.roll_time = Duration::from_secs(600));
    cli.apply(&cli.example("notifier.yaml").replace("selector: {env: prod}", "")).await.success();
    let fleet = cli.example("rollout.yaml").replace("    gke:", "    interval: 1s\n    gracePeriod: 0s\n    gke:");
    cli.apply(&fleet).await.success();

    let breaking = async {
        eventually("the canary rolls", async || !cli.sandbox.rolls(&Object::ocean_cluster("web")).is_empty()).await;
        cli.sandbox.break_part(&gke("web"), "deployment/kube-system/coredns").unwrap();
    };
    let changed = fleet.replace("n2-standard-4", "n2-standard-8");
    tokio::join!(cli.apply(&changed), breaking).0.says("halted");
    let [text] = &post.texts("slack")[..] else { panic!("{:?}", post.texts("slack")) };
    assert!(text.starts_with("Fleetward: 1 rollout halted, 1 cluster unhealthy, 1 roll ended\n"), "{text}");

    let audit = cli.status("Notifier/audit").await;
    assert_eq!(audit["phase"], "Blocked");
    assert_eq!(
        audit["message"],
        "the environment variable AUDIT_WEBHOOK_URL must hold an https URL, or an http URL on loopback"
    );
}
