//! Naming the file behind a failure to open. RocksDB often names none, or the wrong one.

use std::path::Path;

use rocksdb::DB;

use super::directory;
use super::options::Settings;
use crate::{Class, Error};

/// Whether the system refused something, and the files may well be sound. RocksDB gives only text.
pub(super) fn is_the_system(error: &Error) -> bool {
    let causes = [
        "No space left",
        "quota exceeded",
        "Too many open files",
        "Permission denied",
        "Read-only",
    ];
    causes.iter().any(|cause| error.to_string().contains(cause))
}

/// `error`, with the files of the database at `path` that may have caused it.
pub(super) fn name_suspects(error: &Error, path: &Path, settings: &Settings) -> Error {
    if is_the_system(error) {
        return error.clone();
    }
    let error = error.to_string();
    let cause = error.split("  The file ").next().unwrap_or(&error);
    let mut names = directory::list(path).unwrap_or_default();
    if let Some(table) = unopenable_table(path, &names, settings) {
        return Class::Storage.error(format!("{table} is damaged ({cause})"));
    }
    // Where a table file is missing, the fault may be a manifest that lost the news of its deletion.
    names.retain(|name| name.ends_with(".log") || name.starts_with("MANIFEST-"));
    names.push("CURRENT".into());
    let unless = if cause.contains(".sst") { "unless that is the cause, " } else { "" };
    Class::Storage.error(format!(
        "{cause}; {unless}{} is damaged, or a *.log or MANIFEST-* file is missing",
        names.join(" or ")
    ))
}

/// The library opens a single table file only in order to ingest it. It then turns down any that a
/// database wrote, before it has copied or changed anything, so every other refusal is damage.
fn unopenable_table<'a>(
    path: &Path,
    names: &'a [String],
    settings: &Settings,
) -> Option<&'a String> {
    let (scratch, mut options) = (tempfile::tempdir().ok()?, settings.lenient());
    options.create_if_missing(true);
    let db = DB::open(&options, scratch.path()).ok()?;
    names.iter().filter(|name| name.ends_with(".sst")).find(|name| {
        let refusal = db.ingest_external_file(vec![path.join(name)]).err();
        refusal.is_some_and(|refusal| !refusal.as_ref().contains("External file version not found"))
    })
}
