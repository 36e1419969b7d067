//! Reading typed rows from a RocksDB snapshot.
//!
//! A raw iterator ends the same way on an error as at the end of its data, so every scan here
//! finishes by checking its status.

use std::cell::Cell;
use std::ops::{ControlFlow, RangeInclusive};

use bincode::BorrowDecode;
use rocksdb::{DBRawIterator, ReadOptions, Snapshot};

use super::{Database, Family, storage};
use crate::format::keys::{self, EdgeKey, IndexKey, ListKey, NumberKey};
use crate::format::values;
use crate::store::{Direction, Row, Table, Tip, View, Visit};
use crate::{
    Edge, EdgeRef, FieldsRef, Head, Id, List, Object, Place, Record, Result, Schema, Time,
};

/// How many deleted or overwritten rows in a row a skim steps over, before it gives up.
const SKIMMED_ROWS: u64 = 32;

pub(super) struct RocksView<'a> {
    db: &'a Database,
    snapshot: &'a Snapshot<'a>,
    options: ReadOptions,
    tip: Tip,
    /// Making an iterator costs more than a short scan, so the scans of one view share one.
    spare: Cell<Option<DBRawIterator<'a>>>,
    /// The same for [`View::skim`].
    skimmer: Cell<Option<DBRawIterator<'a>>>,
}

impl<'a> RocksView<'a> {
    pub(super) fn new(db: &'a Database, snapshot: &'a Snapshot<'a>) -> Result<Self> {
        let (options, (tip, spare, skimmer)) = (read_options(snapshot), Default::default());
        let mut view = Self { db, snapshot, options, tip, spare, skimmer };
        view.tip = view.get(Family::Meta, keys::TIP)?.unwrap_or_default();
        Ok(view)
    }

    fn get<T: Stored>(&self, family: Family, key: impl AsRef<[u8]>) -> Result<Option<T>> {
        let value = self.db.get_pinned_cf_opt(self.db.family(family), key, &self.options);
        value.map_err(storage)?.map(|bytes| values::decode(&bytes)).transpose()
    }

    fn get_all<T: Stored>(
        &self,
        family: Family,
        keys: &[impl AsRef<[u8]>],
    ) -> Result<Vec<Option<T>>> {
        let found =
            self.db.batched_multi_get_cf_opt(self.db.family(family), keys, false, &self.options);
        let found = found.into_iter().map(|value| value.map_err(storage));
        found.map(|value| value?.map(|bytes| values::decode(&bytes)).transpose()).collect()
    }

    /// An iterator that stays inside the list where a scan starts, and within any further `limits`.
    fn list_iterator(&self, limits: impl FnOnce(&mut ReadOptions)) -> DBRawIterator<'a> {
        let mut options = read_options(self.snapshot);
        options.set_prefix_same_as_start(true);
        limits(&mut options);
        self.db.raw_iterator_cf_opt(self.db.family(Family::Lists), options)
    }

    /// Visits a family from a key on, across lists, without displacing cached blocks.
    fn scan(
        &self,
        family: Family,
        from: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut options = read_options(self.snapshot);
        options.set_total_order_seek(true);
        options.fill_cache(false);
        let mut rows = self.db.raw_iterator_cf_opt(self.db.family(family), options);
        rows.seek(from);
        while let Some((key, value)) = rows.item() {
            if visit(key, value)?.is_break() {
                break;
            }
            rows.next();
        }
        rows.status().map_err(storage)
    }
}

/// A value that decodes without borrowing from the row.
trait Stored: for<'a> BorrowDecode<'a, ()> {}
impl<T: for<'a> BorrowDecode<'a, ()>> Stored for T {}

fn read_options(snapshot: &Snapshot) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_snapshot(snapshot);
    options
}

/// Visits the edges at `places`, and returns whether `visit` broke off.
fn walk(
    rows: &mut DBRawIterator,
    list: List,
    places: RangeInclusive<Place>,
    direction: Direction,
    visit: &mut dyn FnMut(EdgeRef) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let (first, last) = (*places.start(), *places.end());
    match direction {
        _ if places.is_empty() => return Ok(ControlFlow::Continue(())),
        Direction::Forward => rows.seek(EdgeKey::new(list, first)),
        Direction::Backward => rows.seek_for_prev(EdgeKey::new(list, last)),
    }
    // Going backward, the head comes after the newest edge.
    while let Some((key, value)) = rows.item().filter(|row| row.0.len() > size_of::<ListKey>()) {
        let (_, place) = EdgeKey::parse(key)?.get();
        if !places.contains(&place) {
            break;
        }
        if visit(Edge::at(place, FieldsRef::parse(value)?)).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        // Stepping off the final edge could mean stepping over any number of deleted ones.
        match direction {
            Direction::Forward if place < last => rows.next(),
            Direction::Backward if place > first => rows.prev(),
            _ => break,
        }
    }
    rows.status().map(ControlFlow::Continue).map_err(storage)
}

