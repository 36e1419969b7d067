//! Redis, Valkey and Kvrocks, with each read as one native command.
//!
//! A list is a sorted set, scored by time. Where edges carry a payload, it follows id2 in the member,
//! and a hash beside the set answers lookups. A write is one `MULTI`. That is generous: the client
//! here knows an edge's old member, which a real one would have to read first; and objects are plain
//! strings, without a type or a version.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use assocdb_load::{Assocdb, Dialect, Edge, List, MUTED, Op, Seen, command, payload, resp};
use tempfile::TempDir;

use super::{Name, Process, System};
use crate::machine;

pub struct SortedSets {
    name: Name,
    process: Process,
    dir: TempDir,
}

impl SortedSets {
    pub fn start(name: Name, program: &Path) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let settings = match name {
            // The limit on its block cache is 4 GiB by default, so all its data stays in memory.
            // More workers are slower on one core, for synced writes too: `EXEC` runs alone.
            Name::Kvrocks => "--workers 1 --rocksdb.write_options.sync yes --log-level error",
            _ => {
                "--appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0 \
 --zset-max-listpack-value 256 --hash-max-listpack-value 256 --save "
            }
        };
        let process = Process::spawn(program, |command, port| {
            command.args(["--bind", "127.0.0.1", "--port", port, "--dir"]).arg(dir.path());
            command.args(settings.split(' '));
        })?;
        Ok(Self { name, process, dir })
    }

    fn stat(&self, name: &str) -> Result<f64> {
        Assocdb::default().stat(&mut self.process.connect()?, name)
    }
}

fn key(kind: u8, code: u8, id: u64) -> Vec<u8> {
    [&[kind, b'0' + code], itoa::Buffer::new().format(id).as_bytes()].concat()
}

fn tagged(number: u64, data: &[u8]) -> Vec<u8> {
    let colon: &[u8] = if data.is_empty() { b"" } else { b":" };
    [itoa::Buffer::new().format(number).as_bytes(), colon, data].concat()
}

fn untag(member: &[u8]) -> Result<(u64, usize)> {
    let digits = member.iter().take_while(|byte| byte.is_ascii_digit()).count();
    Ok((str::from_utf8(&member[..digits])?.parse()?, (member.len() - digits).saturating_sub(1)))
}

/// Adds or removes an edge and its inverse, and returns how many commands that took.
fn set_edge(out: &mut Vec<u8>, List { id1, atype }: List, edge: Edge, present: bool) -> usize {
    let halves = [(id1, atype.code, edge.id2), (edge.id2, atype.code + 1, id1)];
    let (halves, data) = (&halves[..1 + usize::from(atype.paired)], payload(edge.id2, edge.bytes));
    for &(from, code, to) in halves {
        let (set, hash, member) = (key(b'z', code, from), key(b'h', code, from), tagged(to, data));
        match present {
            true => command!(out, "ZADD", &set[..], edge.time, &member[..]),
            false => command!(out, "ZREM", &set[..], &member[..]),
        }
        match (atype.data, present) {
            (true, true) => command!(out, "HSET", &hash[..], to, &tagged(edge.time, data)[..]),
            (true, false) => command!(out, "HDEL", &hash[..], to),
            (false, _) => {}
        }
    }
    halves.len() * (1 + usize::from(atype.data))
}

fn atomically(out: &mut Vec<u8>, commands: impl FnOnce(&mut Vec<u8>) -> usize) -> usize {
    command!(out, "MULTI");
    let count = commands(out);
    command!(out, "EXEC");
    count + 2
}

