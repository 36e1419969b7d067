//! Moving one connection's bytes, in bounded memory.
//!
//! No command runs while replies wait to be sent, so a client that does not read cannot pile them up.
//! Its requests are still received meanwhile, up to a limit: some clients send a whole pipeline before
//! they read anything, and would deadlock with a server that had stopped listening.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::resp::Replies;
use crate::{Progress, Server, Session};

/// How long a closing connection gives its client to take the last reply.
const LINGER: Duration = Duration::from_secs(1);
/// A reply buffer that has grown past this is let go once it is sent.
const KEPT_REPLY_BYTES: usize = 128 << 10;

pub(crate) struct Connection {
    stream: TcpStream,
    server: Arc<Server>,
    session: Session,
    /// How many bytes of the replies have been sent.
    sent: usize,
    /// This connection's part of the server's buffered bytes.
    charged: usize,
    /// Whether the client has finished sending.
    ended: bool,
}

impl Connection {
    pub(crate) fn new(stream: TcpStream, server: Arc<Server>) -> Self {
        let session = Session::new(Arc::clone(&server));
        Self { stream, server, session, sent: 0, charged: 0, ended: false }
    }

    pub(crate) async fn serve(mut self, stopping: &mut watch::Receiver<()>) {
        match self.converse(stopping).await {
            Ok(()) => {}
            Err(limit) if limit.kind() == ErrorKind::QuotaExceeded => {
                tracing::warn!(client = ?self.stream.peer_addr().ok(), "closing a connection: {limit}");
                self.session.replies.refuse("TOOBIG", &limit.to_string());
            }
            Err(_) => return,
        }
        self.session.requests = Default::default();
        close(&mut self.stream, &self.session.replies.buffer[self.sent..]).await;
    }

    async fn converse(&mut self, stopping: &mut watch::Receiver<()>) -> io::Result<()> {
        self.stream.set_nodelay(true)?;
        let stop_signal = stopping.clone();
        let mut stopped = pin!(stopping.changed());
        loop {
            let progress = self.session.run().await;
            if progress == Progress::Closed || stop_signal.has_changed().is_err() {
                return Ok(());
            }
            if self.send().await? || progress == Progress::Busy {
                tokio::task::coop::consume_budget().await;
                continue;
            }
            if self.ended {
                return Ok(());
            }
            self.session.requests.make_room();
            self.account()?;
            tokio::select! {
                biased;
                received = self.stream.read_buf(self.session.requests.buffer()) => self.ended = received? == 0,
                _ = &mut stopped => return Ok(()),
            }
        }
    }

    /// Sends every reply. Returns whether requests arrived while it waited.
    async fn send(&mut self) -> io::Result<bool> {
        let mut received = false;
        while self.sent < self.session.replies.buffer.len() {
            match self.stream.try_write(&self.session.replies.buffer[self.sent..]) {
                Err(full) if full.kind() == ErrorKind::WouldBlock => {}
                written => {
                    self.sent += written?;
                    continue;
                }
            }
            self.session.requests.make_room();
            self.account()?;
            let (mut reader, writer) = self.stream.split();
            tokio::select! {
                ready = writer.writable() => ready?,
                read = reader.read_buf(self.session.requests.buffer()), if !self.ended => {
                    (self.ended, received) = (read? == 0, true);
                }
            }
        }
        self.sent = 0;
        self.session.replies.buffer.clear();
        self.session.replies.buffer.shrink_to(KEPT_REPLY_BYTES);
        Ok(received)
    }

    /// Holds the connection to its limits, before it waits for its client.
    fn account(&mut self) -> io::Result<()> {
        let bytes = self.session.memory_bytes();
        let within = bytes.and_then(|bytes| self.server.rebuffer(&mut self.charged, bytes));
        within.map_err(|limit| io::Error::new(ErrorKind::QuotaExceeded, limit))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.server.rebuffer(&mut self.charged, 0);
    }
}

/// Turns a client away.
pub(crate) async fn refuse(mut stream: TcpStream, reason: String) {
    let mut replies = Replies::default();
    replies.refuse("TRYAGAIN", &reason);
    close(&mut stream, &replies.buffer).await;
}

/// Sends the last bytes, and discards what the client still sends: closing a socket that has unread
/// bytes resets it, and the client may then lose those replies.
async fn close(stream: &mut TcpStream, last: &[u8]) {
    let ((mut reader, mut writer), mut nowhere) = (stream.split(), tokio::io::sink());
    let finish = async { writer.write_all(last).await.and(writer.shutdown().await) };
    let both = async { tokio::join!(finish, tokio::io::copy(&mut reader, &mut nowhere)) };
    let _ = tokio::time::timeout(LINGER, both).await;
}
