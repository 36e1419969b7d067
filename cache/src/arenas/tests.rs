use std::collections::HashMap;
use std::ops::Range;

use assocdb::{AssocType, Id, List};
use proptest::prelude::*;

use super::*;

const BUDGET: usize = 4 << 20;

/// Reads the keys of one type as a cache would, filling those that miss. Returns the hit rate.
fn read(arenas: &mut Arenas, owner: u16, ids: Range<u64>, bytes: usize) -> f64 {
    let (mut hits, reads) = (0, ids.end - ids.start);
    for id in ids {
        let key = Key::Prefix(List::new(Id(id), AssocType(owner)));
        match arenas.get(key, true) {
            Some(_) => hits += 1,
            None => arenas.put(key, owner, &vec![0; bytes], 0),
        }
    }
    f64::from(hits) / reads as f64
}

/// How many items with bodies of `bytes` make up `percent` of the budget.
fn share(percent: usize, bytes: usize) -> u64 {
    (BUDGET * percent / 100 / (bytes + 24)) as u64
}

#[test]
fn a_scan_of_one_type_leaves_the_working_set_of_another() {
    let mut arenas = Arenas::new(BUDGET).unwrap();
    read(&mut arenas, 1, 0..share(65, 200), 200);
    read(&mut arenas, 2, 0..share(2000, 200), 200);
    assert_eq!(read(&mut arenas, 1, 0..share(65, 200), 200), 1.0);
}

#[test]
fn a_scan_leaves_what_is_being_read_of_its_own_type() {
    let mut arenas = Arenas::new(BUDGET).unwrap();
    let (hot, step) = (share(30, 200), share(20, 200));
    read(&mut arenas, 1, 0..hot, 200);
    for round in 0..30 {
        assert_eq!(read(&mut arenas, 1, 0..hot, 200), 1.0, "round {round}");
        read(&mut arenas, 1, hot + round * step..hot + (round + 1) * step, 200);
    }
}

#[test]
fn memory_moves_to_the_type_that_would_use_it() {
    let mut arenas = Arenas::new(BUDGET).unwrap();
    read(&mut arenas, 1, 0..share(200, 200), 200);
    let rates: Vec<_> = (0..12).map(|_| read(&mut arenas, 2, 0..share(60, 200), 200)).collect();
    assert!(rates[1] < 0.5 && rates[11] > 0.99, "{rates:?}");
}

#[test]
fn memory_follows_a_shift_in_item_sizes() {
    let mut arenas = Arenas::new(BUDGET).unwrap();
    for (first, bytes) in [(0, 20), (1 << 20, 5000), (2 << 20, 100)] {
        let ids = first..first + share(80, bytes);
        let rates: Vec<_> = (0..4).map(|_| read(&mut arenas, 1, ids.clone(), bytes)).collect();
        assert!(rates[3] > 0.99, "items of {bytes} bytes: {rates:?}");
    }
}

#[test]
fn a_large_item_that_shrinks_gives_up_its_tail() {
    let mut arenas = Arenas::new(64 << 20).unwrap();
    let key = Key::Object(Id(1));
    arenas.put(key, 1, &vec![7; 200_000], 0);
    arenas.put(key, 1, b"small", 0);
    assert_eq!(arenas.get(key, false), Some(&b"small"[..]));
    arenas.check();
}

proptest! {
    #[test]
    fn a_body_is_the_latest_or_is_missing(
        budget in 12_000..40_000usize,
        steps in prop::collection::vec((0..50u8, 0..60u64, 0..5u16, 0..480usize), 0..600),
    ) {
        let (mut arenas, mut latest) = (Arenas::new(budget).unwrap(), HashMap::new());
        for (action, id, owner, bytes) in steps {
            let list = List::new(Id(id / 3), AssocType(owner));
            let key = [Key::Object(Id(id)), Key::Prefix(list), Key::Point(list, Id(id % 2))];
            let key = key[id as usize % 3];
            match action {
                0 if bytes < 20 => {
                    arenas.clear();
                    latest.clear();
                }
                0..5 => {
                    arenas.remove(key);
                    latest.remove(&key);
                }
                5..35 => {
                    let body = vec![action; bytes];
                    arenas.put(key, owner, &body, bytes % 50);
                    prop_assert_eq!(arenas.get(key, false), Some(&body[..]));
                    latest.insert(key, body);
                }
                _ => {}
            }
            let found = arenas.get(key, action % 2 == 0);
            prop_assert!(found.is_none() || found == latest.get(&key).map(Vec::as_slice));
            arenas.check();
        }
        prop_assert!(arenas.bytes() <= budget);
    }
}
