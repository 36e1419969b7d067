//! What every store must do, checked at the seam. A new store joins with one line at the bottom.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use assocdb::store::{self, Batch, Direction, Row, Store, Table, View};
use assocdb::{
    AssocType, Class, Declaration, EdgeEffect, Effect, Fields, Graph, Head, Id, List, Place,
    Record, Result, Retention, Shard, Time, Values,
};

const LIKES: AssocType = AssocType(1);

/// Opens the same storage each time that it is called.
type Open<'a> = &'a dyn Fn() -> Arc<dyn Store>;

fn shard(store: &Arc<dyn Store>) -> Shard {
    let shard = Shard::new(Arc::clone(store), Retention::default()).expect("a shard");
    assert_eq!(shard.declare_assoc(Declaration::new("likes")), Ok(LIKES));
    shard
}

fn like(shard: &Shard, id1: u64, n: u64) {
    shard.add_edge(Id(id1), LIKES, Id(n), Time(n), Values::new()).expect("an add");
}

fn list(id1: u64) -> List {
    List::new(Id(id1), LIKES)
}

fn place(n: u64) -> Place {
    Place { time: Time(n), id2: Id(n) }
}

fn read<T>(store: &Arc<dyn Store>, job: impl FnOnce(&dyn View) -> Result<T>) -> T {
    store::read(store.as_ref(), job).expect("a readable store")
}

fn into<T>(items: &mut Vec<T>) -> impl FnMut(T) -> ControlFlow<()> {
    |item| {
        items.push(item);
        Continue(())
    }
}

fn log(store: &Arc<dyn Store>, after: u64) -> Vec<Record> {
    let mut records = Vec::new();
    read(store, |view| view.log(after, &mut into(&mut records)));
    records
}

/// A batch that continues the log with these effects and heads, whatever they are.
fn batch(store: &Arc<dyn Store>, effects: Vec<Effect>, heads: Vec<(List, Option<Head>)>) -> Batch {
    let tip = read(store, |view| Ok(view.tip()));
    let (after, epoch, offset_bytes) = (tip.stamp, tip.stamp.epoch, tip.log_bytes);
    let record = Record { after, epoch, time: Time::now(), offset_bytes, changes: vec![effects] };
    Batch { record, heads, next_id: tip.next_id }
}

fn a_snapshot_does_not_move(open: Open) {
    let store = open();
    let shard = shard(&store);
    like(&shard, 1, 5);
    read(&store, |view| {
        let tip = view.tip();
        like(&shard, 1, 6);
        shard.delete_edge(Id(1), LIKES, Id(5))?;
        assert_eq!(
            (view.tip(), view.head(list(1))?.map(|head| head.newest)),
            (tip, Some(place(5)))
        );
        assert_eq!(view.times(&[(list(1), Id(6)), (list(1), Id(5))])?, [None, Some(Time(5))]);
        view.indexed_edge(list(1), place(5))
    });
}

fn scans_stay_inside_their_bounds_in_both_directions(open: Open) {
    let store = open();
    let shard = shard(&store);
    (0..3).for_each(|id1| [2, 4, 6, 8].into_iter().for_each(|n| like(&shard, id1, n)));
    read(&store, |view| {
        let scan = |id1, places: RangeInclusive<Place>, direction, most| {
            let mut found = Vec::new();
            let mut visit = |edge: assocdb::EdgeRef| {
                found.push(edge.id2.0);
                if found.len() < most { Continue(()) } else { Break(()) }
            };
            view.edges(list(id1), places, direction, &mut visit).map(|()| found)
        };
        assert_eq!(scan(1, Place::FIRST..=Place::LAST, Direction::Forward, 9)?, [8, 6, 4, 2]);
        assert_eq!(scan(1, Place::FIRST..=Place::LAST, Direction::Backward, 9)?, [2, 4, 6, 8]);
        assert_eq!(scan(1, place(6)..=place(3), Direction::Forward, 9)?, [6, 4]);
        assert_eq!(scan(1, place(7)..=place(4), Direction::Backward, 9)?, [4, 6]);
        assert_eq!(scan(1, place(8)..=place(2), Direction::Forward, 1)?, [8]);
        assert_eq!(scan(1, place(2)..=place(8), Direction::Forward, 9)?, [0; 0]);
        assert_eq!(scan(3, Place::FIRST..=Place::LAST, Direction::Backward, 9)?, [0; 0]);
        assert_eq!(view.next_list(List::new(Id(1), AssocType(2)))?, Some(list(2)));
        assert_eq!(view.next_list(list(3))?, None);
        Ok(())
    });
}

fn a_head_names_the_live_ends_and_goes_with_the_last_edge(open: Open) {
    let store = open();
    let shard = shard(&store);
    (1..=5).for_each(|n| like(&shard, 1, n));
    let delete = |n| assert_eq!(shard.delete_edge(Id(1), LIKES, Id(n)), Ok(true));
    [4, 5, 1].into_iter().for_each(delete);
    let head = Head { count: 2, newest: place(3), oldest: place(2) };
    assert_eq!(read(&store, |view| view.heads(&[list(1), list(2)])), [Some(head), None]);
    [2, 3].into_iter().for_each(delete);
    let mut rows: Vec<Row> = Vec::new();
    for table in [Table::Lists, Table::Index] {
        read(&store, |view| view.rows(table, &mut into(&mut rows)));
    }
    assert_eq!(rows, []);
}

