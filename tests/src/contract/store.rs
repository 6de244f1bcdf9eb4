//! The contract of `Store`.

use std::collections::BTreeSet;

use fleetward_shared::store::Expect::{self, Absent, Anything};
use fleetward_shared::store::{Item, Key, MAX_BODY_BYTES, MAX_WRITES, Store, StoreError, Version, Versioned, Write};
use futures::future::join_all;
use jiff::Timestamp;

/// Runs every case on `store`, which must be empty.
pub async fn store(store: &dyn Store) {
    a_scan_finds_every_item(store).await;
    an_item_reads_back_whole(store).await;
    a_write_happens_only_if_its_condition_holds(store).await;
    a_version_is_not_reused_after_a_deletion(store).await;
    a_write_of_several_items_happens_whole_or_not_at_all(store).await;
    one_of_many_racing_writers_wins(store).await;
    a_get_keeps_order_gaps_and_repeats(store).await;
    a_list_is_by_prefix_and_in_byte_order(store).await;
    large_items_are_read_past_the_end_of_a_page(store).await;
    an_item_is_due_from_its_time_until_it_is_rewritten_or_deleted(store).await;
    a_write_past_a_limit_is_refused_whole(store).await;
    assert!(!store.has_ended(store.holder()));
}

fn item(partition: &str, sort: impl ToString) -> Item {
    Item::new(Key::new(partition, sort.to_string()), &"body")
}

fn sized(partition: &str, sort: impl ToString, bytes: usize) -> Item {
    Item::new(Key::new(partition, sort.to_string()), &"x".repeat(bytes - 2))
}

fn time(millisecond: i64) -> Timestamp {
    Timestamp::from_millisecond(millisecond).unwrap()
}

async fn put(store: &dyn Store, item: &Item, expect: Expect) -> Result<Version, StoreError> {
    store.write(vec![Write::Put(item.clone(), expect)]).await
}

async fn put_all(store: &dyn Store, items: impl IntoIterator<Item = Item>) -> Result<Version, StoreError> {
    store.write(items.into_iter().map(|item| Write::Put(item, Absent)).collect()).await
}

async fn delete(store: &dyn Store, item: &Item, expect: Expect) -> Result<Version, StoreError> {
    store.write(vec![Write::Delete(item.key.clone(), expect)]).await
}

async fn get(store: &dyn Store, item: &Item) -> Option<Versioned<Item>> {
    store.get(std::slice::from_ref(&item.key)).await.unwrap().remove(0)
}

async fn sorts(store: &dyn Store, partition: &str, prefix: &str) -> Vec<String> {
    store.list(partition, prefix).await.unwrap().into_iter().map(|item| item.value.key.sort).collect()
}

#[track_caller]
fn assert_conflict(outcome: Result<Version, StoreError>) {
    assert!(matches!(outcome, Err(StoreError::Conflict)), "{outcome:?}");
}

async fn a_scan_finds_every_item(store: &dyn Store) {
    assert_eq!(store.scan().await.unwrap(), []);
    let items = [item("scan-a", 1), item("scan-a", 2), item("scan-b", 1)];
    put_all(store, items.clone()).await.unwrap();
    let mut found = Vec::from_iter(store.scan().await.unwrap().into_iter().map(|found| found.value));
    found.sort_by(|a, b| a.key.cmp(&b.key));
    assert_eq!(found, items);
}

async fn an_item_reads_back_whole(store: &dyn Store) {
    let far = 4_000_000_000_123;
    let value = Item {
        format: 7,
        due: Some(time(far)),
        expires: Some(time(far + 1)),
        ..Item::new(Key::new("whole #1", "a/ü'%_"), &["\"quoted\"\n", "日本"])
    };
    assert_eq!(get(store, &value).await, None);
    let version = put(store, &value, Anything).await.unwrap();
    assert_eq!(get(store, &value).await, Some(Versioned { value, version }));
}

async fn a_write_happens_only_if_its_condition_holds(store: &dyn Store) {
    let item = item("conditions", "a");
    let first = put(store, &item, Absent).await.unwrap();
    assert_conflict(put(store, &item, Absent).await);
    let second = put(store, &item, Expect::Version(first)).await.unwrap();
    for stale in [Expect::Version(first), Absent] {
        assert_conflict(put(store, &item, stale).await);
        assert_conflict(delete(store, &item, stale).await);
    }
    assert_eq!(get(store, &item).await.unwrap().version, second);

    delete(store, &item, Expect::Version(second)).await.unwrap();
    assert_conflict(put(store, &item, Expect::Version(second)).await);
    assert_conflict(delete(store, &item, Expect::Version(second)).await);
    delete(store, &item, Absent).await.unwrap();
    delete(store, &item, Anything).await.unwrap();
    assert_eq!(get(store, &item).await, None);
}

async fn a_version_is_not_reused_after_a_deletion(store: &dyn Store) {
    let item = item("reuse", "a");
    let before = put(store, &item, Absent).await.unwrap();
    delete(store, &item, Anything).await.unwrap();
    put(store, &item, Absent).await.unwrap();
    assert_conflict(put(store, &item, Expect::Version(before)).await);
}

