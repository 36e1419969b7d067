//! The seam between the graph rules and where rows are kept.
//!
//! A store is blocking and deals in typed rows. It holds no graph rule: it writes the effects that
//! it is given, atomically, together with their log record.

mod memory;
#[cfg(feature = "rocksdb")]
mod rocks;

use std::ops::{ControlFlow, RangeInclusive};

use bincode::{BorrowDecode, Encode};
pub use memory::MemoryStore;
#[cfg(feature = "rocksdb")]
pub use rocks::{Repaired, RocksOptions, RocksStore, repair};

use crate::{
    Edge, EdgeRef, Head, Id, List, Object, Place, Record, Result, Schema, Stamp, Time, fail,
};

/// Where a shard keeps its rows and its log.
pub trait Store: Send + Sync {
    /// Calls `read` once with a snapshot. [`read`] is the convenient form.
    fn view(&self, read: &mut dyn FnMut(&dyn View)) -> Result<()>;

    /// Writes a batch atomically and durably, if the log still ends at its record's `after`.
    ///
    /// After any error, nothing more is committed until [`Store::reopen`] has succeeded.
    fn commit(&self, batch: &Batch) -> Result<()>;

    /// Drops the log records that end at or before `position`, which must end one.
    fn trim_log(&self, position: u64) -> Result<()>;

    /// Finds out what a failed commit left behind, and makes the store writable again. Reads go on
    /// working even if this fails.
    fn reopen(&self) -> Result<()>;

    /// Leaves the store so that the next opening has nothing to recover.
    fn flush(&self) -> Result<()>;
}

/// Runs `job` on a snapshot of `store`.
pub fn read<T>(store: &dyn Store, job: impl FnOnce(&dyn View) -> Result<T>) -> Result<T> {
    let (mut job, mut result) = (Some(job), None);
    store.view(&mut |view| result = job.take().map(|job| job(view)))?;
    result.expect("a store calls `read` unless it fails")
}

/// Takes the items of a scan, until it breaks.
pub type Visit<'a, T> = &'a mut dyn FnMut(T) -> ControlFlow<()>;

/// A snapshot of a store. A row that cannot be read is an error, never an absence.
pub trait View {
    /// Where the log ends in this snapshot.
    fn tip(&self) -> Tip;

    /// The declared types.
    fn schema(&self) -> Result<Schema>;

    /// The object with this id.
    fn object(&self, id: Id) -> Result<Option<Object>>;

    /// The head of a list, unless it is empty.
    fn head(&self, list: List) -> Result<Option<Head>>;

    /// The time of the edge from a list to an id, if there is one.
    fn time(&self, list: List, id2: Id) -> Result<Option<Time>>;

    /// [`View::head`] for each list.
    fn heads(&self, lists: &[List]) -> Result<Vec<Option<Head>>> {
        lists.iter().map(|&list| self.head(list)).collect()
    }

    /// [`View::time`] for each edge.
    fn times(&self, edges: &[(List, Id)]) -> Result<Vec<Option<Time>>> {
        edges.iter().map(|&(list, id2)| self.time(list, id2)).collect()
    }

    /// Visits the edges of a list at `places`.
    fn edges(
        &self,
        list: List,
        places: RangeInclusive<Place>,
        direction: Direction,
        visit: &mut dyn FnMut(EdgeRef) -> ControlFlow<()>,
    ) -> Result<()>;

    /// A shortcut for the commonest read, if the store has one: visits a list from its start, and
    /// returns its length. `None` means that it gave up, and that what it visited does not count.
    fn skim(&self, _list: List, _visit: &mut dyn FnMut(EdgeRef) -> ControlFlow<()>) -> Option<u64> {
        None
    }

    /// An edge that the index says is there.
    fn indexed_edge(&self, list: List, place: Place) -> Result<Edge> {
        let mut found = None;
        self.edges(list, place..=place, Direction::Forward, &mut |edge| {
            found = Some(edge.to_owned());
            ControlFlow::Break(())
        })?;
        match found {
            Some(edge) => Ok(edge),
            None => {
                fail!(Storage, "the indexed edge from {} to {} is missing", list.id1, place.id2)
            }
        }
    }

    /// The first list at or after `from` that is not empty.
    fn next_list(&self, from: List) -> Result<Option<List>>;

    /// Visits every row of a table, in key order.
    fn rows(&self, table: Table, visit: Visit<Row>) -> Result<()>;

    /// The position up to which the log has been trimmed.
    fn trimmed(&self) -> Result<u64>;

    /// Visits, in order, the kept log records that end after `position`.
    fn log(&self, position: u64, visit: Visit<Record>) -> Result<()>;
}

/// Which way a scan of a list runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// In list order: newest first.
    Forward,
    /// Oldest first.
    Backward,
}

/// A set of rows with one key order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// Each list's head, then its edges.
    Lists,
    /// Each edge's time, by its two ends.
    Index,
    /// Objects, by id.
    Objects,
}

/// A row with its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Row {
    /// Of [`Table::Lists`].
    Head(List, Head),
    /// Of [`Table::Lists`].
    Edge(List, Edge),
    /// Of [`Table::Index`].
    Index(List, Place),
    /// Of [`Table::Objects`].
    Object(Id, Object),
}

/// The state that every commit advances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, BorrowDecode)]
pub struct Tip {
    /// Where the log ends.
    pub stamp: Stamp,
    /// No id from here up has been allocated.
    pub next_id: Id,
    /// The weight of every record ever logged.
    pub log_bytes: u64,
}

/// One commit.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The effects to apply, and to log.
    pub record: Record,
    /// The final head of each list that they touch, in list order.
    pub heads: Vec<(List, Option<Head>)>,
    /// The new [`Tip::next_id`].
    pub next_id: Id,
}

impl Batch {
    /// The tip once this batch is committed on `current`, unless it was built on another.
    pub fn advance(&self, current: Tip) -> Result<Tip> {
        let Self { record, next_id, .. } = self;
        if record.after != current.stamp {
            fail!(TryAgain, "the log has moved on since this write was prepared");
        }
        let log_bytes = record.offset_bytes + record.weight();
        Ok(Tip { stamp: record.end(), next_id: *next_id, log_bytes })
    }
}
