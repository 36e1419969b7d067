//! Where a list holds long runs of deleted edges, so that scans can jump over them.
//!
//! RocksDB steps over each deleted row until a compaction has dropped it. A list's head keeps scans
//! clear of those beyond its ends; this covers those between live edges near its start, as under the
//! few threads of an inbox that are bumped all day. It is only in memory: by a restart, the deleted
//! rows are on their way to being compacted.
//!
//! Only the writer changes it. It closes a gap before it commits an edge there, so a gap is true of
//! every snapshot from the one that it was found in until now.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::RangeInclusive;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use rocksdb::perf::{self, PerfContext, PerfMetric, PerfStatsLevel};

use crate::store::{Batch, Direction, View};
use crate::{Effect, Head, List, Place, Result};

/// A list is surveyed each time that this many of its edges have gone.
const SURVEY_REMOVALS: u32 = 64;
/// How far down a list a survey looks.
const SURVEY_EDGES: usize = 128;
/// Fewer deleted rows than this are quicker to step over.
const GAP_ROWS: u64 = 48;
/// Each gap costs a scan one more seek.
const GAPS_PER_LIST: usize = 4;
/// Past this many lists, a table is started afresh.
const LISTS: usize = 16 << 10;

/// No edge lies strictly between two places.
#[derive(Clone, Copy, Debug)]
struct Gap {
    after: Place,
    until: Place,
    /// How many deleted rows do.
    rows: u64,
}

/// The gaps that one survey found, in list order, and the log position that it ran at.
type Survey = (u64, Vec<Gap>);

#[derive(Default)]
pub(super) struct Gaps {
    /// A list's latest survey, and the one before for snapshots that are older than that.
    surveys: RwLock<HashMap<List, [Survey; 2]>>,
    /// Removals since then.
    removals: Mutex<HashMap<List, u32>>,
}

impl Gaps {
    fn known(&self, list: List, position: u64) -> Vec<Gap> {
        let surveys = self.surveys.read();
        let usable = surveys.get(&list).and_then(|both| both.iter().find(|s| s.0 <= position));
        usable.map(|(_, gaps)| gaps.clone()).unwrap_or_default()
    }

    /// The parts of `places` that may hold edges in a snapshot at `position`, if a gap is in the way.
    pub(super) fn around(
        &self,
        list: List,
        position: u64,
        places: &RangeInclusive<Place>,
    ) -> Option<Vec<RangeInclusive<Place>>> {
        let (mut start, end, mut parts) = (*places.start(), *places.end(), Vec::new());
        for gap in self.known(list, position) {
            if start < gap.until && gap.after < end {
                parts.push(start..=gap.after);
                start = gap.until;
            }
        }
        (!parts.is_empty()).then(|| parts.into_iter().chain([start..=end]).collect())
    }

    /// Call before committing `batch`. Returns the lists to survey after it.
    pub(super) fn prepare(&self, batch: &Batch) -> Vec<(List, Head)> {
        let (mut surveys, mut removals) = (self.surveys.write(), self.removals.lock());
        if removals.len() > LISTS {
            removals.retain(|_, count| *count >= SURVEY_REMOVALS / 8);
            removals.values_mut().for_each(|count| *count /= 2);
        }
        let mut any_due = false;
        for (_, effect) in batch.record.effects() {
            let Effect::Edge(edge) = effect else { continue };
            let mut churn = u32::from(edge.old.is_some());
            if let (Some(added), Some(both)) = (edge.added(), surveys.get_mut(&edge.list)) {
                let place = added.place();
                let gaps = both.iter_mut().flat_map(|survey| &mut survey.1);
                // What was deleted is usually older than what is added.
                for gap in gaps.filter(|gap| gap.after < place && place < gap.until) {
                    (gap.after, churn) = (place, SURVEY_REMOVALS / 4);
                }
            }
            if churn > 0 {
                let count = removals.entry(edge.list).or_default();
                *count = count.saturating_add(churn);
                any_due |= *count >= SURVEY_REMOVALS;
            }
        }
        let heads =
            batch.heads.iter().filter(|_| any_due).filter_map(|&(list, head)| Some((list, head?)));
        let due: Vec<_> =
            heads.filter(|(list, _)| removals.get(list) >= Some(&SURVEY_REMOVALS)).collect();
        due.iter().for_each(|(list, _)| _ = removals.remove(list));
        due
    }

    /// Finds the gaps near the start of a list, in a view of the latest commit.
    pub(super) fn survey(&self, view: &dyn View, list: List, head: Head) -> Result<()> {
        let position = view.tip().stamp.position;
        let (known, mut found) = (self.known(list, position), Vec::new());
        let (mut after, mut edges, mut counter) = (Place::FIRST, 0, PerfContext::default());
        perf::set_perf_stats(PerfStatsLevel::EnableCount);
        counter.reset();
        let scanned =
            view.edges(list, Place::FIRST..=head.oldest, Direction::Forward, &mut |edge| {
                let until = edge.place();
                let jumped = known.iter().filter(|gap| after < gap.until && gap.after < until);
                let rows = counter.metric(PerfMetric::InternalDeleteSkippedCount)
                    + jumped.map(|gap| gap.rows).sum::<u64>();
                found.extend((rows >= GAP_ROWS).then_some(Gap { after, until, rows }));
                counter.reset();
                (after, edges) = (until, edges + 1);
                if edges < SURVEY_EDGES { Continue(()) } else { Break(()) }
            });
        perf::set_perf_stats(PerfStatsLevel::Disable);
        scanned?;
        found.extend(known.iter().filter(|gap| after <= gap.after && gap.after < head.oldest));
        found.sort_by_key(|gap| u64::MAX - gap.rows);
        found.truncate(GAPS_PER_LIST);
        found.sort_by_key(|gap| gap.after);

        let mut surveys = self.surveys.write();
        let previous = surveys.remove(&list).map_or_else(Survey::default, |[latest, _]| latest);
        if surveys.len() > LISTS {
            surveys.clear();
        }
        if !found.is_empty() {
            surveys.insert(list, [(position, found), previous]);
        }
        Ok(())
    }
}
