//! PostgreSQL, with an indexed edge table and a count table: prepared statements, binary values, and
//! one round trip for each operation.

use std::collections::HashMap;
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use assocdb_load::{Dialect, Edge, List, MUTED, Op, Seen, payload};
use tempfile::TempDir;

use super::{Name, Process, System};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

const STATEMENTS: [&str; 11] = [
    "SELECT count FROM counts WHERE id1 = $1 AND atype = $2",
    "SELECT id2, time, data FROM edges WHERE id1 = $1 AND atype = $2 AND id2 = $3",
    "SELECT id2, time, data FROM edges WHERE id1 = $1 AND atype = $2 ORDER BY time DESC, id2 LIMIT $3",
    "SELECT id2, time, data FROM edges WHERE id1 = $1 AND atype = $2 AND time >= $3
     ORDER BY time DESC, id2 LIMIT $4",
    "SELECT version, data FROM objects WHERE id = $1",
    "SELECT add_edge($1, $2, $3, $4, $5, $6)",
    "SELECT delete_edge($1, $2, $3, $4)",
    "SELECT delete_edge($1, $2, $3, true), add_edge($1, $6, $3, $4, $5, false)",
    "INSERT INTO objects VALUES ($1, 1, $2) ON CONFLICT DO NOTHING",
    "UPDATE objects SET version = version + 1, data = $2 WHERE id = $1",
    "DELETE FROM objects WHERE id = $1",
];

pub struct Postgres {
    process: Process,
    _dir: TempDir,
}

impl Postgres {
    pub fn start(program: &Path) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let (owner, data) = (dir.path().metadata()?.uid(), dir.path().join("data"));
        let user = if owner == 0 { NOBODY } else { owner };
        std::os::unix::fs::chown(dir.path(), Some(user), None)?;
        let mut initdb = Command::new(program.with_file_name("initdb"));
        initdb.args(["--auth=trust", "--username=bench", "--no-locale", "--no-sync"]).arg(&data);
        let made = initdb.uid(user).current_dir(dir.path()).output()?;
        ensure!(made.status.success(), "initdb: {}", String::from_utf8_lossy(&made.stderr));
        let process = Process::spawn(program, |command, port| {
            command
                .uid(user)
                .current_dir(dir.path())
                .args(["-h", "127.0.0.1", "-p", port, "-k", "", "-D"])
                .arg(&data);
            command.args([
                "--shared_buffers=2GB",
                "--max_wal_size=8GB",
                "--jit=off",
                "--random_page_cost=1",
            ]);
            command.arg("--plan_cache_mode=force_generic_plan");
        })?;
        crate::machine::settle(process.pid());
        let postgres = Self { process, _dir: dir };
        postgres.sql(include_str!("schema.sql"), &[])?;
        Ok(postgres)
    }

    fn log_in(&self, stream: &mut TcpStream) -> Result<()> {
        let mut startup = Vec::new();
        message(&mut startup, 0, &[&[0, 3, 0, 0], b"user\0bench\0database\0postgres\0\0"]);
        self.exchange(stream, &startup[1..], 1).map(drop)
    }

    /// Runs statements on a connection of their own, with the input of a `COPY` if they have one.
    fn sql(&self, text: &str, input: &[u8]) -> Result<Vec<u8>> {
        let (mut stream, mut request) = (self.process.connect()?, Vec::new());
        self.log_in(&mut stream)?;
        message(&mut request, b'Q', &[text.as_bytes(), b"\0"]);
        if text.starts_with("COPY") {
            input.chunks(1 << 20).for_each(|chunk| message(&mut request, b'd', &[chunk]));
            message(&mut request, b'c', &[]);
        }
        self.exchange(&mut stream, &request, 1)
    }
}

fn message(out: &mut Vec<u8>, kind: u8, parts: &[&[u8]]) {
    out.push(kind);
    out.extend((4 + parts.iter().map(|part| part.len() as u32).sum::<u32>()).to_be_bytes());
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Takes the kind and body of the next message, if all of it is there.
fn next_message<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (&[kind, a, b, c, d], rest) = bytes.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize - 4)?;
    *bytes = rest;
    Some((kind, body))
}

/// The cells of each row of a reply.
fn rows(mut reply: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    std::iter::from_fn(move || next_message(&mut reply)).filter(|(kind, _)| *kind == b'D').map(
        |(_, row)| {
            let mut rest = &row[2..];
            let cells = std::iter::from_fn(|| {
                let (size, after) = rest.split_first_chunk()?;
                let cell;
                (cell, rest) = after.split_at_checked(u32::from_be_bytes(*size) as usize)?;
                Some(cell)
            });
            cells.collect()
        },
    )
}

fn execute(out: &mut Vec<u8>, statement: u8, values: &[&[u8]]) {
    const ALL_BINARY: &[u8] = &[0, 1, 0, 1];
    let mut cells = (values.len() as u16).to_be_bytes().to_vec();
    for value in values {
        cells.extend((value.len() as u32).to_be_bytes().iter().chain(*value));
    }
    message(out, b'B', &[&[0, b'a' + statement, 0], ALL_BINARY, &cells, ALL_BINARY]);
    message(out, b'E', &[&[0; 5]]);
    message(out, b'S', &[]);
}

