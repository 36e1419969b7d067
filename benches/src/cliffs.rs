//! The cases where a simple design would suddenly be slow.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use assocdb::{AssocType, Graph, Id, List, Time, Window, Write};
use assocdb_cache::Cache;
use fastrand::Rng;

use crate::embedded::{Embedded, add, id, rate};
use crate::machine::median;
use crate::report::{Bound, Report};

const MILLION: u64 = 1_000_000;
const CHURN: u64 = 200_000;

pub fn run(report: &mut Report) -> Result<()> {
    long_lists(report)?;
    hot_list(report)?;
    let db = Embedded::new()?;
    for atype in db.types {
        db.short_lists(atype, (0..200_000).map(id))?;
    }
    db.store.compact()?;
    threads(&db, report)?;
    scan(&db, report)
}

/// The time of one read of a first page from the store. Another list is read before, so that the
/// processor's caches are as warm as in service.
fn first_page(db: &Embedded, id1: Id) -> Result<f64> {
    rate(Duration::from_millis(2), || db.shard.range(Id(0), db.types[0], 0, 50))?;
    let start = Instant::now();
    ensure!(!db.shard.range(id1, db.types[0], 0, 50)?.is_empty());
    Ok(start.elapsed().as_secs_f64())
}

fn long_lists(report: &mut Report) -> Result<()> {
    let db = Embedded::new()?;
    let (atype, mut random) = (db.types[0], Rng::with_seed(1));
    for (id1, edges) in [(0, 1000), (1, MILLION), (2, MILLION), (3, 20), (4, 1000)] {
        db.write(4096, (0..edges).map(|n| add(Id(id1), atype, id(n), n)))?;
    }
    db.store.compact()?;
    let clean = median((0..9).map(|_| first_page(&db, Id(1))).collect::<Result<_>>()?);
    let mut page = |title: &str, id1| -> Result<()> {
        let title = format!(
            "First read of a first page {title}, against a clean list's {:.1} µs",
            clean * 1e6
        );
        report.cliff(&title, first_page(&db, Id(id1))? / clean, Bound::AtMost(10.0));
        Ok(())
    };

    let newest = (MILLION - CHURN..MILLION).rev();
    db.write(100, newest.map(|n| Write::DeleteEdge(List::new(Id(2), atype), id(n))))?;
    page("after 200,000 deletes at the head", 2)?;
    db.write(1, [add(Id(2), atype, id(MILLION), MILLION)].into_iter())?;
    page("after one add on top of those", 2)?;
    db.write(100, (0..CHURN).map(|n| add(Id(3), atype, id(random.u64(..20)), 1000 + n)))?;
    page("after 200,000 re-timings of a list of 20", 3)?;
    db.write(100, (0..CHURN).map(|n| add(Id(4), atype, id(random.u64(980..1000)), 1000 + n)))?;
    page("after 200,000 re-timings of 20 edges of 1,000", 4)?;

    let walk = |by_position: bool| -> Result<f64> {
        let (start, mut window) = (Instant::now(), Window::ALL);
        for pos in (0..MILLION).step_by(1000) {
            let page = match by_position {
                true => db.shard.range(Id(1), atype, pos, 1000)?,
                false => db.shard.time_range(Id(1), atype, window, 1000)?,
            };
            ensure!(page[999].id2 == id(MILLION - pos - 1000), "the wrong page at {pos}");
            window.high = Time(page[999].time.0 - 1);
        }
        Ok(start.elapsed().as_secs_f64())
    };
    let by_time = walk(false)?.min(walk(false)?);
    report.cliff(
        "Walking a million edges by position, against by time",
        walk(true)? / by_time,
        Bound::AtMost(3.0),
    );
    Ok(())
}

