//! A cache that understands association lists, over any [`assocdb::source::Source`].
//!
//! A [`Cache`] is an [`assocdb::Graph`] like the shard under it, and gives the same answers. Writes
//! pass through and are spliced into what is cached; they never invalidate it.
//!
//! ```
//! use std::sync::Arc;
//!
//! use assocdb::store::MemoryStore;
//! use assocdb::{Declaration, Graph, Id, Retention, Shard, Time, Values};
//! use assocdb_cache::Cache;
//!
//! let shard = Shard::new(Arc::new(MemoryStore::default()), Retention::default())?;
//! let graph = Cache::new(Arc::new(shard), 64 << 20)?;
//! let likes = graph.declare_assoc(Declaration::new("likes"))?;
//!
//! assert_eq!(graph.count(Id(1), likes)?, 0); // A miss.
//! graph.add_edge(Id(1), likes, Id(2), Time(5), Values::new())?;
//! assert_eq!(graph.range(Id(1), likes, 0, 10)?.len(), 1); // An empty list plus one edge: a hit.
//! assert_eq!((graph.stats().hits, graph.stats().misses), (1, 1));
//! # Ok::<(), assocdb::Error>(())
//! ```

mod arenas;
mod cache;
mod contents;
mod counts;
mod infer;
mod key;
mod memory;
mod order;
pub mod packed;
mod stats;
#[cfg(feature = "testing")]
pub mod testing;

pub use cache::{Cache, MIN_BYTES, Reader, Reads};
pub use counts::CountCache;
pub use infer::Found;
pub use stats::Stats;
