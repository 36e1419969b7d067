//! The two mixes on a social graph: throughput, latency, and hit rate against cache size.

use std::time::Duration;

use anyhow::Result;
use assocdb_load::{Edge, List, MUTED, Mix, Op, Pace, Requests, Seen, Shape, Social};

use crate::compare::{CONNECTIONS, Ops, Systems, check, race, sample};
use crate::machine::settle;
use crate::report::{Report, Target};
use crate::systems::{Assocdb, System};

/// Within what the slowest system can sustain.
const ARRIVAL_RATE: f64 = 10_000.0;
const LATENCY_TIME: Duration = Duration::from_secs(8);
const MIX_TIME: Duration = Duration::from_millis(1500);

pub fn run(systems: &mut Systems, report: &mut Report) -> Result<()> {
    let graph = Social::new(1.0);
    for system in &mut *systems {
        system.load(&mut graph.rows())?;
        system.footprint()?;
        let objects = (0..200).map(|index| graph.object(index));
        let objects = objects.map(|(id, bytes)| (Op::Object(id), Seen::Object(Some(bytes))));
        check(system.as_ref(), graph.families.iter().flat_map(sample).chain(objects).collect())?;
        check_writes(system.as_ref(), graph)?;
    }
    for assocdb in systems.iter_mut().filter_map(|system| system.as_assocdb()) {
        hit_rates(assocdb, graph, report)?;
        let mut shape = Shape::default();
        let mut note = |op, seen: Option<Seen>| {
            shape.note(op, seen.as_ref());
            Ok(())
        };
        assocdb
            .driver(4)?
            .observe(&mut Requests::new(Mix::Tao, graph, 1).take(500_000), &mut note)?;
        report.shape(&shape);
    }

    let streams = |mix, seed| {
        systems.iter().map(|_| Box::new(Requests::new(mix, graph, seed)) as Ops).collect::<Vec<_>>()
    };
    let mut tao = streams(Mix::Tao, 2);
    for (system, ops) in systems.iter().zip(&mut tao) {
        let mut driver = system.driver(CONNECTIONS)?;
        driver.run(ops, Pace::Pipeline(32), Duration::from_secs(8))?;
        settle(system.process().pid());
        let run = driver.run(ops, Pace::Rate(ARRIVAL_RATE), LATENCY_TIME)?;
        report.latency(system.name(), ARRIVAL_RATE, run.percentiles());
    }
    report.speed(
        "TAO's mix, warm",
        32,
        race(systems, &mut tao, 32, MIX_TIME)?,
        Target::BestPeer(1.5),
    );
    report.speed(
        "TAO's mix, warm",
        1,
        race(systems, &mut tao, 1, MIX_TIME)?,
        Target::BestPeer(1.5),
    );
    let mut linkbench = streams(Mix::LinkBench, 3);
    for depth in [32, 1] {
        report.speed(
            "LinkBench's mix",
            depth,
            race(systems, &mut linkbench, depth, MIX_TIME)?,
            Target::None,
        );
    }
    Ok(())
}

/// Fails unless each kind of write has its effect.
fn check_writes(system: &dyn System, graph: Social) -> Result<()> {
    let list = List { id1: 1, ..graph.families[0].list(0) };
    let [gone, moved, kept] = [1, 2, 3].map(|n| Edge { id2: n, time: n, bytes: 9 });
    let writes = [gone, moved, kept].map(|edge| Op::Add(list, edge)).into_iter();
    let mut writes = writes.chain([Op::Delete(list, gone), Op::ChangeType(list, moved)]).chain([
        Op::AddObject(1, 5),
        Op::UpdateObject(1, 7),
        Op::AddObject(2, 5),
        Op::DeleteObject(2),
    ]);
    system.driver(1)?.run(&mut writes, Pace::Pipeline(1), Duration::MAX)?;
    check(
        system,
        vec![
            (Op::Range(list, 9), Seen::Edges(vec![kept])),
            (Op::Count(list), Seen::Count(1)),
            (Op::Range(List { atype: MUTED, ..list }, 9), Seen::Edges(vec![moved])),
            (Op::Object(1), Seen::Object(Some(7))),
            (Op::Object(2), Seen::Object(None)),
        ],
    )
}

fn hit_rates(assocdb: &mut Assocdb, graph: Social, report: &mut Report) -> Result<()> {
    for mebibytes in [1, 4, 16, 32, 64, 128] {
        assocdb.restart(Some(mebibytes << 20))?;
        let mut reads = Requests::new(Mix::Tao, graph, 4).filter(|op| {
            matches!(op, Op::Count(_) | Op::Get(..) | Op::Range(..) | Op::Since(..) | Op::Object(_))
        });
        let mut run = |count| -> Result<(f64, f64)> {
            assocdb.driver(4)?.run(
                &mut reads.by_ref().take(count),
                Pace::Pipeline(32),
                Duration::MAX,
            )?;
            Ok((assocdb.stat("cache_hits")?, assocdb.stat("cache_misses")?))
        };
        let (warm, after) = (run(500_000 + 30_000 * mebibytes as usize)?, run(300_000)?);
        report.hit_rate(mebibytes, (after.0 - warm.0) / (after.0 + after.1 - warm.0 - warm.1));
    }
    assocdb.restart(None)
}
