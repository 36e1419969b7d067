//! Histories of concurrent clients, checked by porcupine.
//!
//! Each partition is one id's list with its inverses. There are more of them than the cache holds, so
//! that hits, fills, evictions and writes race.

mod common;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock, Weak, mpsc};
use std::time::{Duration, Instant};

use assocdb::source::{Done, Feed, Source};
use assocdb::store::MemoryStore;
use assocdb::testing::{effort, seed};
use assocdb::{Answer, Outcome, Query, Record, Retention, Schema, Shard, Stamp, Transaction};
use common::{Client, InProcess, declare, social};
use fastrand::Rng;
use porcupine_rs::{Model, Operation};

const CLIENTS: u32 = 6;
const PARTITIONS: u64 = 40;
const FAR_ENDS: u64 = 3;
/// Makes a list large enough that a few dozen fill the smallest cache.
const NOTE_BYTES: usize = 120;

#[derive(Clone, Copy, Debug)]
enum Call {
    Add(u64, u64),
    Delete(u64),
    Count,
    Range,
    Get(u64),
    InverseCount(u64),
}

#[derive(Clone, Debug)]
struct Observed {
    id1: u64,
    call: Call,
    reply: String,
}

#[derive(Clone, Debug)]
struct OneList;

impl Model for OneList {
    /// The time of the edge to each far end.
    type State = BTreeMap<u64, u64>;
    type Op = Observed;
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let of =
            |id1| history.iter().filter(|operation| operation.op.id1 == id1).cloned().collect();
        (0..PARTITIONS).map(of).collect()
    }

    fn init() -> Self::State {
        BTreeMap::new()
    }

    fn step(state: &Self::State, Observed { call, reply, .. }: &Observed) -> (bool, Self::State) {
        let mut next = state.clone();
        let edges = |wanted: &dyn Fn(u64) -> bool| {
            let mut edges: Vec<_> = state.iter().filter(|edge| wanted(*edge.0)).collect();
            edges.sort_by_key(|&(id2, time)| (u64::MAX - time, id2));
            let shown: Vec<_> =
                edges.iter().map(|(id2, time)| format!("[{id2} {time} [note ]]")).collect();
            format!("[{}]", shown.join(" "))
        };
        let expected = match *call {
            Call::Add(id2, time) => format!(":{}", 1 + u8::from(next.insert(id2, time).is_some())),
            Call::Delete(id2) => format!(":{}", u8::from(next.remove(&id2).is_some())),
            Call::Count => format!(":{}", state.len()),
            Call::Range => edges(&|_| true),
            Call::Get(wanted) => edges(&|id2| id2 == wanted),
            Call::InverseCount(id2) => format!(":{}", u8::from(state.contains_key(&id2))),
        };
        (*reply == expected, next)
    }
}

fn record(address: SocketAddr, calls_each: u32) -> Vec<Operation<OneList>> {
    let (start, note) = (Instant::now(), "x".repeat(NOTE_BYTES));
    let now = || start.elapsed().as_nanos() as i64;
    let run = |client_id: u32| {
        let (mut client, mut random) =
            (Client::connect(address), Rng::with_seed(seed() * 100 + u64::from(client_id)));
        let mut once = |_| {
            // The clients crowd on a few lists at a time, and drift over all of them.
            let crowded = now() as u64 / 5_000_000 + random.u64(..2);
            let id1 = if random.u8(..4) == 0 { random.u64(..) } else { crowded } % PARTITIONS;
            let (id2, time) = (100 + id1 * FAR_ENDS + random.u64(..FAR_ENDS), random.u64(..1000));
            let (call, command) = match random.u8(..10) {
                0..3 => (
                    Call::Add(id2, time),
                    format!("ASSOC.ADD {id1} follows {id2} {time} FIELDS note {note}"),
                ),
                3 => (Call::Delete(id2), format!("ASSOC.DELETE {id2} followed_by {id1}")),
                4 | 5 => (Call::Count, format!("ASSOC.COUNT {id1} follows")),
                6 | 7 => (Call::Range, format!("ASSOC.RANGE {id1} follows 0 10")),
                8 => (Call::Get(id2), format!("ASSOC.GET {id1} follows {id2}")),
                _ => (Call::InverseCount(id2), format!("ASSOC.COUNT {id2} followed_by")),
            };
            let (call_time, reply, return_time) = (now(), client.call(&command), now());
            let op = Observed { id1, call, reply: reply.replace(&note, "") };
            Operation { client_id: Some(client_id), call_time, return_time, op, metadata: None }
        };
        (0..calls_each).map(&mut once).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|id| scope.spawn(move || run(id))).collect();
        clients.into_iter().flat_map(|client| client.join().expect("a history")).collect()
    })
}

