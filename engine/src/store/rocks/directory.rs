//! A data directory: its lock, its seal, and the folder that RocksDB owns.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use zerocopy::IntoBytes;

use crate::format::VERSION;
use crate::format::seal::{BadSeal, Seal};
use crate::{Class, Error, Result, fail};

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
        if !directory.seal_path().exists() && !directory.rocksdb().join("CURRENT").exists() {
            if !create || !directory.is_empty().map_err(failed("list", path))? {
                let hint = if create { ", and is not empty; choose another" } else { "" };
                fail!(Invalid, "{} is not an assocdb data directory{hint}", path.display());
            }
            directory.replace_seal(0)?;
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

    /// The position that the seal vouches for. At 0, the store may not be fully created yet.
    pub(super) fn sealed(&self) -> Result<u64> {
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

    /// Writes a whole new seal, atomically and durably.
    pub(super) fn replace_seal(&self, position: u64) -> Result<()> {
        let (new, path) = (self.path.join(NEW_SEAL), self.seal_path());
        write_durably(&new, Seal::new(position).as_bytes())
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

    /// Checks that the disk takes, and syncs, a file of `bytes`.
    pub(super) fn probe(&self, bytes: usize) -> Result<()> {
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
