//! A sequence of operations through the smallest cache, against the model.
#![no_main]

use assocdb::Graph;
use assocdb::store::{self, MemoryStore};
use assocdb::testing::{Model, agree};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let store = MemoryStore::default();
    let cache = assocdb_fuzz::graph(&store);
    let mut model = Model::new(cache.schema());
    for &seed in bytes.as_chunks().0 {
        agree(&cache, &mut model, &seed.into());
    }
    cache.check();
    assert_eq!(store::read(&store, assocdb::verify).map(|report| report.described), Ok(vec![]));
});
