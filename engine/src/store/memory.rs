//! A store in memory, for tests. Clones share their rows, so a clone can stand for a reopening.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Batch, Direction, Row, Store, Table, Tip, View, Visit};
use crate::{
    Edge, EdgeRef, Effect, Fields, Head, Id, List, Object, Place, Record, Result, Schema, Time,
};

/// A [`Store`] that keeps nothing past the process. A commit copies every row if a snapshot is open.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Arc<Tables>>>);

#[derive(Clone, Default)]
struct Tables {
    tip: Tip,
    schema: Schema,
    objects: BTreeMap<Id, Object>,
    heads: BTreeMap<List, Head>,
    edges: BTreeMap<(List, Place), Fields>,
    index: BTreeMap<(List, Id), Time>,
    log: BTreeMap<u64, Arc<Record>>,
    trimmed: u64,
}

impl Store for MemoryStore {
    fn view(&self, read: &mut dyn FnMut(&dyn View)) -> Result<()> {
        let snapshot = Arc::clone(&self.0.lock());
        read(snapshot.as_ref());
        Ok(())
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        let mut current = self.0.lock();
        let tables = Arc::make_mut(&mut current);
        tables.tip = batch.advance(tables.tip)?;
        for (_, effect) in batch.record.effects() {
            match effect {
                Effect::Edge(effect) => {
                    if let Some(place) = effect.removed() {
                        tables.edges.remove(&(effect.list, place));
                    }
                    let added = effect.added();
                    set(&mut tables.index, (effect.list, effect.id2), added.map(|edge| edge.time));
                    if let Some(edge) = added {
                        tables.edges.insert((effect.list, edge.place()), edge.fields.to_owned());
                    }
                }
                Effect::Object(id, object) => set(&mut tables.objects, *id, object.clone()),
                Effect::Type(def) => tables.schema.define(def.as_ref().clone())?,
            }
        }
        for &(list, head) in &batch.heads {
            set(&mut tables.heads, list, head);
        }
        tables.log.insert(tables.tip.stamp.position, Arc::new(batch.record.clone()));
        Ok(())
    }

    fn trim_log(&self, position: u64) -> Result<()> {
        let mut current = self.0.lock();
        let tables = Arc::make_mut(&mut current);
        tables.log.retain(|&end, _| end > position);
        tables.trimmed = tables.trimmed.max(position);
        Ok(())
    }

    fn reopen(&self) -> Result<()> {
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }
}

fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

impl View for Tables {
    fn tip(&self) -> Tip {
        self.tip
    }

    fn schema(&self) -> Result<Schema> {
        Ok(self.schema.clone())
    }

    fn object(&self, id: Id) -> Result<Option<Object>> {
        Ok(self.objects.get(&id).cloned())
    }

    fn head(&self, list: List) -> Result<Option<Head>> {
        Ok(self.heads.get(&list).copied())
    }

    fn time(&self, list: List, id2: Id) -> Result<Option<Time>> {
        Ok(self.index.get(&(list, id2)).copied())
    }

    fn edges(
        &self,
        list: List,
        places: RangeInclusive<Place>,
        direction: Direction,
        visit: &mut dyn FnMut(EdgeRef) -> ControlFlow<()>,
    ) -> Result<()> {
        if !places.is_empty() {
            let rows = self.edges.range((list, *places.start())..=(list, *places.end()));
            let mut edges = rows.map(|(&(_, place), fields)| Edge::at(place, fields.as_ref()));
            let _ = match direction {
                Direction::Forward => edges.try_for_each(visit),
                Direction::Backward => edges.rev().try_for_each(visit),
            };
        }
        Ok(())
    }

    fn next_list(&self, from: List) -> Result<Option<List>> {
        Ok(self.heads.range(from..).next().map(|(&list, _)| list))
    }

    fn rows(&self, table: Table, visit: Visit<Row>) -> Result<()> {
        let _ = match table {
            Table::Lists => self.heads.iter().try_for_each(|(&list, &head)| {
                visit(Row::Head(list, head))?;
                let mut edges = self.edges.range((list, Place::FIRST)..=(list, Place::LAST));
                edges
                    .try_for_each(|(key, set)| visit(Row::Edge(list, Edge::at(key.1, set.clone()))))
            }),
            Table::Index => (self.index.iter())
                .try_for_each(|(&(list, id2), &time)| visit(Row::Index(list, Place { time, id2 }))),
            Table::Objects => {
                self.objects.iter().try_for_each(|(&id, row)| visit(Row::Object(id, row.clone())))
            }
        };
        Ok(())
    }

    fn trimmed(&self) -> Result<u64> {
        Ok(self.trimmed)
    }

    fn log(&self, position: u64, visit: Visit<Record>) -> Result<()> {
        let mut records = self.log.range(position.saturating_add(1)..);
        let _ = records.try_for_each(|(_, record)| visit(record.as_ref().clone()));
        Ok(())
    }
}
