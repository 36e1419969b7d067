//! Many connections on one thread.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mio::{Events, Interest, Poll, Token};

use crate::{Dialect, Op, Seen};

/// A server that says nothing for this long has hung.
const SILENCE: Duration = Duration::from_secs(120);
/// At a fixed rate, a run fails once this many requests are unanswered.
const BACKLOG: u64 = 200_000;

/// When requests are sent.
#[derive(Clone, Copy, Debug)]
pub enum Pace {
    /// Each connection sends this many, and waits for all their replies.
    Pipeline(usize),
    /// This many a second, in turn on each connection, whether or not replies come. A latency counts
    /// from when the request was due, so a stall is not hidden by sending less.
    Rate(f64),
}

/// Latencies in microseconds.
pub type Latencies = hdrhistogram::Histogram<u64>;

/// What a run measured.
#[derive(Clone, Debug)]
pub struct Run {
    /// How many requests were answered.
    pub ops: u64,
    /// How long that took.
    pub elapsed: Duration,
    /// How long each took.
    pub latencies: Latencies,
}

impl Run {
    /// Requests a second.
    pub fn rate(&self) -> f64 {
        self.ops as f64 / self.elapsed.as_secs_f64()
    }

    /// The median, the 99th and the 99.9th percentile, in microseconds.
    pub fn percentiles(&self) -> [u64; 3] {
        [0.5, 0.99, 0.999].map(|quantile| self.latencies.value_at_quantile(quantile))
    }
}

/// Connections to one server.
pub struct Driver<'a> {
    dialect: &'a dyn Dialect,
    poll: Poll,
    connections: Vec<Connection>,
}

struct Connection {
    stream: mio::net::TcpStream,
    unsent: Vec<u8>,
    /// The first `filled` bytes are replies that are not whole yet.
    received: Vec<u8>,
    filled: usize,
    /// Each request in flight, how many replies it gets, and when it was due.
    waiting: VecDeque<(Op, usize, Instant)>,
}

impl<'a> Driver<'a> {
    /// Opens `count` connections.
    pub fn connect(address: SocketAddr, dialect: &'a dyn Dialect, count: usize) -> Result<Self> {
        let poll = Poll::new()?;
        let connect = |index| {
            let mut stream =
                TcpStream::connect(address).with_context(|| format!("cannot reach {address}"))?;
            stream.set_nodelay(true)?;
            dialect.greet(&mut stream)?;
            stream.set_nonblocking(true)?;
            let mut stream = mio::net::TcpStream::from_std(stream);
            poll.registry().register(
                &mut stream,
                Token(index),
                Interest::READABLE | Interest::WRITABLE,
            )?;
            let (unsent, waiting) = Default::default();
            Ok(Connection { stream, unsent, received: vec![0; 64 << 10], filled: 0, waiting })
        };
        Ok(Self { connections: (0..count).map(connect).collect::<Result<_>>()?, dialect, poll })
    }

    /// Sends `ops` until they end or `duration` is over, and waits for their replies.
    pub fn run(
        &mut self,
        ops: &mut dyn Iterator<Item = Op>,
        pace: Pace,
        duration: Duration,
    ) -> Result<Run> {
        self.drive(ops, pace, duration, &mut |_, _| Ok(()))
    }

    /// Sends all of `ops`, and shows `observe` each with its answer if it is a read.
    pub fn observe(
        &mut self,
        ops: &mut dyn Iterator<Item = Op>,
        observe: &mut dyn FnMut(Op, Option<Seen>) -> Result<()>,
    ) -> Result<Run> {
        let dialect = self.dialect;
        let mut decode = |op, reply: &[u8]| observe(op, dialect.decode(op, reply)?);
        self.drive(ops, Pace::Pipeline(16), Duration::MAX, &mut decode)
    }

