//! Every file of a data directory is flipped, cut short and deleted, after a clean stop and after a
//! crash. The store then answers rightly, fails with a storage error, or refuses to open and names
//! the file. Repair always leaves a sound store, and never claims too much.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use assocdb::store::{self, RocksOptions, RocksStore, Store};
use assocdb::testing::{IDS, Model, Step, agree, copy_tree, declare_types, effort, files, seed};
use assocdb::{Class, Graph, Query, Retention, Shard, Window};
use fastrand::Rng;
use tempfile::TempDir;

#[derive(Clone, Copy, Debug)]
enum Harm {
    Flip(usize),
    Truncate(usize),
    Delete,
}

struct Sample {
    dir: TempDir,
    model: Model,
}

fn scratch() -> TempDir {
    tempfile::tempdir().expect("a scratch directory")
}

/// A directory with table files on several levels. After a crash, it also has a write-ahead log.
fn sample(random: &mut Rng, crashed: bool, trimmed: bool) -> Sample {
    let (live, dir) = (scratch(), scratch());
    let store = Arc::new(RocksStore::open(live.path(), RocksOptions::default()).expect("a store"));
    let shard = Shard::new(Arc::clone(&store) as _, Retention::default()).expect("a shard");
    declare_types(&shard);
    let mut model = Model::new(shard.schema());
    for (phase, steps) in [1200, 300, 300].into_iter().enumerate() {
        (0..steps)
            .for_each(|_| agree(&shard, &mut model, &Step::from(random.u64(..).to_le_bytes())));
        match phase {
            0 if trimmed => {
                let end = store::read(store.as_ref(), |view| Ok(view.tip().stamp.position));
                end.and_then(|end| store.trim_log(end)).and_then(|()| store.compact())
            }
            0 => store.compact(),
            1 => store.flush(),
            _ => Ok(()),
        }
        .expect("upkeep");
    }
    if !crashed {
        drop((shard, store));
    }
    // The files of an idle store are what `kill -9` would leave.
    copy_tree(live.path(), dir.path());
    Sample { dir, model }
}

/// Each file of `dir`, with each harm to try on it.
fn harms(dir: &Path, random: &mut Rng, per_file: u32) -> Vec<(PathBuf, Harm)> {
    let mut harms = Vec::new();
    for (file, len) in files(dir).expect("a directory") {
        let len = len as usize;
        harms.push((file.clone(), Harm::Delete));
        for n in (0..per_file).filter(|_| len > 0) {
            // Half near the end, where damage looks most like a write that was torn.
            let mut offset =
                || random.usize(if n % 2 == 0 { 0 } else { len.saturating_sub(600) }..len);
            harms.extend(
                [Harm::Flip(offset()), Harm::Truncate(offset())].map(|h| (file.clone(), h)),
            );
        }
    }
    harms
}

fn harmed(sample: &Sample, file: &Path, harm: Harm) -> TempDir {
    let copy = scratch();
    copy_tree(sample.dir.path(), copy.path());
    let path = copy.path().join(file);
    let mut bytes = fs::read(&path).expect("a file");
    match harm {
        Harm::Flip(at) => bytes[at] ^= 0xFF,
        Harm::Truncate(at) => bytes.truncate(at),
        Harm::Delete => {}
    }
    if let Harm::Delete = harm { fs::remove_file(path) } else { fs::write(path, bytes) }
        .expect("harm");
    copy
}

/// Queries that cover every row.
fn queries(model: &Model) -> Vec<Query> {
    let lists = model.lists().into_iter().flat_map(|list| {
        let id2s = model.list(list).iter().map(|edge| edge.id2).chain(IDS).collect();
        let (pos, limit, window) = (0, 6000, Window::ALL);
        let ranges = [Query::Range { list, pos, limit }, Query::TimeRange { list, window, limit }];
        ranges.into_iter().chain([Query::Count(list), Query::Get { list, id2s, window }])
    });
    lists.chain(IDS.map(Query::Object)).collect()
}

/// What became of a harmed directory. Panics on any other outcome than these three.
fn outcome(sample: &Sample, file: &Path, harm: Harm) -> &'static str {
    let dir = harmed(sample, file, harm);
    let shard = match Shard::open(dir.path()) {
        Ok(shard) => shard,
        Err(refusal) => {
            let name = file.file_name().expect("a name").to_string_lossy();
            // What is gone has left no trace of its number.
            let kind = if name.ends_with(".log") { "*.log" } else { "MANIFEST-*" };
            let unknowable = matches!(harm, Harm::Delete) && !name.ends_with(".sst");
            let message = refusal.to_string();
            let named = message.contains(&*name) || (unknowable && message.contains(kind));
            assert!(named && refusal.class() == Class::Storage, "{file:?} {harm:?}: {message}");
            return "refused to open";
        }
    };
    let mut outcome = "right answers";
    for query in queries(&sample.model) {
        match shard.query(query.clone()) {
            Err(error) if error.class() == Class::Storage => outcome = "storage errors",
            answer => {
                assert!(answer == Ok(sample.model.query(&query)), "{file:?} {harm:?}: {query:?}")
            }
        }
    }
    drop(shard);
    let store = RocksStore::open_read_only(dir.path(), RocksOptions::default());
    let report = store.and_then(|store| store::read(&store, assocdb::verify));
    let sound = report.is_ok_and(|report| report.problems == 0);
    assert!(!sound || outcome == "right answers", "{file:?} {harm:?}: verify missed it");
    outcome
}

