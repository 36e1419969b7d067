//! The ordering rules, under a source that a test drives one event at a time.
//!
//! Snapshots are taken late, replies and the feed are delivered later still, in any order, and the
//! source is sometimes reopened with part of its feed lost.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};
use std::pin::Pin;
use std::sync::{Arc, Weak, mpsc};
use std::task::{Context, Waker};

use assocdb::source::{Done, Feed, Source};
use assocdb::store::MemoryStore;
use assocdb::testing::{ASSOC_TYPES, Model, Seed, Step, agree, declare_types};
use assocdb::{
    Answer, Condition, Graph, Id, List, Outcome, Query, Record, Retention, Schema, Shard, Stamp,
    Time, Transaction, Values, Write,
};
use assocdb_cache::{Cache, Found, MIN_BYTES, Reads};
use parking_lot::Mutex;
use proptest::prelude::*;

/// Holds back what passes between a cache and a shard.
#[derive(Default)]
struct Delays {
    cache: Mutex<Option<Weak<dyn Feed>>>,
    fetches: Mutex<Vec<(Vec<Query>, Done<Answer>)>>,
    records: Mutex<VecDeque<Record>>,
}

impl Delays {
    fn cache(&self) -> Arc<dyn Feed> {
        self.cache.lock().as_ref().and_then(Weak::upgrade).expect("a subscriber")
    }
}

impl Source for Delays {
    fn fetch(&self, queries: Vec<Query>, done: Done<Answer>) {
        self.fetches.lock().push((queries, done));
    }

    fn submit(&self, _: Vec<Transaction>, _: Done<Vec<Outcome>>) {
        unreachable!("writes go straight to the shard, as another client's would");
    }

    fn subscribe(&self, feed: Weak<dyn Feed>) {
        *self.cache.lock() = Some(feed);
    }
}

impl Feed for Delays {
    fn apply(&self, record: &Record) {
        self.records.lock().push_back(record.clone());
    }

    fn reset(&self, stamp: Stamp, schema: Arc<Schema>) {
        self.records.lock().clear();
        self.cache().reset(stamp, schema);
    }
}

type Reading<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

struct World {
    store: MemoryStore,
    shard: RefCell<Shard>,
    delays: Arc<Delays>,
    cache: Cache,
    /// Replies that have been computed, and not delivered.
    replies: RefCell<Vec<Box<dyn FnOnce()>>>,
    /// The model after each record.
    history: RefCell<Vec<Model>>,
    /// The last of those states that the cache has been fed.
    fed: Cell<usize>,
}

fn open(store: &MemoryStore) -> Shard {
    Shard::new(Arc::new(store.clone()), Retention::default()).expect("a shard")
}

impl World {
    fn new(cache_bytes: usize) -> Self {
        let (store, delays) = (MemoryStore::default(), Arc::new(Delays::default()));
        let (shard, cache) = (open(&store), Cache::new(Arc::clone(&delays) as _, cache_bytes));
        declare_types(&shard);
        shard.subscribe(Arc::downgrade(&delays) as _);
        let history = RefCell::new(vec![Model::new(shard.schema())]);
        let (shard, cache) = (RefCell::new(shard), cache.expect("a cache"));
        Self {
            store,
            shard,
            delays,
            cache,
            replies: RefCell::default(),
            history,
            fed: Cell::new(0),
        }
    }

    fn write(&self, writes: Transaction) {
        let (mut history, before) = (self.history.borrow_mut(), self.delays.records.lock().len());
        let mut model = history[history.len() - 1].clone();
        agree(&*self.shard.borrow(), &mut model, &Step::Write(writes));
        if self.delays.records.lock().len() > before {
            history.push(model);
        }
    }

    fn feed(&self) -> bool {
        let Some(record) = self.delays.records.lock().pop_front() else { return false };
        self.fed.set(self.fed.get() + 1);
        self.delays.cache().apply(&record);
        true
    }

    fn take_snapshot(&self, which: usize) -> bool {
        let Some((queries, done)) = take(&mut self.delays.fetches.lock(), which) else {
            return false;
        };
        let (sender, receiver) = mpsc::channel();
        self.shard.borrow().fetch(queries, Box::new(move |reply| drop(sender.send(reply))));
        let reply = receiver.recv().expect("a reply");
        self.replies.borrow_mut().push(Box::new(move || done(reply)));
        true
    }

    fn deliver(&self, which: usize) -> bool {
        take(&mut self.replies.borrow_mut(), which).map(|deliver| deliver()).is_some()
    }

