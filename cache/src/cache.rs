//! The cached graph: hits at once, misses through fills, writes through the source.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Continue};
use std::sync::Arc;

use assocdb::source::{Done, Source};
use assocdb::{Answer, Class, Graph, Outcome, Query, Result, Schema, Transaction, fail};
use crossbeam_utils::sync::ShardedLockReadGuard;
use tokio::sync::oneshot;

use crate::arenas::TOUCHED_KEYS;
use crate::contents::{Contents, Fill};
use crate::infer::{Found, Lookup};
use crate::key::Key;
use crate::order::{Landed, Ordered};
use crate::stats::{Counter, Stats};

/// The smallest budget that a cache takes.
pub const MIN_BYTES: usize = 16 << 10;

/// A first fill may only show what to fill next. A query that still misses after this many rounds
/// goes to the source itself.
const FILL_ROUNDS: usize = 2;

/// A cache over a source, within a fixed budget of memory. It can be shared between threads.
///
/// [`Graph`] is its blocking API. A server uses [`Cache::reader`] for hits, and [`Cache::read`] and
/// [`Cache::write_all`] to wait without blocking a thread; those work under any executor.
pub struct Cache {
    source: Arc<dyn Source>,
    ordered: Arc<Ordered>,
    hits: Counter,
    misses: Counter,
    source_reads: Counter,
}

/// One consistent state of a cache. Writes and fills wait while it is held, so hold it briefly, and
/// make no other call on the cache meanwhile.
pub struct Reader<'a> {
    cache: &'a Cache,
    contents: ShardedLockReadGuard<'a, Contents>,
    hits: Cell<u64>,
}

impl Reader<'_> {
    /// The declared types.
    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.contents.schema
    }

    /// Answers or refuses a query, or returns `None` if that needs the source.
    #[inline]
    pub fn get(&self, query: &Query) -> Option<Result<Found<'_>>> {
        self.lookup(query, true)
    }

    #[inline]
    fn lookup(&self, query: &Query, first_try: bool) -> Option<Result<Found<'_>>> {
        if let Err(refusal) = query.check(self.schema()) {
            return Some(Err(refusal));
        }
        let found =
            Lookup { contents: &self.contents, mark: first_try, want: drop }.answer(query)?;
        self.hits.set(self.hits.get() + u64::from(first_try));
        Some(Ok(found))
    }

    /// Whether `query` needs the source. If so, adds the fills that would help.
    fn misses(&self, query: &Query, fills: &mut Vec<Fill>) -> bool {
        let want = |fill| fills.push(fill);
        query.check(self.schema()).is_ok()
            && Lookup { contents: &self.contents, mark: false, want }.answer(query).is_none()
    }
}

impl Drop for Reader<'_> {
    #[inline]
    fn drop(&mut self) {
        self.cache.hits.add(self.hits.get());
    }
}

/// Queries to be answered in order, and how far [`Cache::read`] has got with them.
#[derive(Debug, Default)]
pub struct Reads {
    queries: Vec<Query>,
    /// Which of them have needed the source.
    missed: Vec<bool>,
    done: usize,
    fill_rounds: usize,
    /// The source's answers to the next few.
    fetched: VecDeque<Result<Answer>>,
}

impl From<Vec<Query>> for Reads {
    fn from(queries: Vec<Query>) -> Self {
        Self { missed: vec![false; queries.len()], queries, ..Self::default() }
    }
}

impl Reads {
    /// Adds a query, and returns how many there are now.
    #[inline]
    pub fn push(&mut self, query: Query) -> usize {
        self.queries.push(query);
        self.missed.push(false);
        self.queries.len()
    }

    /// Forgets every query, but keeps the memory for the next ones.
    #[inline]
    pub fn clear(&mut self) {
        self.queries.clear();
        self.missed.clear();
        (self.done, self.fill_rounds, self.fetched) = Default::default();
    }

    /// Whether every query has been answered.
    pub fn is_done(&self) -> bool {
        self.done == self.queries.len()
    }

    /// The memory of the answers that wait to be taken.
    pub fn memory_bytes(&self) -> usize {
        self.fetched.iter().flatten().map(Answer::weight).sum()
    }
}

/// What a run of queries waits for next.
enum Wait {
    Fills(Vec<Landed>),
    /// The source's own answers, to the queries before this index.
    Source(usize),
}

impl Cache {
    /// An empty cache over `source`, which uses at most `bytes` of memory, indexes included.
    pub fn new(source: Arc<dyn Source>, bytes: usize) -> Result<Self> {
        if bytes < MIN_BYTES {
            fail!(Invalid, "a cache needs at least {MIN_BYTES} bytes, not {bytes}");
        }
        let ordered = Arc::new(Ordered::new(Contents::new(bytes)?));
        source.subscribe(Arc::downgrade(&ordered) as _);
        let (hits, misses, source_reads) = Default::default();
        Ok(Self { source, ordered, hits, misses, source_reads })
    }

