//! The graph rules: conditions, versions, inverses and id allocation. They are written once, here,
//! above every store.

use std::ops::Range;
use std::sync::Arc;

use crate::ids::unix_clock;
use crate::overlay::Overlay;
use crate::{
    Added, AssocType, Condition, Fields, FieldsRef, Id, List, Object, ObjectType, Outcome, Place,
    Result, Time, Values, Write, fail,
};

/// Above the ids that applications usually bring, and exact in a JavaScript number.
const ALLOCATED_IDS: Range<u64> = 1 << 52..1 << 53;

/// The least id that a new epoch may allocate. Ids are allocated more slowly than one a
/// microsecond, so this is past every id handed out before, even those of a lost history.
pub(crate) fn id_floor() -> Id {
    Id(ALLOCATED_IDS.start + unix_clock().as_micros() as u64)
}

/// Loads the rows that `writes` will read, in two batches.
pub(crate) fn prefetch<'a>(rows: &mut Overlay, writes: impl Iterator<Item = &'a Write>) {
    let edge = |write: &Write| match *write {
        Write::AddEdge { list, id2, .. } | Write::DeleteEdge(list, id2) => {
            Some((list, id2, mirror(rows, list, id2).ok()?))
        }
        _ => None,
    };
    let edges: Vec<_> = writes.filter_map(edge).collect();
    rows.prefetch(&edges);
}

pub(crate) fn apply(rows: &mut Overlay, write: &Write) -> Result<Outcome> {
    Ok(match *write {
        Write::DeclareObject(ref declaration) => {
            rows.define(declaration.object(rows.schema())?)?;
            Outcome::Declared
        }
        Write::DeclareAssoc(ref declaration) => {
            let (def, inverse) = declaration.assoc(rows.schema())?;
            [Some(def), inverse].into_iter().flatten().try_for_each(|def| rows.define(def))?;
            Outcome::Declared
        }
        Write::AddObject { otype, id, ref values } => {
            Outcome::Id(add_object(rows, otype, id, values)?)
        }
        Write::UpdateObject { id, if_version, ref unset, ref values } => {
            Outcome::Version(update_object(rows, id, if_version, unset, values)?)
        }
        Write::DeleteObject(id) => {
            let existed = rows.object(id)?.is_some();
            if existed {
                rows.set_object(id, None);
            }
            Outcome::Existed(existed)
        }
        Write::AddEdge { list, id2, time, condition, ref values } => {
            let def = rows.schema().assoc(list.atype)?;
            let fields = def.encode(FieldsRef::default(), &[], values)?;
            Outcome::Added(add_edge(rows, list, Place { time, id2 }, condition, fields)?)
        }
        Write::DeleteEdge(list, id2) => {
            let old = rows.time(list, id2)?;
            set_pair(rows, list, id2, old, None)?;
            Outcome::Existed(old.is_some())
        }
        Write::ChangeType(list, id2, newtype) => {
            Outcome::Existed(change_type(rows, list, id2, newtype)?)
        }
    })
}

fn add_object(
    rows: &mut Overlay,
    otype: ObjectType,
    id: Option<Id>,
    values: &Values,
) -> Result<Id> {
    let fields = rows.schema().object(otype)?.encode(FieldsRef::default(), &[], values)?;
    let id = match id {
        Some(id) if rows.object(id)?.is_some() => {
            fail!(Conflict, "id {id} already holds an object; update it, or choose another id")
        }
        Some(id) => id,
        None => allocate(rows)?,
    };
    rows.set_object(id, Some(Object { otype, version: 1, fields }));
    Ok(id)
}

fn allocate(rows: &mut Overlay) -> Result<Id> {
    loop {
        let id = rows.next_id;
        if !ALLOCATED_IDS.contains(&id.0) {
            fail!(TooBig, "no id is left below 2^53; check the system clock");
        }
        rows.next_id.0 += 1;
        if rows.object(id)?.is_none() {
            return Ok(id);
        }
    }
}

fn update_object(
    rows: &mut Overlay,
    id: Id,
    if_version: Option<u64>,
    unset: &[String],
    values: &Values,
) -> Result<u64> {
    let Some(Object { otype, version, fields }) = rows.object(id)? else {
        fail!(NotFound, "no object has id {id}; add it first");
    };
    let fields = rows.schema().object(otype)?.encode(fields.as_ref(), unset, values)?;
    if let Some(expected) = if_version.filter(|&expected| expected != version) {
        fail!(Conflict, "object {id} is at version {version}, not {expected}; read it again");
    }
    rows.set_object(id, Some(Object { otype, version: version + 1, fields }));
    Ok(version + 1)
}

fn add_edge(
    rows: &mut Overlay,
    list: List,
    Place { time, id2 }: Place,
    condition: Condition,
    fields: Fields,
) -> Result<Added> {
    let old = rows.time(list, id2)?;
    let allowed = match condition {
        Condition::Always => true,
        Condition::IfAbsent => old.is_none(),
        Condition::IfPresent => old.is_some(),
        Condition::IfNewer => old.is_none_or(|old| time > old),
        Condition::IfNotOlder => old.is_none_or(|old| time >= old),
    };
    if !allowed {
        return Ok(Added::LeftAlone);
    }
    set_pair(rows, list, id2, old, Some((time, fields)))?;
    Ok(if old.is_some() { Added::Replaced } else { Added::Created })
}

fn change_type(rows: &mut Overlay, list: List, id2: Id, newtype: AssocType) -> Result<bool> {
    let schema = Arc::clone(rows.schema());
    let (from, to) = (schema.assoc(list.atype)?, schema.assoc(newtype)?);
    let Some(time) = rows.time(list, id2)? else { return Ok(false) };
    if newtype != list.atype {
        let place = Place { time, id2 };
        let fields = to.adopt(from, rows.fields(list, place)?.as_ref())?;
        set_pair(rows, list, id2, Some(time), None)?;
        add_edge(rows, List { atype: newtype, ..list }, place, Condition::Always, fields)?;
    }
    Ok(true)
}

/// Replaces an edge whose time is `old`, and its inverse, which always has the same time.
pub(crate) fn set_pair(
    rows: &mut Overlay,
    list: List,
    id2: Id,
    old: Option<Time>,
    new: Option<(Time, Fields)>,
) -> Result<()> {
    let mirror = mirror(rows, list, id2)?;
    if old.is_none() && new.is_none() {
        return Ok(());
    }
    rows.set_edge(list, id2, old, new.clone())?;
    mirror.map_or(Ok(()), |mirror| rows.set_edge(mirror, list.id1, old, new))
}

/// The list that holds an edge's inverse. A symmetric self-edge is its own, and has no other.
fn mirror(rows: &Overlay, list: List, id2: Id) -> Result<Option<List>> {
    let inverse = rows.schema().assoc(list.atype)?.inverse();
    Ok(inverse.map(|atype| List { id1: id2, atype }).filter(|mirror| *mirror != list))
}
