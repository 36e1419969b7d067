//! The arguments of each write.

use assocdb::{Condition, Declaration, FieldDeclaration, Result, Schema, Values, Write};

use super::Args;

const CONDITIONS: [(&str, Condition); 4] = [
    ("NX", Condition::IfAbsent),
    ("XX", Condition::IfPresent),
    ("GT", Condition::IfNewer),
    ("GE", Condition::IfNotOlder),
];

pub(super) fn add_edge(args: &mut Args, schema: &Schema) -> Result<Write> {
    let (list, id2, time) = (args.list(schema)?, args.id("id2")?, args.time()?);
    let condition = CONDITIONS.into_iter().find(|(keyword, _)| args.keyword(keyword));
    let condition = condition.map_or(Condition::Always, |(_, condition)| condition);
    Ok(Write::AddEdge { list, id2, time, condition, values: fields(args)? })
}

pub(super) fn delete_edge(args: &mut Args, schema: &Schema) -> Result<Write> {
    Ok(Write::DeleteEdge(args.list(schema)?, args.id("id2")?))
}

pub(super) fn change_type(args: &mut Args, schema: &Schema) -> Result<Write> {
    let (list, id2) = (args.list(schema)?, args.id("id2")?);
    Ok(Write::ChangeType(list, id2, schema.assoc_named(args.word("newtype")?)?))
}

pub(super) fn add_object(args: &mut Args, schema: &Schema) -> Result<Write> {
    let otype = schema.object_named(args.word("otype")?)?;
    let id = args.keyword("ID").then(|| args.id("id")).transpose()?;
    Ok(Write::AddObject { otype, id, values: fields(args)? })
}

pub(super) fn update_object(args: &mut Args, _: &Schema) -> Result<Write> {
    let (id, mut if_version, mut unset) = (args.id("id")?, None, Vec::new());
    loop {
        if args.keyword("IFVERSION") {
            args.once(&mut if_version, "IFVERSION", |args| args.number("version"))?;
        } else if args.keyword("UNSET") {
            unset.push(args.name("name")?);
        } else {
            return Ok(Write::UpdateObject { id, if_version, unset, values: fields(args)? });
        }
    }
}

pub(super) fn delete_object(args: &mut Args, _: &Schema) -> Result<Write> {
    args.id("id").map(Write::DeleteObject)
}

pub(super) fn declare_object(args: &mut Args, _: &Schema) -> Result<Write> {
    declaration(args).map(Write::DeclareObject)
}

pub(super) fn declare_assoc(args: &mut Args, _: &Schema) -> Result<Write> {
    declaration(args).map(Write::DeclareAssoc)
}

fn declaration(args: &mut Args) -> Result<Box<Declaration>> {
    let mut declaration = Box::new(Declaration::new(args.name("name")?));
    loop {
        if args.keyword("FIELD") {
            let (name, kind) = (args.name("name")?, args.name("kind")?.parse()?);
            let default = args.keyword("DEFAULT").then(|| args.word("value")).transpose()?;
            declaration.fields.push(FieldDeclaration {
                name,
                kind,
                default: default.map(Vec::from),
            });
        } else if args.keyword("INVERSE") {
            args.once(&mut declaration.inverse, "INVERSE", |args| args.name("name"))?;
        } else if args.keyword("LIMIT") {
            args.once(&mut declaration.limit, "LIMIT", |args| args.number("LIMIT"))?;
        } else {
            return Ok(declaration);
        }
    }
}

fn fields(args: &mut Args) -> Result<Values> {
    if args.keyword("FIELDS") { args.values() } else { Ok(Values::new()) }
}
