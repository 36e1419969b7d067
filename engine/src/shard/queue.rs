//! A queue between threads, bounded by the weight of the work that has not been finished.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::RwLock;

use crate::Class;
use crate::source::Done;

/// Requests of type `R`, and where their results of type `T` go.
pub(super) struct Job<R, T> {
    pub(super) requests: Vec<R>,
    pub(super) done: Done<T>,
    pub(super) _room: Room,
}

/// A job's share of the bound, given back when it is dropped.
pub(super) struct Room(Arc<AtomicUsize>, usize);

impl Drop for Room {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

pub(super) struct Queue<R, T> {
    sender: RwLock<Option<Sender<Job<R, T>>>>,
    weight: Arc<AtomicUsize>,
    limit: usize,
    /// What `limit` counts, for the refusal.
    unit: &'static str,
}

impl<R, T> Queue<R, T> {
    pub(super) fn new(limit: usize, unit: &'static str) -> (Self, Receiver<Job<R, T>>) {
        let (sender, receiver) = crossbeam_channel::unbounded();
        (Self { sender: RwLock::new(Some(sender)), weight: Arc::default(), limit, unit }, receiver)
    }

    /// Queues a job, or refuses it at once. An idle queue takes a job of any weight.
    pub(super) fn push(&self, requests: Vec<R>, weight: usize, done: Done<T>) {
        let before = self.weight.fetch_add(weight, Ordering::Relaxed);
        let room = Room(Arc::clone(&self.weight), weight);
        if before > 0 && before + weight > self.limit {
            let Self { limit, unit, .. } = self;
            let refusal = format!("overloaded: past the limit of {limit} {unit}; retry shortly");
            return done(Err(Class::TryAgain.error(refusal)));
        }
        let job = Job { requests, done, _room: room };
        let unsent = match &*self.sender.read() {
            Some(sender) => sender.send(job).err().map(|unsent| unsent.0),
            None => Some(job),
        };
        if let Some(job) = unsent {
            (job.done)(Err(Class::TryAgain.error("the shard is shutting down")));
        }
    }

    /// Refuses new jobs. Receivers end once they have taken the queued ones.
    pub(super) fn close(&self) {
        self.sender.write().take();
    }
}
