//! The three rules that order the feed, fills and readers. Together they make a cache linearizable
//! if its source is.
//!
//! 1. Only the feed changes cached data, and nothing from the source is cached or returned until the
//!    feed has reached its stamp. The store can be ahead: a miss would otherwise show a new edge, and
//!    the next hit an old count.
//! 2. A key has one fill at a time, which holds its lease. Effects that overtake the fill are kept
//!    on the lease and replayed when it lands, so a stale fill cannot stay, and a list under constant
//!    writes still gets cached. A reset cancels every lease.
//! 3. A record is applied with the gate held exclusively, so no reader sees part of a transaction.
//!
//! The gate is always taken before the ledger.

use std::sync::{Arc, PoisonError};

use assocdb::source::{Feed, Stamped};
use assocdb::{Answer, Effect, Record, Result, Schema, Stamp};
use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};
use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::SetOnce;

use crate::arenas::TOUCHED_KEYS;
use crate::contents::{Contents, Fill};
use crate::key::Key;

/// A fill that is overtaken by more than this is given up.
const OVERTAKING_BYTES: usize = 4 << 20;

pub(crate) struct Ordered {
    /// Each reading thread locks a shard of its own, so hits share no cache line.
    gate: ShardedLock<Contents>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// How far the feed has been applied.
    fed: Stamp,
    leases: HashMap<Key, Lease>,
    /// Replies that are ahead of the feed, with their positions.
    parked: Vec<(u64, Resume)>,
}

/// Told whether the feed reached the reply's stamp, or left its history instead.
type Resume = Box<dyn FnOnce(bool) + Send>;

/// Set once the fills that were fetched together have landed or failed.
pub(crate) type Landed = Arc<SetOnce<()>>;

struct Lease {
    landed: Landed,
    overtaking: Vec<(u64, Effect)>,
    overtaking_bytes: usize,
}

/// Fills that are fetched together. Dropping it ends their leases and wakes their waiters.
pub(crate) struct Flight {
    ordered: Arc<Ordered>,
    pub(crate) fills: Vec<Fill>,
    landed: Landed,
    /// Where the feed was at take-off. The leases hold every effect since.
    since: u64,
}

impl Ordered {
    pub(crate) fn new(contents: Contents) -> Self {
        Self { gate: ShardedLock::new(contents), ledger: Mutex::default() }
    }

    #[inline]
    pub(crate) fn read(&self) -> ShardedLockReadGuard<'_, Contents> {
        self.gate.read().unwrap_or_else(poisoned)
    }

    fn write(&self) -> ShardedLockWriteGuard<'_, Contents> {
        self.gate.write().unwrap_or_else(poisoned)
    }

    /// Leases those of `fills` that nobody is fetching, and returns what to wait on for all of them.
    /// Call it with the gate held, so that no fill lands between the miss and the lease.
    pub(crate) fn lease(self: &Arc<Self>, mut fills: Vec<Fill>) -> (Flight, Vec<Landed>) {
        let (landed, mut waits) = (Landed::default(), Vec::<Landed>::new());
        // Of two fills for one key, the longer goes first and takes the lease.
        fills.sort_by_key(|fill| usize::MAX - fill.edges);
        let mut ledger = self.ledger.lock();
        fills.retain(|fill| {
            let mut taken = false;
            let lease = ledger.leases.entry(fill.key).or_insert_with(|| {
                taken = true;
                Lease { landed: Arc::clone(&landed), overtaking: Vec::new(), overtaking_bytes: 0 }
            });
            if !waits.last().is_some_and(|last| Arc::ptr_eq(last, &lease.landed)) {
                waits.push(Arc::clone(&lease.landed));
            }
            taken
        });
        (Flight { ordered: Arc::clone(self), fills, landed, since: ledger.fed.position }, waits)
    }

    /// Calls `resume` once the feed has reached `stamp`, or never will.
    pub(crate) fn when_fed(&self, stamp: Stamp, resume: impl FnOnce(bool) + Send + 'static) {
        let mut ledger = self.ledger.lock();
        let same_history = stamp.epoch == ledger.fed.epoch;
        if same_history && stamp.position > ledger.fed.position {
            return ledger.parked.push((stamp.position, Box::new(resume)));
        }
        drop(ledger);
        resume(same_history);
    }
}

