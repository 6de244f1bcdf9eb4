//! DynamoDB and SQS under ministack: the contracts, and the failures that only a network brings.

use std::time::Duration;

use fleetward_shared::queue::sqs::SqsQueue;
use fleetward_shared::queue::{Lane, Outgoing, Queue};
use fleetward_shared::store::dynamodb::DynamoDbStore;
use fleetward_shared::store::{Expect, Item, Key, Store, StoreError, Write};
use fleetward_tests::aws::{self, Relay, Treatment};
use fleetward_tests::contract;
use http::StatusCode;
use serde_json::{Value, json};

const NAME: &str = "contract";

#[tokio::test]
#[ignore = "needs the test bed: ministack"]
async fn dynamodb_keeps_the_store_contract_and_survives_the_network() {
    let (relay, ministack) = Relay::with_ministack(&[]).await.unwrap();
    let store = DynamoDbStore::with_config(NAME, &aws::config(relay.url(), "test", "test").await);
    let missing = store.list("p", "").await.unwrap_err().to_string();
    assert!(missing.contains("there is no deployment aws://contract"), "{missing}");

    aws::create_table(&ministack, NAME).await.unwrap();
    contract::store(&store).await;
    a_write_whose_reply_is_lost_succeeds_once(&store, &relay).await;
    a_write_in_doubt_is_never_called_a_conflict(&store, &relay).await;
    a_write_that_meets_a_transaction_or_a_throttle_is_sent_again(&store, &relay).await;
    unprocessed_keys_are_asked_for_again_and_never_read_as_absent(&store, &relay).await;
}

#[tokio::test]
#[ignore = "needs the test bed: ministack"]
async fn sqs_keeps_the_queue_contract_and_survives_partial_failures() {
    let (relay, ministack) = Relay::with_ministack(&[]).await.unwrap();
    let queue = SqsQueue::with_config(NAME, &aws::config(relay.url(), "test", "test").await);
    let missing = queue.dead_letters(Lane::Roll).await.unwrap_err().to_string();
    assert!(missing.contains("SQS has no queue contract-roll-dlq"), "{missing}");

    aws::create_queues(&ministack, NAME).await.unwrap();
    contract::queue(&queue).await;
    only_the_entries_that_failed_are_sent_again(&queue, &relay).await;
}

/// Gives the next calls these treatments, and passes on the rest.
fn treat_next<const N: usize>(relay: &Relay, treatments: [Treatment; N]) {
    let mut treatments = treatments.into_iter();
    relay.take_calls();
    relay.treat(move |_| treatments.next().unwrap_or(Treatment::Pass));
}

fn refusal(kind: &str, mut reply: Value) -> Treatment {
    reply["__type"] = format!("com.amazonaws.dynamodb.v20120810#{kind}").into();
    Treatment::Answer(StatusCode::BAD_REQUEST, reply)
}

fn put(sort: &str, expect: Expect) -> Write {
    Write::Put(Item::new(Key::new("network", sort), &sort), expect)
}

async fn a_write_whose_reply_is_lost_succeeds_once(store: &DynamoDbStore, relay: &Relay) {
    let write = async |writes| {
        treat_next(relay, [Treatment::LoseReply]);
        let version = store.write(writes).await.unwrap();
        assert_eq!(relay.take_calls().len(), 2);
        version
    };
    let created = write(vec![put("a", Expect::Absent)]).await;
    let updated = write(vec![put("a", Expect::Version(created))]).await;
    let moved =
        write(vec![Write::Delete(Key::new("network", "a"), Expect::Version(updated)), put("b", Expect::Absent)]).await;
    let left = store.list("network", "").await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|item| (&*item.value.key.sort, item.version))), [("b", moved)]);
}

async fn a_write_in_doubt_is_never_called_a_conflict(store: &DynamoDbStore, relay: &Relay) {
    // What the retry would hear if another writer had come in between.
    treat_next(relay, [Treatment::LoseReply, refusal("ConditionalCheckFailedException", json!({}))]);
    let outcome = store.write(vec![put("doubt", Expect::Absent)]).await;
    assert!(matches!(outcome, Err(StoreError::Failed(_))), "{outcome:?}");
}

async fn a_write_that_meets_a_transaction_or_a_throttle_is_sent_again(store: &DynamoDbStore, relay: &Relay) {
    treat_next(relay, ["TransactionConflictException", "ThrottlingException"].map(|kind| refusal(kind, json!({}))));
    store.write(vec![put("c", Expect::Absent)]).await.unwrap();
    let reasons = |code| json!({"CancellationReasons": [{"Code": "None"}, {"Code": code}]});
    let cancelled = |code| refusal("TransactionCanceledException", reasons(code));
    treat_next(relay, [cancelled("TransactionConflict"), cancelled("ThrottlingError")]);
    store.write(vec![put("d", Expect::Absent), put("e", Expect::Absent)]).await.unwrap();
    assert_eq!(relay.take_calls().len(), 1);
}

async fn unprocessed_keys_are_asked_for_again_and_never_read_as_absent(store: &DynamoDbStore, relay: &Relay) {
    let leave_unprocessed = |mut times: u32| {
        relay.treat(move |call| {
            let Some(left) = times.checked_sub(1) else { return Treatment::Pass };
            times = left;
            Treatment::Answer(StatusCode::OK, json!({"Responses": {}, "UnprocessedKeys": call.request["RequestItems"]}))
        });
    };
    let keys = ["c", "d"].map(|sort| Key::new("network", sort));
    leave_unprocessed(2);
    assert_eq!(store.get(&keys).await.unwrap().iter().flatten().count(), 2);
    leave_unprocessed(u32::MAX);
    assert!(store.get(&keys).await.unwrap_err().to_string().contains("throttling"));
}

async fn only_the_entries_that_failed_are_sent_again(queue: &SqsQueue, relay: &Relay) {
    let send = async |sender_fault: bool| {
        let failed = json!([{"Id": "1", "Code": "Refused", "SenderFault": sender_fault}]);
        treat_next(relay, [Treatment::Answer(StatusCode::OK, json!({"Successful": [], "Failed": failed}))]);
        queue
            .send(
                Lane::Import,
                ["a", "b", "c"].map(|body| Outgoing { body: body.into(), delay: Duration::ZERO }).into(),
            )
            .await
    };
    send(false).await.unwrap();
    let [again] = relay.take_calls().try_into().unwrap();
    assert_eq!(again.request["Entries"], json!([{"Id": "1", "MessageBody": "b", "DelaySeconds": 0}]));
    assert!(send(true).await.unwrap_err().to_string().contains("Refused"));
}
