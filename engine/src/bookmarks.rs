//! Finding a deep position in a list without stepping over every edge before it.
//!
//! A read at a deep position leaves a bookmark: a place, and how many edges came before it. The next
//! read starts from the nearest bookmark or end of the list. Writers do nothing for this; a reader
//! brings a bookmark up to its own snapshot by replaying the change log since.

use std::collections::VecDeque;
use std::ops::ControlFlow::{Break, Continue};

use parking_lot::Mutex;

use crate::store::{Direction, Tip, View};
use crate::{Effect, Head, List, Place, Result, fail};

/// Nearer the start than this, stepping is as cheap as anything else.
const DEEP: u64 = 256;
/// How many walks of long lists can be under way without losing their place.
const KEPT: usize = 1024;
/// Replaying this many bytes of the log costs about as much as stepping over one edge.
const LOG_BYTES_PER_STEP: u64 = 32;

/// Where recent deep reads ended, newest last.
#[derive(Debug, Default)]
pub struct Bookmarks(Mutex<VecDeque<Bookmark>>);

#[derive(Clone, Copy, Debug)]
struct Bookmark {
    list: List,
    place: Place,
    /// How many edges came before `place`, as of `tip`.
    before: u64,
    tip: Tip,
}

impl Bookmarks {
    /// Notes that the edge at `place` is at position `before` in this snapshot.
    pub(crate) fn leave(&self, view: &dyn View, list: List, place: Place, before: u64) {
        if before >= DEEP {
            let mut marks = self.0.lock();
            if marks.len() == KEPT {
                marks.pop_front();
            }
            marks.push_back(Bookmark { list, place, before, tip: view.tip() });
        }
    }

    /// A place at or before position `pos`, which must be in the list, and how many edges lie between.
    pub(crate) fn seek(
        &self,
        view: &dyn View,
        list: List,
        head: Head,
        pos: u64,
    ) -> Result<(Place, u64)> {
        if pos < DEEP {
            return Ok((head.newest, pos));
        }
        let from_oldest = head.count - pos;
        let mark = self.nearest(view.tip(), list, pos, pos.min(from_oldest));
        let (place, before) = match mark.map(|mark| mark.updated(view)).transpose()?.flatten() {
            Some(known) => known,
            None if pos <= from_oldest => (head.newest, 0),
            None => {
                return Ok((
                    step_back(view, list, head.newest..=head.oldest, None, from_oldest)?,
                    0,
                ));
            }
        };
        match pos.checked_sub(before) {
            Some(between) => Ok((place, between)),
            None => Ok((step_back(view, list, head.newest..=place, Some(place), before - pos)?, 0)),
        }
    }

    /// The bookmark from which `pos` is cheapest to reach, if that is under `steps`.
    fn nearest(&self, now: Tip, list: List, pos: u64, steps: u64) -> Option<Bookmark> {
        let cost = |mark: &Bookmark| {
            let replay = now.log_bytes.checked_sub(mark.tip.log_bytes)? / LOG_BYTES_PER_STEP;
            (mark.tip.stamp.epoch == now.stamp.epoch).then(|| mark.before.abs_diff(pos) + replay)
        };
        let marks = self.0.lock();
        let costs =
            marks.iter().filter(|mark| mark.list == list).filter_map(|m| Some((cost(m)?, *m)));
        costs.filter(|(cost, _)| *cost < steps).min_by_key(|(cost, _)| *cost).map(|(_, mark)| mark)
    }
}

impl Bookmark {
    /// Its place and how many edges come before that in `view`, unless the log no longer says.
    fn updated(self, view: &dyn View) -> Result<Option<(Place, u64)>> {
        let (mut before, mut reached) = (self.before, self.tip.stamp);
        if reached != view.tip().stamp {
            view.log(reached.position, &mut |record| {
                if record.after != reached {
                    return Break(());
                }
                for (_, effect) in record.effects() {
                    if let Effect::Edge(edge) = effect
                        && edge.list == self.list
                    {
                        before +=
                            u64::from(edge.added().is_some_and(|new| new.place() < self.place));
                        before -= u64::from(edge.removed().is_some_and(|old| old < self.place));
                    }
                }
                reached = record.end();
                Continue(())
            })?;
        }
        Ok((reached == view.tip().stamp).then_some((self.place, before)))
    }
}

/// The place of the `steps`-th edge from the end of `places`, not counting one at `except`.
fn step_back(
    view: &dyn View,
    list: List,
    places: std::ops::RangeInclusive<Place>,
    except: Option<Place>,
    mut steps: u64,
) -> Result<Place> {
    let mut reached = None;
    view.edges(list, places, Direction::Backward, &mut |edge| {
        steps -= u64::from(Some(edge.place()) != except);
        reached = (steps == 0).then(|| edge.place());
        if steps == 0 { Break(()) } else { Continue(()) }
    })?;
    match reached {
        Some(place) => Ok(place),
        None => fail!(Storage, "a list of id {} holds fewer edges than its count says", list.id1),
    }
}
