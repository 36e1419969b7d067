//! What the cache answers without asking its source.

use std::sync::Arc;

use assocdb::store::MemoryStore;
use assocdb::{
    AssocType, Class, Condition, Declaration, Graph, Id, Kind, List, Retention, Shard, Time,
    Values, Window, Write,
};
use assocdb_cache::Cache;

const LIKES: AssocType = AssocType(1);
const LIKED_BY: AssocType = AssocType(2);

/// A cold cache where id 1 likes ids `100..100 + edges`, each at the time of its own number.
fn cold(edges: u64) -> Cache {
    let shard =
        Shard::new(Arc::new(MemoryStore::default()), Retention::default()).expect("a shard");
    let likes = Declaration::new("likes").inverse("liked_by").field("note", Kind::Text);
    assert_eq!(shard.declare_assoc(likes.limit(20_000)), Ok(LIKES));
    let adds = (100..100 + edges).map(|n| Write::AddEdge {
        list: List::new(Id(1), LIKES),
        id2: Id(n),
        time: Time(n),
        condition: Condition::Always,
        values: Values::new(),
    });
    shard.transact(adds.collect()).expect("the edges");
    Cache::new(Arc::new(shard), 64 << 20).expect("a cache")
}

/// How many queries `job` sends to the source.
fn reads(cache: &Cache, job: impl FnOnce()) -> u64 {
    let before = cache.stats().source_reads;
    job();
    cache.stats().source_reads - before
}

fn window(high: u64, low: u64) -> Window {
    Window { high: Time(high), low: Time(low) }
}

#[test]
fn a_zero_count_answers_every_query() {
    let cache = cold(0);
    assert_eq!(cache.count(Id(1), LIKES), Ok(0));
    let queries = || {
        assert_eq!(cache.range(Id(1), LIKES, 0, 10), Ok(vec![]));
        assert_eq!(cache.time_range(Id(1), LIKES, Window::ALL, 10), Ok(vec![]));
        assert_eq!(cache.get(Id(1), LIKES, &[Id(2)]), Ok(vec![]));
        assert_eq!(cache.get(Id(2), LIKED_BY, &[Id(1)]), Ok(vec![]));
    };
    assert_eq!(reads(&cache, queries), 0);
}

#[test]
fn a_whole_list_answers_counts_and_lookups_from_either_end() {
    let cache = cold(300);
    cache.range(Id(1), LIKES, 0, 1000).unwrap();
    let many: Vec<_> = (50..150).map(Id).collect();
    let queries = || {
        assert_eq!(cache.count(Id(1), LIKES), Ok(300));
        assert_eq!(cache.get(Id(1), LIKES, &[Id(5), Id(399), Id(100)]).unwrap().len(), 2);
        assert_eq!(cache.get(Id(1), LIKES, &many).unwrap().len(), 50);
        let inverse = cache.get(Id(250), LIKED_BY, &[Id(1)]).unwrap();
        assert_eq!((inverse[0].id2, inverse[0].time), (Id(1), Time(250)));
    };
    assert_eq!(reads(&cache, queries), 0);
}

#[test]
fn a_prefix_answers_a_window_that_it_reaches_below() {
    let cache = cold(1000);
    cache.range(Id(1), LIKES, 0, 50).unwrap();
    let recent =
        || assert_eq!(cache.time_range(Id(1), LIKES, window(2000, 1080), 500).unwrap().len(), 20);
    let older =
        || assert_eq!(cache.time_range(Id(1), LIKES, window(2000, 900), 500).unwrap().len(), 200);
    assert_eq!([reads(&cache, recent), reads(&cache, older), reads(&cache, older)], [0, 1, 0]);
}

#[test]
fn a_lookup_in_a_long_list_is_remembered_found_or_not_and_follows_writes() {
    let cache = cold(1000);
    let found = || cache.get(Id(1), LIKES, &[Id(7), Id(100)]).unwrap().pop().map(|edge| edge.id2);
    assert_eq!(found(), Some(Id(100)));
    cache.delete_edge(Id(1), LIKES, Id(100)).unwrap();
    cache.add_edge(Id(1), LIKES, Id(7), Time(1), Values::new()).unwrap();
    assert_eq!(reads(&cache, || assert_eq!(found(), Some(Id(7)))), 0);
}

#[test]
fn writes_never_cost_a_list_its_place() {
    let cache = cold(1000);
    cache.range(Id(1), LIKES, 0, 50).unwrap();
    let churn = || {
        for n in 0..500 {
            let note = Values::new().set("note", "x".repeat(n as usize).as_str());
            cache.add_edge(Id(1), LIKES, Id(u64::MAX - n), Time(5000 << (n / 10)), note).unwrap();
            assert_eq!(cache.range(Id(1), LIKES, 0, 50).unwrap()[0].id2, Id(u64::MAX - n));
            assert_eq!(cache.count(Id(1), LIKES), Ok(1001 + n));
        }
    };
    assert_eq!(reads(&cache, churn), 0);
}

#[test]
fn what_cannot_be_cached_costs_one_read_each_time() {
    let cache = cold(10_000);
    let deep = || assert_eq!(cache.range(Id(1), LIKES, 9990, 50).unwrap().len(), 10);
    let long = || assert_eq!(cache.range(Id(1), LIKES, 0, 20_000).unwrap().len(), 10_000);
    assert_eq!([reads(&cache, deep), reads(&cache, long), reads(&cache, long)], [1, 2, 1]);

    let page = cache.declare_object(Declaration::new("page").field("body", Kind::Text)).unwrap();
    let id =
        cache.add_object(page, Values::new().set("body", "x".repeat(1 << 20).as_str())).unwrap();
    let large = || assert!(cache.object(id).unwrap().is_some());
    assert_eq!([reads(&cache, large), reads(&cache, large)], [2, 1]);
}

#[test]
fn a_cached_list_does_not_get_round_the_limit() {
    let cache = cold(3);
    cache.range(Id(1), LIKES, 0, 10).unwrap();
    assert_eq!(cache.range(Id(1), LIKES, 0, 20_001).unwrap_err().class(), Class::TooBig);
}
