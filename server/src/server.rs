//! What all connections share, and the loop that accepts them.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use assocdb_cache::Cache;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};

use crate::connection::{self, Connection};
use crate::limits;

/// How long a shutdown waits for connections to send what they owe.
const DRAIN: Duration = Duration::from_secs(5);
/// The pause after a failed accept, which is usually for want of file descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// Clients that are being told that there is no room. Further ones are dropped without a word.
const REFUSALS: usize = 64;

/// A cache, and the terms on which clients may use it.
pub struct Server {
    cache: Cache,
    password: Option<Vec<u8>>,
    max_connections: usize,
    slots: Arc<Semaphore>,
    buffered_bytes: AtomicUsize,
    clients: AtomicU64,
    started: Instant,
}

impl Server {
    /// A server that asks clients for `password`, if there is one.
    pub fn new(cache: Cache, password: Option<Vec<u8>>, max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            cache,
            password,
            max_connections,
            slots: Arc::new(Semaphore::new(max_connections)),
            buffered_bytes: AtomicUsize::new(0),
            clients: AtomicU64::new(0),
            started: Instant::now(),
        })
    }

    /// Serves until `shutdown` completes, and then until the commands under way have been answered.
    pub async fn run(self: Arc<Self>, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let (stop, stopping) = watch::channel(());
        let (mut shutdown, refusals) = (pin!(shutdown), Arc::new(Semaphore::new(REFUSALS)));
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = &mut shutdown => break,
            };
            let stream = match accepted {
                Ok((stream, _)) => stream,
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                    continue;
                }
            };
            if let Ok(slot) = Arc::clone(&self.slots).try_acquire_owned() {
                let connection = Connection::new(stream, Arc::clone(&self));
                let mut stopping = stopping.clone();
                tokio::spawn(async move { (connection.serve(&mut stopping).await, drop(slot)) });
            } else if let Ok(slot) = Arc::clone(&refusals).try_acquire_owned() {
                let reason = format!("past the limit of {} connections", self.max_connections);
                tokio::spawn(async move { (connection::refuse(stream, reason).await, drop(slot)) });
            }
        }
        drop((listener, stop));
        let _ =
            tokio::time::timeout(DRAIN, self.slots.acquire_many(self.max_connections as u32)).await;
    }

    #[inline]
    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    pub(crate) fn needs_password(&self) -> bool {
        self.password.is_some()
    }

    pub(crate) fn is_password(&self, attempt: &[u8]) -> bool {
        self.password.as_ref().is_some_and(|password| password.ct_eq(attempt).into())
    }

    pub(crate) fn next_client_id(&self) -> u64 {
        self.clients.fetch_add(1, Relaxed) + 1
    }

    pub(crate) fn connections(&self) -> usize {
        self.max_connections - self.slots.available_permits()
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.buffered_bytes.load(Relaxed)
    }

    /// Notes that a connection which was `charged` now buffers `bytes`. Fails if that is growth, and
    /// takes the total past its limit.
    #[inline]
    pub(crate) fn rebuffer(&self, charged: &mut usize, bytes: usize) -> Result<(), String> {
        let before = std::mem::replace(charged, bytes.saturating_sub(limits::FREE_BUFFER_BYTES));
        if *charged < before {
            self.buffered_bytes.fetch_sub(before - *charged, Relaxed);
        } else if let growth @ 1.. = *charged - before
            && self.buffered_bytes.fetch_add(growth, Relaxed) + growth > limits::BUFFERED_BYTES
        {
            let limit = limits::BUFFERED_BYTES;
            return Err(format!("past the limit of {limit} bytes buffered for all connections"));
        }
        Ok(())
    }
}
