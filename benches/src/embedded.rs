//! A shard in this process, for measurements that the network would hide.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use assocdb::store::{RocksOptions, RocksStore};
use assocdb::{
    AssocType, Condition, Declaration, Graph, Id, List, Retention, Shard, Time, Values, Write,
};
use assocdb_cache::Cache;

pub struct Embedded {
    pub shard: Arc<Shard>,
    pub store: Arc<RocksStore>,
    /// One-way types.
    pub types: [AssocType; 2],
    pub paired: AssocType,
    dir: tempfile::TempDir,
}

/// A random 61-bit id.
pub fn id(n: u64) -> Id {
    Id(fastrand::Rng::with_seed(n).u64(..) >> 3)
}

pub fn add(id1: Id, atype: AssocType, id2: Id, time: u64) -> Write {
    let (time, condition) = (Time(1_700_000_000_000 + time), Condition::Always);
    Write::AddEdge { list: List { id1, atype }, id2, time, condition, values: Values::new() }
}

impl Embedded {
    pub fn new() -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let store = Arc::new(RocksStore::open(dir.path(), RocksOptions::default())?);
        let shard = Arc::new(Shard::new(Arc::clone(&store) as _, Retention::default())?);
        let types = [
            shard.declare_assoc(Declaration::new("a"))?,
            shard.declare_assoc(Declaration::new("b"))?,
        ];
        let paired = shard.declare_assoc(Declaration::new("follows").inverse("followed_by"))?;
        Ok(Self { shard, store, types, paired, dir })
    }

    pub fn cache(&self, bytes: usize) -> Result<Cache> {
        Ok(Cache::new(Arc::clone(&self.shard) as _, bytes)?)
    }

    /// Reads the files of every row, so that what follows measures the store and not the device.
    pub fn warm_page_cache(&self) -> Result<()> {
        // The change log is trimmed in the background, so a file may go at any time.
        for entry in std::fs::read_dir(self.dir.path().join("rocksdb"))? {
            let _ = std::fs::read(entry?.path());
        }
        Ok(())
    }

    /// Commits each write as a transaction of its own, `group` to a sync, and returns their rate.
    pub fn write(&self, group: usize, writes: impl Iterator<Item = Write>) -> Result<f64> {
        let (start, mut writes, mut count) = (Instant::now(), writes.peekable(), 0.0);
        while writes.peek().is_some() {
            for result in self
                .shard
                .transact_all(writes.by_ref().take(group).map(|write| vec![write]).collect())?
            {
                count += result.map(|_| 1.0)?;
            }
        }
        Ok(count / start.elapsed().as_secs_f64())
    }

    /// Stores lists of ten edges for these owners.
    pub fn short_lists(&self, atype: AssocType, owners: impl Iterator<Item = Id>) -> Result<()> {
        let ten =
            |id1: Id| (0..10).map(move |k| add(id1, atype, id(id1.0 ^ k), id(!id1.0 ^ k).0 >> 26));
        self.write(4096, owners.flat_map(ten)).map(drop)
    }
}

/// How many times a second `job` runs, over about `time`.
pub fn rate<T>(time: Duration, mut job: impl FnMut() -> assocdb::Result<T>) -> Result<f64> {
    let (start, mut count) = (Instant::now(), 0.0);
    while start.elapsed() < time {
        (0..64).try_for_each(|_| job().map(|result| drop(std::hint::black_box(result))))?;
        count += 64.0;
    }
    Ok(count / start.elapsed().as_secs_f64())
}
