//! Uncommitted writes, laid over a snapshot.
//!
//! The transactions of one commit group run on one overlay, so each sees those before it. The
//! overlay keeps heads and the index in step with edges; it knows nothing of inverses.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;

use crate::store::{Batch, Direction, Tip, View};
use crate::{
    Change, EdgeEffect, Effect, Fields, Head, Id, List, Object, Place, Record, Result, Schema,
    Time, TypeDef, fail, limits,
};

pub(crate) struct Overlay<'a> {
    view: &'a dyn View,
    schema: Arc<Schema>,
    pub(crate) next_id: Id,
    /// Heads read or written. Until `finish`, their ends are bounds that may name deleted edges.
    heads: HashMap<List, Option<Head>>,
    /// Index rows read or written.
    times: HashMap<(List, Id), Option<Time>>,
    /// Edges written; `None` hides a stored one.
    edges: BTreeMap<(List, Place), Option<Fields>>,
    /// Objects written.
    objects: HashMap<Id, Option<Object>>,
    /// What the running transaction has done, and how to take it back.
    running: Change,
    undo: Vec<Undo>,
    changes: Vec<Change>,
    weight: usize,
}

/// An entry's earlier state, with `None` where the overlay had no entry.
enum Undo {
    Schema(Arc<Schema>),
    Index(List, Id, Option<Head>, Option<Time>),
    Edge((List, Place), Option<Option<Fields>>),
    Object(Id, Option<Option<Object>>),
}

impl<'a> Overlay<'a> {
    pub(crate) fn new(view: &'a dyn View, schema: Arc<Schema>, next_id: Id) -> Self {
        Self {
            view,
            schema,
            next_id,
            heads: HashMap::default(),
            times: HashMap::default(),
            edges: BTreeMap::new(),
            objects: HashMap::default(),
            running: Vec::new(),
            undo: Vec::new(),
            changes: Vec::new(),
            weight: 0,
        }
    }

    /// Reads, in one batch each, the heads and index rows for writes to these edges, each given with
    /// the list of its inverse. A failure is left for the transaction that needs the row to meet.
    pub(crate) fn prefetch(&mut self, edges: &[(List, Id, Option<List>)]) {
        let mut lists: Vec<_> = edges.iter().flat_map(|e| [Some(e.0), e.2]).flatten().collect();
        lists.sort_unstable();
        lists.dedup();
        let heads = self.view.heads(&lists).unwrap_or_default();
        self.heads.extend(lists.into_iter().zip(heads));

        // Most lists are empty, and no edge starts or ends at one of those.
        let is_empty = |list| self.heads.get(&list) == Some(&None);
        let mut unknown = Vec::new();
        self.times.reserve(2 * edges.len());
        for &(list, id2, mirror) in edges {
            if is_empty(list) || mirror.is_some_and(is_empty) {
                self.times.insert((list, id2), None);
            } else {
                unknown.push((list, id2));
            }
        }
        let times = self.view.times(&unknown).unwrap_or_default();
        self.times.extend(unknown.into_iter().zip(times));
    }

    /// Runs one transaction. If it fails, the overlay is as it was.
    pub(crate) fn atomically<T>(&mut self, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut result = run(self);
        let weight: usize = self.running.iter().map(Effect::weight).sum();
        if weight > limits::TRANSACTION_BYTES {
            result = too_big();
        }
        let change = std::mem::take(&mut self.running);
        if result.is_err() {
            self.roll_back();
        } else if !change.is_empty() {
            self.weight += weight;
            self.changes.push(change);
        }
        self.undo.clear();
        result
    }

    fn roll_back(&mut self) {
        while let Some(undo) = self.undo.pop() {
            match undo {
                Undo::Schema(schema) => self.schema = schema,
                Undo::Index(list, id2, head, time) => {
                    self.heads.insert(list, head);
                    self.times.insert((list, id2), time);
                }
                Undo::Edge(key, Some(fields)) => drop(self.edges.insert(key, fields)),
                Undo::Edge(key, None) => drop(self.edges.remove(&key)),
                Undo::Object(id, Some(object)) => drop(self.objects.insert(id, object)),
                Undo::Object(id, None) => drop(self.objects.remove(&id)),
            }
        }
    }

    /// About how many bytes the transactions so far will add to the log.
    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    pub(crate) fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub(crate) fn define(&mut self, def: TypeDef) -> Result<()> {
        if self.schema.named(&def.name) != Some(&def) {
            self.undo.push(Undo::Schema(Arc::clone(&self.schema)));
            Arc::make_mut(&mut self.schema).define(def.clone())?;
            self.running.push(Effect::Type(def.into()));
        }
        Ok(())
    }

    pub(crate) fn object(&self, id: Id) -> Result<Option<Object>> {
        self.objects.get(&id).map_or_else(|| self.view.object(id), |written| Ok(written.clone()))
    }

