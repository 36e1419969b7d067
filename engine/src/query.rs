//! The questions that a graph answers, and their answers.

use smallvec::SmallVec;

use crate::{AssocType, Edge, Id, List, Object, Place, Result, Role, Schema, Window, fail};

/// The ids of a [`Query::Get`]. One or two take no allocation.
pub type Ids = SmallVec<[Id; 2]>;

/// A read. Edges always come in list order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// An object, if it exists.
    Object(Id),
    /// The length of a list.
    Count(List),
    /// The edges of a list to the given ids, each once.
    Get {
        /// The list to look in.
        list: List,
        /// The far ends to look for.
        id2s: Ids,
        /// Edges outside it are left out.
        window: Window,
    },
    /// The edges at positions `pos..pos + limit`.
    Range {
        /// The list to read.
        list: List,
        /// How many edges to skip.
        pos: u64,
        /// How many to return at most.
        limit: u64,
    },
    /// The first `limit` edges inside a window.
    TimeRange {
        /// The list to read.
        list: List,
        /// The times to return.
        window: Window,
        /// How many edges to return at most.
        limit: u64,
    },
    /// One page of every edge of a type, by id1. A page may be short, or even empty, before the end.
    Scan {
        /// The type to walk.
        atype: AssocType,
        /// Where the page starts.
        from: ScanCursor,
        /// How many edges to return at most.
        limit: u64,
    },
    /// The start of a list, cut short at either bound. This is how a cache fills.
    Prefix {
        /// The list to read.
        list: List,
        /// How many edges to return at most.
        edges: usize,
        /// The edge that takes their fields past this many bytes is the last.
        bytes: usize,
    },
}

/// Where a [`Query::Scan`] goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScanCursor {
    /// The first list to look at.
    pub id1: Id,
    /// The first place to look at in that list.
    pub place: Place,
}

impl ScanCursor {
    /// Before every edge.
    pub const START: Self = Self { id1: Id(0), place: Place::FIRST };
}

/// The answer to a [`Query`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// To [`Query::Object`].
    Object(Option<Object>),
    /// To [`Query::Count`].
    Count(u64),
    /// To [`Query::Get`], [`Query::Range`] and [`Query::TimeRange`].
    Edges(Vec<Edge>),
    /// To [`Query::Scan`]: edges with their id1, and where to go on unless that was the end.
    Scan(Vec<(Id, Edge)>, Option<ScanCursor>),
    /// To [`Query::Prefix`]: the edges, and the length of the whole list.
    Prefix(Vec<Edge>, u64),
}

impl Query {
    /// The association type that the query reads, if it reads edges.
    #[inline]
    pub fn atype(&self) -> Option<AssocType> {
        match self {
            Self::Object(_) => None,
            Self::Scan { atype, .. } => Some(*atype),
            Self::Count(list)
            | Self::Get { list, .. }
            | Self::Range { list, .. }
            | Self::TimeRange { list, .. }
            | Self::Prefix { list, .. } => Some(list.atype),
        }
    }

    /// Refuses a query on an undeclared type, or one that asks for more than the type's limit: a
    /// list shortened in silence would look complete.
    #[inline]
    pub fn check(&self, schema: &Schema) -> Result<()> {
        let Some(atype) = self.atype() else { return Ok(()) };
        let def = schema.assoc(atype)?;
        let asked = match self {
            Self::Scan { limit: 0, .. } => fail!(Invalid, "a scan needs a limit of at least 1"),
            Self::Get { id2s, .. } => id2s.len() as u64,
            Self::Range { limit, .. }
            | Self::TimeRange { limit, .. }
            | Self::Scan { limit, .. } => *limit,
            Self::Object(_) | Self::Count(_) | Self::Prefix { .. } => 0,
        };
        match def.role {
            Role::Assoc { limit, .. } if asked > limit.into() => fail!(
                TooBig,
                "{asked} edges are past the LIMIT of {limit} for '{0}'; ask for fewer, or raise it \
                 with TYPE.ASSOC {0} LIMIT n",
                def.name
            ),
            _ => Ok(()),
        }
    }
}

impl Answer {
    /// About how many bytes of memory the answer holds.
    pub fn weight(&self) -> usize {
        let weigh = |edge: &Edge| size_of::<Edge>() + edge.fields.as_bytes().len();
        match self {
            Self::Object(object) => object.as_ref().map_or(0, |o| o.fields.as_bytes().len()),
            Self::Count(_) => 0,
            Self::Edges(edges) | Self::Prefix(edges, _) => edges.iter().map(weigh).sum(),
            Self::Scan(rows, _) => rows.iter().map(|(_, edge)| weigh(edge)).sum(),
        }
    }
}