#[cold]
fn poisoned<G>(_: PoisonError<G>) -> G {
    panic!("a thread panicked while it was changing the cache")
}

impl Ledger {
    /// Takes a lease if it is still that of the flight which sets `landed`.
    fn release(&mut self, key: Key, landed: &Landed) -> Option<Lease> {
        let held = Arc::ptr_eq(&self.leases.get(&key)?.landed, landed);
        held.then(|| self.leases.remove(&key)).flatten()
    }

    fn overtake(&mut self, key: Key, position: u64, effect: &Effect) {
        let Some(lease) = self.leases.get_mut(&key) else { return };
        lease.overtaking.push((position, effect.clone()));
        lease.overtaking_bytes += size_of::<Effect>() + effect.weight();
        if lease.overtaking_bytes > OVERTAKING_BYTES {
            self.leases.remove(&key);
        }
    }
}

impl Flight {
    /// Caches the source's reply as soon as the feed allows.
    pub(crate) fn land(self, reply: Result<Stamped<Answer>>) {
        let Some(reply) = reply.ok().filter(|reply| reply.stamp.position >= self.since) else {
            return;
        };
        Arc::clone(&self.ordered).when_fed(reply.stamp, move |fed| {
            if fed {
                self.install(&reply);
            }
        });
    }

    fn install(&self, reply: &Stamped<Answer>) {
        let mut contents = self.ordered.write();
        let mut ledger = self.ordered.ledger.lock();
        for (&Fill { key, .. }, answer) in self.fills.iter().zip(&reply.results) {
            let (Some(lease), Ok(answer)) = (ledger.release(key, &self.landed), answer) else {
                continue;
            };
            contents.install(key, answer);
            for (_, effect) in lease.overtaking.iter().filter(|(at, _)| *at > reply.stamp.position)
            {
                contents.apply(key, effect);
                // A prefix is filled together with its count.
                if let Key::Prefix(list) = key {
                    contents.apply(Key::Count(list), effect);
                }
            }
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut ledger = self.ordered.ledger.lock();
        for fill in &self.fills {
            ledger.release(fill.key, &self.landed);
        }
        drop(ledger);
        let _ = self.landed.set(());
    }
}

impl Feed for Ordered {
    fn apply(&self, record: &Record) {
        let mut contents = self.write();
        let mut ledger = self.ledger.lock();
        assert_eq!(record.after, ledger.fed, "the feed skipped a record, or repeated one");
        let mut ahead = record.effects().map(|(_, effect)| effect);
        for (index, (position, effect)) in record.effects().enumerate() {
            // An edge touches two entries of the arenas.
            if index.is_multiple_of(TOUCHED_KEYS / 2) {
                let keys = ahead.by_ref().take(TOUCHED_KEYS / 2).flat_map(Key::touched_by);
                let keys: SmallVec<[_; TOUCHED_KEYS]> =
                    keys.filter(|key| !matches!(key, Key::Count(_))).collect();
                contents.touch(keys.iter().copied());
            }
            if let Effect::Type(def) = effect {
                let defined = Arc::make_mut(&mut contents.schema).define(def.as_ref().clone());
                defined.expect("the feed declares types in order");
            }
            for key in Key::touched_by(effect) {
                contents.apply(key, effect);
                ledger.overtake(key, position, effect);
            }
        }
        let fed = record.end();
        ledger.fed = fed;
        let ripe: Vec<_> = ledger.parked.extract_if(.., |(at, _)| *at <= fed.position).collect();
        drop((ledger, contents));
        ripe.into_iter().for_each(|(_, resume)| resume(true));
    }

    fn reset(&self, stamp: Stamp, schema: Arc<Schema>) {
        let mut contents = self.write();
        let mut ledger = self.ledger.lock();
        contents.schema = schema;
        // Clearing touches every table, which a cache that was never used can do without.
        if contents.counts.entries() + contents.arenas.len() > 0 {
            contents.counts.clear();
            contents.arenas.clear();
        }
        let cancelled = std::mem::replace(&mut *ledger, Ledger { fed: stamp, ..Ledger::default() });
        drop((ledger, contents));
        cancelled.parked.into_iter().for_each(|(_, resume)| resume(false));
    }
}