async fn a_write_of_several_items_happens_whole_or_not_at_all(store: &dyn Store) {
    let [old, new, taken] = ["old", "new", "taken"].map(|sort| item("atomic", sort));
    put_all(store, [old.clone(), taken.clone()]).await.unwrap();
    let writes = |expect| {
        vec![
            Write::Delete(old.key.clone(), Anything),
            Write::Put(new.clone(), Absent),
            Write::Put(taken.clone(), expect),
        ]
    };
    assert_conflict(store.write(writes(Absent)).await);
    assert_eq!(sorts(store, "atomic", "").await, ["old", "taken"]);

    let version = store.write(writes(Anything)).await.unwrap();
    assert_eq!(store.list("atomic", "").await.unwrap(), [new, taken].map(|value| Versioned { value, version }));
    store.write(Vec::new()).await.unwrap();
}

async fn one_of_many_racing_writers_wins(store: &dyn Store) {
    let prize = item("race", "prize");
    let read = Expect::Version(put(store, &prize, Absent).await.unwrap());
    let race = |racer| store.write(vec![Write::Put(item("racers", racer), Absent), Write::Put(prize.clone(), read)]);
    let (won, lost): (Vec<_>, Vec<_>) = join_all((0..20).map(race)).await.into_iter().partition(Result::is_ok);
    assert_eq!((won.len(), sorts(store, "racers", "").await.len()), (1, 1));
    lost.into_iter().for_each(assert_conflict);
}

async fn a_get_keeps_order_gaps_and_repeats(store: &dyn Store) {
    put_all(store, (0..MAX_WRITES).map(|number| item("many", 2 * number))).await.unwrap();
    let asked = Vec::from_iter((0..250).rev().chain([4, 4, 5]));
    let found = store.get(&Vec::from_iter(asked.iter().map(|number| item("many", number).key))).await.unwrap();
    let expected =
        asked.iter().map(|number| (number % 2 == 0 && *number < 2 * MAX_WRITES).then(|| item("many", number)));
    assert_eq!(Vec::from_iter(found.into_iter().map(|found| Some(found?.value))), Vec::from_iter(expected));
    assert_eq!(store.get(&[]).await.unwrap(), []);
}

async fn a_list_is_by_prefix_and_in_byte_order(store: &dyn Store) {
    let ordered = ["B", "a", "a%", "a/10", "a/2", "a/é", "a/\u{10FFFF}", "a0", "b"];
    put_all(store, ordered.iter().rev().map(|sort| item("list", sort)).chain([item("list2", "a")])).await.unwrap();
    assert_eq!(sorts(store, "list", "").await, ordered);
    assert_eq!(sorts(store, "list", "a/").await, ordered[3..7]);
    assert_eq!(sorts(store, "list", "a%").await, ["a%"]);
    assert!(sorts(store, "list", "A").await.is_empty() && sorts(store, "lis", "").await.is_empty());
}

async fn large_items_are_read_past_the_end_of_a_page(store: &dyn Store) {
    put_all(store, (0..7).map(|sort| sized("large", sort, MAX_BODY_BYTES))).await.unwrap();
    assert_eq!(sorts(store, "large", "").await.len(), 7);
    assert_eq!(store.scan().await.unwrap().iter().filter(|item| item.value.key.partition == "large").count(), 7);
}

async fn an_item_is_due_from_its_time_until_it_is_rewritten_or_deleted(store: &dyn Store) {
    let items = Vec::from_iter((0..40).map(|number| Item { due: Some(time(number)), ..item("due", number) }));
    let due = async |now| BTreeSet::from_iter(store.due(time(now)).await.unwrap());
    let keys = |items: &[Item]| BTreeSet::from_iter(items.iter().map(|item| item.key.clone()));
    put_all(store, items.clone()).await.unwrap();
    assert_eq!(due(30).await, keys(&items[..=30]));

    put(store, &Item { due: None, ..items[0].clone() }, Anything).await.unwrap();
    put(store, &Item { due: Some(time(31)), ..items[1].clone() }, Anything).await.unwrap();
    delete(store, &items[2], Anything).await.unwrap();
    assert_eq!(due(30).await, keys(&items[3..=30]));
}

async fn a_write_past_a_limit_is_refused_whole(store: &dyn Store) {
    let faults = [
        Vec::from_iter((0..MAX_WRITES).map(|sort| item("limits", sort))),
        Vec::from_iter((0..11).map(|sort| sized("limits", sort, MAX_BODY_BYTES))),
        vec![sized("limits", "large", MAX_BODY_BYTES + 1)],
        vec![item("limits", "fine")],
        vec![item("limits", "")],
    ];
    for fault in faults {
        let outcome = put_all(store, fault.into_iter().chain([item("limits", "fine")])).await;
        assert!(matches!(outcome, Err(StoreError::Failed(_))), "{outcome:?}");
    }
    assert!(sorts(store, "limits", "").await.is_empty());
}