impl Dialect for SortedSets {
    fn encode(&self, op: Op, out: &mut Vec<u8>) -> usize {
        let of = |kind, list: List| key(kind, list.atype.code, list.id1);
        match op {
            Op::Count(list) => command!(out, "ZCARD", &of(b'z', list)[..]),
            Op::Get(list, id2) if list.atype.data => {
                command!(out, "HGET", &of(b'h', list)[..], id2)
            }
            Op::Get(list, id2) => command!(out, "ZSCORE", &of(b'z', list)[..], id2),
            Op::Range(list, limit) => {
                command!(out, "ZREVRANGE", &of(b'z', list)[..], "0", limit - 1, "WITHSCORES")
            }
            Op::Since(list, low, limit) => {
                command!(
                    out,
                    "ZREVRANGEBYSCORE",
                    &of(b'z', list)[..],
                    "+inf",
                    low,
                    "WITHSCORES",
                    "LIMIT",
                    "0",
                    limit
                );
            }
            Op::Object(id) => command!(out, "GET", id),
            Op::AddObject(id, bytes) => command!(out, "SET", id, payload(id, bytes)),
            Op::UpdateObject(id, bytes) => command!(out, "SET", id, payload(id / 2, bytes)),
            Op::DeleteObject(id) => command!(out, "DEL", id),
            Op::Add(list, edge) => return atomically(out, |out| set_edge(out, list, edge, true)),
            Op::Delete(list, edge) => {
                return atomically(out, |out| set_edge(out, list, edge, false));
            }
            Op::ChangeType(list, edge) => {
                let muted = List { atype: MUTED, ..list };
                return atomically(out, |out| {
                    set_edge(out, list, edge, false) + set_edge(out, muted, edge, true)
                });
            }
        }
        1
    }

    fn frame(&self, bytes: &[u8], replies: usize) -> Result<Option<usize>> {
        resp::frame(bytes, replies, None)
    }

    fn decode(&self, op: Op, reply: &[u8]) -> Result<Option<Seen>> {
        let time =
            |score: &[u8]| Ok::<_, anyhow::Error>(str::from_utf8(score)?.parse::<f64>()? as u64);
        Ok(Some(match op {
            Op::Count(_) => Seen::Count(resp::parse(reply)?),
            Op::Object(_) => {
                Seen::Object(resp::parse::<Option<Vec<u8>>>(reply)?.map(|data| data.len()))
            }
            Op::Get(list, id2) => Seen::Edges(match resp::parse::<Option<Vec<u8>>>(reply)? {
                Some(value) if list.atype.data => {
                    vec![untag(&value).map(|(time, bytes)| Edge { id2, time, bytes })?]
                }
                Some(score) => vec![Edge { id2, time: time(&score)?, bytes: 0 }],
                None => Vec::new(),
            }),
            Op::Range(..) | Op::Since(..) => {
                let edge = |(member, score): (Vec<u8>, Vec<u8>)| {
                    untag(&member)
                        .and_then(|(id2, bytes)| Ok(Edge { id2, time: time(&score)?, bytes }))
                };
                Seen::Edges(
                    resp::parse::<Vec<_>>(reply)?.into_iter().map(edge).collect::<Result<_>>()?,
                )
            }
            _ => return Ok(None),
        }))
    }
}

impl System for SortedSets {
    fn name(&self) -> Name {
        self.name
    }

    fn process(&self) -> &Process {
        &self.process
    }

    fn dialect(&self) -> &dyn Dialect {
        self
    }

    fn load(&mut self, rows: &mut dyn Iterator<Item = Op>) -> Result<()> {
        let (mut stream, mut rows) = (self.process.connect()?, rows.peekable());
        while rows.peek().is_some() {
            let mut request = Vec::new();
            let add = |out: &mut Vec<u8>, row| match row {
                Op::Add(list, edge) => set_edge(out, list, edge, true),
                object => self.encode(object, out),
            };
            let replies = atomically(&mut request, |out| {
                rows.by_ref().take(250).map(|row| add(out, row)).sum()
            });
            self.exchange(&mut stream, &request, replies)?;
        }
        Ok(())
    }

    fn footprint(&mut self) -> Result<u64> {
        if self.name != Name::Kvrocks {
            std::thread::sleep(Duration::from_millis(300));
            return Ok(self.stat("used_memory")? as u64);
        }
        self.exchange(&mut self.process.connect()?, b"COMPACT\r\n", 1).context("COMPACT")?;
        machine::settle(self.process.pid());
        machine::table_bytes(&self.dir.path().join("db"))
    }
}