impl Dialect for Postgres {
    fn greet(&self, stream: &mut TcpStream) -> Result<()> {
        self.log_in(stream)?;
        let mut request = Vec::new();
        for (name, text) in (b'a'..).zip(STATEMENTS) {
            message(&mut request, b'P', &[&[name, 0], text.as_bytes(), &[0; 3]]);
        }
        message(&mut request, b'S', &[]);
        self.exchange(stream, &request, 1).map(drop)
    }

    fn encode(&self, op: Op, out: &mut Vec<u8>) -> usize {
        let int = u64::to_be_bytes;
        let mut on = |statement, list: List, rest: &[&[u8]]| {
            execute(out, statement, &[&[&int(list.id1)[..], &[0, list.atype.code]], rest].concat());
        };
        match op {
            Op::Count(list) => on(0, list, &[]),
            Op::Get(list, id2) => on(1, list, &[&int(id2)]),
            Op::Range(list, limit) => on(2, list, &[&int(limit)]),
            Op::Since(list, low, limit) => on(3, list, &[&int(low), &int(limit)]),
            Op::Add(list, Edge { id2, time, bytes }) => {
                on(
                    5,
                    list,
                    &[&int(id2), &int(time), payload(id2, bytes), &[list.atype.paired.into()]],
                );
            }
            Op::Delete(list, edge) => on(6, list, &[&int(edge.id2), &[list.atype.paired.into()]]),
            Op::ChangeType(list, Edge { id2, time, bytes }) => {
                on(7, list, &[&int(id2), &int(time), payload(id2, bytes), &[0, MUTED.code]]);
            }
            Op::Object(id) => execute(out, 4, &[&int(id)]),
            Op::AddObject(id, bytes) => execute(out, 8, &[&int(id), payload(id, bytes)]),
            Op::UpdateObject(id, bytes) => execute(out, 9, &[&int(id), payload(id / 2, bytes)]),
            Op::DeleteObject(id) => execute(out, 10, &[&int(id)]),
        }
        1
    }

    fn frame(&self, bytes: &[u8], mut replies: usize) -> Result<Option<usize>> {
        let mut rest = bytes;
        while replies > 0 {
            match next_message(&mut rest) {
                Some((b'Z', _)) => replies -= 1,
                Some((b'E', error)) => bail!("PostgreSQL said: {}", error.escape_ascii()),
                Some(_) => {}
                None => return Ok(None),
            }
        }
        Ok(Some(bytes.len() - rest.len()))
    }

    fn decode(&self, op: Op, reply: &[u8]) -> Result<Option<Seen>> {
        let int = |cell: &[u8]| cell.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes));
        let edge =
            |row: Vec<&[u8]>| Edge { id2: int(row[0]), time: int(row[1]), bytes: row[2].len() };
        Ok(Some(match op {
            Op::Count(_) => Seen::Count(rows(reply).next().map_or(0, |row| int(row[0]))),
            Op::Get(..) | Op::Range(..) | Op::Since(..) => {
                Seen::Edges(rows(reply).map(edge).collect())
            }
            Op::Object(_) => Seen::Object(rows(reply).next().map(|row| row[1].len())),
            _ => return Ok(None),
        }))
    }
}

impl System for Postgres {
    fn name(&self) -> Name {
        Name::Postgres
    }

    fn process(&self) -> &Process {
        &self.process
    }

    fn dialect(&self) -> &dyn Dialect {
        self
    }

    fn load(&mut self, rows: &mut dyn Iterator<Item = Op>) -> Result<()> {
        let (mut edges, mut objects, mut counts) =
            (String::new(), String::new(), HashMap::<_, u64>::new());
        let text = |id, bytes| String::from_utf8_lossy(payload(id, bytes));
        for row in rows {
            match row {
                Op::Add(List { id1, atype }, Edge { id2, time, bytes }) => {
                    let halves = [(id1, atype.code, id2), (id2, atype.code + 1, id1)];
                    for (from, code, to) in halves.into_iter().take(1 + usize::from(atype.paired)) {
                        edges += &format!("{from}\t{to}\t{time}\t{code}\t{}\n", text(id2, bytes));
                        *counts.entry((from, code)).or_default() += 1;
                    }
                }
                Op::AddObject(id, bytes) => objects += &format!("{id}\t1\t{}\n", text(id, bytes)),
                _ => bail!("{row:?} is not a row"),
            }
        }
        let counts = counts.iter().map(|((id1, code), count)| format!("{id1}\t{count}\t{code}\n"));
        for (table, input) in [("edges", edges), ("counts", counts.collect()), ("objects", objects)]
        {
            self.sql(&format!("COPY {table} FROM STDIN"), input.as_bytes())?;
        }
        Ok(())
    }

    fn footprint(&mut self) -> Result<u64> {
        for upkeep in ["VACUUM FULL edges, counts", "VACUUM ANALYZE", "CHECKPOINT"] {
            self.sql(upkeep, &[])?;
        }
        let reply = self.sql(
            "SELECT pg_total_relation_size('edges') + pg_total_relation_size('counts')",
            &[],
        )?;
        Ok(str::from_utf8(rows(&reply).next().context("no size")?[0])?.parse()?)
    }
}
