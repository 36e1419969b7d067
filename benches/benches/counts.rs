//! The count cache beside a `HashMap` and an LRU crate: resident bytes an entry with 10 million
//! entries, and the time of a lookup that hits.

use std::hint::black_box;
use std::num::NonZeroUsize;

use assocdb::{AssocType, Id, List};
use assocdb_cache::CountCache;
use criterion::Criterion;

const ENTRIES: usize = 10_000_000;
/// A set-associative cache holds its last few entries only after many have been offered.
const COUNT_CACHE_BYTES: usize = ENTRIES * 143 / 10;

fn list(n: usize) -> List {
    List::new(Id((n as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 3), AssocType(1 + n as u16 % 4))
}

fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    1024 * line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok()).unwrap_or(0usize)
}

/// `fill` returns a table of `ENTRIES` entries, and how many lists it was offered.
fn measure<T>(
    criterion: &mut Criterion,
    name: &str,
    fill: impl FnOnce() -> (T, usize),
    get: impl Fn(&mut T, List) -> Option<u64>,
) -> T {
    let before = resident_bytes();
    let (mut table, offered) = fill();
    let bytes = (resident_bytes() - before) as f64 / ENTRIES as f64;
    println!("{name}: {bytes:.2} resident bytes an entry");

    let mut held: Vec<_> =
        (0..offered).map(list).filter(|&l| get(&mut table, l).is_some()).collect();
    assert_eq!(held.len(), ENTRIES);
    fastrand::shuffle(&mut held);
    let mut keys = held.iter().cycle();
    criterion.bench_function(name, |bencher| {
        bencher.iter(|| keys.next().and_then(|&key| get(&mut table, black_box(key))));
    });
    table
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let counts = || {
        let (mut cache, mut offered) = (CountCache::new(COUNT_CACHE_BYTES).expect("memory"), 0);
        while cache.entries() < ENTRIES {
            cache.insert(list(offered), 7);
            offered += 1;
        }
        (cache, offered)
    };
    let map =
        || ((0..ENTRIES).map(|n| (list(n), 7u32)).collect::<foldhash::HashMap<_, _>>(), ENTRIES);
    let lru = || {
        let mut cache = lru::LruCache::new(NonZeroUsize::new(ENTRIES).expect("not zero"));
        (0..ENTRIES).for_each(|n| _ = cache.put(list(n), 7u32));
        (cache, ENTRIES)
    };
    // Each table is kept, so that the next cannot reuse its memory.
    let _tables = (
        measure(&mut criterion, "count cache", counts, |cache, key| cache.get(key)),
        measure(&mut criterion, "HashMap", map, |map, key| map.get(&key).map(|&n| n.into())),
        measure(&mut criterion, "lru crate", lru, |lru, key| lru.get(&key).map(|&n| n.into())),
    );
    criterion.final_summary();
}
