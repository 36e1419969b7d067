//! The RocksDB store.
//!
//! Opening is two steps. The database is first opened read-only and compared with the seal, because
//! opening it for writing deletes whatever files a damaged manifest no longer mentions.

mod database;
mod diagnosis;
mod directory;
mod gaps;
mod options;
mod repair;
mod view;
mod wreck;

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use database::{Database, Family};
use directory::{Directory, SealFile};
pub use options::RocksOptions;
use options::Settings;
use parking_lot::{Mutex, RwLock};
pub use repair::{Repaired, repair};

use super::{Batch, Store, Tip, View};
use crate::format::keys::{self, NumberKey};
use crate::{Class, Error, Result, fail};

/// How stale the seal may be after a power loss, while commits go on.
const SEAL_SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// Reopening stops reads for a moment, so it is not tried until the disk takes this much.
const PROBE_BYTES: usize = 4 << 20;

/// A [`Store`] in a local directory, which one process uses at a time.
pub struct RocksStore {
    /// An error only if the database could not be reopened, even for reading.
    db: RwLock<Result<Database>>,
    /// `None` if the store was opened read-only.
    writer: Option<Mutex<Writer>>,
    settings: Settings,
    /// Last, so that the lock outlives the database.
    directory: Directory,
}

struct Writer {
    /// `None` from a failed commit until the next reopening.
    tip: Option<Tip>,
    seal: SealFile,
    seal_synced: Instant,
}

impl RocksStore {
    /// Opens the data directory at `path`, creating it if it is missing or empty.
    pub fn open(path: impl AsRef<Path>, options: RocksOptions) -> Result<Self> {
        let (directory, settings) = (Directory::lock(path.as_ref(), true)?, Settings::new(options));
        let (db, tip) = open_writable(&directory, &settings).map_err(advise(&directory))?;
        let seal = directory.open_seal()?;
        let writer = Some(Mutex::new(Writer { tip: Some(tip), seal, seal_synced: Instant::now() }));
        Ok(Self { db: RwLock::new(Ok(db)), writer, settings, directory })
    }

    /// Opens an existing data directory without changing it.
    pub fn open_read_only(path: impl AsRef<Path>, options: RocksOptions) -> Result<Self> {
        let (directory, settings) =
            (Directory::lock(path.as_ref(), false)?, Settings::new(options));
        let db = open_checked(&directory, &settings).map_err(advise(&directory))?;
        Ok(Self { db: RwLock::new(Ok(db)), writer: None, settings, directory })
    }

    /// Rewrites every table file, dropping deleted rows and trimmed log records.
    pub fn compact(&self) -> Result<()> {
        self.with_db(|db| {
            db.flush_all()?;
            for family in Family::ALL {
                compact(db, family, None);
            }
            Ok(())
        })
    }

    fn with_db<T>(&self, job: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        job(self.db.read().as_ref().map_err(Error::clone)?)
    }

    fn writer(&self) -> Result<&Mutex<Writer>> {
        self.writer.as_ref().ok_or_else(|| Class::Invalid.error("the store is open read-only"))
    }
}

impl Store for RocksStore {
    fn view(&self, read: &mut dyn FnMut(&dyn View)) -> Result<()> {
        self.with_db(|db| db.view(read))
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        let mut writer = self.writer()?.lock();
        let Some(current) = writer.tip.take() else {
            fail!(TryAgain, "the store has not been reopened since a write failed");
        };
        let tip = batch.advance(current)?;
        self.with_db(|db| {
            let (mut rows, churned) = (db.rows(), db.gaps.prepare(batch));
            rows.add_batch(batch, tip);
            rows.write_durably().map_err(|cause| {
                Class::InDoubt.error(format!("the write may not have reached the disk: {cause}"))
            })?;
            for (list, head) in churned {
                // A list that cannot be surveyed is only slower to read.
                let _ = db.view(|view| db.gaps.survey(view, list, head));
            }
            Ok(())
        })?;
        writer.tip = Some(tip);
        let mut sealed = writer.seal.advance(tip.stamp.position);
        if current.stamp.epoch != tip.stamp.epoch
            || writer.seal_synced.elapsed() > SEAL_SYNC_INTERVAL
        {
            sealed = sealed.and_then(|()| writer.seal.sync());
            writer.seal_synced = Instant::now();
        }
        // The commit is durable either way; a seal that lags only vouches for less.
        if let Err(cause) = sealed {
            tracing::warn!("cannot write {}: {cause}", self.directory.seal_path().display());
        }
        Ok(())
    }

