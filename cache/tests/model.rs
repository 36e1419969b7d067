//! A cache that is small enough to evict gives the model's answers, and keeps its structure.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use assocdb::store::MemoryStore;
use assocdb::testing::{Model, Seed, Step, agree, check_invariants, classed, declare_types};
use assocdb::{Graph, Retention, Shard};
use assocdb_cache::{Cache, Found, MIN_BYTES};
use proptest::prelude::*;

fn cached(bytes: usize) -> (Cache, Model) {
    let shard = Shard::new(Arc::new(MemoryStore::default()), Retention::default());
    let cache = Cache::new(Arc::new(shard.expect("a new shard")), bytes).expect("a new cache");
    declare_types(&cache);
    let model = Model::new(cache.schema());
    (cache, model)
}

proptest! {
    #![proptest_config(assocdb::proptest_cases!(64))]

    #[test]
    fn single_steps_match_the_model(
        bytes in prop::sample::select(vec![MIN_BYTES, 4 * MIN_BYTES, 1 << 20]),
        seeds in prop::collection::vec(any::<Seed>(), 0..800),
    ) {
        let (cache, mut model) = cached(bytes);
        for seed in seeds {
            agree(&cache, &mut model, &seed.into());
        }
        check_invariants(&cache, &model);
        cache.check();
        prop_assert!(cache.stats().reserved_bytes <= bytes);
    }

    #[test]
    fn pipelined_reads_match_the_model(
        rounds in prop::collection::vec(prop::collection::vec(any::<Seed>(), 0..120), 0..8),
    ) {
        let (cache, mut model) = cached(MIN_BYTES);
        for seeds in rounds {
            let mut queries = Vec::new();
            for step in seeds.into_iter().map(Step::from) {
                match step {
                    Step::Read(query) => queries.push(query),
                    Step::Write(_) => agree(&cache, &mut model, &step),
                }
            }
            let mut answers = Vec::new();
            pollster::block_on(cache.read(&mut queries.clone().into(), |_, _, found| {
                answers.push(classed(found.map(Found::into_answer)));
                Continue(())
            }));
            let expected: Vec<_> = queries.iter().map(|query| Ok(model.query(query))).collect();
            prop_assert_eq!(answers, expected);
        }
    }
}

#[test]
fn the_smallest_cache_both_hits_and_evicts_under_these_steps() {
    let (cache, mut model) = cached(MIN_BYTES);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..800 {
        agree(&cache, &mut model, &random.u64(..).to_le_bytes().into());
    }
    let stats = cache.stats();
    assert!(stats.evictions > 0 && stats.hits > 50 && stats.misses > 50, "{stats:?}");
}