fn never_answers_wrongly(crashed: bool) {
    let mut random = Rng::with_seed(seed());
    let (sample, mut tally) = (sample(&mut random, crashed, false), BTreeMap::<_, u32>::new());
    for (file, harm) in harms(sample.dir.path(), &mut random, 4 * effort()) {
        *tally.entry(outcome(&sample, &file, harm)).or_default() += 1;
    }
    println!("crashed: {crashed}, {tally:?}");
    assert_eq!(tally.len(), 3, "each outcome should occur: {tally:?}");
}

#[test]
fn damage_after_a_clean_stop_never_gives_a_wrong_answer() {
    never_answers_wrongly(false);
}

#[test]
fn damage_after_a_crash_never_gives_a_wrong_answer() {
    never_answers_wrongly(true);
}

/// A flipped length makes the last record look torn, and RocksDB alone would drop it in silence.
#[test]
fn every_byte_at_the_end_of_each_log_is_guarded() {
    let sample = sample(&mut Rng::with_seed(seed()), true, false);
    let is_log =
        |file: &Path| [".log", "MANIFEST"].iter().any(|s| file.to_string_lossy().contains(s));
    for (file, len) in files(sample.dir.path()).unwrap().into_iter().filter(|file| is_log(&file.0))
    {
        let len = len as usize;
        for at in len.saturating_sub(200 * effort() as usize)..len {
            outcome(&sample, &file, Harm::Flip(at));
        }
    }
}

/// Repairs a harmed directory. Returns its losses, and the share of the edges that are right.
fn repaired(sample: &Sample, file: &Path, harm: Harm) -> (Vec<String>, f64) {
    let dir = harmed(sample, file, harm);
    let repaired = store::repair(dir.path()).unwrap_or_else(|e| panic!("{file:?} {harm:?}: {e}"));
    assert!(repaired.kept.is_dir() && repaired.report.problems == 0);
    let shard = Shard::open(dir.path()).expect("a repaired store opens");
    let (mut right, mut all) = (0, 0);
    for list in sample.model.lists() {
        let (found, expected) =
            (shard.range(list.id1, list.atype, 0, 6000), sample.model.list(list));
        right += found.expect("a list").iter().filter(|edge| expected.contains(edge)).count();
        all += expected.len();
    }
    if repaired.losses.is_empty() {
        let same = |query: Query| shard.query(query.clone()) == Ok(sample.model.query(&query));
        let whole =
            queries(&sample.model).into_iter().all(same) && repaired.report.edges == all as u64;
        assert!(whole, "{file:?} {harm:?}: repair lost something and did not say so");
    }
    (repaired.losses, right as f64 / all as f64)
}

#[test]
fn repair_loses_nothing_while_the_log_is_whole_unless_the_write_ahead_log_is_hit() {
    let mut random = Rng::with_seed(seed());
    let sample = sample(&mut random, true, false);
    for (file, harm) in harms(sample.dir.path(), &mut random, effort()) {
        let (losses, right) = repaired(&sample, &file, harm);
        if file.extension().is_some_and(|extension| extension == "log") {
            assert!(losses[0].contains("committed changes") && right > 0.5, "{harm:?}: {losses:?}");
        } else {
            assert_eq!(right, 1.0, "{file:?} {harm:?}: {losses:?}");
        }
    }
}

#[test]
fn repair_salvages_around_a_bad_block_and_reports_any_loss_once_the_log_is_trimmed() {
    let mut random = Rng::with_seed(seed());
    let sample = sample(&mut random, false, true);
    let mut reported = 0;
    for (file, harm) in harms(sample.dir.path(), &mut random, effort()) {
        reported += usize::from(!repaired(&sample, &file, harm).0.is_empty());
        if let (Harm::Delete, Some("sst")) = (harm, file.extension().and_then(|e| e.to_str())) {
            let (losses, right) = repaired(&sample, &file, Harm::Flip(10));
            assert!(right > 0.95, "{file:?}: {right}: {losses:?}");
        }
    }
    assert!(reported > 0);
}

#[test]
fn without_its_seal_repair_still_salvages_and_does_not_claim_that_nothing_was_lost() {
    let sample = sample(&mut Rng::with_seed(seed()), true, false);
    for also in [".log", "CURRENT"] {
        let dir = harmed(&sample, Path::new("ASSOCDB"), Harm::Delete);
        let doomed = files(dir.path())
            .unwrap()
            .into_iter()
            .filter(|f| f.0.to_string_lossy().ends_with(also));
        doomed.for_each(|(file, _)| fs::remove_file(dir.path().join(file)).unwrap());
        let repaired = store::repair(dir.path()).unwrap();
        assert!(repaired.report.edges > 0 && repaired.losses[0].starts_with("any changes after"));
    }
}

#[test]
fn a_repair_that_is_interrupted_while_it_swaps_is_finished_by_the_next() {
    let sample = sample(&mut Rng::with_seed(seed()), false, false);
    for renames in 0..=4 {
        let dir = harmed(&sample, Path::new("rocksdb/CURRENT"), Harm::Delete);
        let at = |name| dir.path().join(name);
        copy_tree(sample.dir.path(), &at("repaired"));
        let steps = [
            ("rocksdb", "old"),
            ("repaired/rocksdb", "rocksdb"),
            ("ASSOCDB", "old/ASSOCDB"),
            ("repaired/ASSOCDB", "ASSOCDB"),
        ];
        steps[..renames].iter().for_each(|(from, to)| fs::rename(at(from), at(to)).unwrap());

        assert!(
            Shard::open(dir.path())
                .is_err_and(|e| e.to_string().contains("repair was interrupted"))
        );
        store::repair(dir.path()).unwrap();
        assocdb::testing::check_invariants(&Shard::open(dir.path()).unwrap(), &sample.model);
    }
}