    fn drive(
        &mut self,
        ops: &mut dyn Iterator<Item = Op>,
        pace: Pace,
        duration: Duration,
        on_reply: &mut dyn FnMut(Op, &[u8]) -> Result<()>,
    ) -> Result<Run> {
        let Self { dialect, poll, connections } = self;
        let (start, mut events, mut ops) =
            (Instant::now(), Events::with_capacity(256), ops.peekable());
        let mut run = Run { ops: 0, elapsed: Duration::ZERO, latencies: Latencies::new(2)? };
        let (mut sent, mut heard) = (0, start);
        let mut idle: Vec<_> = (0..connections.len()).collect();
        loop {
            let now = Instant::now();
            let sending = now - start < duration && ops.peek().is_some();
            match pace {
                _ if !sending => {}
                Pace::Pipeline(depth) => {
                    for index in idle.drain(..) {
                        sent += connections[index].send(
                            *dialect,
                            ops.by_ref().take(depth),
                            Instant::now(),
                        )?;
                    }
                }
                Pace::Rate(rate) => {
                    while let due = start + Duration::from_secs_f64(sent as f64 / rate)
                        && due <= now
                        && ops.peek().is_some()
                    {
                        ensure!(
                            sent - run.ops < BACKLOG,
                            "the server does not keep up with {rate} requests a second"
                        );
                        let index = sent as usize % connections.len();
                        sent += connections[index].send(*dialect, ops.by_ref().take(1), due)?;
                    }
                }
            }
            if !sending && run.ops == sent {
                return Ok(Run { elapsed: now - start, ..run });
            }
            ensure!(now - heard < SILENCE, "the server has stopped answering");
            // Sleeping would charge the server for waking this thread, and blur a fixed rate.
            poll.poll(&mut events, Some(Duration::ZERO))
                .or_else(|e| if e.kind() == ErrorKind::Interrupted { Ok(()) } else { Err(e) })?;
            for event in &events {
                let connection = &mut connections[event.token().0];
                connection.flush()?;
                if event.is_readable() && connection.receive(*dialect, &mut run, on_reply)? {
                    heard = now;
                    if connection.waiting.is_empty() && matches!(pace, Pace::Pipeline(_)) {
                        idle.push(event.token().0);
                    }
                }
            }
        }
    }
}

impl Connection {
    fn send(
        &mut self,
        dialect: &dyn Dialect,
        ops: impl Iterator<Item = Op>,
        due: Instant,
    ) -> Result<u64> {
        let before = self.waiting.len();
        self.waiting.extend(ops.map(|op| (op, dialect.encode(op, &mut self.unsent), due)));
        self.flush().map(|()| (self.waiting.len() - before) as u64)
    }

    fn flush(&mut self) -> Result<()> {
        while !self.unsent.is_empty() {
            match self.stream.write(&self.unsent) {
                Err(full) if full.kind() == ErrorKind::WouldBlock => break,
                written => drop(self.unsent.drain(..written?)),
            }
        }
        Ok(())
    }

    /// Takes what has arrived, and returns whether that answered any request.
    fn receive(
        &mut self,
        dialect: &dyn Dialect,
        run: &mut Run,
        on_reply: &mut dyn FnMut(Op, &[u8]) -> Result<()>,
    ) -> Result<bool> {
        loop {
            match self.stream.read(&mut self.received[self.filled..]) {
                Err(empty) if empty.kind() == ErrorKind::WouldBlock => break,
                Ok(0) => anyhow::bail!("the server closed the connection"),
                size => self.filled += size?,
            }
            if self.filled < self.received.len() {
                break;
            }
            self.received.resize(2 * self.filled, 0);
        }
        let (now, mut used) = (Instant::now(), 0);
        while let Some(&(op, replies, due)) = self.waiting.front()
            && let Some(size) = dialect.frame(&self.received[used..self.filled], replies)?
        {
            on_reply(op, &self.received[used..][..size])?;
            run.latencies.record((now - due).as_micros() as u64)?;
            (used, run.ops) = (used + size, run.ops + 1);
            self.waiting.pop_front();
        }
        self.received.copy_within(used..self.filled, 0);
        self.filled -= used;
        Ok(used > 0)
    }
}
