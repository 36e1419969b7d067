//! The arguments of each read.

use assocdb::{Query, Result, Schema};

use super::args::{Args, Bound, window};
use super::cursor;

pub(super) fn object(args: &mut Args, _: &Schema) -> Result<Query> {
    args.id("id").map(Query::Object)
}

pub(super) fn count(args: &mut Args, schema: &Schema) -> Result<Query> {
    args.list(schema).map(Query::Count)
}

pub(super) fn range(args: &mut Args, schema: &Schema) -> Result<Query> {
    Ok(Query::Range {
        list: args.list(schema)?,
        pos: args.number("pos")?,
        limit: args.number("limit")?,
    })
}

pub(super) fn time_range(args: &mut Args, schema: &Schema) -> Result<Query> {
    let list = args.list(schema)?;
    let window = window(args.bound("high")?, args.bound("low")?)?;
    Ok(Query::TimeRange { list, window, limit: args.number("limit")? })
}

pub(super) fn get(args: &mut Args, schema: &Schema) -> Result<Query> {
    let list = args.list(schema)?;
    let (mut id2s, mut high, mut low) = (assocdb::Ids::new(), None, None);
    while !args.is_empty() {
        if args.keyword("HIGH") {
            args.once(&mut high, "HIGH", |args| args.bound("high"))?;
        } else if args.keyword("LOW") {
            args.once(&mut low, "LOW", |args| args.bound("low"))?;
        } else {
            id2s.push(args.id("id2")?);
        }
    }
    let window = window(high.unwrap_or(Bound::Highest), low.unwrap_or(Bound::Lowest))?;
    Ok(Query::Get { list, id2s, window })
}

pub(super) fn scan(args: &mut Args, schema: &Schema) -> Result<Query> {
    Ok(Query::Scan {
        atype: schema.assoc_named(args.word("atype")?)?,
        from: cursor::parse(args.word("cursor")?)?,
        limit: args.number("limit")?,
    })
}
