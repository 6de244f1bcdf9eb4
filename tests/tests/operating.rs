//! `dlq`, `doctor` and `state`, as an operator runs them, and the examples of keyless access.

#![allow(clippy::unwrap_used, reason = "all of this is tests")]

use std::time::Duration;

use fleetward_sandbox::{Cloud, Failure, Fault, Object, PROJECT};
use fleetward_shared::model::{Lease, Record, Request, ResourceId};
use fleetward_shared::queue::sqs::SqsQueue;
use fleetward_shared::queue::{Lane, MAX_RECEIVES, Message, Outgoing, Queue, Work};
use fleetward_shared::store::dynamodb::DynamoDbStore;
use fleetward_shared::store::{Expect, Item, Store, Write};
use fleetward_shared::{connect, records};
use fleetward_tests::aws::{self, Relay, Treatment};
use fleetward_tests::cli::{Cli, repository};
use fleetward_tests::testbed::Tofu;
use http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};

const CHECK: &str = "GceHealthCheck/api";

/// The example fleet, applied to `fleetward.db`.
async fn fleet() -> Cli {
    let cli = Cli::start().await;
    cli.example("fleet.yaml");
    cli.run("apply -f fleet.yaml --yes").await.success();
    cli.sandbox.reset_calls();
    cli
}

async fn edit(cli: &Cli, id: &str, change: impl Fn(&mut Record) + Send + Sync) {
    let context = connect::embedded(&cli.path("fleetward.db")).await.unwrap();
    let edit = |record: &mut Record| {
        change(record);
        Ok(Vec::new())
    };
    records::modify(&context, &id.parse().unwrap(), edit).await.unwrap();
}

/// Fails a message about [`CHECK`] until it is a dead letter.
async fn bury(queue: &dyn Queue) {
    let body = Message::encode(1, Work::Turn(vec![CHECK.parse::<ResourceId>().unwrap()]));
    queue.send(Lane::Update, vec![Outgoing { body, delay: Duration::ZERO }]).await.unwrap();
    for _ in 0..=2 * MAX_RECEIVES {
        queue.receive(Lane::Update, Duration::ZERO, Duration::ZERO).await.unwrap();
    }
}

async fn dead_letters_are_listed_and_redriven(cli: &Cli, queue: &dyn Queue) {
    cli.run("dlq list").await.success().says("No dead letters");
    bury(queue).await;
    cli.run("dlq list").await.success().prints(&format!("update  {CHECK}"));
    assert_eq!(cli.run("dlq list -o json").await.success().json()["items"][0]["queue"], "update");
    cli.run("doctor").await.exits(1).prints("1 dead letter").prints("dlq redrive");
    cli.run("dlq redrive --queue roll").await.success().says("0 dead letters");
    cli.run("dlq redrive").await.success().says("1 dead letter again");
    cli.run("dlq list").await.success().says("No dead letters");
    assert_eq!(queue.receive(Lane::Update, Duration::ZERO, Duration::from_secs(60)).await.unwrap().len(), 1);
}

/// Shows that `state` owns the fleet: it repairs drift, with no adoption and no other write.
async fn owns_the_fleet(cli: &Cli, state: &str) {
    let check = Object::health_check(PROJECT, "europe-west1", "api");
    cli.sandbox.remove(&check).unwrap();
    cli.sandbox.reset_calls();
    cli.run(&format!("--state {state} sweep")).await.success();
    assert!(cli.sandbox.get(&check).is_some());
    assert_eq!(cli.sandbox.counts().writes, 1);
    assert_eq!(cli.run(&format!("--state {state} plan -f fleet.yaml -o json")).await.json()["changes"], json!([]));
}

#[tokio::test]
async fn dead_letters_of_a_state_file_are_listed_and_redriven() {
    let cli = Cli::start().await;
    let context = connect::embedded(&cli.path("fleetward.db")).await.unwrap();
    dead_letters_are_listed_and_redriven(&cli, &*context.queue).await;
}

