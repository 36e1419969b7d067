//! The engine gives the model's answers on every store, through reopenings, flushes and compactions.

use std::sync::Arc;

use assocdb::store::{self, MemoryStore, RocksOptions, RocksStore, Store};
use assocdb::testing::{
    ASSOC_TYPES, Model, Seed, Step, agree, check_invariants, classed, declare_types,
};
use assocdb::{Answer, Graph, Query, Retention, ScanCursor, Shard};
use proptest::prelude::*;

/// Steps between two upheavals of the store, and which upheaval follows them.
type Round = (Vec<Seed>, u8);

fn rounds() -> impl Strategy<Value = Vec<Round>> {
    prop::collection::vec((prop::collection::vec(any::<Seed>(), 0..150), 0..4u8), 1..6)
}

fn run<S: Store + 'static>(open: impl Fn() -> S, compact: impl Fn(&S), rounds: Vec<Round>) {
    let start = || {
        let store = Arc::new(open());
        (Shard::new(Arc::clone(&store) as _, Retention::default()).expect("a shard"), store)
    };
    let (mut shard, mut store) = start();
    declare_types(&shard);
    let mut model = Model::new(shard.schema());
    for (seeds, upheaval) in rounds {
        for group in seeds.chunks(10) {
            run_as_one_group(&shard, &mut model, group);
        }
        match upheaval {
            0 => store.flush().expect("a flush"),
            1 => compact(&store),
            2 => {
                drop((shard, store));
                (shard, store) = start();
            }
            _ => {}
        }
        let report = store::read(store.as_ref(), assocdb::verify).expect("a readable store");
        assert_eq!(report.described, [""; 0]);
    }
    check_invariants(&shard, &model);
    check_scans(&shard, &model);
}

/// Commits the writes together, so that they meet on the overlay, and then runs the reads.
fn run_as_one_group(shard: &Shard, model: &mut Model, seeds: &[Seed]) {
    let (mut transactions, mut reads) = (Vec::new(), Vec::new());
    for &seed in seeds {
        match seed.into() {
            Step::Write(writes) => transactions.push(writes),
            read => reads.push(read),
        }
    }
    let results = shard.transact_all(transactions.clone()).expect("a commit");
    for (writes, result) in transactions.iter().zip(results) {
        assert_eq!(classed(result), model.transact(writes), "{writes:?}");
    }
    reads.iter().for_each(|read| agree(shard, model, read));
}

fn check_scans(shard: &Shard, model: &Model) {
    for (atype, limit) in ASSOC_TYPES.into_iter().zip([1, 2, 7, 6000]) {
        let (mut rows, mut next) = (Vec::new(), Some(ScanCursor::START));
        while let Some(from) = next {
            let Ok(Answer::Scan(page, after)) = shard.query(Query::Scan { atype, from, limit })
            else {
                panic!("the scan failed");
            };
            assert!(page.len() as u64 <= limit);
            rows.extend(page);
            next = after;
        }
        let lists = model.lists().into_iter().filter(|list| list.atype == atype);
        let expected =
            lists.flat_map(|list| model.list(list).into_iter().map(move |e| (list.id1, e)));
        assert_eq!(rows, expected.collect::<Vec<_>>());
    }
}

proptest! {
    #![proptest_config(assocdb::proptest_cases!(48))]

    #[test]
    fn the_memory_store_matches_the_model(rounds in rounds()) {
        let store = MemoryStore::default();
        run(|| store.clone(), |_| {}, rounds);
    }

    #[test]
    fn the_rocksdb_store_matches_the_model(rounds in rounds()) {
        let dir = tempfile::tempdir().unwrap();
        let open = || RocksStore::open(dir.path(), RocksOptions::default()).unwrap();
        run(open, |store| store.compact().unwrap(), rounds);
    }
}
