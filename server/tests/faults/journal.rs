//! What has been synced under `ROOT/data`, and so what a power loss must leave.
//!
//! The model is the least that POSIX promises. A file keeps the bytes that it had at its last sync,
//! and a directory the entries that it had at its own. Each file is hard-linked into `ROOT/inodes`, so
//! that one whose deletion was not synced can come back.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A file this small may be overwritten in place, so its contents are noted and not only its length.
const SMALL_BYTES: u64 = 64;

/// Notes that the file or directory at `path` is durable as it is now.
pub fn note(root: &Path, path: &Path) {
    let metadata = fs::metadata(path).expect("an open file");
    let mut line = format!("{} {}", metadata.ino(), metadata.len());
    if metadata.is_dir() {
        for entry in fs::read_dir(path).expect("a directory").flatten() {
            let name = entry.file_name().into_string().expect("a plain name");
            line.extend(hold(root, &entry.path()).map(|inode| format!(" {name}={inode}")));
        }
    } else if metadata.len() <= SMALL_BYTES {
        line.extend(fs::read(path).expect("a file").iter().map(|byte| format!(" {byte}")));
    }
    let journal = File::options().create(true).append(true).open(root.join("journal"));
    journal
        .and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
        .expect("the journal");
}

/// Keeps an entry's inode alive, unless it has just been deleted.
fn hold(root: &Path, path: &Path) -> Option<u64> {
    if path.is_dir() {
        return Some(fs::metadata(path).ok()?.ino());
    }
    let link = root.join("inodes/new");
    let _ = fs::remove_file(&link);
    fs::hard_link(path, &link).ok()?;
    let inode = fs::metadata(&link).ok()?.ino();
    fs::rename(link, root.join(format!("inodes/{inode}"))).ok().map(|()| inode)
}

/// Starts a new journal, in which everything that is there now is durable.
pub fn start(root: &Path) {
    fn note_all(root: &Path, path: &Path) {
        note(root, path);
        fs::read_dir(path).into_iter().flatten().flatten().for_each(|e| note_all(root, &e.path()));
    }
    let _ = (fs::remove_dir_all(root.join("inodes")), fs::remove_file(root.join("journal")));
    ["inodes", "data"].iter().for_each(|dir| fs::create_dir_all(root.join(dir)).expect("a folder"));
    note_all(root, &root.join("data"));
}

/// Replaces `ROOT/data` with what a power loss would leave. `keep` is told how many bytes of a file
/// were not synced, and says how many of them reached the disk anyway.
pub fn lose_power(root: &Path, keep: &mut dyn FnMut(usize) -> usize) {
    let journal = fs::read_to_string(root.join("journal")).expect("the journal");
    let lines = journal.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let synced: HashMap<_, _> = lines.filter_map(|line| line.split_once(' ')).collect();
    let (data, image) = (root.join("data"), root.join("image"));
    let inode = fs::metadata(&data).expect("the data directory").ino().to_string();
    restore(root, &synced, &inode, &image, keep);
    fs::remove_dir_all(&data).and_then(|()| fs::rename(image, data)).expect("the image");
}

fn restore(
    root: &Path,
    synced: &HashMap<&str, &str>,
    inode: &str,
    to: &Path,
    keep: &mut dyn FnMut(usize) -> usize,
) {
    let mut words = synced.get(inode).unwrap_or(&"0").split(' ');
    let len: usize = words.next().and_then(|len| len.parse().ok()).expect("a length");
    let Ok(mut bytes) = fs::read(root.join("inodes").join(inode)) else {
        fs::create_dir(to).expect("a directory");
        for (name, inode) in words.filter_map(|entry| entry.split_once('=')) {
            restore(root, synced, inode, &to.join(name), keep);
        }
        return;
    };
    bytes.truncate(len + keep(bytes.len().saturating_sub(len)));
    bytes.iter_mut().zip(words).for_each(|(byte, old)| *byte = old.parse().expect("a byte"));
    fs::write(to, bytes).expect("a file");
}