#[tokio::test]
async fn doctor_passes_a_sound_fleet_and_says_how_to_mend_each_cloud_without_writing() {
    let mut cli = fleet().await;
    let before = cli.run("state export").await.success().json()["items"].take();
    let findings = cli.run("doctor -o json").await.success().json()["items"].take();
    let findings = findings.as_array().unwrap();
    assert!(findings.iter().all(|finding| finding["result"] == "ok"), "{findings:?}");
    for cloud in ["gce/", "azure/", "spot/"] {
        assert!(findings.iter().any(|finding| finding["check"].as_str().unwrap().starts_with(cloud)), "{cloud}");
    }

    cli.sandbox.inject(Fault::new(Failure::Denied).cloud(Cloud::Azure));
    cli.set("SPOTINST_TOKEN", "");
    cli.run("doctor").await.exits(1).prints("azure-federation").prints("set SPOTINST_TOKEN to a valid token");
    assert_eq!(cli.sandbox.counts().writes, 0);
    assert_eq!(cli.run("state export").await.success().json()["items"], before);
}

#[tokio::test]
async fn a_missing_state_is_not_made_by_commands_that_have_nothing_to_do() {
    let cli = Cli::start().await;
    cli.run("doctor").await.success().prints("does not exist");
    cli.run("dlq redrive").await.success();
    cli.run("state export").await.exits(1).says("nothing to back up");
    cli.run("state move --to new.db --yes").await.exits(1).says("nothing to move");
    assert!(!cli.path("fleetward.db").exists() && !cli.path("new.db").exists());
}

#[tokio::test]
async fn a_backup_restores_every_item_but_never_acts_beside_its_original() {
    let cli = fleet().await;
    let backup = cli.run("state export").await.success();
    cli.write("backup.json", &backup.stdout);
    cli.run("--state new.db state import -f backup.json --yes").await.exits(1).says("is still active");
    cli.run("--state new.db state import -f backup.json --inactive").await.success();
    cli.run("--state new.db get").await.success().prints("storefront").says("an inactive copy");
    cli.run("--state new.db sweep").await.exits(1).says("an inactive copy of").says("fleetward.db");

    std::fs::remove_file(cli.path("fleetward.db")).unwrap();
    cli.run("--state new.db state import -f backup.json").await.exits(1).says("--yes");
    cli.shell("$FLEETWARD --state new.db state import -f - --yes < backup.json").await.success().says("4 resources");
    assert_eq!(cli.run("--state new.db state export").await.success().json()["items"], backup.json()["items"]);
    owns_the_fleet(&cli, "new.db").await;
    cli.run("--state new.db state import -f backup.json --yes").await.exits(1).says("is not empty");
}

