//! The writes that a graph takes, and their outcomes.

use crate::{AssocType, Declaration, Id, List, ObjectType, Time, Values};

/// A write. One that touches an edge also changes its inverse and both counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Declares an object type.
    DeclareObject(Box<Declaration>),
    /// Declares an association type and its inverse.
    DeclareAssoc(Box<Declaration>),
    /// Adds an object at version 1.
    AddObject {
        /// Its type.
        otype: ObjectType,
        /// Its id, which must be free. With `None`, one is allocated in `2^52..2^53`.
        id: Option<Id>,
        /// Its fields.
        values: Values,
    },
    /// Changes some fields of an object, and advances its version.
    UpdateObject {
        /// The object.
        id: Id,
        /// A conflict unless the object is at this version.
        if_version: Option<u64>,
        /// Fields to clear.
        unset: Vec<String>,
        /// Fields to set.
        values: Values,
    },
    /// Deletes an object. Its edges stay.
    DeleteObject(Id),
    /// Adds an edge, or replaces its time and all its fields.
    AddEdge {
        /// The list to add to.
        list: List,
        /// The far end.
        id2: Id,
        /// The sort key.
        time: Time,
        /// When to write.
        condition: Condition,
        /// The edge's fields.
        values: Values,
    },
    /// Deletes the edge of a list to an id.
    DeleteEdge(List, Id),
    /// Moves the edge of a list to an id to another type, with its time and fields.
    ChangeType(List, Id, AssocType),
}

/// When [`Write::AddEdge`] writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    /// In every case.
    #[default]
    Always,
    /// Only to create.
    IfAbsent,
    /// Only to replace.
    IfPresent,
    /// To create, or to replace an older time.
    IfNewer,
    /// To create, or to replace an older or equal time.
    IfNotOlder,
}

/// Writes that take effect together or not at all.
pub type Transaction = Vec<Write>;

/// What a [`Write`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The type is declared.
    Declared,
    /// The id of the added object.
    Id(Id),
    /// The version of the updated object.
    Version(u64),
    /// What became of the added edge.
    Added(Added),
    /// Whether the row to delete or move existed.
    Existed(bool),
}

/// What [`Write::AddEdge`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Added {
    /// Its condition did not hold.
    LeftAlone = 0,
    /// The edge is new.
    Created = 1,
    /// It replaced an edge to the same id.
    Replaced = 2,
}

impl Write {
    /// About how many bytes of memory the write holds while it waits.
    pub fn weight(&self) -> usize {
        const ITEM_BYTES: usize = 96;
        let weigh = |values: &Values| -> usize {
            values.iter().map(|(name, text)| ITEM_BYTES + name.len() + text.len()).sum()
        };
        size_of::<Self>()
            + match self {
                Self::DeclareObject(declaration) | Self::DeclareAssoc(declaration) => {
                    let Declaration { name, inverse, fields, .. } = declaration.as_ref();
                    let fields = fields.iter().map(|field| {
                        ITEM_BYTES + field.name.len() + field.default.as_ref().map_or(0, Vec::len)
                    });
                    name.len() + inverse.as_ref().map_or(0, String::len) + fields.sum::<usize>()
                }
                Self::AddObject { values, .. } | Self::AddEdge { values, .. } => weigh(values),
                Self::UpdateObject { unset, values, .. } => {
                    weigh(values) + unset.iter().map(|name| ITEM_BYTES + name.len()).sum::<usize>()
                }
                Self::DeleteObject(_) | Self::DeleteEdge(..) | Self::ChangeType(..) => 0,
            }
    }
}
