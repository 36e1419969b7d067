//! What a committed transaction did to rows. Stores and caches consume the same effects, so
//! neither of them runs a graph rule.

use crate::{Edge, EdgeRef, Fields, Id, List, Object, Place, Stamp, Time, TypeDef};

/// One row's new state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// An edge was added, replaced or removed. Its inverse has an effect of its own.
    Edge(EdgeEffect),
    /// An object was written or, with `None`, deleted.
    Object(Id, Option<Object>),
    /// A type was declared or extended.
    Type(Box<TypeDef>),
}

/// An edge's old place and new state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EdgeEffect {
    /// The list that changed.
    pub list: List,
    /// The edge's far end.
    pub id2: Id,
    /// Its time before, if it existed.
    pub old: Option<Time>,
    /// Its time and fields now, unless it was removed.
    pub new: Option<(Time, Fields)>,
    /// The list's length now.
    pub count: u64,
}

impl EdgeEffect {
    /// Where the edge was.
    pub fn removed(&self) -> Option<Place> {
        self.old.map(|time| Place { time, id2: self.id2 })
    }

    /// The edge as it is now.
    pub fn added(&self) -> Option<EdgeRef<'_>> {
        let (time, fields) = self.new.as_ref()?;
        Some(Edge { id2: self.id2, time: *time, fields: fields.as_ref() })
    }
}

impl Effect {
    /// About how many bytes the effect takes in the log.
    pub fn weight(&self) -> usize {
        32 + match self {
            Self::Edge(edge) => edge.added().map_or(0, |edge| edge.fields.as_bytes().len()),
            Self::Object(_, object) => object.as_ref().map_or(0, |o| o.fields.as_bytes().len()),
            Self::Type(def) => def.defaults.as_bytes().len() + 32 * def.fields.len(),
        }
    }
}

/// The effects of one transaction, in order. Each change takes one position in the log.
pub type Change = Vec<Effect>;

/// One entry of the change log: the changes that were committed together.
///
/// An epoch opens with a record of one empty change, whose `after` is where its parent ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Where the log ended before this record.
    pub after: Stamp,
    /// The epoch that wrote it.
    pub epoch: u64,
    /// When, in Unix milliseconds.
    pub time: Time,
    /// The weight of every earlier record, trimmed ones included.
    pub offset_bytes: u64,
    /// Never empty.
    pub changes: Vec<Change>,
}

impl Record {
    /// Where the log ends with this record.
    pub fn end(&self) -> Stamp {
        let position = self.after.position.saturating_add(self.changes.len() as u64);
        Stamp { epoch: self.epoch, position }
    }

    /// Every effect, with the position of its change.
    pub fn effects(&self) -> impl Iterator<Item = (u64, &Effect)> {
        let positions = self.after.position.saturating_add(1)..=u64::MAX;
        positions.zip(&self.changes).flat_map(|(at, change)| change.iter().map(move |e| (at, e)))
    }

    /// About how many bytes the record takes in the log.
    pub fn weight(&self) -> u64 {
        48 + self.effects().map(|(_, effect)| effect.weight() as u64).sum::<u64>()
    }
}
