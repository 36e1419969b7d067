//! How one system is asked for each operation.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use redis::Value;

use crate::{ALL_TYPES, Edge, MUTED, Op, Seen, command, payload, resp};

/// A system's protocol, and its way of storing the graph.
pub trait Dialect {
    /// Prepares a new connection, which is still blocking.
    fn greet(&self, _stream: &mut TcpStream) -> Result<()> {
        Ok(())
    }

    /// Appends a request, and returns how many replies it will get.
    fn encode(&self, op: Op, out: &mut Vec<u8>) -> usize;

    /// The size of the first `replies` replies, if they have all arrived. A refusal is an error.
    fn frame(&self, bytes: &[u8], replies: usize) -> Result<Option<usize>>;

    /// What the reply to a read says; `None` for a write.
    fn decode(&self, op: Op, reply: &[u8]) -> Result<Option<Seen>>;

    /// Sends bytes on a blocking connection, and waits for their replies.
    fn exchange(&self, stream: &mut TcpStream, request: &[u8], replies: usize) -> Result<Vec<u8>> {
        stream.write_all(request)?;
        let (mut received, mut chunk) = (Vec::new(), vec![0; 64 << 10]);
        while self.frame(&received, replies)?.is_none() {
            let size = stream.read(&mut chunk)?;
            ensure!(size > 0, "the server closed the connection");
            received.extend_from_slice(&chunk[..size]);
        }
        Ok(received)
    }
}

/// assocdb's commands.
#[derive(Clone, Debug, Default)]
pub struct Assocdb {
    /// The server's password, if it has one.
    pub password: Option<String>,
}

impl Assocdb {
    /// Declares the workloads' types.
    pub fn declare(&self, stream: &mut TcpStream) -> Result<()> {
        let mut lines = "TYPE.OBJECT bench_node FIELD data bytes\r\n".to_owned();
        for atype in ALL_TYPES {
            let inverse =
                if atype.paired { format!("INVERSE {}_by", atype.name) } else { String::new() };
            let field = if atype.data { "FIELD data bytes" } else { "" };
            lines += &format!("TYPE.ASSOC {} {inverse} {field}\r\n", atype.name);
        }
        let replies = self.exchange(stream, lines.as_bytes(), 1 + ALL_TYPES.len())?;
        ensure!(
            !replies.contains(&b'-'),
            "a type called bench_* is already declared in another way"
        );
        Ok(())
    }

    /// A counter of `INFO`.
    pub fn stat(&self, stream: &mut TcpStream, name: &str) -> Result<f64> {
        let info: String = resp::parse(&self.exchange(stream, b"INFO\r\n", 1)?)?;
        let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        Ok(value.unwrap_or("").parse()?)
    }
}

impl Dialect for Assocdb {
    fn greet(&self, stream: &mut TcpStream) -> Result<()> {
        let Some(password) = &self.password else { return Ok(()) };
        let mut request = Vec::new();
        command!(&mut request, "AUTH", password.as_str());
        self.exchange(stream, &request, 1).map(drop)
    }

    fn encode(&self, op: Op, out: &mut Vec<u8>) -> usize {
        match op {
            Op::Count(list) => command!(out, "ASSOC.COUNT", list.id1, list.atype.name),
            Op::Get(list, id2) => command!(out, "ASSOC.GET", list.id1, list.atype.name, id2),
            Op::Range(list, limit) => {
                command!(out, "ASSOC.RANGE", list.id1, list.atype.name, "0", limit)
            }
            Op::Since(list, low, limit) => {
                command!(out, "ASSOC.TIMERANGE", list.id1, list.atype.name, "+inf", low, limit);
            }
            Op::Object(id) => command!(out, "OBJ.GET", id),
            Op::Add(list, Edge { id2, time, bytes: 0 }) => {
                command!(out, "ASSOC.ADD", list.id1, list.atype.name, id2, time);
            }
            Op::Add(list, Edge { id2, time, bytes }) => {
                let data = payload(id2, bytes);
                command!(
                    out,
                    "ASSOC.ADD",
                    list.id1,
                    list.atype.name,
                    id2,
                    time,
                    "FIELDS",
                    "data",
                    data
                );
            }
            Op::Delete(list, edge) => {
                command!(out, "ASSOC.DELETE", list.id1, list.atype.name, edge.id2)
            }
            Op::ChangeType(list, edge) => {
                command!(out, "ASSOC.CHANGETYPE", list.id1, list.atype.name, edge.id2, MUTED.name);
            }
            Op::AddObject(id, bytes) => {
                command!(
                    out,
                    "OBJ.ADD",
                    "bench_node",
                    "ID",
                    id,
                    "FIELDS",
                    "data",
                    payload(id, bytes)
                );
            }
            Op::UpdateObject(id, bytes) => {
                command!(out, "OBJ.UPDATE", id, "FIELDS", "data", payload(id / 2, bytes));
            }
            Op::DeleteObject(id) => command!(out, "OBJ.DELETE", id),
        }
        1
    }

    fn frame(&self, bytes: &[u8], replies: usize) -> Result<Option<usize>> {
        // An earlier run may have left the object that this one adds.
        resp::frame(bytes, replies, Some("CONFLICT"))
    }

    fn decode(&self, op: Op, reply: &[u8]) -> Result<Option<Seen>> {
        let size = |fields: &[Value]| match fields {
            [_, Value::BulkString(data)] => data.len(),
            _ => 0,
        };
        let edge = |row: Value| -> Result<Edge> {
            let (id2, time, fields): (u64, u64, Vec<Value>) = redis::from_redis_value(row)?;
            Ok(Edge { id2, time, bytes: size(&fields) })
        };
        Ok(Some(match op {
            Op::Count(_) => Seen::Count(resp::parse(reply)?),
            Op::Get(..) | Op::Range(..) | Op::Since(..) => Seen::Edges(
                resp::parse::<Vec<Value>>(reply)?.into_iter().map(edge).collect::<Result<_>>()?,
            ),
            Op::Object(_) => {
                let object: Option<(String, u64, Vec<Value>)> = resp::parse(reply)?;
                Seen::Object(object.map(|(_, _, fields)| size(&fields)))
            }
            _ => return Ok(None),
        }))
    }
}
