//! What only the state file has to get right. The contract suite covers it as a store and as a queue.

use futures::future::try_join_all;
use jiff::Timestamp;
use tempfile::TempDir;

use super::*;
use crate::model::ResourceId;
use crate::queue::{LAMBDA_HOP_LIMIT, Lane, Message, Outgoing, Queue, Work};
use crate::store::{Expect, Item, Key, Store, Write};

const LONG: Duration = Duration::from_secs(600);

fn place() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("state.db");
    (folder, path)
}

fn put(name: impl ToString, bytes: usize) -> Vec<Write> {
    vec![Write::Put(Item::new(Key::new("p", name.to_string()), &"x".repeat(bytes)), Expect::Absent)]
}

fn message(hop: u32) -> Outgoing {
    Outgoing { body: Message::encode(hop, Work::Turn(Vec::<ResourceId>::new())), delay: Duration::ZERO }
}

#[track_caller]
fn assert_refused_untouched(path: &Path, because: &str) {
    let before = std::fs::read(path).unwrap();
    let error = StateFile::open(path).err().expect("it is refused").to_string();
    assert!(error.contains(because) && error.contains("state.db"), "{error}");
    assert!(std::fs::read(path).unwrap() == before, "the file was changed");
}

#[tokio::test]
async fn a_new_file_is_private_and_holds_everything_once_closed() {
    let (folder, path) = place();
    StateFile::open(&path).unwrap().write(put("a", 1)).await.unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let copy = folder.path().join("copy.db");
    std::fs::copy(&path, &copy).unwrap();
    assert_eq!(StateFile::open_read_only(&copy).unwrap().scan().await.unwrap().len(), 1);
}

#[tokio::test]
async fn reading_a_missing_file_finds_nothing_and_makes_nothing() {
    let (folder, path) = place();
    let file = StateFile::open_read_only(&path).unwrap();
    assert!(file.list("p", "").await.unwrap().is_empty());
    assert!(file.write(put("a", 1)).await.unwrap_err().to_string().contains("reading only"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_that_is_not_ours_is_refused_and_left_alone() {
    for contents in ["x", "apiVersion: fleetward/v1\n", &"long text ".repeat(1000)] {
        let (folder, path) = place();
        std::fs::write(&path, contents).unwrap();
        assert_refused_untouched(&path, "is not a Fleetward state file");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
    let (_folder, path) = place();
    Connection::open(&path).unwrap().execute_batch("CREATE TABLE bookmarks (url)").unwrap();
    assert_refused_untouched(&path, "is not a Fleetward state file");
}

#[test]
fn a_file_from_a_later_release_is_refused_and_left_alone() {
    let (_folder, path) = place();
    drop(StateFile::open(&path).unwrap());
    Connection::open(&path).unwrap().pragma_update(None, "user_version", schema::VERSION + 1).unwrap();
    assert_refused_untouched(&path, "upgrade Fleetward");
}

#[tokio::test]
async fn a_damaged_file_is_refused_and_left_alone() {
    let (_folder, path) = place();
    let file = StateFile::open(&path).unwrap();
    try_join_all((0..200).map(|name| file.write(put(name, 500)))).await.unwrap();
    drop(file);
    let whole = std::fs::read(&path).unwrap();
    let (front, back) = whole.split_at(whole.len() / 2);
    for damaged in [front.to_vec(), [front, &vec![0xAA; back.len()]].concat()] {
        std::fs::write(&path, damaged).unwrap();
        assert_refused_untouched(&path, "is damaged");
    }
}

#[tokio::test]
async fn a_full_disk_fails_the_write_and_keeps_the_rest() {
    let (_folder, path) = place();
    let file = StateFile::open(&path).unwrap();
    let allow = |pages: u32| file.change(move |connection| connection.pragma_update(None, "max_page_count", pages));
    file.write(put("before", 1)).await.unwrap();
    assert!(allow(1).await.is_ok());
    assert!(file.write(put("large", 100_000)).await.unwrap_err().to_string().contains("the disk is full"));
    assert_eq!(file.scan().await.unwrap().len(), 1);
    assert!(allow(1000).await.is_ok());
    file.write(put("large", 100_000)).await.unwrap();
}

#[tokio::test]
async fn writes_that_wait_together_are_committed_together() {
    let (folder, path) = place();
    let file = StateFile::open(&path).unwrap();
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut writes = Vec::from_iter((0..1000).map(|name| file.write(put(name, 10))));
    for write in &mut writes {
        assert!(futures::poll!(write).is_pending());
    }
    other.execute_batch("ROLLBACK").unwrap();
    try_join_all(writes).await.unwrap();
    // Every commit adds at least one page to the log.
    let pages = folder.path().join("state.db-wal").metadata().unwrap().len() / 4096;
    assert!(pages < 100, "{pages}");
}

#[tokio::test]
async fn a_hundred_thousand_keys_can_be_read_at_once() {
    let (_folder, path) = place();
    let file = StateFile::open(&path).unwrap();
    file.write(put(99_999, 1)).await.unwrap();
    let found = file.get(&Vec::from_iter((0..100_000).map(|name| Key::new("p", name.to_string())))).await.unwrap();
    assert_eq!(found.iter().position(Option::is_some), Some(99_999));
}

#[test]
fn many_can_make_one_file_at_the_same_moment() {
    let (_folder, path) = place();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| StateFile::open(&path).unwrap());
        }
    });
}

