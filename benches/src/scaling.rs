//! The same work on 5 million edges and on 50 million.

use std::ops::ControlFlow::Continue;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use assocdb::{Graph, Id, List, Query};
use assocdb_cache::Cache;
use fastrand::Rng;

use crate::embedded::{Embedded, add, id, rate};
use crate::machine::{cpu_seconds, median, settle};
use crate::report::{Bound, Report};

const TIME: Duration = Duration::from_secs(1);

pub fn run(report: &mut Report) -> Result<()> {
    let (small, large) = (costs(500_000)?, costs(5_000_000)?);
    for (index, (work, most)) in
        [("a cached read", 1.3), ("an uncached read", 2.0), ("a write", 2.0)]
            .into_iter()
            .enumerate()
    {
        let title = format!(
            "Cost of {work} on 50 million edges, against {:.2} µs on 5",
            small[index] * 1e6
        );
        report.cliff(&title, large[index] / small[index], Bound::AtMost(most));
    }
    Ok(())
}

/// The seconds of a cached read, an uncached read and a write, each spread evenly over every list.
fn costs(lists: u64) -> Result<[f64; 3]> {
    let (db, pid, mut random) = (Embedded::new()?, std::process::id(), Rng::with_seed(1));
    // Random ids in ascending order, which load faster.
    let owner = |n: u64| Id(n * ((1 << 61) / lists) + id(n).0 % ((1 << 61) / lists));
    let atype = db.types[0];
    db.short_lists(atype, (0..lists).map(owner))?;
    db.store.compact()?;
    let mut any = || owner(random.u64(..lists));
    let mut from_the_store = || {
        db.warm_page_cache()?;
        rate(TIME, || db.shard.range(any(), atype, 0, 10))
    };
    let uncached = (0..5).map(|_| from_the_store()).collect::<Result<_>>()?;

    let cache = db.cache(lists as usize * 200)?;
    fill(&cache, (0..lists).map(|n| List::new(owner(n), atype)));
    let misses = cache.stats().misses;
    let cached =
        (0..5).map(|_| rate(TIME, || cache.range(any(), atype, 0, 10))).collect::<Result<_>>()?;
    ensure!(cache.stats().misses == misses, "not every list was cached");
    drop(cache);
    db.warm_page_cache()?;

    let (before, start, writes) = (cpu_seconds(pid), Instant::now(), 2_000_000);
    db.write(1600, (0..writes).map(|n| add(any(), atype, id(n), (1 << 36) + n)))?;
    settle(pid);
    eprintln!("{lists} lists: {writes} writes and their compactions took {:.1?}", start.elapsed());
    Ok([1.0 / median(cached), 1.0 / median(uncached), (cpu_seconds(pid) - before) / writes as f64])
}

fn fill(cache: &Cache, lists: impl Iterator<Item = List>) {
    let mut queries = lists.map(|list| Query::Range { list, pos: 0, limit: 10 }).peekable();
    while queries.peek().is_some() {
        let mut reads = queries.by_ref().take(1000).collect::<Vec<_>>().into();
        pollster::block_on(cache.read(&mut reads, |_, _, _| Continue(())));
    }
}
