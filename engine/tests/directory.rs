//! Which directories open, and how the others are refused.

use std::fs;
use std::path::Path;

use assocdb::Shard;
use assocdb::store::{RocksOptions, RocksStore};

fn refusal(path: &Path) -> String {
    let message = Shard::open(path).err().expect("a refusal").to_string();
    assert!(message.contains(&path.display().to_string()), "{message}");
    message
}

#[test]
fn a_directory_has_one_user_at_a_time() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("not/there/yet");
    let first = Shard::open(&path).unwrap();
    assert!(refusal(&path).ends_with("is in use by another assocdb process"));
    assert!(RocksStore::open_read_only(&path, RocksOptions::default()).is_err());
    drop(first);
    Shard::open(&path).unwrap();
}

#[test]
fn a_foreign_directory_is_left_untouched() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("thesis.tex"), "mine").unwrap();
    assert!(refusal(dir.path()).contains("is not an assocdb data directory"));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn reading_does_not_create_a_store() {
    let dir = tempfile::tempdir().unwrap();
    for path in [dir.path(), &dir.path().join("missing")] {
        assert!(RocksStore::open_read_only(path, RocksOptions::default()).is_err());
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn a_newer_format_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    drop(Shard::open(dir.path()).unwrap());
    let path = dir.path().join("ASSOCDB");
    let mut seal = fs::read(&path).unwrap();
    seal[11] += 1;
    let checksum = crc32fast::hash(&seal[..20]);
    seal[20..].copy_from_slice(&checksum.to_be_bytes());
    fs::write(&path, seal).unwrap();
    assert!(refusal(dir.path()).contains("has format version 2, but this assocdb reads version 1"));
}
