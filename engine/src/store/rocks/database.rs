//! One opening of RocksDB: its column families, and how a batch becomes their rows.

use std::ops::Deref;
use std::path::Path;

use bincode::Encode;
use rocksdb::{ColumnFamily, DB, WriteBatch, WriteOptions};

use super::gaps::Gaps;
use super::options::Settings;
use super::storage;
use super::view::RocksView;
use crate::format::keys::{self, EdgeKey, IndexKey, ListKey, NumberKey};
use crate::format::values;
use crate::store::{Batch, Table, Tip, View};
use crate::{EdgeEffect, Effect, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Meta,
    Lists,
    Index,
    Objects,
    Log,
    /// Only repair reads it. Without the types, one bad block would make every row meaningless.
    SchemaCopy,
}

impl Family {
    pub(super) const ALL: [Self; 6] =
        [Self::Meta, Self::Lists, Self::Index, Self::Objects, Self::Log, Self::SchemaCopy];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Meta => rocksdb::DEFAULT_COLUMN_FAMILY_NAME,
            Self::Lists => "lists",
            Self::Index => "index",
            Self::Objects => "objects",
            Self::Log => "log",
            Self::SchemaCopy => "schema_copy",
        }
    }
}

impl From<Table> for Family {
    fn from(table: Table) -> Self {
        match table {
            Table::Lists => Self::Lists,
            Table::Index => Self::Index,
            Table::Objects => Self::Objects,
        }
    }
}

pub(super) struct Database {
    db: DB,
    pub(super) gaps: Gaps,
}

impl Deref for Database {
    type Target = DB;

    fn deref(&self) -> &DB {
        &self.db
    }
}

impl Database {
    fn new(db: DB) -> Self {
        Self { db, gaps: Gaps::default() }
    }

    pub(super) fn open(path: &Path, settings: &Settings, create: bool) -> Result<Self> {
        let mut options = settings.database()?;
        options.create_if_missing(create);
        options.create_missing_column_families(create);
        DB::open_cf_descriptors(&options, path, settings.families()?)
            .map(Self::new)
            .map_err(storage)
    }

    /// Opens without changing any file.
    pub(super) fn open_read_only(path: &Path, settings: &Settings) -> Result<Self> {
        let (options, families) = (settings.database()?, settings.families()?);
        let db = DB::open_cf_descriptors_read_only(&options, path, families, false);
        db.map(Self::new).map_err(storage)
    }

    pub(super) fn family(&self, family: Family) -> &ColumnFamily {
        self.cf_handle(family.name()).expect("every family was opened")
    }

    pub(super) fn view<T>(&self, read: impl FnOnce(&dyn View) -> T) -> Result<T> {
        let snapshot = self.snapshot();
        let view = RocksView::new(self, &snapshot)?;
        Ok(read(&view))
    }

    pub(super) fn flush_all(&self) -> Result<()> {
        let families = Family::ALL.map(|family| self.family(family));
        self.flush_cfs_opt(&families, &rocksdb::FlushOptions::default()).map_err(storage)
    }

    pub(super) fn rows(&self) -> Rows<'_> {
        let families = Family::ALL.map(|family| self.family(family));
        Rows { db: self, families, batch: WriteBatch::default(), scratch: Vec::new() }
    }
}

/// Rows to be written together.
pub(super) struct Rows<'a> {
    db: &'a Database,
    families: [&'a ColumnFamily; Family::ALL.len()],
    batch: WriteBatch,
    scratch: Vec<u8>,
}

impl Rows<'_> {
    /// Puts a row or, with `None`, deletes it.
    pub(super) fn set(
        &mut self,
        family: Family,
        key: impl AsRef<[u8]>,
        value: Option<impl Encode>,
    ) {
        let family = self.families[family as usize];
        let Some(value) = value else { return self.batch.delete_cf(family, key) };
        self.scratch.clear();
        values::append(&value, &mut self.scratch);
        self.batch.put_cf(family, key, &self.scratch);
    }

    fn set_edge(&mut self, effect: &EdgeEffect) {
        let (list, added) = (effect.list, effect.added());
        let (lists, time) = (self.families[Family::Lists as usize], added.map(|edge| edge.time));
        if let Some(edge) = added {
            self.batch.put_cf(lists, EdgeKey::new(list, edge.place()), edge.fields.as_bytes());
        }
        if time != effect.old {
            if let Some(place) = effect.removed() {
                self.batch.delete_cf(lists, EdgeKey::new(list, place));
            }
            self.set(Family::Index, IndexKey::new(list, effect.id2), time);
        }
    }

    /// Adds everything that a commit writes.
    pub(super) fn add_batch(&mut self, batch: &Batch, tip: Tip) {
        let mut edges = Vec::new();
        for (_, effect) in batch.record.effects() {
            match effect {
                Effect::Edge(edge) => edges.push(edge),
                Effect::Object(id, object) => {
                    self.set(Family::Objects, NumberKey::new(id.0), object.as_ref())
                }
                Effect::Type(def) => {
                    for family in [Family::Meta, Family::SchemaCopy] {
                        self.set(family, keys::type_key(def.number), Some(def));
                    }
                }
            }
        }
        // Most of a write's time goes to finding its place in a memtable. In key order, each search
        // follows much the same path as the last, and an edge goes straight after its head. The sort
        // is stable, so the effects on one edge stay in order.
        edges.sort_by_key(|edge| edge.list);
        let mut heads = batch.heads.iter().peekable();
        for edge in edges {
            while let Some(&(list, head)) = heads.next_if(|(list, _)| *list <= edge.list) {
                self.set(Family::Lists, ListKey::new(list), head);
            }
            self.set_edge(edge);
        }
        heads.for_each(|&(list, head)| self.set(Family::Lists, ListKey::new(list), head));
        self.set(Family::Log, NumberKey::new(tip.stamp.position), Some(&batch.record));
        self.set(Family::Meta, keys::TIP, Some(tip));
    }

    pub(super) fn write_durably(self) -> Result<(), rocksdb::Error> {
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.db.write_opt(self.batch, &options)
    }
}
