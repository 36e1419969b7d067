//! The one thread that writes.
//!
//! It gathers the transactions that are waiting, runs them on an overlay, commits them with one
//! sync, feeds the record to subscribers, and only then replies. Even a transaction that failed or
//! changed nothing waits for the sync, because its outcome may rest on others of its group.
//!
//! After a failed commit the end of the log is unknown. The committer then refuses writes until it
//! has reopened the store, started a new epoch and reset the subscribers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::Shared;
use super::queue::Job;
use crate::overlay::Overlay;
use crate::source::Stamped;
use crate::store::{self, Batch, Tip};
use crate::{Class, Error, Id, Outcome, Record, Result, Schema, Stamp, Time, Transaction, rules};

/// A group stops taking jobs once it holds this many transactions.
const GROUP_TRANSACTIONS: usize = 4096;
/// A group is committed in parts of about this size.
const GROUP_BYTES: usize = 8 << 20;
/// The least wait between attempts to reopen the store.
const REOPEN_INTERVAL: Duration = Duration::from_millis(500);

type WriteJob = Job<Transaction, Vec<Outcome>>;

pub(super) struct Committer {
    shared: Arc<Shared>,
    stamp: Stamp,
    schema: Arc<Schema>,
    next_id: Id,
    /// While writes are refused: why, and when to try reopening.
    outage: Option<(Error, Instant)>,
}

impl Committer {
    pub(super) fn start(shared: Arc<Shared>) -> Result<Self> {
        let (stamp, schema, next_id) = Default::default();
        let mut committer = Self { shared, stamp, schema, next_id, outage: None };
        committer.open_epoch()?;
        committer.resync()?;
        Ok(committer)
    }

    pub(super) fn run(mut self, jobs: &Receiver<WriteJob>) {
        loop {
            let first = match &self.outage {
                None => jobs.recv().map_err(RecvTimeoutError::from),
                Some((_, retry)) if *retry <= Instant::now() => Err(RecvTimeoutError::Timeout),
                Some((_, retry)) => jobs.recv_deadline(*retry),
            };
            match first {
                Ok(first) => self.serve(gather(first, jobs)),
                Err(RecvTimeoutError::Timeout) => self.recover(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn serve(&mut self, jobs: Vec<WriteJob>) {
        let group: Vec<_> = jobs.iter().flat_map(|job| &job.requests).collect();
        let mut results = Vec::with_capacity(group.len());
        while results.len() < group.len() {
            let rest = &group[results.len()..];
            match self.commit_some(rest) {
                Ok(mut some) => results.append(&mut some),
                Err(error) => results.resize(group.len(), Err(error)),
            }
        }
        let mut results = results.into_iter();
        for job in jobs {
            let results = results.by_ref().take(job.requests.len()).collect();
            (job.done)(Ok(Stamped { stamp: self.stamp, results }));
        }
    }

    /// Commits the first few of `group`, at least one. An error means that none was tried.
    fn commit_some(&mut self, group: &[&Transaction]) -> Result<Vec<Result<Vec<Outcome>>>> {
        if let Some((cause, _)) = &self.outage {
            return Err(Class::TryAgain.error(format!("writes are paused, retry later: {cause}")));
        }
        let mut results = Vec::with_capacity(group.len());
        let (batch, schema) = store::read(self.shared.store.as_ref(), |view| {
            let mut rows = Overlay::new(view, Arc::clone(&self.schema), self.next_id);
            rules::prefetch(&mut rows, group.iter().copied().flatten());
            for writes in group {
                let run = |rows: &mut _| writes.iter().map(|w| rules::apply(rows, w)).collect();
                results.push(rows.atomically(run));
                if rows.weight() >= GROUP_BYTES {
                    break;
                }
            }
            let schema = Arc::clone(rows.schema());
            Ok((rows.finish(self.stamp.epoch), schema))
        })?;
        let Some(mut batch) = batch else { return Ok(results) };
        // The store refuses the batch if anyone else has written since this committer last did.
        batch.record.after = self.stamp;
        self.next_id = batch.next_id;
        match self.shared.store.commit(&batch) {
            Ok(()) => {
                (self.stamp, self.schema) = (batch.record.end(), schema);
                self.shared.publish(&batch.record, &self.schema);
            }
            Err(error) => {
                tracing::error!("pausing writes: {error}");
                results.fill(Err(error.clone()));
                self.outage = Some((error, Instant::now()));
            }
        }
        Ok(results)
    }

    fn recover(&mut self) {
        let (shared, started) = (Arc::clone(&self.shared), Instant::now());
        let reopened = shared.store.reopen();
        let _no_reads = shared.epoch_gate.write();
        let reopened = reopened.and_then(|()| self.open_epoch());
        // Even a failed attempt may have brought the doubtful write to light.
        match reopened.and(self.resync()) {
            Ok(()) => {
                tracing::info!("resuming writes");
                self.outage = None;
            }
            Err(cause) => {
                if self.outage.as_ref().is_some_and(|(known, _)| *known != cause) {
                    tracing::warn!("writes stay paused: {cause}");
                }
                // An attempt may hold up reads, so attempts take at most a tenth of the time.
                let wait = REOPEN_INTERVAL.max(9 * started.elapsed());
                self.outage = Some((cause, Instant::now() + wait));
            }
        }
    }

    /// Commits the empty change that starts a new epoch.
    fn open_epoch(&mut self) -> Result<()> {
        let store = self.shared.store.as_ref();
        let Tip { stamp, next_id, log_bytes } = store::read(store, |view| Ok(view.tip()))?;
        self.next_id = self.next_id.max(next_id).max(rules::id_floor());
        let record = Record {
            after: stamp,
            epoch: fastrand::u64(1..),
            time: Time::now(),
            offset_bytes: log_bytes,
            changes: vec![Vec::new()],
        };
        store.commit(&Batch { record, heads: Vec::new(), next_id: self.next_id })
    }

    /// Takes the store's word for the present, and resets the subscribers if that is news.
    fn resync(&mut self) -> Result<()> {
        let (stamp, schema) =
            store::read(self.shared.store.as_ref(), |view| Ok((view.tip().stamp, view.schema()?)))?;
        if stamp != self.stamp {
            (self.stamp, self.schema) = (stamp, Arc::new(schema));
            self.shared.reset(stamp, &self.schema);
        }
        Ok(())
    }
}

fn gather(first: WriteJob, jobs: &Receiver<WriteJob>) -> Vec<WriteJob> {
    let mut size = first.requests.len();
    let mut group = vec![first];
    while size < GROUP_TRANSACTIONS
        && let Ok(job) = jobs.try_recv()
    {
        size += job.requests.len();
        group.push(job);
    }
    group
}
