//! Answering queries from rows.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::RangeInclusive;

use crate::store::{Direction, View};
use crate::{
    Answer, AssocType, Bookmarks, Edge, EdgeRef, Id, List, Place, Query, Result, ScanCursor,
    Window, fail, limits,
};

/// A scan page ends after looking at this many lists, so that a rare type does not hold a reader.
const SCAN_PAGE_LISTS: usize = 10_000;
/// A scan page ends once it holds this many bytes of fields.
const SCAN_PAGE_BYTES: usize = 4 << 20;

/// Answers a query from a snapshot, without checking it against the schema.
pub fn answer(view: &dyn View, bookmarks: &Bookmarks, query: &Query) -> Result<Answer> {
    Ok(match *query {
        Query::Object(id) => Answer::Object(view.object(id)?),
        Query::Count(list) => Answer::Count(view.head(list)?.map_or(0, |head| head.count)),
        Query::Get { list, ref id2s, window } => Answer::Edges(get(view, list, id2s, window)?),
        Query::Range { list, pos, limit } => {
            let mut page = Page::new(limit, limits::ANSWER_BYTES);
            page.read_from(view, bookmarks, list, pos)?;
            Answer::Edges(page.whole()?)
        }
        Query::TimeRange { list, window, limit } => {
            let mut page = Page::new(limit, limits::ANSWER_BYTES);
            page.read(view, list, window.places())?;
            Answer::Edges(page.whole()?)
        }
        Query::Scan { atype, from, limit } => scan(view, atype, from, limit)?,
        Query::Prefix { list, edges, bytes } => {
            let mut page = Page::new(edges as u64, bytes.min(limits::ANSWER_BYTES));
            let count = page.read_from(view, bookmarks, list, 0)?;
            Answer::Prefix(page.edges, count)
        }
    })
}

fn get(view: &dyn View, list: List, id2s: &[Id], window: Window) -> Result<Vec<Edge>> {
    let mut keys: Vec<_> = id2s.iter().map(|&id2| (list, id2)).collect();
    keys.sort_unstable();
    keys.dedup();
    let times = view.times(&keys)?.into_iter().zip(&keys);
    let mut places: Vec<_> = times
        .filter_map(|(time, &(_, id2))| Some(Place { time: time?, id2 }))
        .filter(|place| window.contains(place.time))
        .collect();
    places.sort_unstable();
    let mut page = Page::new(u64::MAX, limits::ANSWER_BYTES);
    for place in places {
        if page.push(view.indexed_edge(list, place)?.as_ref()).is_break() {
            break;
        }
    }
    page.whole()
}

fn scan(view: &dyn View, atype: AssocType, mut from: ScanCursor, limit: u64) -> Result<Answer> {
    // One edge more than was asked for shows where the next page starts.
    let mut page = Page::new(limit.saturating_add(1), SCAN_PAGE_BYTES);
    let mut id1s = Vec::new();
    let mut lists_left = SCAN_PAGE_LISTS;
    let next = loop {
        let Some(found) = view.next_list(List { id1: from.id1, atype })? else { break None };
        if found.id1 > from.id1 {
            from = ScanCursor { id1: found.id1, place: Place::FIRST };
        }
        if found.atype == atype {
            page.read(view, found, from.place..=Place::LAST)?;
            id1s.resize(page.edges.len(), found.id1);
            if page.is_full() {
                break page.edges.pop().map(|edge| ScanCursor { place: edge.place(), ..from });
            }
        }
        if found.atype >= atype {
            let Some(id1) = found.id1.0.checked_add(1) else { break None };
            from = ScanCursor { id1: Id(id1), place: Place::FIRST };
        }
        lists_left -= 1;
        if lists_left == 0 {
            break Some(from);
        }
    };
    Ok(Answer::Scan(id1s.into_iter().zip(page.edges).collect(), next))
}

/// Edges gathered up to a number, or until one takes their fields past a size.
struct Page {
    edges: Vec<Edge>,
    bytes: usize,
    max_edges: u64,
    max_bytes: usize,
}

impl Page {
    fn new(max_edges: u64, max_bytes: usize) -> Self {
        Self {
            edges: Vec::with_capacity(max_edges.min(16) as usize),
            bytes: 0,
            max_edges,
            max_bytes,
        }
    }

    fn is_full(&self) -> bool {
        self.edges.len() as u64 >= self.max_edges || self.bytes > self.max_bytes
    }

    fn push(&mut self, edge: EdgeRef) -> ControlFlow<()> {
        self.bytes += edge.fields.as_bytes().len();
        self.edges.push(edge.to_owned());
        if self.is_full() { Break(()) } else { Continue(()) }
    }

    /// Gathers the edges of `list` at `places`.
    fn read(&mut self, view: &dyn View, list: List, places: RangeInclusive<Place>) -> Result<()> {
        let Some(head) = view.head(list)?.filter(|_| !self.is_full()) else { return Ok(()) };
        let places = head.newest.max(*places.start())..=head.oldest.min(*places.end());
        view.edges(list, places, Direction::Forward, &mut |edge| self.push(edge))
    }

    /// Gathers the edges of `list` from position `pos`, and returns the list's length.
    fn read_from(
        &mut self,
        view: &dyn View,
        bookmarks: &Bookmarks,
        list: List,
        pos: u64,
    ) -> Result<u64> {
        if pos == 0 && !self.is_full() {
            match view.skim(list, &mut |edge| self.push(edge)) {
                Some(count) => return Ok(count),
                None => *self = Self::new(self.max_edges, self.max_bytes),
            }
        }
        let Some(head) = view.head(list)? else { return Ok(0) };
        self.max_edges = self.max_edges.min(head.count.saturating_sub(pos));
        if self.is_full() {
            return Ok(head.count);
        }
        self.edges.reserve(self.max_edges.min(limits::MAX_LIMIT.into()) as usize);
        let (start, mut skip) = bookmarks.seek(view, list, head, pos)?;
        view.edges(list, start..=head.oldest, Direction::Forward, &mut |edge| {
            if skip == 0 {
                return self.push(edge);
            }
            skip -= 1;
            Continue(())
        })?;
        if !self.is_full() {
            fail!(Storage, "a list of id {} holds fewer edges than its count says", list.id1);
        }
        if let Some(last) = self.edges.last() {
            bookmarks.leave(view, list, last.place(), pos + self.edges.len() as u64 - 1);
        }
        Ok(head.count)
    }

    /// The edges, unless the size cut them short.
    fn whole(self) -> Result<Vec<Edge>> {
        if self.bytes > self.max_bytes {
            fail!(
                TooBig,
                "the answer is past the limit of {} bytes of fields; ask for fewer edges",
                self.max_bytes
            );
        }
        Ok(self.edges)
    }
}
