//! Building a sound store from rows that may be incomplete or contradict each other.
//!
//! Every edge goes through the graph rules again, so heads, the index and inverses come out right
//! whatever went in.

use std::sync::Arc;

use crate::overlay::Overlay;
use crate::store::{self, Batch, Store};
use crate::{Edge, Effect, Fields, Id, List, Place, Result, Schema, rules};

/// A batch is committed at this weight.
const BATCH_BYTES: usize = 1 << 20;

/// Evidence of a row, in the order of trust in which it should be offered.
pub(crate) enum Salvaged {
    /// A stored edge. Of two between the same ids, the newer stays.
    Edge(List, Edge),
    /// An index row, which restores an edge that is missing, without its fields.
    Index(List, Place),
    /// A row's state, which replaces whatever is there.
    Effect(Effect),
}

pub(crate) struct Rebuild<'a> {
    store: &'a dyn Store,
    schema: Arc<Schema>,
    epoch: u64,
    next_id: Id,
    pending: Vec<Salvaged>,
    pending_bytes: usize,
    /// Rows that were dropped because their type is unknown.
    pub(crate) untyped: u64,
    /// Edges of types with fields that were restored without them.
    pub(crate) bare: u64,
}

impl<'a> Rebuild<'a> {
    /// Starts on an empty store, which will not allocate ids below `next_id`.
    pub(crate) fn new(store: &'a dyn Store, next_id: Id) -> Self {
        let (schema, pending, pending_bytes, untyped, bare) = Default::default();
        let epoch = fastrand::u64(1..);
        Self { store, schema, epoch, next_id, pending, pending_bytes, untyped, bare }
    }

    pub(crate) fn offer(&mut self, row: Salvaged) -> Result<()> {
        self.pending_bytes += size_of::<Salvaged>()
            + match &row {
                Salvaged::Edge(_, edge) => edge.fields.as_bytes().len(),
                Salvaged::Index(..) => 0,
                Salvaged::Effect(effect) => effect.weight(),
            };
        self.pending.push(row);
        if self.pending_bytes >= BATCH_BYTES { self.commit() } else { Ok(()) }
    }

    /// Commits what has been offered.
    pub(crate) fn commit(&mut self) -> Result<()> {
        self.pending_bytes = 0;
        let batch: Option<Batch> = store::read(self.store, |view| {
            let mut rows = Overlay::new(view, Arc::clone(&self.schema), self.next_id);
            for row in std::mem::take(&mut self.pending) {
                rows.atomically(|rows| self.restore(rows, row))?;
            }
            self.schema = Arc::clone(rows.schema());
            Ok(rows.finish(self.epoch))
        })?;
        batch.map_or(Ok(()), |batch| self.store.commit(&batch))
    }

    fn restore(&mut self, rows: &mut Overlay, row: Salvaged) -> Result<()> {
        let schema = rows.schema();
        let def = match &row {
            Salvaged::Edge(list, _) | Salvaged::Index(list, _) => schema.assoc(list.atype),
            Salvaged::Effect(Effect::Edge(edge)) => schema.assoc(edge.list.atype),
            Salvaged::Effect(Effect::Object(_, Some(object))) => schema.object(object.otype),
            Salvaged::Effect(Effect::Object(id, None)) => {
                rows.set_object(*id, None);
                return Ok(());
            }
            Salvaged::Effect(Effect::Type(def)) => return rows.define(def.as_ref().clone()),
        };
        let Ok(def) = def.cloned() else {
            self.untyped += 1;
            return Ok(());
        };
        // The declaration that added a field may be among what was lost.
        let mut declared = |fields: Fields| {
            self.bare += u64::from(!def.holds(&fields));
            if def.holds(&fields) { fields } else { Fields::default() }
        };
        match row {
            Salvaged::Edge(list, Edge { id2, time, fields }) => match rows.time(list, id2)? {
                Some(old) if old >= time => Ok(()),
                old => rules::set_pair(rows, list, id2, old, Some((time, declared(fields)))),
            },
            Salvaged::Index(list, Place { time, id2 }) if rows.time(list, id2)?.is_none() => {
                self.bare += u64::from(!def.fields.is_empty());
                rules::set_pair(rows, list, id2, None, Some((time, Fields::default())))
            }
            Salvaged::Effect(Effect::Edge(edge)) => {
                let new = edge.new.map(|(time, fields)| (time, declared(fields)));
                rules::set_pair(rows, edge.list, edge.id2, rows.time(edge.list, edge.id2)?, new)
            }
            Salvaged::Effect(Effect::Object(id, Some(mut object))) => {
                object.fields = declared(object.fields);
                rows.set_object(id, Some(object));
                Ok(())
            }
            Salvaged::Index(..) | Salvaged::Effect(_) => Ok(()),
        }
    }
}
