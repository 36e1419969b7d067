//! Where `import` and `export` find the graph: in a directory, or behind a server.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use assocdb::store::{self, RocksOptions, RocksStore};
use assocdb::{
    Added, Answer, Condition, Declaration, FieldDef, Graph, Id, List, Outcome, Query, ScanCursor,
    Shard, Time, Values, Write,
};
use redis::Value;

use super::password::Password;
use super::remote::{Remote, parse};

/// Edges in one page of an export. Even of the largest edges, a page is cut to a few megabytes.
const PAGE_EDGES: u64 = 5000;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("graph").required(true))]
pub struct Target {
    /// A data directory that no server is using
    #[arg(long, group = "graph")]
    dir: Option<PathBuf>,
    /// A running server
    #[arg(long, group = "graph", value_name = "HOST:PORT")]
    server: Option<String>,
    #[command(flatten)]
    password: Password,
}

/// An edge of a known type, with its fields by name.
pub struct Row {
    pub id1: Id,
    pub id2: Id,
    pub time: Time,
    pub values: Values,
}

/// A graph that is open for reading.
pub enum Source {
    Dir(Box<RocksStore>),
    Server(Remote),
}

/// A graph that is open for writing.
pub enum Sink {
    Dir(Shard),
    Server(Remote),
}

impl Target {
    /// Whether this is a directory with nothing in it yet.
    pub fn is_new(&self) -> bool {
        let used = |dir: &Path| dir.join("ASSOCDB").exists();
        self.dir.as_deref().is_some_and(|dir| !used(dir))
    }

    pub fn source(&self) -> Result<Source> {
        Ok(match &self.dir {
            Some(dir) => {
                Source::Dir(RocksStore::open_read_only(dir, RocksOptions::default())?.into())
            }
            None => Source::Server(self.connect()?),
        })
    }

    pub fn sink(&self) -> Result<Sink> {
        Ok(match &self.dir {
            Some(dir) => Sink::Dir(Shard::open(dir)?),
            None => Sink::Server(self.connect()?),
        })
    }

    fn connect(&self) -> Result<Remote> {
        Remote::connect(self.server.as_deref().context("give --dir or --server")?, &self.password)
    }
}

impl Source {
    /// The fields of a type, if it is declared.
    pub fn fields(&mut self, name: &str) -> Result<Option<Vec<FieldDef>>> {
        let remote = match self {
            Self::Dir(store) => {
                let schema = store::read(store.as_ref(), |view| view.schema())?;
                return Ok(schema.named(name).map(|def| def.fields.clone()));
            }
            Self::Server(remote) => remote,
        };
        let Some(mut def) = describe(remote, name)? else { return Ok(None) };
        let fields: Vec<Map> = take(&mut def, "fields")?;
        let field = |mut field: Map| {
            Ok(FieldDef {
                name: take(&mut field, "name")?,
                kind: take::<String>(&mut field, "kind")?.parse()?,
            })
        };
        fields.into_iter().map(field).collect::<Result<_>>().map(Some)
    }

    /// Visits every edge of a type, with defaults filled in.
    pub fn scan(&mut self, name: &str, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        match self {
            Self::Dir(store) => scan_store(store, name, visit),
            Self::Server(remote) => scan_server(remote, name, visit),
        }
    }
}

fn scan_store(
    store: &RocksStore,
    name: &str,
    visit: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let schema = store::read(store, |view| view.schema())?;
    let atype = schema.assoc_named(name)?;
    let (def, mut next) = (schema.assoc(atype)?, Some(ScanCursor::START));
    while let Some(from) = next {
        let query = Query::Scan { atype, from, limit: PAGE_EDGES };
        let Answer::Scan(rows, after) =
            store::read(store, |view| assocdb::answer(view, &Default::default(), &query))?
        else {
            bail!("a scan was not answered with a page");
        };
        for (id1, edge) in rows {
            visit(Row {
                id1,
                id2: edge.id2,
                time: edge.time,
                values: def.read(edge.fields.as_ref()).collect(),
            })?;
        }
        next = after;
    }
    Ok(())
}