    fn trim_log(&self, position: u64) -> Result<()> {
        self.writer()?;
        self.with_db(|db| {
            let position = position.max(db.view(|view| view.trimmed())??);
            let mut rows = db.rows();
            rows.set(Family::Meta, keys::TRIMMED, Some(position));
            rows.write_durably().map_err(storage)?;
            self.settings.trimmed.store(position, Ordering::Relaxed);
            let (first, last) = (NumberKey::new(0), NumberKey::new(position));
            db.delete_file_in_range_cf(db.family(Family::Log), first, last).map_err(storage)?;
            compact(db, Family::Log, Some(last.as_ref()));
            Ok(())
        })
    }

    fn reopen(&self) -> Result<()> {
        let mut writer = self.writer()?.lock();
        self.directory.probe(PROBE_BYTES)?;
        let mut db = self.db.write();
        *db = Err(Class::TryAgain.error("the store is being reopened"));
        writer.tip = None;
        match open_writable(&self.directory, &self.settings) {
            Ok((reopened, tip)) => {
                (*db, writer.tip) = (Ok(reopened), Some(tip));
                Ok(())
            }
            Err(error) => {
                *db = open_checked(&self.directory, &self.settings);
                Err(error)
            }
        }
    }

    fn flush(&self) -> Result<()> {
        let writer = self.writer()?.lock();
        writer.seal.sync().map_err(directory::failed("sync", &self.directory.seal_path()))?;
        // After a failed commit the write-ahead log stays, and the next opening recovers from it.
        writer.tip.map_or(Ok(()), |_| self.with_db(Database::flush_all))
    }
}

fn compact(db: &Database, family: Family, up_to: Option<&[u8]>) {
    let mut options = rocksdb::CompactOptions::default();
    options.set_bottommost_level_compaction(rocksdb::BottommostLevelCompaction::ForceOptimized);
    db.compact_range_cf_opt(db.family(family), None::<&[u8]>, up_to, &options);
}

/// Opens read-only, and refuses a database that holds less than the seal vouches for.
fn open_checked(directory: &Directory, settings: &Settings) -> Result<Database> {
    open_up_to(directory.sealed()?, &directory.rocksdb(), settings)
}

fn open_up_to(sealed: u64, path: &Path, settings: &Settings) -> Result<Database> {
    let checked = Database::open_read_only(path, settings).and_then(|db| {
        let found = db.view(|view| view.tip().stamp.position)?;
        if found < sealed {
            fail!(Storage, "the log ends at change {found}, but {sealed} were committed");
        }
        Ok(db)
    });
    checked.map_err(|error| diagnosis::name_suspects(&error, path, settings))
}

fn open_writable(directory: &Directory, settings: &Settings) -> Result<(Database, Tip)> {
    let fresh = directory.sealed()? == 0;
    if !fresh {
        open_checked(directory, settings)?;
    }
    let db = Database::open(&directory.rocksdb(), settings, fresh)?;
    directory.sync()?;
    let (tip, trimmed) = db.view(|view| (view.tip(), view.trimmed()))?;
    settings.trimmed.store(trimmed?, Ordering::Relaxed);
    Ok((db, tip))
}

fn advise(directory: &Directory) -> impl FnOnce(Error) -> Error {
    move |error| {
        let advice = match error.class() {
            Class::Storage if diagnosis::is_the_system(&error) => "",
            Class::Storage => ". If the data is damaged, restore a copy or run assocdb repair",
            _ => return error,
        };
        Class::Storage.error(format!("cannot open {}: {error}{advice}", directory.path().display()))
    }
}

fn storage(cause: rocksdb::Error) -> Error {
    Class::Storage.error(cause)
}
