//! What is particular to the data directory.
#![cfg(test)]

use std::{fs, path::Path};

use outfitter_storage::{Content, HistoryLimits, OpenError, SledStore, Store, Write};

fn open(directory: &Path) -> Result<SledStore, OpenError> {
    SledStore::open(directory, HistoryLimits::default())
}

#[test]
fn another_format_is_refused_by_name_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("format"), "2\n").unwrap();
    let message = open(directory.path()).err().unwrap().to_string();
    assert!(message.contains("has storage format \"2\"") && message.contains("reads format 1"), "{message}");
    assert!(!directory.path().join("sled").exists());
}

#[test]
fn a_second_opener_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let _first = open(directory.path()).unwrap();
    assert!(matches!(open(directory.path()), Err(OpenError::Locked(_))));
}

#[tokio::test]
async fn a_snapshot_torn_by_a_kill_during_open_loses_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    store.write(Write::Create { key: "a".into(), content: Content::default() }).await.unwrap();
    drop(store);
    fs::write(directory.path().join("sled/snap.FFFFFFFFFFFFFFF0.generating"), "torn".repeat(10)).unwrap();
    assert!(open(directory.path()).unwrap().view().latest().get("a").is_some());
}
