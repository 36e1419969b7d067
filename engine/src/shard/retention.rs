//! Trimming the change log by age and size.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::store::{self, Store, View};
use crate::{Record, Result, Time};

/// How much of the change log is kept. The newest record always is.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// Records older than this go.
    pub age: Duration,
    /// The oldest records go while the log is larger than this.
    pub bytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Duration::from_secs(24 * 60 * 60), bytes: 1 << 30 }
    }
}

impl Retention {
    /// Trims the log to these bounds if it is more than a tenth past one, as of `now`. The margin
    /// keeps a busy log from having a file rewritten at every check.
    pub fn enforce(self, store: &dyn Store, now: Time) -> Result<()> {
        let margin = Self {
            age: self.age.saturating_add(self.age / 10),
            bytes: self.bytes.saturating_add(self.bytes / 10),
        };
        let cut = store::read(store, |view| {
            let overdue = first_after(view, 0)?.is_some_and(|old| margin.drops(view, &old, now));
            overdue.then(|| self.cut(view, now)).transpose()
        })?;
        cut.map_or(Ok(()), |position| store.trim_log(position))
    }

    fn drops(self, view: &dyn View, record: &Record, now: Time) -> bool {
        let age = Duration::from_millis(now.0.saturating_sub(record.time.0));
        let bytes = view.tip().log_bytes.saturating_sub(record.offset_bytes);
        record.end() != view.tip().stamp && (age > self.age || bytes > self.bytes)
    }

    /// The end of the last record to drop, by binary search.
    fn cut(self, view: &dyn View, now: Time) -> Result<u64> {
        let (mut dropped, mut kept) = (view.trimmed()?, view.tip().stamp.position);
        while dropped < kept {
            let middle = dropped.midpoint(kept);
            match first_after(view, middle)? {
                Some(record) if self.drops(view, &record, now) => dropped = record.end().position,
                Some(record) => kept = record.after.position.min(middle),
                None => break,
            }
        }
        Ok(dropped)
    }
}

fn first_after(view: &dyn View, position: u64) -> Result<Option<Record>> {
    let mut found = None;
    view.log(position, &mut |record| {
        found = Some(record);
        ControlFlow::Break(())
    })?;
    Ok(found)
}