pub(super) fn decode_row(table: Table, key: &[u8], value: &[u8]) -> Result<Row> {
    Ok(match table {
        Table::Lists if key.len() == size_of::<ListKey>() => {
            Row::Head(ListKey::parse(key)?.get(), values::decode(value)?)
        }
        Table::Lists => {
            let (list, place) = EdgeKey::parse(key)?.get();
            Row::Edge(list, Edge::at(place, FieldsRef::parse(value)?.to_owned()))
        }
        Table::Index => {
            let (list, id2) = IndexKey::parse(key)?.get();
            Row::Index(list, Place { time: values::decode(value)?, id2 })
        }
        Table::Objects => Row::Object(Id(NumberKey::parse(key)?.get()), values::decode(value)?),
    })
}

impl View for RocksView<'_> {
    fn tip(&self) -> Tip {
        self.tip
    }

    fn schema(&self) -> Result<Schema> {
        let mut schema = Schema::default();
        self.scan(Family::Meta, keys::TYPE_PREFIX, |key, value| {
            if !key.starts_with(keys::TYPE_PREFIX) {
                return Ok(ControlFlow::Break(()));
            }
            schema.define(values::decode(value)?).map(ControlFlow::Continue)
        })?;
        Ok(schema)
    }

    fn object(&self, id: Id) -> Result<Option<Object>> {
        self.get(Family::Objects, NumberKey::new(id.0))
    }

    fn head(&self, list: List) -> Result<Option<Head>> {
        self.get(Family::Lists, ListKey::new(list))
    }

    fn time(&self, list: List, id2: Id) -> Result<Option<Time>> {
        self.get(Family::Index, IndexKey::new(list, id2))
    }

    fn heads(&self, lists: &[List]) -> Result<Vec<Option<Head>>> {
        let keys: Vec<_> = lists.iter().map(|&list| ListKey::new(list)).collect();
        self.get_all(Family::Lists, &keys)
    }

    fn times(&self, edges: &[(List, Id)]) -> Result<Vec<Option<Time>>> {
        let keys: Vec<_> = edges.iter().map(|&(list, id2)| IndexKey::new(list, id2)).collect();
        self.get_all(Family::Index, &keys)
    }

    fn edges(
        &self,
        list: List,
        places: RangeInclusive<Place>,
        direction: Direction,
        visit: &mut dyn FnMut(EdgeRef) -> ControlFlow<()>,
    ) -> Result<()> {
        let Some(mut parts) = self.db.gaps.around(list, self.tip.stamp.position, &places) else {
            let mut rows = self.spare.take().unwrap_or_else(|| self.list_iterator(|_| {}));
            let _ = walk(&mut rows, list, places, direction, visit)?;
            self.spare.set(Some(rows));
            return Ok(());
        };
        if direction == Direction::Backward {
            parts.reverse();
        }
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            let [first, last] = [part.start(), part.end()].map(|&place| EdgeKey::new(list, place));
            let keys = first.as_ref().to_vec()..[last.as_ref(), &[0]].concat();
            let mut rows = self.list_iterator(|options| options.set_iterate_range(keys));
            if walk(&mut rows, list, part, direction, visit)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// One seek finds the head and the edges after it. Deleted rows in the way, like any error, leave
    /// the read to the general path.
    fn skim(&self, list: List, visit: &mut dyn FnMut(EdgeRef) -> ControlFlow<()>) -> Option<u64> {
        let impatient =
            |options: &mut ReadOptions| options.set_max_skippable_internal_keys(SKIMMED_ROWS);
        let mut rows = self.skimmer.take().unwrap_or_else(|| self.list_iterator(impatient));
        rows.seek(ListKey::new(list));
        let count = match rows.item() {
            Some((key, head)) => ListKey::parse(key).and(values::decode::<Head>(head)).ok()?.count,
            None => rows.status().ok().map(|()| 0)?,
        };
        for _ in 0..count {
            rows.next();
            let (key, fields) = rows.item()?;
            let (_, place) = EdgeKey::parse(key).ok()?.get();
            if visit(Edge::at(place, FieldsRef::parse(fields).ok()?)).is_break() {
                break;
            }
        }
        self.skimmer.set(Some(rows));
        Some(count)
    }

    fn next_list(&self, from: List) -> Result<Option<List>> {
        let mut found = None;
        self.scan(Family::Lists, ListKey::new(from).as_ref(), |key, _| {
            found = Some(ListKey::parse(key)?.get());
            Ok(ControlFlow::Break(()))
        })?;
        Ok(found)
    }

    fn rows(&self, table: Table, visit: Visit<Row>) -> Result<()> {
        self.scan(table.into(), &[], |key, value| Ok(visit(decode_row(table, key, value)?)))
    }

    fn trimmed(&self) -> Result<u64> {
        Ok(self.get(Family::Meta, keys::TRIMMED)?.unwrap_or(0))
    }

    fn log(&self, position: u64, visit: Visit<Record>) -> Result<()> {
        let from = NumberKey::new(position.max(self.trimmed()?).saturating_add(1));
        self.scan(Family::Log, from.as_ref(), |_, value| Ok(visit(values::decode(value)?)))
    }
}
