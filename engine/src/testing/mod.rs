//! What tests and fuzz targets share: a model too simple to be wrong, and operations to run on it.

mod files;
mod model;
mod steps;

pub use files::{copy_tree, files};
pub use model::Model;
pub use steps::{ASSOC_TYPES, IDS, Seed, Step, declare_types};

use crate::{Class, Edge, Graph, List, Result};

/// Runs a step on a graph and on the model, and panics unless they agree.
pub fn agree(graph: &impl Graph, model: &mut Model, step: &Step) {
    match step {
        Step::Read(query) => {
            assert_eq!(classed(graph.query(query.clone())), Ok(model.query(query)), "{query:?}");
        }
        Step::Write(writes) => {
            assert_eq!(
                classed(graph.transact(writes.clone())),
                model.transact(writes),
                "{writes:?}"
            );
        }
    }
}

/// A result as the model gives it: errors are only their class.
pub fn classed<T>(result: Result<T>) -> Result<T, Class> {
    result.map_err(|error| error.class())
}

/// Panics unless every list that steps can touch is in order, is as long as its count, holds what
/// the model holds, and is mirrored by its inverses.
pub fn check_invariants(graph: &impl Graph, model: &Model) {
    let schema = graph.schema();
    let owned = IDS.iter().flat_map(|&id1| ASSOC_TYPES.map(|atype| List { id1, atype }));
    for list @ List { id1, atype } in owned.chain(model.lists()) {
        let edges = graph.range(id1, atype, 0, 6000).expect("a readable list");
        let key = |edge: &Edge| (u64::MAX - edge.time.0, edge.id2.0);
        assert!(edges.is_sorted_by(|a, b| key(a) < key(b)), "{list:?} is out of order");
        assert_eq!(graph.count(id1, atype), Ok(edges.len() as u64), "{list:?}");
        assert_eq!(edges, model.list(list), "{list:?}");
        let Some(inverse) = schema.assoc(atype).expect("a declared type").inverse() else {
            continue;
        };
        for edge in edges {
            let mirrored = graph.get(edge.id2, inverse, &[id1]);
            assert_eq!(mirrored, Ok(vec![Edge { id2: id1, ..edge }]), "{list:?}");
        }
    }
}

/// How many times more work than usual the tests do: `ASSOCDB_EFFORT`, or 1.
pub fn effort() -> u32 {
    std::env::var("ASSOCDB_EFFORT").map_or(1, |n| n.parse().expect("ASSOCDB_EFFORT is a number"))
}

/// A proptest configuration with this many cases, times [`effort`].
#[macro_export]
macro_rules! proptest_cases {
    ($cases:expr) => {
        proptest::test_runner::Config {
            cases: $cases * $crate::testing::effort(),
            failure_persistence: None,
            ..Default::default()
        }
    };
}

/// The seed of the tests that do not use proptest: `ASSOCDB_SEED`, or 1.
pub fn seed() -> u64 {
    std::env::var("ASSOCDB_SEED").map_or(1, |n| n.parse().expect("ASSOCDB_SEED is a number"))
}
