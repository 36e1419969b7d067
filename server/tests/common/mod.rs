//! Starting the real binary, and talking to it.
#![allow(dead_code, reason = "each test file uses its own part")]

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

/// No test waits longer than this for anything.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn assocdb() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_assocdb"));
    command.env_remove("ASSOCDB_PASSWORD");
    command
}

/// Runs a subcommand, and returns what it printed: standard output if it succeeded, or else error.
pub fn cli(args: &[&str]) -> Result<String, String> {
    let Output { status, stdout, stderr } = assocdb().args(args).output().expect("the binary runs");
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    assert!(status.code().is_some_and(|code| code <= 2), "{args:?}: {status}: {}", text(stderr));
    if status.success() { Ok(text(stdout)) } else { Err(text(stderr)) }
}

pub fn text(path: &Path) -> &str {
    path.to_str().expect("a UTF-8 path")
}

pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// `assocdb serve` on a free loopback port. It is killed when dropped.
pub struct Server {
    pub process: Child,
    pub address: SocketAddr,
    log: tempfile::NamedTempFile,
}

impl Server {
    pub fn start(dir: &Path, args: &[&str]) -> Self {
        Self::try_start(assocdb(), dir, args).expect("the server starts")
    }

    /// The server, or what it said in refusing to start.
    pub fn try_start(mut command: Command, dir: &Path, args: &[&str]) -> Result<Self, String> {
        let log = tempfile::NamedTempFile::new().expect("a log file");
        command.args(["serve", "--listen", "127.0.0.1:0", "--dir"]).arg(dir).args(args);
        let stderr = File::create(log.path()).expect("a log file");
        let process = command.stderr(stderr).spawn().expect("the binary runs");
        let mut server = Self { process, address: ([0; 4], 0).into(), log };
        server.address = eventually("the server", || {
            let (exited, log) = (server.process.try_wait().expect("a child"), server.log());
            let line = log.split_inclusive('\n').find(|line| line.contains("serving"));
            match (
                exited,
                line.and_then(|l| l.strip_suffix('\n')?.rsplit(' ').next()?.parse().ok()),
            ) {
                (Some(status), _) => {
                    assert_eq!(status.code(), Some(1), "the server crashed: {log}");
                    Some(Err(log))
                }
                (None, address) => address.map(Ok),
            }
        })?;
        Ok(server)
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).expect("the log")).into_owned()
    }

    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub fn stop(mut self) {
        let pid = self.process.id();
        Command::new("sh").args(["-c", &format!("kill -TERM {pid}")]).status().expect("a shell");
        let status = eventually("the exit", || self.process.try_wait().expect("a child"));
        assert!(status.success(), "{status}: {}", self.log());
    }

    /// A field of `/proc/PID/status` that is a size, in bytes.
    pub fn memory(&self, field: &str) -> usize {
        let path = PathBuf::from(format!("/proc/{}/status", self.process.id()));
        let status = fs::read_to_string(path).expect("Linux");
        let line = status.lines().find(|line| line.starts_with(field)).expect("the field");
        1024 * line.split_whitespace().nth(1).and_then(|n| n.parse::<usize>().ok()).expect("a size")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A connection whose replies come back as text that shows their RESP types: `:1` is an integer,
/// `+OK` a status, `-ERR ...` an error, `[a b]` an array, `{k v}` a map, and a bare word a bulk string.
pub struct Client(pub BufReader<TcpStream>);

pub fn encode(command: &str) -> Vec<u8> {
    redis::pack_command(&command.split(' ').map(Vec::from).collect::<Vec<_>>())
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).expect("a connection");
        stream.set_nodelay(true).expect("a socket");
        stream.set_read_timeout(Some(PATIENCE)).expect("a socket");
        stream.set_write_timeout(Some(PATIENCE)).expect("a socket");
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn try_call(&mut self, command: &str) -> io::Result<String> {
        self.send(&encode(command))?;
        self.reply()
    }

    pub fn call(&mut self, command: &str) -> String {
        self.try_call(command).expect("a reply")
    }

    /// Sends every command before it reads any reply.
    pub fn pipeline(&mut self, commands: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
        let commands: Vec<_> =
            commands.into_iter().map(|command| encode(command.as_ref())).collect();
        self.send(&commands.concat()).expect("room to send");
        commands.iter().map(|_| self.reply().expect("a reply")).collect()
    }

    /// Runs lines of `command => reply`, as one pipeline. A reply that ends in `...` is a prefix.
    #[track_caller]
    pub fn script(&mut self, script: &str) {
        let lines = script.lines().map(str::trim).filter(|line| !line.is_empty());
        let pairs: Vec<_> = lines.map(|line| line.split_once(" => ").expect("an arrow")).collect();
        let replies = self.pipeline(pairs.iter().map(|(command, _)| command.trim_end()));
        for ((command, expected), reply) in pairs.into_iter().zip(replies) {
            let matches =
                expected.strip_suffix("...").is_some_and(|start| reply.starts_with(start));
            assert!(matches || reply == expected, "{command}\n  got: {reply}\n want: {expected}");
        }
    }

    pub fn stat(&mut self, name: &str) -> usize {
        let info = self.call("INFO");
        let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.and_then(|value| value.parse().ok()).expect("a number in INFO")
    }

    pub fn reply(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let line = line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut items =
            |count: usize| (0..count).map(|_| self.reply()).collect::<io::Result<Vec<_>>>();
        Ok(match (&line[..1], line[1..].parse::<usize>()) {
            ("*", Ok(count)) => format!("[{}]", items(count)?.join(" ")),
            ("%", Ok(count)) => format!("{{{}}}", items(2 * count)?.join(" ")),
            ("$", Ok(size)) => {
                let mut bytes = vec![0; size + 2];
                self.0.read_exact(&mut bytes)?;
                String::from_utf8_lossy(&bytes[..size]).into_owned()
            }
            _ => line.to_owned(),
        })
    }

    pub fn is_closed(&mut self) -> bool {
        self.reply().is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock)
    }
}

/// A server on a scratch directory, with the types that most tests use.
pub fn social(args: &[&str]) -> (Server, tempfile::TempDir) {
    let dir = tempfile::tempdir().expect("a scratch directory");
    let server = Server::start(dir.path(), args);
    declare(&mut server.client());
    (server, dir)
}

pub fn declare(client: &mut Client) {
    client.script(
        "TYPE.OBJECT user FIELD name text FIELD karma int DEFAULT 0 => +OK
         TYPE.ASSOC follows INVERSE followed_by FIELD note bytes    => +OK",
    );
}

/// The server's library on a loopback port, over any source. It stops when dropped.
pub struct InProcess {
    pub address: SocketAddr,
    _runtime: tokio::runtime::Runtime,
}

impl InProcess {
    /// It has one network thread, so whatever blocks that thread stops every client.
    pub fn start(source: std::sync::Arc<dyn assocdb::source::Source>, cache_bytes: usize) -> Self {
        let cache = assocdb_cache::Cache::new(source, cache_bytes).expect("a cache");
        let server = assocdb_server::Server::new(cache, None, 10_000);
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().expect("a runtime");
        let listener =
            runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port");
        let address = listener.local_addr().expect("an address");
        runtime.spawn(server.run(listener, std::future::pending()));
        Self { address, _runtime: runtime }
    }

    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }
}
