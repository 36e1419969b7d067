//! `assocdb verify`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use assocdb::Report;
use assocdb::store::{self, RocksOptions, RocksStore};

/// Check every checksum and invariant of a data directory, without changing it
///
/// Each count must be its list's length, each inverse must mirror its edge, the index and the lists
/// must agree, and the change log must have no gap. The exit status is 0 only if all of that holds.
/// Stop the server first.
#[derive(clap::Args)]
pub struct Verify {
    /// The data directory
    #[arg(long)]
    dir: PathBuf,
}

impl Verify {
    pub fn run(self) -> Result<()> {
        let store = RocksStore::open_read_only(&self.dir, RocksOptions::default())?;
        let Report { types, objects, lists, edges, changes, problems, described } =
            store::read(&store, assocdb::verify)?;
        described.iter().for_each(|problem| eprintln!("{problem}"));
        ensure!(
            problems == 0,
            "{} is damaged; problems found: {problems}. Restore a copy, or run assocdb repair",
            self.dir.display()
        );
        Ok(writeln!(
            std::io::stdout(),
            "ok: {types} types, {objects} objects, {edges} edges in {lists} lists, {changes} logged changes"
        )?)
    }
}