#[test]
fn a_real_server_with_a_tiny_cache_is_linearizable() {
    let (server, _dir) = social(&["--cache", "16KiB"]);
    let history = record(server.address, 3000 * effort());
    let stats =
        ["cache_hits", "cache_misses", "cache_evictions"].map(|name| server.client().stat(name));
    println!("{} calls; hits, misses and evictions: {stats:?}", history.len());
    assert!(stats.iter().all(|&count| count > 100), "{stats:?}");
    assert!(porcupine_rs::check_operations(&history));
}

/// A shard whose feed runs late. If it is not honest, it stamps its answers with where the feed is,
/// so the cache does not wait for the feed: that breaks the first ordering rule.
struct Lagging {
    shard: Shard,
    fed: Arc<Mutex<Stamp>>,
    relay: OnceLock<Arc<Relay>>,
    honest: bool,
}

struct Relay(Arc<dyn Feed>, mpsc::Sender<Record>);

impl Feed for Relay {
    fn apply(&self, record: &Record) {
        let _ = self.1.send(record.clone());
    }

    fn reset(&self, stamp: Stamp, schema: Arc<Schema>) {
        self.0.reset(stamp, schema);
    }
}

impl Source for Lagging {
    fn fetch(&self, queries: Vec<Query>, done: Done<Answer>) {
        let (fed, honest) = (Arc::clone(&self.fed), self.honest);
        // Dropping the fills of lists sends those reads past the cache, whose contents stay right.
        let restamp: Done<Answer> = Box::new(move |mut reply| {
            if let (Ok(reply), false) = (&mut reply, honest) {
                reply.stamp = *fed.lock().expect("no panic");
                reply.results.retain(|answer| !matches!(answer, Ok(Answer::Prefix(..))));
            }
            done(reply);
        });
        self.shard.fetch(queries, restamp);
    }

    fn submit(&self, transactions: Vec<Transaction>, done: Done<Vec<Outcome>>) {
        self.shard.submit(transactions, done);
    }

    fn subscribe(&self, feed: Weak<dyn Feed>) {
        let feed = feed.upgrade().expect("a live cache");
        let ((sender, records), fed) = (mpsc::channel::<Record>(), Arc::clone(&self.fed));
        let relay = self.relay.get_or_init(|| Arc::new(Relay(Arc::clone(&feed), sender)));
        self.shard.subscribe(Arc::downgrade(relay) as _);
        std::thread::spawn(move || {
            for record in records {
                std::thread::sleep(Duration::from_micros(300));
                feed.apply(&record);
                *fed.lock().expect("no panic") = record.end();
            }
        });
    }
}

fn is_linearizable_over_a_late_feed(honest: bool) -> bool {
    let shard =
        Shard::new(Arc::new(MemoryStore::default()), Retention::default()).expect("a shard");
    let server = InProcess::start(
        Arc::new(Lagging { shard, fed: Arc::default(), relay: OnceLock::new(), honest }),
        16 << 10,
    );
    declare(&mut server.client());
    porcupine_rs::check_operations(&record(server.address, 1500))
}

#[test]
fn a_late_feed_is_linearizable_too() {
    assert!(is_linearizable_over_a_late_feed(true));
}

#[test]
fn the_checker_rejects_a_server_that_answers_ahead_of_its_feed() {
    assert!(!is_linearizable_over_a_late_feed(false));
}