#[tokio::test]
async fn a_backup_as_windows_saves_it_never_acts_beside_the_state_that_its_fleet_has_moved_to() {
    let cli = fleet().await;
    let backup = format!("\u{feff}{}", cli.run("state export").await.success().stdout);
    cli.write("before.json", backup.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    cli.run("state move --to b.db --yes").await.success();
    cli.write("after.json", cli.run("state export").await.success().stdout);
    cli.run("--state b.db state move --to c.db --yes").await.success();
    cli.run("--state new.db state import -f before.json --yes").await.exits(1).says("c.db").says("is still active");
    std::fs::remove_file(cli.path("fleetward.db")).unwrap();
    cli.run("--state new.db state import -f after.json --yes").await.exits(1).says("c.db").says("is still active");
    std::fs::remove_file(cli.path("c.db")).unwrap();
    cli.run("--state new.db state import -f before.json --yes").await.success().says("4 resources");
}

#[tokio::test]
async fn a_backup_that_is_cut_short_damaged_or_newer_restores_nothing() {
    let cli = fleet().await;
    let backup = cli.run("state export").await.success();
    let changed = |pointer: &str, value: Value| {
        let mut backup = backup.json();
        *backup.pointer_mut(pointer).unwrap() = value;
        backup.to_string()
    };
    for (text, complaint) in [
        (backup.stdout[..backup.stdout.len() - 3].to_owned(), "is cut short"),
        (String::new(), "is cut short"),
        ("{}".to_owned(), "is not the output of"),
        (changed("/fleetwardBackup", json!(99)), "upgrade Fleetward"),
        (changed("/items/3/format", json!(99)), "upgrade Fleetward"),
        (changed("/items/0/body", json!("{}")), "is damaged"),
    ] {
        cli.write("backup.json", text);
        cli.run("--state new.db state import -f backup.json --inactive").await.exits(1).says(complaint);
        assert!(!cli.path("new.db").exists());
    }
}

#[tokio::test]
async fn a_restore_does_not_repeat_a_roll_that_the_original_made_after_the_backup() {
    let cli = fleet().await;
    cli.run("roll OceanCluster/web --no-wait").await.success();
    cli.write("backup.json", cli.run("state export").await.success().stdout);
    cli.run("sweep").await.success();
    std::fs::remove_file(cli.path("fleetward.db")).unwrap();

    cli.run("--state new.db state import -f backup.json --yes").await.success().says("OceanCluster/web is paused");
    cli.run("--state new.db sweep").await;
    assert_eq!(cli.sandbox.rolls(&Object::ocean_cluster("web")).len(), 1);
}

#[tokio::test]
async fn a_move_carries_ownership_and_history_retires_the_source_and_can_come_back() {
    let cli = fleet().await;
    let history = cli.run("events -o json").await.success().json();
    cli.run("state move --to fleetward.db --yes").await.exits(1).says("this very state");
    cli.run("state move --to b.db").await.exits(1).says("--yes");
    cli.run("state move --to b.db --yes").await.success().says("Moved 4 resources");
    assert_eq!(cli.run("--state b.db events -o json").await.success().json(), history);
    for command in ["apply -f fleet.yaml --yes", "sweep", "delete GceHealthCheck/api --yes", "state move --to c.db -y"]
    {
        cli.run(command).await.exits(1).says("b.db and is retired");
    }
    owns_the_fleet(&cli, "b.db").await;
    cli.run("state move --to b.db --yes").await.success().says("has moved already");
    cli.run("get").await.success().says("b.db and is retired");

    // Once the fleet has gone on, the first move must not bring its old target back to life.
    cli.run("--state b.db delete GceHealthCheck/storefront --yes").await.success();
    cli.run("--state b.db state move --to c.db --yes").await.success();
    cli.run("state move --to b.db --yes").await.exits(1).says("is retired");
    cli.run("--state c.db state move --to fleetward.db --yes").await.success().says("Moved 3 resources");
    assert_eq!(cli.status("GceHealthCheck/storefront").await, Value::Null);
    cli.run("sweep").await.success();
}

#[tokio::test]
async fn a_move_refuses_a_target_with_a_fleet_of_its_own() {
    let cli = fleet().await;
    cli.example("notifier.yaml");
    cli.run("--state other.db apply -f notifier.yaml --yes").await.success();
    cli.run("state move --to other.db --yes").await.exits(1).says("other.db is not empty");
    owns_the_fleet(&cli, "fleetward.db").await;
}

#[tokio::test]
async fn a_move_waits_for_a_live_lease_and_after_a_kill_neither_side_acts_until_it_is_run_again() {
    let cli = fleet().await;
    let until = Timestamp::now() + Duration::from_secs(3600);
    let lease = Lease { holder: "another machine".into(), token: "t".into(), until };
    edit(&cli, CHECK, |record| record.lease = Some(lease.clone())).await;
    let mut moving = cli.spawn("state move --to b.db --yes");
    moving.line_with("Waiting for workers to let go of 1 resource").await;
    moving.stop("KILL").await;
    for (state, why) in [("fleetward.db", "is retired"), ("b.db", "target of an unfinished")] {
        cli.run(&format!("--state {state} apply -f fleet.yaml --yes")).await.exits(1).says(why).says("`state move`");
    }
    cli.run("--state b.db state move --to fleetward.db --yes").await.exits(1);

    let mut moving = cli.spawn("state move --to b.db");
    moving.line_with("Waiting for workers").await;
    // The worker's last write, which must travel, and leaves work to do.
    edit(&cli, CHECK, |record| (record.lease, record.inbox) = (None, vec![Request::Look])).await;
    moving.wait().await.success();

    let target = connect::embedded(&cli.path("b.db")).await.unwrap();
    let woken = target.queue.receive(Lane::Update, Duration::ZERO, Duration::ZERO).await.unwrap();
    assert!(woken[0].body.contains(CHECK));
    // A worker that had yet to hear of the retirement finds every lease taken.
    let source = connect::embedded(&cli.path("fleetward.db")).await.unwrap();
    let left = records::get(&source, &CHECK.parse().unwrap()).await.unwrap().unwrap().value;
    assert!(left.is_leased(&*source.store, until));
    owns_the_fleet(&cli, "b.db").await;
}

#[tokio::test]
#[ignore = "needs the test bed: ministack"]
async fn a_fleet_moves_to_aws_through_a_failure_is_operated_there_and_moves_back() {
    let (relay, ministack) = Relay::with_ministack(&[]).await.unwrap();
    tokio::try_join!(aws::create_table(&ministack, "prod"), aws::create_queues(&ministack, "prod")).unwrap();
    let config = aws::config(ministack.url(), "test", "test").await;
    let (store, queue) = (DynamoDbStore::with_config("prod", &config), SqsQueue::with_config("prod", &config));
    let mut cli = fleet().await;
    ministack.environment().into_iter().for_each(|(name, value)| cli.set(name, value));
    cli.set("AWS_ENDPOINT_URL", relay.url());

    cli.example("notifier.yaml");
    cli.run("apply -f notifier.yaml --yes").await.success();
    cli.run("state move --to aws://prod --yes").await.exits(1).says("of Notifier/");
    cli.run("delete Notifier --all --yes").await.success();
    cli.run("state move --to aws://typo --yes").await.exits(1).says("no deployment");

    let mut transactions = 0;
    relay.treat(move |call| {
        transactions += usize::from(call.operation == "TransactWriteItems");
        match transactions {
            0..=2 => Treatment::Pass,
            _ => Treatment::Answer(StatusCode::BAD_REQUEST, json!({"__type": "AccessDeniedException"})),
        }
    });
    cli.run("state move --to aws://prod --yes").await.exits(1).says("run the same command again");
    relay.treat(|_| Treatment::Pass);
    cli.run("--state aws://prod sweep").await.exits(1).says("unfinished `state move`");
    cli.run("state move --to aws://prod").await.success();

    cli.set("FLEETWARD_STATE", "aws://prod");
    assert_eq!(cli.run("plan -f fleet.yaml -o json").await.success().json()["changes"], json!([]));
    cli.run("doctor").await.exits(1).prints("has never run");
    let tick = Item::new(fleetward_sweep::last_tick_key(), &Timestamp::now());
    store.write(vec![Write::Put(tick, Expect::Anything)]).await.unwrap();
    cli.run("doctor").await.success();
    dead_letters_are_listed_and_redriven(&cli, &queue).await;

    cli.write("backup.json", cli.run("state export").await.success().stdout);
    cli.run("--state copy.db state import -f backup.json --yes").await.exits(1).says("aws://prod, the home of");
    cli.run("state move --to home.db --yes").await.success();
    owns_the_fleet(&cli, "home.db").await;
}

#[tokio::test]
#[ignore = "needs the test bed: tofu"]
async fn tofu_validates_the_examples_of_keyless_access() {
    let tofu = Tofu::new(Vec::new()).unwrap();
    let [google, push, azure] = ["google-federation", "google-gke-events", "azure-federation"]
        .map(|name| repository("infra/examples").join(name).canonicalize().unwrap().display().to_string());
    let infra = repository("infra").canonicalize().unwrap().display().to_string();
    let root = format!(
        r#"
        module "fleetward" {{
          source            = "{infra}"
          name              = "prod"
          google_federation = module.google.credentials
          gke_push          = {{ service_account = module.gke_events.service_account }}
        }}
        module "google" {{
          source      = "{google}"
          name        = "prod"
          project     = "acme-prod"
          aws_account = "123456789012"
        }}
        module "gke_events" {{
          source      = "{push}"
          name        = "prod"
          project     = "acme-prod"
          webhook_url = module.fleetward.webhook_url
          audience    = module.fleetward.gke_push_audience
        }}
        module "azure" {{
          source       = "{azure}"
          name         = "prod"
          subscription = "00000000-0000-0000-0000-000000000001"
          principal_id = "00000000-0000-0000-0000-000000000002"
        }}"#
    );
    tofu.write("main.tf", &root).unwrap();
    tofu.run(&["init"]).await.unwrap();
    assert!(tofu.run(&["validate"]).await.unwrap().contains("The configuration is valid."));
}
