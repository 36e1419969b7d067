//! The systems under test. Each runs on core 0, on loopback, and syncs every write.

mod assocdb;
mod postgres;
mod sorted_sets;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
pub use assocdb::Assocdb;
use assocdb_load::{Dialect, Driver, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Name {
    Assocdb,
    Redis,
    Valkey,
    Kvrocks,
    Postgres,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(["assocdb", "Redis", "Valkey", "Kvrocks", "PostgreSQL"][*self as usize])
    }
}

#[derive(clap::Args)]
pub struct Programs {
    #[arg(long, env = "ASSOCDB", hide = true)]
    assocdb: PathBuf,
    #[arg(long, env = "REDIS", hide = true)]
    redis: PathBuf,
    #[arg(long, env = "VALKEY", hide = true)]
    valkey: PathBuf,
    #[arg(long, env = "KVROCKS", hide = true)]
    kvrocks: PathBuf,
    #[arg(long, env = "POSTGRES", hide = true)]
    postgres: PathBuf,
}

pub trait System {
    fn name(&self) -> Name;
    fn process(&self) -> &Process;
    fn dialect(&self) -> &dyn Dialect;

    /// Stores objects and edges, with their inverses, in the fastest way that it has.
    fn load(&mut self, rows: &mut dyn Iterator<Item = Op>) -> Result<()>;

    /// Compacts what it stores, and returns its size: in memory for Redis and Valkey, else on disk.
    fn footprint(&mut self) -> Result<u64>;

    fn as_assocdb(&mut self) -> Option<&mut Assocdb> {
        None
    }

    fn driver(&self, connections: usize) -> Result<Driver<'_>> {
        Driver::connect(self.process().address, self.dialect(), connections)
    }
}

pub fn start(name: Name, programs: &Programs) -> Result<Box<dyn System>> {
    let Programs { assocdb, redis, valkey, kvrocks, postgres } = programs;
    let program = [assocdb, redis, valkey, kvrocks, postgres][name as usize];
    let version =
        Command::new(program).arg("--version").output().with_context(|| format!("{program:?}"))?;
    eprint!("Starting {}", String::from_utf8_lossy(&version.stdout));
    Ok(match name {
        Name::Assocdb => Box::new(Assocdb::start(program)?),
        Name::Postgres => Box::new(postgres::Postgres::start(program)?),
        _ => Box::new(sorted_sets::SortedSets::start(name, program)?),
    })
}

/// A server that this run started. Dropping it stops the server.
pub struct Process {
    child: Child,
    pub address: SocketAddr,
}

impl Process {
    /// Runs `program` on core 0, with the arguments that `configure` gives for a free port.
    fn spawn(program: &Path, configure: impl FnOnce(&mut Command, &str)) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = Command::new("taskset");
        command.args(["-c", "0"]).arg(program).stdout(Stdio::null()).stderr(Stdio::null());
        configure(&mut command, &address.port().to_string());
        let mut process = Self { child: command.spawn()?, address };
        for _ in 0..6000 {
            if TcpStream::connect(address).is_ok() {
                return Ok(process);
            } else if process.child.try_wait()?.is_some() {
                break;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        bail!("{command:?} did not start")
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn connect(&self) -> Result<TcpStream> {
        Ok(TcpStream::connect(self.address)?)
    }

    /// SIGINT is a prompt and clean stop for every one of these servers.
    fn stop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = Command::new("sh").args(["-c", &format!("kill -INT {}", self.pid())]).status();
            let _ = self.child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}
