//! What the fuzz targets share.

use std::sync::Arc;

use assocdb::format::values;
use assocdb::store::MemoryStore;
use assocdb::{Retention, Shard};
use assocdb_cache::{Cache, MIN_BYTES};

/// Decodes `bytes` as a `T`, if they are one, and checks that it survives being stored again.
pub fn round_trip<T>(bytes: &[u8]) -> Option<T>
where
    T: bincode::Encode + for<'a> bincode::BorrowDecode<'a, ()> + PartialEq + std::fmt::Debug,
{
    let value: T = values::decode(bytes).ok()?;
    assert_eq!(values::decode(&values::encode(&value)).as_ref(), Ok(&value));
    Some(value)
}

/// The smallest cache, over a store in memory, with the types that generated steps use.
pub fn graph(store: &MemoryStore) -> Cache {
    let shard = Shard::new(Arc::new(store.clone()), Retention::default()).expect("a shard");
    let cache = Cache::new(Arc::new(shard), MIN_BYTES).expect("a cache");
    assocdb::testing::declare_types(&cache);
    cache
}