fn a_commit_on_a_stale_stamp_is_refused(open: Open) {
    let store = open();
    like(&shard(&store), 1, 1);
    let stale = batch(&store, vec![], vec![(list(1), None)]);
    like(&shard(&store), 1, 2);
    assert_eq!(store.commit(&stale).map_err(|error| error.class()), Err(Class::TryAgain));
    assert_eq!(read(&store, |view| view.head(list(1))).map(|head| head.count), Some(2));
    assert_eq!(store.reopen().and_then(|()| store.commit(&batch(&store, vec![], vec![]))), Ok(()));
}

fn the_log_chains_its_records_and_each_opening_is_a_new_epoch(open: Open) {
    like(&shard(&open()), 1, 7);
    let store = open();
    let shard = shard(&store);
    assert_eq!(shard.delete_edge(Id(1), LIKES, Id(8)), Ok(false));
    like(&shard, 1, 9);

    // Opening, declaration, add; opening, add. What changed nothing is not logged.
    let records = log(&store, 0);
    let ends: Vec<_> = records.iter().map(|record| record.end().position).collect();
    assert_eq!(ends, [1, 2, 3, 4, 5]);
    assert!(records.windows(2).all(|pair| pair[1].after == pair[0].end()));
    assert!(records[0].epoch == records[2].epoch && records[2].epoch != records[3].epoch);
    let new = Some((Time(9), Fields::default()));
    let effect = EdgeEffect { list: list(1), id2: Id(9), old: None, new, count: 2 };
    assert_eq!(log(&store, 4)[0].changes, [[Effect::Edge(effect)]]);
}

fn ids_are_not_reissued_when_the_clock_is_behind_them(open: Open) {
    let (store, ahead) = (open(), Id((1 << 53) - 100));
    store.commit(&Batch { next_id: ahead, ..batch(&store, vec![], vec![]) }).expect("a commit");
    drop(store);
    let allocate = |_| {
        let shard = shard(&open());
        let id = shard
            .declare_object(Declaration::new("user"))
            .and_then(|user| shard.add_object(user, Values::new()));
        id.and_then(|id| shard.delete_object(id).map(|_| id.0 - ahead.0))
    };
    assert_eq!([(); 3].map(allocate), [Ok(0), Ok(1), Ok(2)]);
}

fn the_log_is_trimmed_by_size_and_by_age(open: Open) {
    let store = open();
    let shard = shard(&store);
    (0..100).for_each(|n| like(&shard, 1, n));
    let (hour, each) = (Duration::from_secs(3600), log(&store, 50)[0].weight());
    let kept = |bytes, now| {
        Retention { age: hour, bytes }.enforce(store.as_ref(), now).expect("a trim");
        log(&store, 0).len()
    };
    assert_eq!(kept(u64::MAX, Time::now()), 102);
    assert_eq!(kept(30 * each, Time::now()), 30);
    assert_eq!(kept(29 * each, Time::now()), 30, "a log within a tenth of its bound is left alone");
    assert_eq!(kept(u64::MAX, Time(Time::now().0 + 2 * 3_600_000)), 1);
    drop((shard, store));
    let report = read(&open(), assocdb::verify);
    assert_eq!((report.problems, report.changes, report.edges), (0, 1, 100));
}

fn verify_finds_each_broken_invariant(open: Open) {
    let store = open();
    let shard = shard(&store);
    let friend = shard.declare_assoc(Declaration::new("friend").inverse("friend")).expect("a type");
    (1..=3).for_each(|id1| like(&shard, id1, 5));
    drop(shard);
    let add = |list, time| {
        let new = Some((Time(time), Fields::default()));
        Effect::Edge(EdgeEffect { list, id2: Id(5), old: None, new, count: 1 })
    };
    let head = |count, n| Some(Head { count, newest: place(n), oldest: place(n) });
    let lonely = List::new(Id(4), friend);
    let heads = vec![(list(1), head(2, 5)), (list(2), head(1, 4)), (lonely, head(1, 5))];
    let broken = batch(&store, vec![add(list(3), 6), add(lonely, 5)], heads);
    store.commit(&broken).expect("a store checks no rule");

    let problems = read(&store, assocdb::verify).described.join("\n");
    for expected in [
        "list 1 likes counts 2 but holds 1",
        "list 2 likes has edges beyond",
        "edge 3 likes 5 is not in the index",
        "edge 4 friend 5 has no readable inverse",
        "the index has 4 rows for 5 edges",
    ] {
        assert!(problems.contains(expected), "no '{expected}' in:\n{problems}");
    }
}

macro_rules! conformance {
    ($name:ident, $opener:expr) => {
        conformance!($name, $opener, [
            a_snapshot_does_not_move,
            scans_stay_inside_their_bounds_in_both_directions,
            a_head_names_the_live_ends_and_goes_with_the_last_edge,
            a_commit_on_a_stale_stamp_is_refused,
            the_log_chains_its_records_and_each_opening_is_a_new_epoch,
            ids_are_not_reissued_when_the_clock_is_behind_them,
            the_log_is_trimmed_by_size_and_by_age,
            verify_finds_each_broken_invariant
        ]);
    };
    ($name:ident, $opener:expr, [$($check:ident),*]) => {
        mod $name {
            use super::*;
            $(
                #[test]
                fn $check() {
                    let open = $opener;
                    super::$check(&|| Arc::new(open()));
                }
            )*
        }
    };
}

conformance!(memory, {
    let store = store::MemoryStore::default();
    move || store.clone()
});
conformance!(rocksdb, {
    let dir = tempfile::tempdir().unwrap();
    move || store::RocksStore::open(dir.path(), Default::default()).unwrap()
});
