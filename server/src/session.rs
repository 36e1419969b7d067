//! One client's commands, run in the order sent.
//!
//! Consecutive reads are gathered into a run, and so are consecutive writes, so that a pipeline shares
//! one taking of the cache's gate, one fetch or one sync. Nothing later starts until a run has been
//! answered. A run of hits never waits, so it is answered on the spot.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use assocdb::{Error, Query, Result, Schema, Write, fail, quoted};

use assocdb_cache::Reads;

use crate::commands::{self, Args, Bar, Client, Command, LocalFn, Run};
use crate::resp::{Replies, Request, Requests};
use crate::{Server, limits, render};

/// Replies are sent once this many bytes wait, which bounds them to this plus one reply.
const SEND_BYTES: usize = 64 << 10;
/// The most reads that are fetched together.
const RUN_READS: usize = 128;
/// A run of writes ends at this weight.
const RUN_WRITE_BYTES: usize = 256 << 10;

/// The protocol of one connection, without its socket.
pub struct Session {
    /// What the client has sent.
    pub requests: Requests,
    /// What to send to it.
    pub replies: Replies,
    server: Arc<Server>,
    client: Client,
    /// Reads that are out of `requests` but not answered yet.
    reads: Reads,
}

/// Why [`Session::run`] returned. In every case the replies should be sent now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Every whole request has been answered.
    Idle,
    /// There is more to run.
    Busy,
    /// The connection must close.
    Closed,
}

enum Parsed {
    Read(Query),
    Write(Write),
    Local(&'static Command, LocalFn),
    Barred(Bar),
    /// A web page can make a browser send a request here, with commands in its body.
    Http,
}

/// What a session does next.
enum Next {
    Reads,
    Writes(Vec<Write>),
    Local(&'static Command, LocalFn),
    Return(Progress),
}

impl Session {
    /// The session of a new connection.
    pub fn new(server: Arc<Server>) -> Self {
        let (requests, replies, reads) = Default::default();
        Self { requests, replies, client: Client::new(Arc::clone(&server)), server, reads }
    }

    /// Answers requests until none is left, or replies should be sent first.
    pub async fn run(&mut self) -> Progress {
        while !self.client.quitting {
            match self.next_run() {
                Next::Reads => self.read().await,
                Next::Writes(writes) => {
                    self.write(writes).await;
                    // Acknowledge now: what follows may wait for another sync, or a shutdown.
                    if self.requests.unanswered_bytes() > 0 {
                        return Progress::Busy;
                    }
                }
                Next::Local(command, run) => self.run_local(command, run),
                Next::Return(progress) => return progress,
            }
        }
        Progress::Closed
    }

    /// The memory that its requests, fetched answers and replies take. Fails if more requests wait
    /// than this client may have.
    pub(crate) fn memory_bytes(&self) -> Result<usize, String> {
        let (limit, when) = match self.client.authenticated {
            true => (limits::UNREAD_PIPELINE_BYTES, "without reading a reply"),
            false => (limits::UNAUTHENTICATED_BYTES, "before authentication"),
        };
        if self.requests.unanswered_bytes() > limit {
            return Err(format!("past the limit of {limit} bytes sent {when}"));
        }
        Ok(self.requests.memory_bytes() + self.reads.memory_bytes() + self.replies.buffer.len())
    }

    /// Replies to requests that are errors, up to the next that is not.
    fn next_run(&mut self) -> Next {
        let Self { requests, replies, server, client, reads } = self;
        while replies.buffer.len() < SEND_BYTES {
            if !reads.is_done() {
                return Next::Reads;
            }
            let request = match requests.peek() {
                Ok(Some(request)) => request,
                Ok(None) => return Next::Return(Progress::Idle),
                Err(broken) => {
                    replies.error(&broken);
                    return Next::Return(Progress::Closed);
                }
            };
            let cache = server.cache().reader();
            match parse(request, cache.schema(), client.bar()) {
                Ok(Parsed::Read(query)) => {
                    gather_reads(query, reads, requests, cache.schema());
                    return Next::Reads;
                }
                Ok(Parsed::Write(write)) => {
                    return Next::Writes(gather_writes(write, requests, cache.schema()));
                }
                Ok(Parsed::Local(command, run)) => return Next::Local(command, run),
                Ok(Parsed::Barred((class, message))) => replies.refuse(class, message),
                Ok(Parsed::Http) => return Next::Return(Progress::Closed),
                Err(error) => replies.error(&error),
            }
            requests.consume();
        }
        Next::Return(Progress::Busy)
    }

    async fn read(&mut self) {
        let replies = &mut self.replies;
        let reading = self.server.cache().read(&mut self.reads, |schema, query, found| {
            render::answer(replies, schema, query, found);
            if replies.buffer.len() < SEND_BYTES { Continue(()) } else { Break(()) }
        });
        reading.await;
        if self.reads.is_done() {
            self.reads.clear();
        }
    }

    async fn write(&mut self, writes: Vec<Write>) {
        let transactions = writes.into_iter().map(|write| vec![write]).collect();
        for result in self.server.cache().write_all(transactions).await {
            match result {
                Ok(outcomes) => render::outcome(&mut self.replies, outcomes[0]),
                Err(error) => self.replies.error(&error),
            }
        }
    }

    fn run_local(&mut self, command: &'static Command, run: LocalFn) {
        if let Ok(Some(mut request)) = self.requests.peek() {
            request.next();
            let done = run(&mut Args::new(command, request), &mut self.client, &mut self.replies);
            done.unwrap_or_else(|error: Error| self.replies.error(&error));
        }
        self.requests.consume();
    }
}

#[inline]
fn parse(mut request: Request, schema: &Schema, bar: Option<Bar>) -> Result<Parsed> {
    let name = request.next().unwrap_or_default();
    let Some(command) = commands::find(name) else {
        if name.eq_ignore_ascii_case(b"POST") || name.to_ascii_lowercase().starts_with(b"host:") {
            return Ok(Parsed::Http);
        }
        fail!(Invalid, "unknown command {}; COMMAND DOCS lists the known ones", quoted(name));
    };
    let mut args = Args::new(command, request);
    let parsed = match command.run {
        Run::Open(run) => return Ok(Parsed::Local(command, run)),
        _ if let Some(bar) = bar => return Ok(Parsed::Barred(bar)),
        Run::Local(run) => return Ok(Parsed::Local(command, run)),
        Run::Read(parse) => Parsed::Read(parse(&mut args, schema)?),
        Run::Write(parse) => Parsed::Write(parse(&mut args, schema)?),
    };
    args.finish().map(|()| parsed)
}

/// Moves past the current request, and parses the next if it is whole and valid. The caller consumes
/// it by calling this again, or leaves it to be parsed anew.
fn advance(requests: &mut Requests, schema: &Schema) -> Option<Parsed> {
    requests.consume();
    parse(requests.peek().ok()??, schema, None).ok()
}

fn gather_reads(mut query: Query, reads: &mut Reads, requests: &mut Requests, schema: &Schema) {
    loop {
        let room = reads.push(query) < RUN_READS;
        match advance(requests, schema) {
            Some(Parsed::Read(next)) if room => query = next,
            _ => return,
        }
    }
}

/// A write that names a type which the run declares does not parse yet, and so starts the next run.
fn gather_writes(first: Write, requests: &mut Requests, schema: &Schema) -> Vec<Write> {
    let (mut bytes, mut writes) = (first.weight(), vec![first]);
    while let Some(Parsed::Write(write)) = advance(requests, schema)
        && bytes < RUN_WRITE_BYTES
    {
        bytes += write.weight();
        writes.push(write);
    }
    writes
}
