//! Copying data directories.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// The relative path and the size of every file under `dir`, sorted.
pub fn files(dir: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let (name, metadata) = (PathBuf::from(entry.file_name()), entry.metadata()?);
        if metadata.is_dir() {
            found.extend(
                files(&entry.path())?.into_iter().map(|(file, len)| (name.join(file), len)),
            );
        } else {
            found.push((name, metadata.len()));
        }
    }
    found.sort();
    Ok(found)
}

/// Makes `to` a copy of `from` at one instant, by trying until nothing changed during the copy. Of a
/// store that is open, that is what `kill -9` would leave.
pub fn copy_tree(from: &Path, to: &Path) {
    let attempt = || -> io::Result<bool> {
        let _ = fs::remove_dir_all(to);
        let before = files(from)?;
        for (file, _) in &before {
            fs::create_dir_all(to.join(file).parent().unwrap_or(to))?;
            fs::copy(from.join(file), to.join(file))?;
        }
        Ok(files(from)? == before)
    };
    assert!((0..1000).any(|_| attempt().unwrap_or(false)), "cannot copy {}", from.display());
}
