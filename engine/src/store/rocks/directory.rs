//! A data directory: its lock, its seal, and the folder that RocksDB owns.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use zerocopy::IntoBytes;

use crate::format::VERSION;
use crate::format::seal::{BadSeal, Seal};
use crate::{Class, Error, Result, Time, fail};

const SEAL: &str = "ASSOCDB";
const NEW_SEAL: &str = "ASSOCDB.new";
const ROCKSDB: &str = "rocksdb";

/// A directory that no other process is using. Dropping it lets the next one in.
pub(super) struct Directory {
    path: PathBuf,
    handle: File,
}

/// The seal file, open for advancing.
pub(super) struct SealFile(File);

impl Directory {
    /// Locks the directory at `path`; with `create`, makes it a data directory if it is empty.
    pub(super) fn lock(path: &Path, create: bool) -> Result<Self> {
        if create && !path.exists() {
            create_durably(path).map_err(failed("create", path))?;
        }
        let handle = File::open(path).map_err(failed("open", path))?;
        match handle.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                fail!(Conflict, "{} is in use by another assocdb process", path.display())
            }
            Err(TryLockError::Error(cause)) => return Err(failed("lock", path)(cause)),
        }
        let directory = Self { path: path.to_owned(), handle };
        let has_files = list(&directory.rocksdb()).is_ok_and(|names| !names.is_empty());
        if !has_files && !directory.seal_path().exists() && !directory.replacement().exists() {
            if !create || !directory.is_empty().map_err(failed("list", path))? {
                let hint = if create { ", and is not empty; choose another" } else { "" };
                fail!(Invalid, "{} is not an assocdb data directory{hint}", path.display());
            }
            directory.create_seal()?;
        }
        Ok(directory)
    }

    fn is_empty(&self) -> io::Result<bool> {
        Ok(list(&self.path)?.iter().all(|name| name == "lost+found" || name == NEW_SEAL))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn rocksdb(&self) -> PathBuf {
        self.path.join(ROCKSDB)
    }

    pub(super) fn seal_path(&self) -> PathBuf {
        self.path.join(SEAL)
    }

    /// Where a repair leaves a whole data directory that is to replace this one's contents.
    pub(super) fn replacement(&self) -> PathBuf {
        self.path.join("repaired")
    }

    /// Moves the replacement in, and returns where the old files went. Until its last step the store
    /// does not open, and calling this again goes on from where it stopped.
    pub(super) fn adopt_replacement(&self) -> Result<PathBuf> {
        let (new, kept) = (self.replacement(), self.path.join(format!("damaged-{}", Time::now())));
        let adopt = || -> io::Result<()> {
            fs::create_dir(&kept)?;
            for name in [ROCKSDB, SEAL].into_iter().filter(|name| new.join(name).exists()) {
                self.handle.sync_all()?;
                if self.path.join(name).exists() {
                    fs::rename(self.path.join(name), kept.join(name))?;
                }
                fs::rename(new.join(name), self.path.join(name))?;
            }
            self.handle.sync_all()?;
            fs::remove_dir(&new).and_then(|()| self.handle.sync_all())
        };
        adopt().map_err(failed("replace the files of", &self.path)).map(|()| kept)
    }

    /// The position that the seal vouches for. At 0, the store may not be fully created yet.
    pub(super) fn sealed(&self) -> Result<u64> {
        if self.replacement().exists() {
            fail!(Storage, "a repair was interrupted, and must be run again to finish");
        }
        let path = self.seal_path();
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                fail!(Storage, "{} is missing", path.display())
            }
            read => read.map_err(failed("read", &path))?,
        };
        match Seal::parse(&bytes) {
            Ok(position) => Ok(position),
            Err(BadSeal::Damaged) => fail!(Storage, "{} is damaged", path.display()),
            Err(BadSeal::Version(version)) => fail!(
                Invalid,
                "{} has format version {version}, but this assocdb reads version {VERSION}; \
                 use a newer assocdb",
                self.path.display()
            ),
        }
    }

    /// Writes the seal of an empty store, atomically and durably.
    fn create_seal(&self) -> Result<()> {
        let (new, path) = (self.path.join(NEW_SEAL), self.seal_path());
        write_durably(&new, Seal::new(0).as_bytes())
            .and_then(|()| fs::rename(&new, &path))
            .and_then(|()| self.handle.sync_all())
            .map_err(failed("write", &path))
    }

    pub(super) fn open_seal(&self) -> Result<SealFile> {
        let path = self.seal_path();
        File::options().write(true).open(&path).map(SealFile).map_err(failed("open", &path))
    }

    /// Makes the entries of the directory itself durable.
    pub(super) fn sync(&self) -> Result<()> {
        self.handle.sync_all().map_err(failed("sync", &self.path))
    }

    /// Checks that the disk has room to turn the write-ahead logs into table files, as an opening
    /// does, with `bytes` to spare; and that it takes, and syncs, a file of that size.
    pub(super) fn probe(&self, bytes: usize) -> Result<()> {
        let logs =
            list(&self.rocksdb()).unwrap_or_default().into_iter().filter(|n| n.ends_with(".log"));
        let sizes = logs.filter_map(|name| Some(self.rocksdb().join(name).metadata().ok()?.len()));
        let needed = sizes.sum::<u64>() + bytes as u64;
        if rustix::fs::fstatvfs(&self.handle)
            .is_ok_and(|disk| disk.f_bavail * disk.f_frsize < needed)
        {
            let (path, mebibytes) = (self.path.display(), needed.div_ceil(1 << 20));
            fail!(
                Storage,
                "the disk of {path} is full; writes resume once {mebibytes} MiB are free"
            );
        }
        let path = self.path.join("probe");
        let written = write_durably(&path, &vec![0xA5; bytes]);
        written.and(fs::remove_file(&path)).map_err(failed("write", &path))
    }
}

impl SealFile {
    /// Vouches for a position that is already durable. The seal lies within one sector, so this
    /// needs no sync to be safe: a power loss leaves an older seal, which vouches for less.
    pub(super) fn advance(&self, position: u64) -> io::Result<()> {
        self.0.write_all_at(Seal::new(position).as_bytes(), 0)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}

/// The names in a directory, sorted.
pub(super) fn list(path: &Path) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    let mut names = fs::read_dir(path)?.map(name).collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = File::create(path)?;
    file.write_all_at(bytes, 0)?;
    file.sync_all()
}

/// Creates a directory that only its owner can enter, and syncs every entry that leads to it.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let created = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    path.ancestors().skip(1).take(created).try_for_each(|parent| File::open(parent)?.sync_all())
}

pub(super) fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let class = match cause.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied => {
                Class::Invalid
            }
            _ => Class::Storage,
        };
        class.error(format!("cannot {action} {}: {cause}", path.display()))
    }
}
