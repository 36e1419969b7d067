//! The rows that a store keeps: objects, edges and list heads.

use std::ops::RangeInclusive;

use crate::{Fields, Id, ObjectType, Place, Time};

/// A typed, versioned node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object<B = Box<[u8]>> {
    /// Its type.
    pub otype: ObjectType,
    /// 1 when added, and one more with each update.
    pub version: u64,
    /// The fields that are set.
    pub fields: Fields<B>,
}

/// An [`Object`] borrowed from a store or a cache.
pub type ObjectRef<'a> = Object<&'a [u8]>;

impl<B: AsRef<[u8]>> Object<B> {
    /// The same object, borrowed.
    pub fn as_ref(&self) -> ObjectRef<'_> {
        Object { otype: self.otype, version: self.version, fields: self.fields.as_ref() }
    }

    /// The same object, owned.
    pub fn to_owned(&self) -> Object {
        Object { otype: self.otype, version: self.version, fields: self.fields.to_owned() }
    }
}

/// One entry of an association list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge<B = Box<[u8]>> {
    /// The far end. A list holds at most one edge to it.
    pub id2: Id,
    /// The sort key.
    pub time: Time,
    /// The fields that are set.
    pub fields: Fields<B>,
}

/// An [`Edge`] borrowed from a store or a cache.
pub type EdgeRef<'a> = Edge<&'a [u8]>;

impl<B: AsRef<[u8]>> Edge<B> {
    /// The edge at `place`.
    #[inline]
    pub fn at(place: Place, fields: Fields<B>) -> Self {
        Self { id2: place.id2, time: place.time, fields }
    }

    /// Where the edge sorts.
    #[inline]
    pub fn place(&self) -> Place {
        Place { time: self.time, id2: self.id2 }
    }

    /// The same edge, borrowed.
    #[inline]
    pub fn as_ref(&self) -> EdgeRef<'_> {
        Edge::at(self.place(), self.fields.as_ref())
    }

    /// The same edge, owned.
    pub fn to_owned(&self) -> Edge {
        Edge::at(self.place(), self.fields.to_owned())
    }
}

/// The summary of a list that is not empty.
///
/// Knowing both ends lets a scan start and stop on live edges, however many deleted ones a
/// log-structured store still holds around them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// How many edges the list holds.
    pub count: u64,
    /// Its first edge.
    pub newest: Place,
    /// Its last edge.
    pub oldest: Place,
}

impl Head {
    /// The head of a list after an edge is added at `place`.
    pub(crate) fn with(head: Option<Self>, place: Place) -> Self {
        let Self { count, newest, oldest } =
            head.unwrap_or(Self { count: 0, newest: place, oldest: place });
        Self { count: count + 1, newest: newest.min(place), oldest: oldest.max(place) }
    }

    /// The stretch that holds every edge.
    pub fn places(&self) -> RangeInclusive<Place> {
        self.newest..=self.oldest
    }
}
