//! Single kinds of request, on every system in turn.

use std::time::Duration;

use anyhow::{Result, ensure};
use assocdb_load::{Edge, FOLLOWS, Family, LONG, List, Op, Pace, SHORT, Seen, Type};
use fastrand::Rng;

use crate::machine::{cpu_seconds, median, settle};
use crate::report::{Report, Speed, Target};
use crate::systems::{Name, System};

pub const CONNECTIONS: usize = 50;
/// The systems take turns this many times, and the median is reported.
const ROUNDS: usize = 3;
const READ_TIME: Duration = Duration::from_secs(1);
/// Long enough for flushes and compactions to take their share.
const WRITE_TIME: Duration = Duration::from_secs(15);

pub type Systems = [Box<dyn System>];
pub type Ops<'a> = Box<dyn Iterator<Item = Op> + 'a>;

/// One timed run. With `and_settle`, the background work that it caused is counted too.
pub fn measure(
    system: &dyn System,
    ops: &mut Ops,
    depth: usize,
    time: Duration,
    and_settle: bool,
) -> Result<Speed> {
    let (mut driver, pid) = (system.driver(CONNECTIONS)?, system.process().pid());
    driver.run(ops, Pace::Pipeline(depth), Duration::from_millis(200))?;
    let before = cpu_seconds(pid);
    let run = driver.run(ops, Pace::Pipeline(depth), time)?;
    if and_settle {
        settle(pid);
    }
    Ok(Speed {
        per_second: run.rate(),
        per_cpu_second: run.ops as f64 / (cpu_seconds(pid) - before),
    })
}

/// Each system's median speed on its own stream of requests. Runs longer than those of plain reads
/// have writes in them, and are charged their background work.
pub fn race(
    systems: &Systems,
    streams: &mut [Ops],
    depth: usize,
    time: Duration,
) -> Result<Vec<Speed>> {
    let mut rounds = vec![Vec::new(); systems.len()];
    for _ in 0..ROUNDS {
        for ((system, ops), speeds) in systems.iter().zip(&mut *streams).zip(&mut rounds) {
            speeds.push(measure(system.as_ref(), ops, depth, time, time > READ_TIME)?);
        }
    }
    let middle = |speeds: Vec<Speed>| Speed {
        per_second: median(speeds.iter().map(|speed| speed.per_second).collect()),
        per_cpu_second: median(speeds.iter().map(|speed| speed.per_cpu_second).collect()),
    };
    Ok(rounds.into_iter().map(middle).collect())
}

/// Fails unless each read gets the answer that it comes with.
pub fn check(system: &dyn System, cases: Vec<(Op, Seen)>) -> Result<()> {
    let mut expected = cases.iter().map(|case| &case.1);
    let mut compare = |op, seen: Option<Seen>| {
        ensure!(
            seen.as_ref() == expected.next(),
            "{} answered {op:?} with {seen:?}",
            system.name()
        );
        Ok(())
    };
    system.driver(1)?.observe(&mut cases.iter().map(|case| case.0), &mut compare).map(drop)
}

/// Each kind of read on a sample of a family's lists, with its answer.
pub fn sample(family: &Family) -> Vec<(Op, Seen)> {
    let cases = |list| {
        let newest: Vec<_> = family.edges(list).take(50).collect();
        let (last, low) = (newest.last().copied(), newest.get(2).map_or(0, |edge| edge.time));
        [
            (Op::Count(list), Seen::Count(family.length(list))),
            (
                Op::Get(list, last.map_or(1, |edge| edge.id2)),
                Seen::Edges(last.into_iter().collect()),
            ),
            (Op::Since(list, low, 50), Seen::Edges(newest.iter().copied().take(3).collect())),
            (Op::Range(list, 50), Seen::Edges(newest)),
        ]
    };
    (0..family.lists)
        .step_by(1 + family.lists as usize / 200)
        .flat_map(|n| cases(family.list(n)))
        .collect()
}

/// Requests on lists of a family, chosen evenly.
fn uniform(family: Family, op: fn(&Family, List, &mut Rng) -> Op) -> Ops<'static> {
    let mut random = Rng::with_seed(1);
    Box::new(std::iter::repeat_with(move || {
        op(&family, family.list(random.u64(..family.lists)), &mut random)
    }))
}

fn read_all(system: &dyn System, family: &Family, limit: u64) -> Result<()> {
    let mut ranges = (0..family.lists).map(|index| Op::Range(family.list(index), limit));
    system.driver(4)?.run(&mut ranges, Pace::Pipeline(32), Duration::MAX).map(drop)
}

