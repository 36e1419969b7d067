//! The shapes in which answers and outcomes go to clients.

use assocdb::{
    Answer, Edge, EdgeRef, FieldsRef, Object, ObjectRef, Outcome, Query, Result, Schema, TypeDef,
    fail,
};
use assocdb_cache::Found;
use smallvec::SmallVec;

use crate::commands::cursor;
use crate::limits::REPLY_BYTES;
use crate::resp::Replies;

#[inline]
pub(crate) fn answer(out: &mut Replies, schema: &Schema, query: &Query, found: Result<Found>) {
    let start = out.buffer.len();
    if let Err(error) = found.and_then(|found| try_answer(out, schema, query, found)) {
        out.buffer.truncate(start);
        out.error(&error);
    }
}

#[inline]
fn try_answer(out: &mut Replies, schema: &Schema, query: &Query, found: Found) -> Result<()> {
    let def = || schema.assoc(query.atype().unwrap_or_default());
    match found {
        Found::Count(count) | Found::Fetched(Answer::Count(count)) => out.integer(count),
        Found::Object(found) => object(out, schema, found)?,
        Found::Fetched(Answer::Object(found)) => {
            object(out, schema, found.as_ref().map(Object::as_ref))?
        }
        Found::Run(run) => edges(out, def()?, run)?,
        Found::Picked(picked) => edges(out, def()?, picked.iter().copied())?,
        Found::Fetched(Answer::Edges(found) | Answer::Prefix(found, _)) => {
            edges(out, def()?, found.iter().map(Edge::as_ref))?;
        }
        Found::Fetched(Answer::Scan(rows, next)) => {
            let def = def()?;
            out.array(2);
            out.bulk(cursor::format(next));
            out.array(rows.len());
            for (id1, row) in rows {
                out.array(4);
                out.decimal(id1.0);
                edge(out, def, row.as_ref())?;
            }
        }
    }
    Ok(())
}

fn object(out: &mut Replies, schema: &Schema, object: Option<ObjectRef>) -> Result<()> {
    let Some(object) = object else {
        out.nil();
        return Ok(());
    };
    let def = schema.object(object.otype)?;
    out.array(3);
    out.bulk(&def.name);
    out.decimal(object.version);
    fields(out, def, object.fields);
    Ok(())
}

#[inline]
fn edges<'a>(
    out: &mut Replies,
    def: &TypeDef,
    edges: impl ExactSizeIterator<Item = EdgeRef<'a>>,
) -> Result<()> {
    out.array(edges.len());
    for row in edges {
        out.array(3);
        edge(out, def, row)?;
    }
    Ok(())
}

#[inline(always)]
fn edge(out: &mut Replies, def: &TypeDef, edge: EdgeRef) -> Result<()> {
    out.decimal(edge.id2.0);
    out.decimal(edge.time.0);
    fields(out, def, edge.fields);
    if out.buffer.len() > REPLY_BYTES {
        fail!(TooBig, "the reply is past the limit of {REPLY_BYTES} bytes; ask for fewer edges");
    }
    Ok(())
}

#[inline(always)]
fn fields(out: &mut Replies, def: &TypeDef, fields: FieldsRef) {
    match fields.as_bytes().is_empty() && def.defaults.as_bytes().is_empty() {
        true => out.map(0),
        false => named_fields(out, def, fields),
    }
}

fn named_fields(out: &mut Replies, def: &TypeDef, fields: FieldsRef) {
    let named: SmallVec<[_; 16]> = def.read(fields).collect();
    out.map(named.len());
    for &(name, value) in &named {
        value.with_text(|text| out.key(name).bulk(text));
    }
}

pub(crate) fn outcome(out: &mut Replies, outcome: Outcome) {
    match outcome {
        Outcome::Declared => out.status("OK"),
        Outcome::Id(id) => out.decimal(id.0),
        Outcome::Version(version) => out.decimal(version),
        Outcome::Added(added) => out.integer(added as u64),
        Outcome::Existed(existed) => out.integer(existed.into()),
    }
}
