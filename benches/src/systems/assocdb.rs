//! assocdb, with its default settings unless a measurement is about the size of its cache.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use assocdb::store::{self, RocksOptions, RocksStore, Store};
use assocdb_load::{Dialect, Op, Pace};
use tempfile::TempDir;

use super::{Name, Process, System};
use crate::machine;

pub struct Assocdb {
    process: Process,
    program: PathBuf,
    dialect: assocdb_load::Assocdb,
    dir: TempDir,
}

fn serve(program: &Path, dir: &Path, cache: Option<u64>) -> Result<Process> {
    Process::spawn(program, |command, port| {
        command.args(["serve", "--listen", &format!("127.0.0.1:{port}"), "--dir"]).arg(dir);
        command.args(cache.map(|bytes| format!("--cache={bytes}")));
    })
}

impl Assocdb {
    pub fn start(program: &Path) -> Result<Self> {
        let (dir, dialect) = (tempfile::tempdir()?, assocdb_load::Assocdb::default());
        let process = serve(program, dir.path(), None)?;
        dialect.declare(&mut process.connect()?)?;
        Ok(Self { process, program: program.into(), dialect, dir })
    }

    /// Restarts with an empty cache of this many bytes, or of the default size.
    pub fn restart(&mut self, cache: Option<u64>) -> Result<()> {
        self.process.stop();
        self.process = serve(&self.program, self.dir.path(), cache)?;
        self.stat("loading").map(drop)
    }

    pub fn stat(&self, name: &str) -> Result<f64> {
        self.dialect.stat(&mut self.process.connect()?, name)
    }
}

impl System for Assocdb {
    fn name(&self) -> Name {
        Name::Assocdb
    }

    fn process(&self) -> &Process {
        &self.process
    }

    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn load(&mut self, rows: &mut dyn Iterator<Item = Op>) -> Result<()> {
        self.driver(4)?.run(rows, Pace::Pipeline(1000), Duration::MAX).map(drop)
    }

    /// Without the change log, which is bounded whatever the size of the graph.
    fn footprint(&mut self) -> Result<u64> {
        self.process.stop();
        let store = RocksStore::open(self.dir.path(), RocksOptions::default())?;
        store.trim_log(store::read(&store, |view| Ok(view.tip().stamp.position))?)?;
        store.compact()?;
        drop(store);
        let bytes = machine::table_bytes(&self.dir.path().join("rocksdb"))?;
        self.restart(None).map(|()| bytes)
    }

    fn as_assocdb(&mut self) -> Option<&mut Assocdb> {
        Some(self)
    }
}
