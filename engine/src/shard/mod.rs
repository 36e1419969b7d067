//! A shard: a store, and the threads that commit to it, read from it and trim its log.

mod committer;
mod queue;
mod retention;

use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use committer::Committer;
use crossbeam_channel::{RecvTimeoutError, Sender};
use parking_lot::{Mutex, RwLock};
use queue::Queue;
pub use retention::Retention;

use crate::source::{Done, Feed, Source, Stamped};
use crate::store::{self, Store};
use crate::{
    Answer, Bookmarks, Class, Graph, Outcome, Query, Record, Result, Schema, Stamp, Time,
    Transaction, Write, limits, read,
};

/// Threads that read the store for [`Source::fetch`], and so the reads that wait on a disk at once.
const READERS: usize = 8;
/// A fetch stops answering once its answers hold this much.
const FETCH_BYTES: usize = 4 << 20;
const TRIM_INTERVAL: Duration = Duration::from_secs(5);

/// A graph in one store. Use it through [`Graph`], or put a cache on it as a [`Source`].
///
/// It can be shared between threads. Dropping it finishes the queued writes and closes the store.
pub struct Shard {
    shared: Arc<Shared>,
    writes: Queue<Transaction, Vec<Outcome>>,
    reads: Queue<Query, Answer>,
    /// `None` once closed.
    running: Mutex<Option<Running>>,
}

struct Running {
    threads: Vec<JoinHandle<()>>,
    /// Dropping it stops the thread that trims.
    stop: Sender<()>,
}

/// What a shard's threads share.
struct Shared {
    store: Arc<dyn Store>,
    bookmarks: Bookmarks,
    published: Mutex<Published>,
    /// Held by reads, so that none sees a new epoch before the subscribers are reset to it.
    epoch_gate: RwLock<()>,
}

/// What the subscribers have been told.
#[derive(Default)]
struct Published {
    stamp: Stamp,
    schema: Arc<Schema>,
    feeds: Vec<Weak<dyn Feed>>,
}

impl Shard {
    /// Opens the data directory at `path` with default settings, creating it if need be.
    #[cfg(feature = "rocksdb")]
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let store = store::RocksStore::open(path, store::RocksOptions::default())?;
        Self::new(Arc::new(store), Retention::default())
    }

    /// Starts a new epoch on `store`.
    pub fn new(store: Arc<dyn Store>, retention: Retention) -> Result<Self> {
        let (bookmarks, published, epoch_gate) = Default::default();
        let shared = Arc::new(Shared { store, bookmarks, published, epoch_gate });
        let committer = Committer::start(Arc::clone(&shared))?;
        let (writes, jobs) = Queue::new(limits::QUEUED_WRITE_BYTES, "bytes of queued writes");
        let mut threads = vec![spawn("committer", move || committer.run(&jobs))?];

        let (reads, jobs) = Queue::new(limits::PENDING_READS, "reads waiting for the store");
        for _ in 0..READERS {
            let (shared, jobs) = (Arc::clone(&shared), jobs.clone());
            let serve =
                move || jobs.iter().for_each(|job| (job.done)(shared.answer(&job.requests)));
            threads.push(spawn("reader", serve)?);
        }

        let (stop, stopped) = crossbeam_channel::bounded(0);
        let store = Arc::clone(&shared.store);
        threads.push(spawn("trimmer", move || {
            while stopped.recv_timeout(TRIM_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = retention.enforce(store.as_ref(), Time::now()) {
                    tracing::warn!("cannot trim the change log: {error}");
                }
            }
        })?);
        Ok(Self { shared, writes, reads, running: Mutex::new(Some(Running { threads, stop })) })
    }

    /// Finishes the queued work, refuses any more, and flushes the store.
    pub fn close(&self) -> Result<()> {
        let Some(Running { threads, stop }) = self.running.lock().take() else { return Ok(()) };
        self.writes.close();
        self.reads.close();
        drop(stop);
        for thread in threads {
            thread.join().map_err(|_| Class::Storage.error("a thread of the shard panicked"))?;
        }
        self.shared.store.flush()
    }

    /// Runs independent transactions in order, with one sync, and waits for their results.
    pub fn transact_all(
        &self,
        transactions: Vec<Transaction>,
    ) -> Result<Vec<Result<Vec<Outcome>>>> {
        let (reply, replied) = crossbeam_channel::bounded(1);
        self.submit(transactions, Box::new(move |results| drop(reply.send(results))));
        let stamped = replied.recv().map_err(|_| Class::InDoubt.error("the committer stopped"))?;
        Ok(stamped?.results)
    }
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name(name.into()).spawn(run);
    thread.map_err(|cause| Class::TryAgain.error(format!("cannot start a thread: {cause}")))
}

impl Drop for Shard {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!("the store did not close cleanly: {error}");
        }
    }
}

impl Shared {
    fn answer(&self, queries: &[Query]) -> Result<Stamped<Answer>> {
        let _epoch = self.epoch_gate.read();
        store::read(self.store.as_ref(), |view| {
            let (mut results, mut bytes) = (Vec::with_capacity(queries.len()), 0);
            for query in queries {
                let answer = read::answer(view, &self.bookmarks, query);
                bytes += answer.as_ref().map_or(0, Answer::weight);
                results.push(answer);
                if bytes >= FETCH_BYTES {
                    break;
                }
            }
            Ok(Stamped { stamp: view.tip().stamp, results })
        })
    }

    fn publish(&self, record: &Record, schema: &Arc<Schema>) {
        let mut published = self.published.lock();
        (published.stamp, published.schema) = (record.end(), Arc::clone(schema));
        published.feeds.iter().flat_map(Weak::upgrade).for_each(|feed| feed.apply(record));
    }

    fn reset(&self, stamp: Stamp, schema: &Arc<Schema>) {
        let mut published = self.published.lock();
        (published.stamp, published.schema) = (stamp, Arc::clone(schema));
        published
            .feeds
            .iter()
            .flat_map(Weak::upgrade)
            .for_each(|feed| feed.reset(stamp, Arc::clone(schema)));
    }
}

impl Source for Shard {
    fn fetch(&self, queries: Vec<Query>, done: Done<Answer>) {
        let weight = queries.len();
        self.reads.push(queries, weight, done);
    }

    fn submit(&self, transactions: Vec<Transaction>, done: Done<Vec<Outcome>>) {
        let weight = transactions.iter().flatten().map(Write::weight).sum();
        self.writes.push(transactions, weight, done);
    }

    fn subscribe(&self, feed: Weak<dyn Feed>) {
        let mut published = self.shared.published.lock();
        if let Some(feed) = feed.upgrade() {
            feed.reset(published.stamp, Arc::clone(&published.schema));
        }
        published.feeds.retain(|feed| feed.strong_count() > 0);
        published.feeds.push(feed);
    }
}

impl Graph for Shard {
    fn schema(&self) -> Arc<Schema> {
        Arc::clone(&self.shared.published.lock().schema)
    }

    fn query(&self, query: Query) -> Result<Answer> {
        query.check(&self.schema())?;
        self.shared.answer(&[query])?.results.remove(0)
    }

    fn transact(&self, writes: Transaction) -> Result<Vec<Outcome>> {
        self.transact_all(vec![writes])?.remove(0)
    }
}
