//! The shortcuts through long lists (bookmarks, and jumps over deleted edges) never change an answer.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use assocdb::store::{self, Direction, RocksOptions, RocksStore, Store, View};
use assocdb::testing::{ASSOC_TYPES, Model, Step, agree, declare_types};
use assocdb::{
    Condition, Graph, Id, List, Place, Query, Retention, Shard, Time, Values, Window, Write,
};
use proptest::prelude::*;

const LIST: List = List { id1: Id(1), atype: ASSOC_TYPES[3] };
const EDGES: u64 = 1500;

fn add(id2: u64, time: u64) -> Write {
    let (id2, time, condition, values) = (Id(id2), Time(time), Condition::Always, Values::new());
    Write::AddEdge { list: LIST, id2, time, condition, values }
}

fn backward(view: &dyn View) -> assocdb::Result<Vec<assocdb::Edge>> {
    let mut edges = Vec::new();
    view.edges(LIST, Place::FIRST..=Place::LAST, Direction::Backward, &mut |edge| {
        edges.insert(0, edge.to_owned());
        Continue(())
    })?;
    Ok(edges)
}

proptest! {
    #![proptest_config(assocdb::proptest_cases!(16))]

    #[test]
    fn deep_reads_and_churn_match_the_model(events in prop::collection::vec((0..12u8, 0..EDGES), 60)) {
        let dir = tempfile::tempdir().unwrap();
        let store = Arc::new(RocksStore::open(dir.path(), RocksOptions::default()).unwrap());
        let shard = Shard::new(Arc::clone(&store) as _, Retention::default()).unwrap();
        declare_types(&shard);
        let (mut model, mut clock, mut pos) = (Model::new(shard.schema()), 2 * EDGES, 300);
        agree(&shard, &mut model, &Step::Write((0..EDGES).map(|n| add(n, 2 * n)).collect()));

        for (event, n) in events {
            let newest = model.list(LIST);
            let run = newest.iter().skip(n as usize % 100).take(70).map(|edge| edge.id2);
            let writes = match event {
                0 => run.map(|id2| Write::DeleteEdge(LIST, id2)).collect(),
                1 | 2 => run.zip(clock..).map(|(id2, time)| add(id2.0, time)).collect(),
                // Into what may be a gap, and anywhere.
                3 | 4 => vec![add(EDGES + n, clock - n % 400)],
                5 => vec![add(n, n), Write::DeleteEdge(LIST, Id(EDGES - n))],
                _ => Vec::new(),
            };
            clock += 70 * u64::from(event == 1 || event == 2);
            store::read(store.as_ref(), |older| {
                agree(&shard, &mut model, &Step::Write(writes));
                assert_eq!(backward(older)?, newest, "a snapshot from before the write");
                Ok(())
            }).unwrap();
            match event {
                6 => store.trim_log(store::read(store.as_ref(), |view| Ok(view.tip().stamp.position)).unwrap()).unwrap(),
                7 => store.flush().unwrap(),
                8 => pos = n,
                _ => pos += 20,
            }
            let window = Window { high: Time(clock - n % 500), low: Time(0) };
            for query in [
                Query::Range { list: LIST, pos, limit: 20 },
                Query::Range { list: LIST, pos: 0, limit: 200 },
                Query::TimeRange { list: LIST, window, limit: 50 },
            ] {
                agree(&shard, &mut model, &Step::Read(query));
            }
        }
    }
}