    /// Takes the gate, once for any number of hits.
    #[inline]
    pub fn reader(&self) -> Reader<'_> {
        Reader { cache: self, contents: self.ordered.read(), hits: Cell::new(0) }
    }

    /// Answers queries in order, each at a point in history no earlier than the one before. Their
    /// misses are fetched together. `reply` runs with the gate held; if it breaks, a later call goes
    /// on from there.
    pub async fn read(
        &self,
        reads: &mut Reads,
        mut reply: impl FnMut(&Schema, &Query, Result<Found>) -> ControlFlow<()>,
    ) {
        while let Some(wait) = self.advance(reads, &mut reply) {
            match wait {
                // Waiters look in the cache again: the fill itself may be older than their query.
                Wait::Fills(flights) => {
                    for landed in flights {
                        landed.wait().await;
                    }
                }
                // Hits between two misses go too, or their answers could run backward in time.
                Wait::Source(end) => {
                    reads.fetched = self.bypass(&reads.queries[reads.done..end]).await.into();
                }
            }
        }
    }

    /// Answers as many queries as it can now. Returns what the next one needs, unless none is wanted.
    fn advance(
        &self,
        reads: &mut Reads,
        reply: &mut impl FnMut(&Schema, &Query, Result<Found>) -> ControlFlow<()>,
    ) -> Option<Wait> {
        let reader = self.reader();
        loop {
            if reads.done.is_multiple_of(TOUCHED_KEYS) && reads.queries.len() > reads.done + 1 {
                let next = reads.queries[reads.done..].iter().take(TOUCHED_KEYS);
                reader.contents.touch(next.filter_map(Key::first_for));
            }
            let (query, missed) = (reads.queries.get(reads.done)?, &mut reads.missed[reads.done]);
            let found = if let Some(answer) = reads.fetched.pop_front() {
                *missed = true;
                query.check(reader.schema()).and(answer).map(Found::Fetched)
            } else if let Some(found) = reader.lookup(query, !*missed) {
                found
            } else {
                break;
            };
            if *missed {
                self.misses.add(1);
            }
            reads.done += 1;
            reply(reader.schema(), query, found).continue_value()?;
        }
        let (mut fills, mut end) = (Vec::new(), reads.done);
        for (index, query) in reads.queries.iter().enumerate().skip(reads.done) {
            if reader.misses(query, &mut fills) {
                (reads.missed[index], end) = (true, index + 1);
            }
        }
        reads.fill_rounds += 1;
        Some(if fills.is_empty() || reads.fill_rounds > FILL_ROUNDS {
            Wait::Source(end)
        } else {
            Wait::Fills(self.fill(reader, fills))
        })
    }

    fn fill(&self, reader: Reader, fills: Vec<Fill>) -> Vec<Landed> {
        let (flight, waits) = self.ordered.lease(fills);
        let queries: Vec<_> = flight.fills.iter().map(|&f| reader.contents.query_for(f)).collect();
        drop(reader);
        if !queries.is_empty() {
            self.source_reads.add(queries.len() as u64);
            self.source.fetch(queries, Box::new(move |reply| flight.land(reply)));
        }
        waits
    }

    /// The source's answers to the first few queries, or none if the feed was reset meanwhile.
    async fn bypass(&self, queries: &[Query]) -> Vec<Result<Answer>> {
        self.source_reads.add(queries.len() as u64);
        let (done, reply) = self.once_fed();
        self.source.fetch(queries.to_vec(), done);
        match reply.await.unwrap_or_else(|_| Err(Class::TryAgain.error("the source is gone"))) {
            Ok((answers, true)) => answers,
            Ok((_, false)) => Vec::new(),
            Err(error) => vec![Err(error); queries.len()],
        }
    }

    /// Runs independent transactions in order. Once it returns, they are durable and cached.
    pub async fn write_all(&self, transactions: Vec<Transaction>) -> Vec<Result<Vec<Outcome>>> {
        let count = transactions.len();
        let (done, reply) = self.once_fed();
        self.source.submit(transactions, done);
        match reply.await.unwrap_or_else(|_| Err(Class::InDoubt.error("the source is gone"))) {
            Ok((outcomes, _)) => outcomes,
            Err(error) => vec![Err(error); count],
        }
    }

    /// A callback for the source, and its reply once the feed has reached that (`true`) or has left
    /// its history (`false`).
    fn once_fed<T: Send + 'static>(&self) -> (Done<T>, oneshot::Receiver<Fed<T>>) {
        let (ordered, (sender, receiver)) = (Arc::clone(&self.ordered), oneshot::channel());
        let done: Done<T> = Box::new(move |reply| match reply {
            Ok(reply) => {
                ordered.when_fed(reply.stamp, |fed| drop(sender.send(Ok((reply.results, fed)))));
            }
            Err(error) => drop(sender.send(Err(error))),
        });
        (done, receiver)
    }

    /// Its totals, and what it holds.
    pub fn stats(&self) -> Stats {
        let Contents { counts, arenas, .. } = &*self.ordered.read();
        Stats {
            hits: self.hits.total(),
            misses: self.misses.total(),
            source_reads: self.source_reads.total(),
            evictions: arenas.evictions(),
            counts: counts.entries(),
            items: arenas.len(),
            slab_bytes: arenas.slab_bytes_in_use(),
            reserved_bytes: counts.bytes() + arenas.bytes(),
        }
    }

    /// Walks every structure of the cache, and panics if one is inconsistent.
    pub fn check(&self) {
        let contents = self.ordered.read();
        contents.counts.check();
        contents.arenas.check();
    }
}

type Fed<T> = Result<(Vec<Result<T>>, bool)>;

impl Graph for Cache {
    fn schema(&self) -> Arc<Schema> {
        Arc::clone(&self.ordered.read().schema)
    }

    fn query(&self, query: Query) -> Result<Answer> {
        if let Some(hit) = self.reader().get(&query) {
            return hit.map(Found::into_answer);
        }
        let mut answer = None;
        pollster::block_on(self.read(&mut vec![query].into(), |_, _, found| {
            answer = Some(found.map(Found::into_answer));
            Continue(())
        }));
        answer.expect("`read` answers every query unless it is stopped")
    }

    fn transact(&self, writes: Transaction) -> Result<Vec<Outcome>> {
        pollster::block_on(self.write_all(vec![writes])).remove(0)
    }
}