    pub(crate) fn set_object(&mut self, id: Id, object: Option<Object>) {
        self.undo.push(Undo::Object(id, self.objects.insert(id, object.clone())));
        self.running.push(Effect::Object(id, object));
    }

    fn head(&self, list: List) -> Result<Option<Head>> {
        self.heads.get(&list).map_or_else(|| self.view.head(list), |known| Ok(*known))
    }

    /// The time of the edge from `list` to `id2`, if there is one.
    pub(crate) fn time(&self, list: List, id2: Id) -> Result<Option<Time>> {
        self.times.get(&(list, id2)).map_or_else(|| self.view.time(list, id2), |known| Ok(*known))
    }

    /// The fields of an edge that [`Self::time`] has found.
    pub(crate) fn fields(&self, list: List, place: Place) -> Result<Fields> {
        match self.edges.get(&(list, place)) {
            Some(Some(written)) => Ok(written.clone()),
            _ => Ok(self.view.indexed_edge(list, place)?.fields),
        }
    }

    /// Replaces the edge from `list` to `id2`, whose time is `old`, with `new`.
    pub(crate) fn set_edge(
        &mut self,
        list: List,
        id2: Id,
        old: Option<Time>,
        new: Option<(Time, Fields)>,
    ) -> Result<()> {
        let before = self.head(list)?;
        let mut head = before;
        if let Some(time) = old {
            let Some(Head { count, newest, oldest }) = head else {
                fail!(Storage, "id {} has an edge to {id2} in a list without a head", list.id1);
            };
            head = (count > 1).then(|| Head { count: count - 1, newest, oldest });
            self.write_edge((list, Place { time, id2 }), None);
        }
        if let Some((time, fields)) = &new {
            let place = Place { time: *time, id2 };
            head = Some(Head::with(head, place));
            self.write_edge((list, place), Some(fields.clone()));
        }
        self.undo.push(Undo::Index(list, id2, before, old));
        self.heads.insert(list, head);
        self.times.insert((list, id2), new.as_ref().map(|(time, _)| *time));
        let count = head.map_or(0, |head| head.count);
        self.running.push(Effect::Edge(EdgeEffect { list, id2, old, new, count }));
        Ok(())
    }

    fn write_edge(&mut self, key: (List, Place), fields: Option<Fields>) {
        self.undo.push(Undo::Edge(key, self.edges.insert(key, fields)));
    }

    /// What to commit in `epoch`, unless nothing changed.
    pub(crate) fn finish(self, epoch: u64) -> Option<Batch> {
        let mut heads: Vec<(List, Option<Head>)> = Vec::new();
        for (&(list, place), fields) in &self.edges {
            if heads.last().is_none_or(|(last, _)| *last != list) {
                heads.push((list, self.heads.get(&list).copied().flatten()));
            }
            if let (None, Some((_, Some(head)))) = (fields, heads.last_mut()) {
                self.tighten(list, head, place);
            }
        }
        let Tip { stamp: after, log_bytes: offset_bytes, .. } = self.view.tip();
        let record =
            Record { after, epoch, time: Time::now(), offset_bytes, changes: self.changes };
        (!record.changes.is_empty()).then_some(Batch { record, heads, next_id: self.next_id })
    }

    /// If the edge that was deleted at `gone` was an end of `head`, moves that end to the nearest live
    /// edge. If the list cannot be read, it stays a bound: that costs scans time, not correctness.
    fn tighten(&self, list: List, head: &mut Head, gone: Place) {
        let places = head.places();
        let ends =
            [(&mut head.newest, Direction::Forward), (&mut head.oldest, Direction::Backward)];
        for (end, direction) in ends.into_iter().filter(|(end, _)| **end == gone) {
            *end = self.first_live(list, places.clone(), direction).ok().flatten().unwrap_or(gone);
        }
    }

    fn first_live(
        &self,
        list: List,
        places: RangeInclusive<Place>,
        direction: Direction,
    ) -> Result<Option<Place>> {
        let written = self.edges.range((list, *places.start())..=(list, *places.end()));
        let mut written = written.filter(|(_, fields)| fields.is_some()).map(|(key, _)| key.1);
        // Of the stored edges, only one that comes before the first written edge matters.
        let (mut first, places) = match direction {
            Direction::Forward => {
                let first = written.next();
                (first, *places.start()..=first.unwrap_or(*places.end()))
            }
            Direction::Backward => {
                let first = written.next_back();
                (first, first.unwrap_or(*places.start())..=*places.end())
            }
        };
        self.view.edges(list, places, direction, &mut |edge| {
            if self.edges.contains_key(&(list, edge.place())) {
                return Continue(());
            }
            first = Some(edge.place());
            Break(())
        })?;
        Ok(first)
    }
}

fn too_big<T>() -> Result<T> {
    fail!(TooBig, "a transaction writes at most {} bytes", limits::TRANSACTION_BYTES)
}