/// Loads the two families, and reports what an edge of each takes.
fn sizes(systems: &mut Systems, report: &mut Report) -> Result<()> {
    for (family, length, memory_target) in [(SHORT, 10, 20.0), (LONG, 1000, 16.0)] {
        let (mut memory, mut disk) = (Vec::new(), Vec::new());
        for system in &mut *systems {
            let before = system.footprint()?;
            system.load(&mut family.rows().map(|(list, edge)| Op::Add(list, edge)))?;
            let bytes = (system.footprint()? - before) as f64 / (family.lists * length) as f64;
            check(system.as_ref(), sample(&family))?;
            let in_memory = matches!(system.name(), Name::Redis | Name::Valkey);
            memory.push(in_memory.then_some(bytes));
            disk.push((!in_memory).then_some(bytes));
            if let Some(assocdb) = system.as_assocdb() {
                // Overfilled, so that the whole budget is divided by the edges that it can hold.
                let budget = 12 << 20;
                assocdb.restart(Some(budget))?;
                read_all(assocdb, &family, length)?;
                ensure!(assocdb.stat("cache_evictions")? > 0.0, "the cache is not full");
                ensure!(assocdb.stat("cache_counts")? == 0.0, "some lists are cached only in part");
                memory.pop();
                memory.push(Some(budget as f64 / (assocdb.stat("cache_items")? * length as f64)));
                assocdb.restart(None)?;
            }
        }
        report.size(&format!("Memory a cached edge, lists of {length}"), memory, memory_target);
        report.size(&format!("Disk a one-way edge, lists of {length}"), disk, 45.0);
    }
    Ok(())
}

/// assocdb's hits and misses so far.
fn counters(systems: &mut Systems) -> Result<[f64; 2]> {
    let Some(assocdb) = systems.iter_mut().find_map(|system| system.as_assocdb()) else {
        return Ok([0.0; 2]);
    };
    Ok([assocdb.stat("cache_hits")?, assocdb.stat("cache_misses")?])
}

pub fn reads(systems: &mut Systems, report: &mut Report) -> Result<()> {
    sizes(systems, report)?;
    let range_of_10 = || uniform(SHORT, |_, list, _| Op::Range(list, 10));
    let work: [(&str, &dyn Fn() -> Ops<'static>, f64); 4] = [
        ("Cached count", &|| uniform(SHORT, |_, list, _| Op::Count(list)), 1.2),
        (
            "Cached point get",
            &|| uniform(SHORT, |of, list, r| Op::Get(list, of.edge(list, r.u64(..10)).id2)),
            1.2,
        ),
        ("Cached range of 10", &range_of_10, 1.5),
        ("Cached range of 50 from 1,000", &|| uniform(LONG, |_, list, _| Op::Range(list, 50)), 1.5),
    ];
    for system in &*systems {
        read_all(system.as_ref(), &SHORT, 10)?;
        read_all(system.as_ref(), &LONG, 50)?;
    }
    let warm = counters(systems)?;
    for depth in [32, 1] {
        for (title, ops, ratio) in work {
            let speeds = race(
                systems,
                &mut systems.iter().map(|_| ops()).collect::<Vec<_>>(),
                depth,
                READ_TIME,
            )?;
            report.speed(
                title,
                depth,
                speeds,
                Target::Peer(Name::Redis, if depth > 1 { ratio } else { 1.0 }),
            );
        }
    }
    ensure!(counters(systems)?[1] == warm[1], "a cached read missed");
    for assocdb in systems.iter_mut().filter_map(|system| system.as_assocdb()) {
        // It holds one list in 300, so nearly every read is a miss, a fill and an eviction.
        assocdb.restart(Some(64 << 10))?;
    }
    let speeds = race(
        systems,
        &mut systems.iter().map(|_| range_of_10()).collect::<Vec<_>>(),
        32,
        READ_TIME,
    )?;
    let [hits, misses] = counters(systems)?;
    ensure!(hits <= misses / 100.0, "more than 1% of the reads hit");
    report.speed("Range of 10 that misses our cache", 32, speeds, Target::Peer(Name::Kvrocks, 1.5));
    Ok(())
}

/// New edges between a million ids.
fn adds(seed: u64) -> impl Iterator<Item = (List, Edge)> {
    let mut random = Rng::with_seed(seed);
    let mut id = move || SHORT.list(random.u64(..1_000_000)).id1;
    (1_800_000_000_000..)
        .map(move |time| (List { id1: id(), atype: FOLLOWS }, Edge { id2: id(), time, bytes: 0 }))
}

pub fn writes(systems: &mut Systems, report: &mut Report) -> Result<()> {
    const FOLLOWED_BY: &Type =
        &Type { name: "bench_follows_by", code: FOLLOWS.code + 1, ..*FOLLOWS };
    for (depth, ratio) in [(1, 3.0), (32, 5.0)] {
        let mut speeds = Vec::new();
        for system in &*systems {
            let mut ops: Ops = Box::new(adds(depth as u64).map(|(list, edge)| Op::Add(list, edge)));
            speeds.push(measure(system.as_ref(), &mut ops, depth, WRITE_TIME, true)?);
            let both_ways = adds(depth as u64).take(500).flat_map(|(list, edge)| {
                [
                    (list, edge),
                    (List { id1: edge.id2, atype: FOLLOWED_BY }, Edge { id2: list.id1, ..edge }),
                ]
            });
            check(
                system.as_ref(),
                both_ways
                    .map(|(list, edge)| (Op::Get(list, edge.id2), Seen::Edges(vec![edge])))
                    .collect(),
            )?;
        }
        report.speed(
            "Durable add with its inverse",
            depth,
            speeds,
            Target::Peer(Name::Kvrocks, ratio),
        );
    }
    Ok(())
}
