//! `assocdb repair`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use assocdb::store::{self, Repaired};

/// Salvage what is readable from a damaged data directory, and say what was lost
///
/// It builds a new store from the readable rows, their inverses, the index and the change log, and
/// rebuilds every count and index. The damaged files are kept in DIR/damaged-TIME, so it needs room
/// for a second copy. Stop the server first.
#[derive(clap::Args)]
pub struct Repair {
    /// The data directory
    #[arg(long)]
    dir: PathBuf,
}

impl Repair {
    pub fn run(self) -> Result<()> {
        let Repaired { damage, losses, report, kept } = store::repair(&self.dir)?;
        let mut out = std::io::stdout().lock();
        for line in &damage {
            writeln!(out, "Damage: {line}")?;
        }
        for line in &losses {
            writeln!(out, "Lost: {line}")?;
        }
        if losses.is_empty() {
            writeln!(out, "Nothing was lost.")?;
        }
        writeln!(out, "The new store has {} objects and {} edges.", report.objects, report.edges)?;
        Ok(writeln!(
            out,
            "The old files are in {}; delete them when you are done.",
            kept.display()
        )?)
    }
}
