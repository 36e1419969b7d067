//! Answering a query from whatever is cached, or else saying what to fill.
//!
//! An entry answers more than the query that filled it. A zero count answers every query on its
//! list; a whole list answers lookups and counts; a prefix that reaches below a window answers that
//! window; and an edge's inverse stands for the edge.

use assocdb::{Answer, Edge, EdgeRef, Id, List, ObjectRef, Query, Window};
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::contents::{Cached, Contents, Fill};
use crate::key::Key;
use crate::packed::{self, Extent, MAX_EDGES, Prefix};

/// A lookup by id fills a list of up to this many edges whole, and a longer one edge by edge.
const SHORT_LIST_EDGES: usize = 256;
/// How much to fill at first when the query does not show how much it needs.
const PROBE_EDGES: usize = 32;
/// A lookup of more ids than this hashes the prefix once, and does not search it for each.
const SEARCHED_IDS: usize = 64;

/// An answer, borrowed from the cache if it came from there.
#[derive(Debug)]
pub enum Found<'a> {
    /// A cached object, or its absence.
    Object(Option<ObjectRef<'a>>),
    /// A cached count.
    Count(u64),
    /// Consecutive edges of a cached list.
    Run(packed::Edges<'a>),
    /// Cached edges that were looked up one by one, in list order.
    Picked(SmallVec<[EdgeRef<'a>; 2]>),
    /// An answer straight from the source.
    Fetched(Answer),
}

impl Found<'_> {
    /// The same answer, owned.
    pub fn into_answer(self) -> Answer {
        match self {
            Self::Object(object) => Answer::Object(object.map(|object| object.to_owned())),
            Self::Count(count) => Answer::Count(count),
            Self::Run(edges) => Answer::Edges(edges.map(|edge| edge.to_owned()).collect()),
            Self::Picked(edges) => Answer::Edges(edges.iter().map(Edge::to_owned).collect()),
            Self::Fetched(answer) => answer,
        }
    }

    #[inline]
    fn no_edges() -> Self {
        Self::Picked(SmallVec::new())
    }
}

/// One reading of the contents.
pub(crate) struct Lookup<'a, F> {
    pub(crate) contents: &'a Contents,
    /// Whether this counts as a use of the entries. Reading back one's own fill does not, or a scan
    /// would look like a working set.
    pub(crate) mark: bool,
    /// On a miss, told each fill that would help. If there is none, the query bypasses the cache.
    pub(crate) want: F,
}

impl<'a, F: FnMut(Fill)> Lookup<'a, F> {
    #[inline]
    pub(crate) fn answer(&mut self, query: &Query) -> Option<Found<'a>> {
        match *query {
            Query::Object(id) => match self.contents.object(id, self.mark) {
                Some(Cached::Row(object)) => Some(Found::Object(object)),
                Some(Cached::TooLarge) => None,
                None => self.miss(Key::Object(id), 0),
            },
            Query::Count(list) => match self.count(list).or_else(|| self.whole_len(list)) {
                Some(count) => Some(Found::Count(count)),
                None => self.miss(Key::Count(list), 0),
            },
            Query::Get { list, ref id2s, window } => self.get(list, id2s, window),
            Query::Range { limit: 0, .. } | Query::TimeRange { limit: 0, .. } => {
                Some(Found::no_edges())
            }
            Query::Range { list, pos, limit } => self.range(list, index(pos), index(limit)),
            Query::TimeRange { list, window, limit } => self.time_range(list, window, index(limit)),
            Query::Scan { .. } | Query::Prefix { .. } => None,
        }
    }

    #[inline]
    fn count(&self, list: List) -> Option<u64> {
        self.contents.counts.read(list, self.mark)
    }

    #[inline]
    fn prefix(&self, list: List) -> Option<Prefix<'a>> {
        self.contents.prefix(list, self.mark)
    }

    #[inline]
    fn whole_len(&self, list: List) -> Option<u64> {
        self.prefix(list).filter(|p| p.extent() == Extent::Whole).map(|whole| whole.held() as u64)
    }

    #[inline]
    fn range(&mut self, list: List, pos: usize, limit: usize) -> Option<Found<'a>> {
        let (prefix, end) = (self.prefix(list), pos.saturating_add(limit));
        match prefix {
            Some(prefix) if end <= prefix.held() || prefix.extent() == Extent::Whole => {
                Some(Found::Run(prefix.edges(pos..end)))
            }
            _ if self.count(list).is_some_and(|count| count <= pos as u64) => {
                Some(Found::no_edges())
            }
            _ if pos >= MAX_EDGES => None,
            _ => self.extend(list, prefix, end),
        }
    }

    #[inline]
    fn time_range(&mut self, list: List, window: Window, limit: usize) -> Option<Found<'a>> {
        let Some(prefix) = self.prefix(list) else {
            if self.count(list) == Some(0) {
                return Some(Found::no_edges());
            }
            return self.extend(list, None, limit.min(PROBE_EDGES));
        };
        let start = prefix.partition_point(|place| place.time > window.high);
        let too_old = prefix.partition_point(|place| place.time >= window.low);
        let end = start.saturating_add(limit);
        if end <= prefix.held() || too_old < prefix.held() || prefix.extent() == Extent::Whole {
            return Some(Found::Run(prefix.edges(start..end.min(too_old))));
        }
        self.extend(list, Some(prefix), end)
    }

    #[inline]
    fn get(&mut self, list: List, id2s: &[Id], window: Window) -> Option<Found<'a>> {
        let prefix = self.prefix(list);
        if id2s.is_empty() || (prefix.is_none() && self.count(list) == Some(0)) {
            return Some(Found::no_edges());
        }
        // If so, an edge that is not in the prefix is not in the answer.
        let covered = prefix.is_some_and(|prefix| {
            let last = prefix.held().checked_sub(1).map(|index| prefix.place(index));
            prefix.extent() == Extent::Whole || last.is_some_and(|last| last.time < window.low)
        });
        let hashed: Option<HashMap<_, _>> = (prefix.filter(|_| id2s.len() > SEARCHED_IDS))
            .map(|prefix| prefix.edges(0..MAX_EDGES).map(|edge| (edge.id2, edge)).collect());
        let search = |id2| match &hashed {
            Some(hashed) => hashed.get(&id2).copied(),
            None => prefix?.find(id2),
        };

        let (mut edges, mut complete) = (SmallVec::<[EdgeRef; 2]>::new(), true);
        for &id2 in id2s {
            let known = if covered { Some(search(id2)) } else { self.point(list, id2, search) };
            match known {
                Some(edge) => edges.extend(edge.filter(|edge| window.contains(edge.time))),
                None => complete = false,
            }
        }
        if edges.len() > 1 {
            edges.sort_unstable_by_key(Edge::place);
            edges.dedup_by_key(|edge| edge.id2);
        }
        complete.then_some(Found::Picked(edges))
    }

    /// The edge to `id2` or its absence, in a list that is not cached far enough to say.
    fn point(
        &mut self,
        list: List,
        id2: Id,
        search: impl Fn(Id) -> Option<EdgeRef<'a>>,
    ) -> Option<Option<EdgeRef<'a>>> {
        match self.contents.point(list, id2, self.mark) {
            Some(Cached::Row(edge)) => return Some(edge),
            Some(Cached::TooLarge) => return None,
            None => {}
        }
        if let Some(known) = search(id2).map(Some).or_else(|| self.by_inverse(list, id2)) {
            return Some(known);
        }
        match (self.count(list).map(index), self.prefix(list).map(|prefix| prefix.extent())) {
            (None, None) => self.miss(Key::Prefix(list), PROBE_EDGES),
            (Some(..=SHORT_LIST_EDGES), None | Some(Extent::Partial)) => {
                self.miss(Key::Prefix(list), SHORT_LIST_EDGES)
            }
            _ => self.miss(Key::Point(list, id2), 0),
        }
    }

    fn by_inverse(&self, list: List, id2: Id) -> Option<Option<EdgeRef<'a>>> {
        let mirror = List::new(id2, self.contents.schema.assoc(list.atype).ok()?.inverse()?);
        match self.prefix(mirror).filter(|prefix| prefix.extent() == Extent::Whole) {
            Some(whole) => Some(whole.find(list.id1).map(|inverse| Edge { id2, ..inverse })),
            None => (self.count(mirror) == Some(0)).then_some(None),
        }
    }

    /// Asks for a little more than `needed` edges, and at least twice what is held.
    #[cold]
    fn extend<T>(&mut self, list: List, prefix: Option<Prefix>, needed: usize) -> Option<T> {
        let held = prefix.map_or(0, |prefix| prefix.held());
        if held == MAX_EDGES || prefix.is_some_and(|prefix| prefix.extent() == Extent::Capped) {
            return None;
        }
        let edges = needed.saturating_add(needed / 8 + 2).max(2 * held).min(MAX_EDGES);
        self.miss(Key::Prefix(list), edges)
    }

    #[cold]
    fn miss<T>(&mut self, key: Key, edges: usize) -> Option<T> {
        (self.want)(Fill { key, edges });
        None
    }
}

#[inline]
fn index(number: u64) -> usize {
    usize::try_from(number).unwrap_or(usize::MAX)
}
