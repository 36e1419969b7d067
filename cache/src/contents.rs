//! What is cached, and the only two ways that it changes: a fill lands, or an effect is applied.

use std::sync::Arc;

use assocdb::{
    Answer, Edge, EdgeEffect, EdgeRef, Effect, FieldsRef, Id, List, Object, ObjectRef, ObjectType,
    Query, Result, Schema, Time, Window,
};
use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::arenas::Arenas;
use crate::counts::CountCache;
use crate::key::Key;
use crate::packed::{self, Extent, Prefix};

/// The count cache gets one part in this many of the budget.
const COUNTS_SHARE: usize = 16;

pub(crate) struct Contents {
    pub(crate) schema: Arc<Schema>,
    /// Empty lists are only here. Others are here, or in `arenas`, or both.
    pub(crate) counts: CountCache,
    pub(crate) arenas: Arenas,
}

/// An entry to fetch. `edges` is how long a prefix should be.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fill {
    pub(crate) key: Key,
    pub(crate) edges: usize,
}

/// What is cached of one object or one edge.
pub(crate) enum Cached<T> {
    /// The row, or that there is none.
    Row(Option<T>),
    /// That the row is too large to cache, so there is no point in filling it again.
    TooLarge,
}

/// The start of an object's or a point's body; its fields follow. An empty body means that there is
/// no row, and any other that is shorter than this, that the row is too large.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct RowHeader {
    owner: U16,
    version_or_time: U64,
}

type Row<'a> = (u16, u64, FieldsRef<'a>);

impl Contents {
    pub(crate) fn new(budget: usize) -> Result<Self> {
        let counts = CountCache::new(budget / COUNTS_SHARE)?;
        Ok(Self { schema: Arc::default(), arenas: Arenas::new(budget - counts.bytes())?, counts })
    }

