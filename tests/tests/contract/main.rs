//! Both back ends keep the contracts of `Store` and `Queue`.

#![allow(clippy::unwrap_used, reason = "all of this is tests")]

mod on_aws;

use fleetward_shared::state_file::StateFile;
use fleetward_tests::contract;

#[tokio::test]
async fn the_state_file_keeps_the_store_contract() {
    let folder = tempfile::tempdir().unwrap();
    contract::store(&*StateFile::open(&folder.path().join("state.db")).unwrap()).await;
}

#[tokio::test]
async fn the_state_file_keeps_the_queue_contract() {
    let folder = tempfile::tempdir().unwrap();
    contract::queue(&*StateFile::open(&folder.path().join("state.db")).unwrap()).await;
}
