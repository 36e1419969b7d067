//! What a cache counts.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

/// A cache's totals since it was made, and what it holds now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Queries answered without the source.
    pub hits: u64,
    /// Queries that waited for the source.
    pub misses: u64,
    /// Queries sent to the source, to fill or to bypass the cache.
    pub source_reads: u64,
    /// Items evicted from the arenas.
    pub evictions: u64,
    /// Lists whose count is cached.
    pub counts: usize,
    /// Objects, list prefixes and single edges that are cached.
    pub items: usize,
    /// The memory of the slabs that hold those items.
    pub slab_bytes: usize,
    /// All the memory that the cache may use, which is within its budget.
    pub reserved_bytes: usize,
}

/// A total that threads add to without sharing a cache line.
#[derive(Default)]
pub(crate) struct Counter([CachePadded<AtomicU64>; 16]);

impl Counter {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        self.0[THREAD.with(|thread| thread % self.0.len())].fetch_add(amount, Relaxed);
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.iter().map(|part| part.load(Relaxed)).sum()
    }
}