fn hot_list(report: &mut Report) -> Result<()> {
    let adds = |star: fn(u64) -> Id| -> Result<f64> {
        let db = Embedded::new()?;
        let (cache, inverse) =
            (db.cache(256 << 20)?, db.shard.schema().assoc_named("followed_by")?);
        let follow = |n| add(id(n), db.paired, star(n), n * 1000);
        db.write(4096, (0..100_000).map(follow))?;
        cache.range(star(0), inverse, 0, 6000)?;
        let rate = db.write(1600, (100_000..600_000).map(follow))?;
        cache.range(star(0), inverse, 0, 6000)?;
        ensure!(cache.stats().misses == 1, "the list did not stay cached");
        Ok(rate)
    };
    let ratio = adds(|_| Id(1))? / adds(|n| id(!(n % 100_000)))?;
    report.cliff(
        "Rate of adds to one cached list, against scattered adds",
        ratio,
        Bound::AtLeast(0.8),
    );
    Ok(())
}

fn read_each(cache: &Cache, atype: AssocType, lists: Range<u64>) -> Result<f64> {
    let before = cache.stats();
    lists.clone().try_for_each(|n| cache.range(id(n), atype, 0, 10).map(drop))?;
    Ok((cache.stats().hits - before.hits) as f64 / (lists.end - lists.start) as f64)
}

/// Readers of a cached set of lists, while another thread fills 1,000 lists a second.
fn threads(db: &Embedded, report: &mut Report) -> Result<()> {
    const TIME: Duration = Duration::from_secs(1);
    let (cache, cold) = (db.cache(32 << 20)?, &mut (0..200_000));
    read_each(&cache, db.types[0], 0..100_000)?;
    let reader = |seed| {
        let mut random = Rng::with_seed(seed);
        rate(TIME, || cache.range(id(random.u64(..100_000)), db.types[0], 0, 10))
    };
    let mut total = |readers: u64| {
        std::thread::scope(|scope| {
            let readers: Vec<_> =
                (0..readers).map(|seed| scope.spawn(move || reader(seed))).collect();
            let start = Instant::now();
            for (done, n) in (1..=1000).zip(&mut *cold) {
                cache.range(id(n), db.types[1], 0, 10)?;
                std::thread::sleep((TIME * done / 1000).saturating_sub(start.elapsed()));
            }
            readers.into_iter().map(|reader| reader.join().expect("no panic")).sum::<Result<f64>>()
        })
    };
    let ratios = (0..5).map(|_| Ok(total(2)? / total(1)?)).collect::<Result<_>>()?;
    report.cliff(
        "Cached reads on two threads against one, during fills",
        median(ratios),
        Bound::AtLeast(1.7),
    );
    Ok(())
}

fn scan(db: &Embedded, report: &mut Report) -> Result<()> {
    let (cache, [hot, scanned]) = (db.cache(4 << 20)?, db.types);
    read_each(&cache, hot, 0..14_000)?;
    read_each(&cache, scanned, 0..200_000)?;
    let title = "Hit rate of a working set after a scan of another type, 8 times the cache";
    report.cliff(title, read_each(&cache, hot, 0..14_000)?, Bound::AtLeast(0.99));

    let body = assocdb::Declaration::new("blob").field("body", assocdb::Kind::Text);
    let (cache, otype, mut hits) = (db.cache(4 << 20)?, db.shard.declare_object(body)?, 0.0);
    for (count, bytes) in [(60_000, 40), (600, 5000)] {
        let values = assocdb::Values::new().set("body", "x".repeat(bytes).as_str());
        let ids = || (0..count).map(|n| id(n + bytes as u64 * MILLION));
        db.write(
            1000,
            ids().map(|id| Write::AddObject { otype, id: Some(id), values: values.clone() }),
        )?;
        for _ in 0..8 {
            let before = cache.stats().hits;
            ids().try_for_each(|id| cache.object(id).map(drop))?;
            hits = (cache.stats().hits - before) as f64 / count as f64;
        }
    }
    report.cliff("Hit rate after objects grow from 40 to 5,000 bytes", hits, Bound::AtLeast(0.99));
    Ok(())
}
