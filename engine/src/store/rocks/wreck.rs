//! Reading what can still be read of a damaged RocksDB database, without changing it.
//!
//! No one opening gets everything, so there are three:
//!
//! - The database as it is, if it opens. That is exact, but a bad block hides a range of keys, also
//!   in the sound files above and below it.
//! - RocksDB's own repair of the table files, which needs no manifest, and drops whole any file that
//!   has a bad block. It fills in the hidden ranges.
//! - The write-ahead logs alone, skipping bad records. They hold the newest change records.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rocksdb::{DB, DBRawIterator, ReadOptions};

use super::database::{Database, Family};
use super::directory::{failed, list};
use super::options::{RocksOptions, Settings};
use super::{open_up_to, storage};
use crate::Result;
use crate::format::keys::EdgeKey;

/// A key as a number, padded to the longest.
type Padded = [u8; size_of::<EdgeKey>()];

/// Takes a row's key and value.
type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

pub(super) struct Wreck {
    exact: Option<Database>,
    tables: DB,
    /// The change records of the write-ahead logs, by key.
    pub(super) recent: BTreeMap<Box<[u8]>, Box<[u8]>>,
    /// What has been found wrong so far.
    pub(super) damage: Vec<String>,
}

impl Wreck {
    /// Opens the database at `path`, which should reach position `sealed`, with room in `scratch`.
    pub(super) fn open(path: &Path, sealed: u64, scratch: &Path) -> Result<Self> {
        let settings = Settings::new(RocksOptions::default());
        let names = list(path).map_err(failed("list", path))?;
        let with_suffix = |suffix| names.iter().filter(move |name| name.ends_with(suffix));
        let mut damage = Vec::new();
        let exact =
            open_up_to(sealed, path, &settings).map_err(|e| damage.push(e.to_string())).ok();

        let lenient = settings.lenient();
        let copy = scratch.join("tables");
        drop(Database::open(&copy, &settings, true)?);
        for name in with_suffix(".sst") {
            fs::hard_link(path.join(name), copy.join(name)).map_err(failed("link into", &copy))?;
        }
        DB::repair(&lenient, &copy).map_err(storage)?;
        let dropped = list(&copy.join("lost")).unwrap_or_default().into_iter();
        damage.extend(
            dropped.filter(|name| name.ends_with(".sst")).map(|n| format!("{n} is not whole")),
        );
        let families = DB::list_cf(&lenient, &copy).map_err(storage)?;
        let tables =
            DB::open_cf_for_read_only(&lenient, &copy, families, false).map_err(storage)?;

        // An empty database replays any log that is numbered above its own.
        let copy = scratch.join("logs");
        drop(Database::open(&copy, &settings, true)?);
        let mut logs: Vec<_> = with_suffix(".log").collect();
        logs.sort_by_key(|name| name.len());
        for (name, number) in logs.into_iter().zip(100_000..) {
            let to = copy.join(format!("{number}.log"));
            fs::copy(path.join(name), &to).map_err(failed("write", &to))?;
        }
        let logs = DB::open_cf_for_read_only(&lenient, &copy, Family::ALL.map(Family::name), false);
        let mut recent = BTreeMap::new();
        scan_range(&logs.map_err(storage)?, Family::Log, &[], None, &mut |key, value| {
            recent.insert(key.into(), value.into());
            Ok(())
        })?;
        Ok(Self { exact, tables, recent, damage })
    }

    /// Visits the readable rows of a family, in key order. Returns the ranges of keys, each with its
    /// start and its end if it has one, where rows may be missing or out of date.
    pub(super) fn scan(
        &self,
        family: Family,
        visit: Visit,
    ) -> Result<Vec<(Padded, Option<Padded>)>> {
        let Some(db) = &self.exact else {
            scan_range(&self.tables, family, &[], None, visit)?;
            return Ok(vec![(Padded::default(), None)]);
        };
        let (mut doubtful, mut from) = (Vec::new(), Vec::new());
        loop {
            let mut rows = seek(db, db.family(family), &from);
            while let Some((key, value)) = rows.item() {
                visit(key, value)?;
                from.clear();
                from.extend(key.iter().chain(&[0]));
                rows.next();
            }
            if rows.status().is_ok() {
                return Ok(doubtful);
            }
            let start = std::array::from_fn(|index| from.get(index).copied().unwrap_or(0));
            let end = next_readable(start, |key| seek(db, db.family(family), key).status().is_ok());
            scan_range(&self.tables, family, &from, end.as_ref(), visit)?;
            doubtful.push((start, end));
            let Some(end) = end else { return Ok(doubtful) };
            from = end.to_vec();
        }
    }
}

fn seek<'a>(db: &'a DB, family: &rocksdb::ColumnFamily, key: &[u8]) -> DBRawIterator<'a> {
    let mut options = ReadOptions::default();
    options.set_total_order_seek(true);
    let mut rows = db.raw_iterator_cf_opt(family, options);
    rows.seek(key);
    rows
}

fn scan_range(
    db: &DB,
    family: Family,
    from: &[u8],
    end: Option<&Padded>,
    visit: Visit,
) -> Result<()> {
    // RocksDB's repair knows only the families that have a table file.
    let Some(family) = db.cf_handle(family.name()) else { return Ok(()) };
    let mut rows = seek(db, family, from);
    while let Some((key, value)) = rows.item().filter(|row| end.is_none_or(|end| row.0 < &end[..]))
    {
        visit(key, value)?;
        rows.next();
    }
    rows.status().map_err(storage)
}

/// The least key after `bad` that can be sought to, by doubling steps and then halving them.
fn next_readable(mut bad: Padded, readable: impl Fn(&[u8]) -> bool) -> Option<Padded> {
    const BITS: usize = 8 * size_of::<Padded>();
    let mut step = |bit| plus(bad, bit).filter(|key| !readable(key)).map(|key| bad = key).is_some();
    let overshot = (0..BITS).find(|&bit| !step(bit)).unwrap_or(BITS);
    (0..overshot).rev().for_each(|bit| _ = step(bit));
    plus(bad, 0)
}

/// `key + 2^bit`, unless that overflows.
fn plus(mut key: Padded, bit: usize) -> Option<Padded> {
    let mut carry = 1 << (bit % 8);
    for byte in key.iter_mut().rev().skip(bit / 8) {
        let overflowed;
        (*byte, overflowed) = byte.overflowing_add(carry);
        carry = overflowed.into();
    }
    (carry == 0).then_some(key)
}