#[tokio::test]
async fn what_an_ended_process_held_is_free_at_once() {
    let (folder, path) = place();
    let (first, second) = (StateFile::open(&path).unwrap(), StateFile::open(&path).unwrap());
    let holder = first.holder().to_owned();
    second.send(Lane::Roll, vec![message(1)]).await.unwrap();
    assert_eq!(first.receive(Lane::Roll, LONG, LONG).await.unwrap().len(), 1);
    assert!(!second.has_ended(&holder) && !first.has_ended(&holder));
    assert!(second.receive(Lane::Roll, Duration::ZERO, LONG).await.unwrap().is_empty());

    drop(first);
    // A process that was killed leaves its file behind, unlocked.
    let left_behind = folder.path().join("state.db-processes").join(&holder);
    std::fs::write(&left_behind, "").unwrap();
    assert!(second.has_ended(&holder));
    assert!(!second.has_ended("aws-0123"), "nothing is known of a process elsewhere");
    assert_eq!(second.receive(Lane::Roll, Duration::ZERO, LONG).await.unwrap()[0].receives, 2);

    drop(StateFile::open(&path).unwrap());
    assert!(!left_behind.exists());
}

#[tokio::test]
async fn a_waiting_receiver_notices_what_another_process_sends() {
    let (_folder, path) = place();
    let (receiver, sender) = (StateFile::open(&path).unwrap(), StateFile::open(&path).unwrap());
    let send = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        sender.send(Lane::Import, vec![message(1)]).await
    };
    assert_eq!(tokio::try_join!(receiver.receive(Lane::Import, LONG, LONG), send).unwrap().0.len(), 1);
}

#[tokio::test]
async fn a_message_past_the_hop_limit_becomes_a_dead_letter() {
    let (_folder, path) = place();
    let file = StateFile::open(&path).unwrap();
    let (last, beyond) = (message(LAMBDA_HOP_LIMIT), message(LAMBDA_HOP_LIMIT + 1));
    file.send(Lane::Update, vec![last.clone(), beyond.clone()]).await.unwrap();
    let delivered = file.receive(Lane::Update, LONG, LONG).await.unwrap();
    assert_eq!(Vec::from_iter(delivered.into_iter().map(|delivery| delivery.body)), [last.body]);
    assert_eq!(file.dead_letters(Lane::Update).await.unwrap(), [beyond.body]);
}

#[tokio::test]
async fn expired_items_are_purged() {
    let (_folder, path) = place();
    let expiring =
        |name, at| Write::Put(Item { expires: Some(at), ..Item::new(Key::new("p", name), &0) }, Expect::Absent);
    let writes = vec![expiring("past", Timestamp::now() - LONG), expiring("future", Timestamp::now() + LONG)];
    StateFile::open(&path).unwrap().write(writes).await.unwrap();
    let file = StateFile::open(&path).unwrap();
    file.write(put("kept", 1)).await.unwrap();
    let left = file.list("p", "").await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|item| &item.value.key.sort)), ["future", "kept"]);
}