    fn reopen(&self) {
        self.shard.replace(open(&self.store));
        self.fed.set(self.history.borrow().len() - 1);
        self.shard.borrow().subscribe(Arc::downgrade(&self.delays) as _);
    }

    /// A pipeline. Each answer must be true of a state that the feed has reached, and that is no older
    /// than the feed was at the start, nor than the state of the answer before it.
    fn read(&self, queries: Vec<Query>) -> Reading<'_> {
        let mut state = self.fed.get();
        Box::pin(async move {
            let mut check = |_: &Schema, query: &Query, found: assocdb::Result<Found>| {
                let (answer, history) =
                    (found.expect("an answer").into_answer(), self.history.borrow());
                let true_at =
                    (state..=self.fed.get()).find(|&at| history[at].query(query) == answer);
                state =
                    true_at.unwrap_or_else(|| panic!("{query:?} is stale or early: {answer:?}"));
                // As when a client's replies must be sent before more are made.
                if state.is_multiple_of(3) { Break(()) } else { Continue(()) }
            };
            let mut reads = Reads::from(queries);
            while !reads.is_done() {
                self.cache.read(&mut reads, &mut check).await;
            }
        })
    }

    /// Delivers everything, until every reader has finished.
    fn settle(&self, readers: &mut Vec<Reading>) {
        poll(readers);
        while self.feed() || self.take_snapshot(0) || self.deliver(0) {
            poll(readers);
        }
        assert!(readers.is_empty(), "a reader waits for something that will never come");
    }
}

fn take<T>(items: &mut Vec<T>, which: usize) -> Option<T> {
    which.checked_rem(items.len()).map(|index| items.remove(index))
}

fn poll(readers: &mut Vec<Reading>) {
    readers.retain_mut(|reader| {
        reader.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
    });
}

proptest! {
    #![proptest_config(assocdb::proptest_cases!(128))]

    #[test]
    fn answers_are_never_stale_early_or_out_of_order(
        bytes in prop::sample::select(vec![MIN_BYTES, 1 << 20]),
        events in prop::collection::vec((any::<u8>(), any::<Seed>()), 0..500),
    ) {
        let world = World::new(bytes);
        let (mut readers, mut pipeline, mut asked) = (Vec::new(), Vec::new(), Vec::new());
        for (event, seed) in events {
            match (event, Step::from(seed)) {
                (0..110, Step::Write(writes)) => world.write(writes),
                (0..110, Step::Read(query)) => {
                    asked.push(query.clone());
                    pipeline.push(query);
                    if event % 2 == 0 {
                        readers.push(world.read(std::mem::take(&mut pipeline)));
                    }
                }
                (110..165, _) => _ = world.feed(),
                (165..195, _) => _ = world.take_snapshot(seed[0].into()),
                (195..220, _) => _ = world.deliver(seed[0].into()),
                (220..253, _) => poll(&mut readers),
                (253, _) => world.reopen(),
                // A client that disconnects.
                _ => drop(take(&mut readers, seed[0].into())),
            }
        }
        world.settle(&mut readers);
        // Whatever landed in the cache must by now be the present.
        world.settle(&mut vec![world.read(asked)]);
        world.cache.check();
    }
}

const LIST: List = List { id1: Id(1), atype: ASSOC_TYPES[0] };
const FIRST_PAGE: Query = Query::Range { list: LIST, pos: 0, limit: 10 };

fn add(n: u64) -> Transaction {
    let (id2, time, condition, values) = (Id(n), Time(n), Condition::Always, Values::new());
    vec![Write::AddEdge { list: LIST, id2, time, condition, values }]
}

#[test]
fn ten_thousand_readers_of_a_cold_key_share_one_fill() {
    let world = World::new(1 << 20);
    world.write(add(1));
    world.settle(&mut (0..10_000).map(|_| world.read(vec![FIRST_PAGE])).collect());
    let stats = world.cache.stats();
    assert_eq!((stats.misses, stats.source_reads), (10_000, 1));
}

#[test]
fn a_fill_that_writes_overtake_still_lands_and_is_current() {
    let world = World::new(1 << 20);
    let mut readers = vec![world.read(vec![FIRST_PAGE])];
    poll(&mut readers);
    world.take_snapshot(0);
    for n in 0..50 {
        world.write(add(n));
        world.feed();
    }
    world.settle(&mut readers);
    world.settle(&mut vec![world.read(vec![FIRST_PAGE, Query::Count(LIST)])]);
    let stats = world.cache.stats();
    assert_eq!((stats.hits, stats.source_reads), (2, 1));
}