    #[inline]
    pub(crate) fn prefix(&self, list: List, mark: bool) -> Option<Prefix<'_>> {
        self.arenas.get(Key::Prefix(list), mark).map(Prefix::new)
    }

    #[inline]
    pub(crate) fn object(&self, id: Id, mark: bool) -> Option<Cached<ObjectRef<'_>>> {
        self.row(Key::Object(id), mark, |(otype, version, fields)| Object {
            otype: ObjectType(otype),
            version,
            fields,
        })
    }

    #[inline]
    pub(crate) fn point(&self, list: List, id2: Id, mark: bool) -> Option<Cached<EdgeRef<'_>>> {
        self.row(Key::Point(list, id2), mark, |(_, time, fields)| Edge {
            id2,
            time: Time(time),
            fields,
        })
    }

    #[inline]
    fn row<'a, T>(
        &'a self,
        key: Key,
        mark: bool,
        make: impl Fn(Row<'a>) -> T,
    ) -> Option<Cached<T>> {
        let body = self.arenas.get(key, mark)?;
        Some(match RowHeader::ref_from_prefix(body) {
            Ok((header, fields)) => {
                let fields = FieldsRef::trusted(fields);
                Cached::Row(Some(make((header.owner.get(), header.version_or_time.get(), fields))))
            }
            Err(_) if body.is_empty() => Cached::Row(None),
            Err(_) => Cached::TooLarge,
        })
    }

    /// Prepares for lookups of these objects and lists. A lookup is a few loads that each depend on
    /// the one before, and spends most of its time waiting for memory; many together overlap that.
    #[inline]
    pub(crate) fn touch(&self, keys: impl Iterator<Item = Key> + Clone) {
        let lists = keys
            .clone()
            .filter_map(|key| if let Key::Prefix(list) = key { Some(list) } else { None });
        std::hint::black_box(lists.fold(0, |digest, list| digest ^ self.counts.touch(list)));
        self.arenas.touch(keys);
    }

    /// The query whose answer [`Self::install`] takes.
    pub(crate) fn query_for(&self, Fill { key, edges }: Fill) -> Query {
        match key {
            Key::Object(id) => Query::Object(id),
            Key::Count(list) => Query::Count(list),
            Key::Prefix(list) => Query::Prefix { list, edges, bytes: self.arenas.max_body_bytes() },
            Key::Point(list, id2) => {
                Query::Get { list, id2s: [id2][..].into(), window: Window::ALL }
            }
        }
    }

    /// Caches the answer to a fill. Effects that came after the answer must be applied next.
    pub(crate) fn install(&mut self, key: Key, answer: &Answer) {
        match (key, answer) {
            (Key::Object(id), Answer::Object(object)) => self.put_object(id, object.as_ref()),
            (Key::Count(list), &Answer::Count(count)) => self.counts.insert(list, count),
            (Key::Point(list, id2), Answer::Edges(found)) => {
                self.put_point(list, id2, found.first().map(Edge::as_ref));
            }
            (Key::Prefix(list), &Answer::Prefix(_, 0)) => {
                self.arenas.remove(key);
                self.counts.insert(list, 0);
            }
            (Key::Prefix(list), &Answer::Prefix(ref edges, count)) => {
                let extent =
                    if edges.len() as u64 == count { Extent::Whole } else { Extent::Partial };
                let edges = edges.iter().map(Edge::as_ref);
                let body = packed::pack(edges, extent, self.arenas.max_body_bytes());
                self.arenas.put(key, list.atype.0, &body, 0);
                match Prefix::new(&body).extent() {
                    Extent::Whole => self.counts.update(list, count),
                    Extent::Partial | Extent::Capped => self.counts.insert(list, count),
                }
            }
            _ => debug_assert!(false, "{answer:?} does not fill {key:?}"),
        }
    }

    /// Brings one entry, if it is cached, up to date with an effect that touches it.
    pub(crate) fn apply(&mut self, key: Key, effect: &Effect) {
        match (key, effect) {
            (Key::Prefix(list), Effect::Edge(edge)) => self.splice(list, edge),
            (Key::Count(list), Effect::Edge(edge)) => self.counts.update(list, edge.count),
            _ if self.arenas.get(key, false).is_none() => {}
            (Key::Point(list, id2), Effect::Edge(edge)) => self.put_point(list, id2, edge.added()),
            (Key::Object(id), Effect::Object(_, object)) => self.put_object(id, object.as_ref()),
            _ => debug_assert!(false, "{effect:?} does not touch {key:?}"),
        }
    }

    fn splice(&mut self, list: List, effect: &EdgeEffect) {
        let (key, max_bytes) = (Key::Prefix(list), self.arenas.max_body_bytes());
        if effect.count == 0 {
            if self.arenas.remove(key) {
                self.counts.insert(list, 0);
            }
            return;
        }
        let body = match self.arenas.edit(key, |room, size| packed::splice(room, size, effect)) {
            Some(true) => None,
            Some(false) => self.prefix(list, false).map(|prefix| prefix.spliced(effect, max_bytes)),
            // A list that was known to be empty is now known to hold this edge.
            None => (effect.added())
                .filter(|_| effect.count == 1 && self.counts.read(list, false) == Some(0))
                .map(|edge| packed::pack([edge].into_iter(), Extent::Whole, max_bytes)),
        };
        if let Some(body) = body {
            // A list that has grown will grow again, and should not be repacked each time.
            self.arenas.put(key, list.atype.0, &body, body.len() / 8);
        }
    }

    fn put_object(&mut self, id: Id, object: Option<&Object>) {
        let row = object.map(|object| (object.otype.0, object.version, object.fields.as_ref()));
        self.put_row(Key::Object(id), row.map_or(0, |row| row.0), row);
    }

    fn put_point(&mut self, list: List, id2: Id, edge: Option<EdgeRef>) {
        let row = edge.map(|edge| (list.atype.0, edge.time.0, edge.fields));
        self.put_row(Key::Point(list, id2), list.atype.0, row);
    }

    fn put_row(&mut self, key: Key, owner: u16, row: Option<Row>) {
        let room = self.arenas.max_body_bytes() - size_of::<RowHeader>();
        let body = match row {
            None => Vec::new(),
            Some((_, _, fields)) if fields.as_bytes().len() > room => vec![0],
            Some((owner, number, fields)) => {
                let header = RowHeader { owner: owner.into(), version_or_time: number.into() };
                [header.as_bytes(), fields.as_bytes()].concat()
            }
        };
        self.arenas.put(key, owner, &body, 0);
    }
}
