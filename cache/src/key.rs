//! What the cache holds entries for.

use assocdb::{Effect, Id, List, Query};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// An object, or its absence.
    Object(Id),
    /// The length of a list.
    Count(List),
    /// The start of a list.
    Prefix(List),
    /// One edge of a long list, or its absence.
    Point(List, Id),
}

impl Key {
    /// The entry that a query looks at first, apart from a count.
    #[inline]
    pub(crate) fn first_for(query: &Query) -> Option<Self> {
        match *query {
            Query::Object(id) => Some(Self::Object(id)),
            Query::Count(list)
            | Query::Get { list, .. }
            | Query::Range { list, .. }
            | Query::TimeRange { list, .. } => Some(Self::Prefix(list)),
            Query::Scan { .. } | Query::Prefix { .. } => None,
        }
    }

    /// The entries that an effect may change, in the order to change them: a prefix looks at the
    /// count from before the effect.
    pub(crate) fn touched_by(effect: &Effect) -> impl Iterator<Item = Self> {
        let keys = match *effect {
            Effect::Edge(ref edge) => {
                let list = edge.list;
                [Self::Prefix(list), Self::Count(list), Self::Point(list, edge.id2)].map(Some)
            }
            Effect::Object(id, _) => [Some(Self::Object(id)), None, None],
            Effect::Type(_) => [None; 3],
        };
        keys.into_iter().flatten()
    }
}
