//! Replacing a damaged database with one that is rebuilt from what can still be read.
//!
//! An edge is stored up to four times: itself, its inverse, the index, and the change log while that
//! keeps it. So most damage to one file loses little or nothing.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::database::Family;
use super::directory::{Directory, failed};
use super::view::decode_row;
use super::wreck::Wreck;
use super::{RocksOptions, RocksStore};
use crate::format::{keys, values};
use crate::rebuild::{Rebuild, Salvaged};
use crate::store::{self, Row, Store, Table, Tip};
use crate::{Class, Effect, Record, Report, Result, TypeDef, fail, verify};

/// What [`repair`] found and did.
#[derive(Clone, Debug)]
pub struct Repaired {
    /// What was wrong with the files.
    pub damage: Vec<String>,
    /// What is, or may be, missing or out of date now. If this is empty, nothing is.
    pub losses: Vec<String>,
    /// What the new store holds.
    pub report: Report,
    /// Where the old files are.
    pub kept: PathBuf,
}

/// Rebuilds the data directory at `path`. The old files are moved aside only once that has worked.
pub fn repair(path: impl AsRef<Path>) -> Result<Repaired> {
    let directory = Directory::lock(path.as_ref(), false)?;
    let (scratch, ready) = (directory.path().join("repair"), directory.replacement());
    let _ = fs::remove_dir_all(&scratch);
    let rebuilt = if ready.exists() {
        let unknown =
            "whatever an interrupted repair lost; it is now finished, but its report is gone";
        Ok((Vec::new(), vec![unknown.to_owned()]))
    } else {
        rebuild(&directory, &scratch)
    };
    let _ = fs::remove_dir_all(&scratch);
    let (damage, losses) = rebuilt?;
    let kept = directory.adopt_replacement()?;
    drop(directory);
    let report = store::read(&RocksStore::open_read_only(path, RocksOptions::default())?, verify)?;
    Ok(Repaired { damage, losses, report, kept })
}

/// Leaves a sound store as the directory's replacement, and returns the damage and the losses.
fn rebuild(directory: &Directory, scratch: &Path) -> Result<(Vec<String>, Vec<String>)> {
    let (sealed, mut damage) = match directory.sealed() {
        Ok(position) => (Some(position), Vec::new()),
        Err(error) if error.class() == Class::Storage => (None, vec![error.to_string()]),
        Err(error) => return Err(error),
    };
    let new = scratch.join("new");
    let store = RocksStore::open(&new, RocksOptions::default())?;
    let mut wreck = Wreck::open(&directory.rocksdb(), sealed.unwrap_or(0), scratch)?;
    damage.append(&mut wreck.damage);
    let losses = salvage(&wreck, sealed, &store)?;

    // The salvage is not history that a reader of the log should replay.
    store.trim_log(store::read(&store, |view| Ok(view.tip().stamp.position))?)?;
    store.compact().and_then(|()| store.flush())?;
    if let Some(problem) = store::read(&store, verify)?.described.first() {
        fail!(Storage, "the rebuilt store is not sound, so nothing was replaced: {problem}");
    }
    drop(store);
    fs::rename(&new, directory.replacement()).map_err(failed("rename", &new))?;
    Ok((damage, losses))
}