fn scan_server(
    remote: &mut Remote,
    name: &str,
    visit: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    // If there is no such association type, the scan says so.
    let limit = describe(remote, name)?.and_then(|mut def| take::<u64>(&mut def, "limit").ok());
    let (limit, mut cursor) = (limit.unwrap_or(1).min(PAGE_EDGES), "0".to_owned());
    loop {
        let rows: Vec<Value>;
        (cursor, rows) =
            parse(remote.call(redis::cmd("ASSOC.SCAN").arg(name).arg(cursor).arg(limit))?)?;
        for row in rows {
            let (id1, id2, time, fields): (u64, u64, u64, HashMap<String, Vec<u8>>) = parse(row)?;
            let values =
                fields.iter().map(|(name, text)| (name.as_str(), text.as_slice())).collect();
            visit(Row { id1: Id(id1), id2: Id(id2), time: Time(time), values })?;
        }
        if cursor == "0" {
            return Ok(());
        }
    }
}

type Map = HashMap<String, Value>;

fn describe(remote: &mut Remote, name: &str) -> Result<Option<Map>> {
    let types: Vec<Map> = parse(remote.call(&redis::cmd("TYPE.LIST"))?)?;
    Ok(types.into_iter().find(|def| def.get("name") == Some(&Value::BulkString(name.into()))))
}

fn take<T: redis::FromRedisValue>(map: &mut Map, key: &str) -> Result<T> {
    parse(map.remove(key).unwrap_or(Value::Nil))
}

impl Sink {
    pub fn declare(&mut self, declaration: &Declaration) -> Result<()> {
        match self {
            Self::Dir(shard) => drop(shard.declare_assoc(declaration.clone())?),
            Self::Server(remote) => {
                let mut command = redis::cmd("TYPE.ASSOC");
                command.arg(&declaration.name);
                if let Some(inverse) = &declaration.inverse {
                    command.arg("INVERSE").arg(inverse);
                }
                for field in &declaration.fields {
                    command.arg("FIELD").arg(&field.name).arg(field.kind.name());
                }
                remote.call(&command)?;
            }
        }
        Ok(())
    }

    /// Adds edges, each unless a newer one is there, and says what became of each.
    pub fn add(&mut self, name: &str, rows: Vec<Row>) -> Result<Vec<Added>> {
        match self {
            Self::Dir(shard) => {
                let (atype, condition) = (shard.schema().assoc_named(name)?, Condition::IfNotOlder);
                let add = |Row { id1, id2, time, values }| Write::AddEdge {
                    list: List { id1, atype },
                    id2,
                    time,
                    condition,
                    values,
                };
                let added =
                    |outcome| if let Outcome::Added(added) = outcome { Some(added) } else { None };
                Ok(shard
                    .transact(rows.into_iter().map(add).collect())?
                    .into_iter()
                    .filter_map(added)
                    .collect())
            }
            Self::Server(remote) => {
                let add = |row: &Row| {
                    let mut command = redis::cmd("ASSOC.ADD");
                    command
                        .arg(row.id1.0)
                        .arg(name)
                        .arg(row.id2.0)
                        .arg(row.time.0)
                        .arg("GE")
                        .arg("FIELDS");
                    row.values.iter().for_each(|(name, text)| _ = command.arg(name).arg(text));
                    command
                };
                let replies = remote.call_all(&rows.iter().map(add).collect::<Vec<_>>())?;
                let added = |reply| match reply {
                    Value::Int(1) => Added::Created,
                    Value::Int(2) => Added::Replaced,
                    _ => Added::LeftAlone,
                };
                Ok(replies.into_iter().map(added).collect())
            }
        }
    }

    pub fn close(self) -> Result<()> {
        match self {
            Self::Dir(shard) => Ok(shard.close()?),
            Self::Server(_) => Ok(()),
        }
    }
}
