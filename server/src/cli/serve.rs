//! `assocdb serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use assocdb::store::{RocksOptions, RocksStore};
use assocdb::{Retention, Shard};
use assocdb_cache::Cache;
use assocdb_server::{Server, limits};
use bytesize::ByteSize;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

use super::password::Password;

/// File descriptors kept back from clients, for the store's files and the server's own.
const RESERVED_FILES: u64 = 700;
const LISTEN_BACKLOG: u32 = 4096;

/// Serve a data directory to Redis clients, until SIGTERM or Ctrl-C
///
/// Every write is on disk before its reply.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  assocdb serve --dir ./graph --cache 2GiB")]
pub struct Serve {
    /// The data directory; it is created if it is missing
    #[arg(long)]
    dir: PathBuf,
    /// The address to listen on; any but loopback needs a password
    #[arg(long, value_name = "HOST:PORT", default_value = super::DEFAULT_ADDRESS)]
    listen: String,
    /// Memory for cached objects, lists and counts, with their indexes
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = at_least::<{ assocdb_cache::MIN_BYTES }>)]
    cache: usize,
    /// Memory for the store: half for blocks read from disk, and half for write buffers
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = at_least::<{ 1 << 20 }>)]
    store_memory: usize,
    /// How long the change log keeps a change, as 30m or 24h
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = duration)]
    log_age: Duration,
    /// How large the change log may grow
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = at_least::<0>)]
    log_size: usize,
    /// How many clients may be connected at once
    #[arg(long, value_name = "N", default_value_t = limits::CONNECTIONS as u32, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    #[command(flatten)]
    password: Password,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let password = self.password.read()?;
        let address = self.address(password.is_some())?;
        let connections = self.connections()?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let _inside = runtime.enter();
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;

        let half = self.store_memory / 2;
        let options = RocksOptions { block_cache_bytes: half, write_buffer_bytes: half };
        let listener = listen(address).with_context(|| format!("cannot listen on {address}"));
        // Where both are taken, the directory is the more useful thing to hear of.
        if listener.is_err() && self.dir.join("ASSOCDB").exists() {
            RocksStore::open_read_only(&self.dir, options)?;
        }
        let listener = listener?;
        let store = RocksStore::open(&self.dir, options)?;
        let retention = Retention { age: self.log_age, bytes: self.log_size as u64 };
        let shard = Arc::new(Shard::new(Arc::new(store), retention)?);
        let cache = Cache::new(Arc::clone(&shard) as _, self.cache)?;

        tracing::info!("serving {} on {}", self.dir.display(), listener.local_addr()?);
        let server = Server::new(cache, password.map(String::into_bytes), connections);
        runtime.block_on(server.run(listener, async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        }));
        shard
            .close()
            .context("every acknowledged write is on disk, but closing the store failed")?;
        tracing::info!("stopped");
        Ok(())
    }

    fn address(&self, has_password: bool) -> Result<SocketAddr> {
        let listen = &self.listen;
        let found = listen
            .to_socket_addrs()
            .with_context(|| format!("--listen {listen} is not a HOST:PORT"));
        let address =
            found?.min_by_key(SocketAddr::is_ipv6).context("--listen names no address")?;
        ensure!(
            has_password || address.ip().to_canonical().is_loopback(),
            "other machines could reach {address}, so it needs a password: give --password-file, \
             or set ASSOCDB_PASSWORD"
        );
        Ok(address)
    }

    /// As many as were asked for, and as leave the store its file descriptors.
    fn connections(&self) -> Result<usize> {
        let wanted = u64::from(self.max_connections);
        let files = rlimit::increase_nofile_limit(wanted + RESERVED_FILES)?;
        let Some(allowed @ 1..) = files.checked_sub(RESERVED_FILES) else {
            bail!("this process may open only {files} files; raise that with ulimit -n");
        };
        if allowed < wanted {
            tracing::warn!("the limit of {files} open files allows only {allowed} connections");
        }
        Ok(allowed.min(wanted) as usize)
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit this, so one whose client vanished gives its place back in the end.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

fn at_least<const BYTES: usize>(text: &str) -> Result<usize, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size > ByteSize::tib(4) => Err("the most is 4 TiB".into()),
        Ok(size) if size.0 >= BYTES as u64 => Ok(size.0 as usize),
        Ok(_) => Err(format!("the least is {}; give a unit, as in 64MiB", ByteSize(BYTES as u64))),
        Err(_) => Err("expected a size such as 64MiB or 2GiB".into()),
    }
}

fn duration(text: &str) -> Result<Duration> {
    let days_of_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
    let span = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days_of_24_hours));
    span.ok()
        .and_then(|span| span.try_into().ok())
        .context("expected a time such as 30m, 24h or 7d")
}