/// Fills `store` from the wreck, and returns the losses.
fn salvage(wreck: &Wreck, sealed: Option<u64>, store: &dyn Store) -> Result<Vec<String>> {
    let Survey { tip, types, runs } = Survey::of(wreck)?;
    let mut rebuild = Rebuild::new(store, tip.next_id);
    for def in types {
        rebuild.offer(Salvaged::Effect(Effect::Type(def.into())))?;
    }

    let mut doubts = Vec::new();
    for (table, rows) in [
        (Table::Lists, "edges from"),
        (Table::Index, "index rows of"),
        (Table::Objects, "objects with"),
    ] {
        let doubtful =
            wreck.scan(table.into(), &mut |key, value| match decode_row(table, key, value)? {
                Row::Head(..) => Ok(()),
                Row::Edge(list, edge) => rebuild.offer(Salvaged::Edge(list, edge)),
                Row::Index(list, place) => rebuild.offer(Salvaged::Index(list, place)),
                Row::Object(id, object) => {
                    rebuild.offer(Salvaged::Effect(Effect::Object(id, Some(object))))
                }
            })?;
        let id = |key: &[u8]| key.first_chunk().map_or(0, |id| u64::from_be_bytes(*id));
        doubts.extend(doubtful.iter().map(|(start, end)| {
            match (id(start), end.map_or(u64::MAX, |end| id(&end))) {
                (0, u64::MAX) => format!("{rows} any id"),
                (first, last) => format!("{rows} ids {first} to {last}"),
            }
        }));
    }

    // Replaying a change is safe only if every later one that the tables hold is replayed too.
    let first_recent = wreck.recent.values().next().map(|value| values::decode::<Record>(value));
    let first_recent = first_recent.transpose()?.map_or(u64::MAX, |record| record.after.position);
    let replayed: Vec<_> =
        runs.into_iter().skip_while(|run| run.end < tip.stamp.position.min(first_recent)).collect();
    let start = replayed.first().map_or(tip.stamp.position, |run| run.start);
    each_record(wreck, &mut |record| {
        let effects =
            record.changes.into_iter().flatten().filter(|_| record.after.position >= start);
        let mut rows = effects.filter(|effect| !matches!(effect, Effect::Type(_)));
        rows.try_for_each(|effect| rebuild.offer(Salvaged::Effect(effect)))
    })?;
    rebuild.commit()?;

    let (mut losses, mut reached) = (Vec::new(), start);
    for run in replayed.into_iter().chain(sealed.map(|end| end..end)) {
        if run.start > reached {
            let count = run.start - reached;
            losses.push(format!(
                "{count} committed changes: positions {} to {}",
                reached + 1,
                run.start
            ));
        }
        reached = reached.max(run.end);
    }
    if sealed.is_none() {
        losses.push(format!(
            "any changes after position {reached}: the seal would have said if there were any"
        ));
    }
    if start > 0 {
        losses.extend(doubts.into_iter().map(|rows| {
            format!(
                "{rows} may be missing, older or undeleted, unless written after position {start}"
            )
        }));
        if rebuild.bare > 0 {
            losses.push(format!("the fields of up to {} rows", rebuild.bare));
        }
    }
    if rebuild.untyped > 0 {
        losses.push(format!("{} rows whose type's declaration is gone", rebuild.untyped));
    }
    Ok(losses)
}

/// What must be known before any row is restored.
struct Survey {
    tip: Tip,
    /// The newest definition of each type, as far as their numbers have no gap.
    types: Vec<TypeDef>,
    /// The unbroken stretches of the log: each runs from after one position up to another.
    runs: Vec<Range<u64>>,
}

impl Survey {
    fn of(wreck: &Wreck) -> Result<Self> {
        let (mut tip, mut runs) = (Tip::default(), Vec::<Range<u64>>::new());
        let mut types = std::collections::BTreeMap::<u16, TypeDef>::new();
        // Types only grow, so the definition with the most fields is the newest.
        let mut learn = |def: TypeDef| {
            if types.get(&def.number).is_none_or(|known| known.fields.len() <= def.fields.len()) {
                types.insert(def.number, def);
            }
        };
        each_record(wreck, &mut |record| {
            match runs.last_mut() {
                Some(run) if run.end == record.after.position => run.end = record.end().position,
                _ => runs.push(record.after.position..record.end().position),
            }
            for effect in record.changes.into_iter().flatten() {
                if let Effect::Type(def) = effect {
                    learn(*def);
                }
            }
            Ok(())
        })?;
        for family in [Family::Meta, Family::SchemaCopy] {
            wreck.scan(family, &mut |key, value| {
                if key == keys::TIP {
                    tip = values::decode(value)?;
                } else if key.starts_with(keys::TYPE_PREFIX) {
                    learn(values::decode(value)?);
                }
                Ok(())
            })?;
        }
        let types = types.into_values().zip(1..).take_while(|(def, number)| def.number == *number);
        Ok(Self { tip, types: types.map(|(def, _)| def).collect(), runs })
    }
}

/// Visits, in order and once each, the log records of the tables and of the write-ahead logs.
fn each_record(wreck: &Wreck, visit: &mut dyn FnMut(Record) -> Result<()>) -> Result<()> {
    let mut recent = wreck.recent.iter().peekable();
    wreck.scan(Family::Log, &mut |key, value| {
        while let Some((other, value)) = recent.next_if(|(other, _)| ***other <= *key) {
            if **other < *key {
                visit(values::decode(value)?)?;
            }
        }
        visit(values::decode(value)?)
    })?;
    recent.try_for_each(|(_, value)| visit(values::decode(value)?))
}
