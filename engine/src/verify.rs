//! Checking every invariant of a store. Every row is read, so every checksum is checked too.

use std::ops::ControlFlow::Continue;

use crate::store::{Row, Table, View};
use crate::{Edge, Fields, Head, Id, List, Place, Result, Schema, TypeDef, fail};

/// Only this many problems are described; the rest are counted.
const DESCRIBED_PROBLEMS: usize = 20;

/// What [`verify`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Declared types.
    pub types: u64,
    /// Objects.
    pub objects: u64,
    /// Lists that are not empty.
    pub lists: u64,
    /// Edges, inverses included.
    pub edges: u64,
    /// Changes kept in the log.
    pub changes: u64,
    /// How many invariants are broken, or rows unreadable.
    pub problems: u64,
    /// The first few of them.
    pub described: Vec<String>,
}

impl Report {
    fn note(&mut self, check: Result<()>) {
        if let Err(problem) = check {
            self.problems += 1;
            if self.described.len() < DESCRIBED_PROBLEMS {
                self.described.push(problem.to_string());
            }
        }
    }
}

/// Checks that each count is its list's length, that each inverse mirrors its edge, that the index
/// and the lists agree, that rows fit their types, and that the log has no gap. Memory is constant.
pub fn verify(view: &dyn View) -> Result<Report> {
    let schema = view.schema()?;
    let mut report = Report { types: schema.types().len() as u64, ..Report::default() };
    for check in [check_lists, check_index, check_objects, check_log] {
        let readable = check(view, &schema, &mut report);
        report.note(readable);
    }
    Ok(report)
}

/// A list's head as stored, and as its edges so far imply.
struct Tally {
    list: List,
    stored: Option<Head>,
    found: Option<Head>,
}

impl Tally {
    fn check(self, schema: &Schema) -> Result<()> {
        let name = describe(schema, self.list);
        let count = |head: Option<Head>| head.map_or(0, |head| head.count);
        match (self.stored, self.found) {
            (Some(stored), Some(found)) if stored.count == found.count => {
                if !stored.places().contains(&found.newest)
                    || !stored.places().contains(&found.oldest)
                {
                    fail!(Storage, "list {name} has edges beyond the ends that its head gives");
                }
                Ok(())
            }
            (stored, found) => {
                fail!(Storage, "list {name} counts {} but holds {}", count(stored), count(found))
            }
        }
    }
}

fn check_lists(view: &dyn View, schema: &Schema, report: &mut Report) -> Result<()> {
    let mut current: Option<Tally> = None;
    view.rows(Table::Lists, &mut |row| {
        let (Row::Head(list, _) | Row::Edge(list, _)) = row else { return Continue(()) };
        if let Some(finished) = current.take_if(|tally| tally.list != list) {
            report.note(finished.check(schema));
        }
        let tally = current.get_or_insert_with(|| {
            report.lists += 1;
            Tally { list, stored: None, found: None }
        });
        match row {
            Row::Head(_, head) => tally.stored = Some(head),
            Row::Edge(_, edge) => {
                tally.found = Some(Head::with(tally.found, edge.place()));
                report.edges += 1;
                report.note(check_edge(view, schema, list, &edge));
            }
            _ => {}
        }
        Continue(())
    })?;
    current.map_or(Ok(()), |last| last.check(schema))
}

fn check_edge(view: &dyn View, schema: &Schema, list: List, edge: &Edge) -> Result<()> {
    let name = || format!("{} {}", describe(schema, list), edge.id2);
    let def = schema.assoc(list.atype)?;
    if !def.holds(&edge.fields) {
        fail!(Storage, "edge {} has a field that its type does not declare", name());
    }
    if view.time(list, edge.id2)? != Some(edge.time) {
        fail!(Storage, "edge {} is not in the index at time {}", name(), edge.time);
    }
    if let Some(atype) = def.inverse() {
        let (mirror, place) = (List::new(edge.id2, atype), Place { id2: list.id1, ..edge.place() });
        match view.indexed_edge(mirror, place) {
            Ok(inverse) if inverse.fields == edge.fields => {}
            Ok(_) => fail!(Storage, "edge {} and its inverse have different fields", name()),
            Err(cause) => fail!(Storage, "edge {} has no readable inverse: {cause}", name()),
        }
    }
    Ok(())
}

/// Every edge was found in the index, so equal totals mean that the index holds nothing else.
fn check_index(view: &dyn View, _: &Schema, report: &mut Report) -> Result<()> {
    let mut rows = 0;
    view.rows(Table::Index, &mut |_| {
        rows += 1;
        Continue(())
    })?;
    if rows != report.edges {
        fail!(Storage, "the index has {rows} rows for {} edges", report.edges);
    }
    Ok(())
}

fn check_objects(view: &dyn View, schema: &Schema, report: &mut Report) -> Result<()> {
    let check = |id: Id, def: Result<&TypeDef>, fields: &Fields| match def {
        Ok(def) if def.holds(fields) => Ok(()),
        _ => fail!(Storage, "object {id} does not fit a declared type"),
    };
    view.rows(Table::Objects, &mut |row| {
        if let Row::Object(id, object) = row {
            report.objects += 1;
            report.note(check(id, schema.object(object.otype), &object.fields));
        }
        Continue(())
    })
}

fn check_log(view: &dyn View, _: &Schema, report: &mut Report) -> Result<()> {
    let joins = |end: u64, next: u64| {
        if end != next {
            fail!(Storage, "the log breaks off at change {end}, and should reach {next}");
        }
        Ok(())
    };
    let mut end = view.trimmed()?;
    view.log(0, &mut |record| {
        report.note(joins(end, record.after.position));
        report.changes += record.changes.len() as u64;
        end = record.end().position;
        Continue(())
    })?;
    joins(end, view.tip().stamp.position)
}

fn describe(schema: &Schema, List { id1, atype }: List) -> String {
    match schema.assoc(atype) {
        Ok(def) => format!("{id1} {}", def.name),
        Err(_) => format!("{id1} #{atype}"),
    }
}
