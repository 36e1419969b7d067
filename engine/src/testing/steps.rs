//! Operations made from a few bytes each, so that proptest and a fuzzer drive the same generator.
//!
//! There are few lists, many tied times and extreme ids, so that operations collide.

use crate::{
    AssocType, Condition, Declaration, Graph, Id, Kind, List, ObjectType, Query, Time, Transaction,
    Values, Window, Write,
};

/// The bytes that decide one [`Step`].
pub type Seed = [u8; 8];

/// The ids that own lists and objects.
pub const IDS: [Id; 6] = [Id(0), Id(1), Id(2), Id(256), Id(1 << 63), Id(u64::MAX)];
/// A type and its inverse, a symmetric type, and a one-way type without fields.
pub const ASSOC_TYPES: [AssocType; 4] = [AssocType(2), AssocType(3), AssocType(4), AssocType(5)];
const USER: ObjectType = ObjectType(1);

/// Declares the types that steps use, on a graph that has no others.
pub fn declare_types(graph: &impl Graph) {
    let user = Declaration::new("user").field("name", Kind::Text).field_or("karma", 0);
    assert_eq!(graph.declare_object(user), Ok(USER));
    // `note` has another number in each, so that changing an edge's type must renumber it.
    let follows = Declaration::new("follows").inverse("followed_by").field("note", Kind::Bytes);
    let friend = Declaration::new("friend").inverse("friend").field_or("close", false);
    for declaration in [follows, friend.field("note", Kind::Bytes), Declaration::new("saved")] {
        graph.declare_assoc(declaration).expect("a valid declaration");
    }
}

/// One operation on a graph.
#[derive(Clone, Debug)]
pub enum Step {
    /// One of the five queries.
    Read(Query),
    /// A transaction, which may well fail.
    Write(Transaction),
}

impl From<Seed> for Step {
    fn from(seed: Seed) -> Self {
        match seed[0] % 32 {
            0..12 => Self::Read(query(seed)),
            12..29 => Self::Write(vec![write(seed)]),
            // Writes that share a list, so that a failure has something to take back.
            29 | 30 => Self::Write((0..3).map(|n| write(vary(seed, n))).collect()),
            // A burst, so that lists outgrow what a cache first fills.
            _ => {
                Self::Write((0..seed[7] % 64).map(|n| add(vary(seed, n), Values::new())).collect())
            }
        }
    }
}

fn vary(mut seed: Seed, n: u8) -> Seed {
    for (index, byte) in (0u8..).zip(&mut seed).skip(2) {
        *byte = byte.wrapping_add(n.wrapping_mul(index * 10 + 1));
    }
    seed
}

fn pick<T: Copy>(byte: u8, from: &[T]) -> T {
    from[usize::from(byte) % from.len()]
}

/// Half of all steps go to the lists of one id.
fn list(byte: u8) -> List {
    List {
        id1: if byte < 128 { IDS[1] } else { pick(byte / 4, &IDS) },
        atype: pick(byte, &ASSOC_TYPES),
    }
}

fn id2(byte: u8) -> Id {
    if byte < 96 { pick(byte, &IDS) } else { Id(byte.into()) }
}

fn time(byte: u8) -> Time {
    Time(if byte < 240 { u64::from(byte % 40) } else { pick(byte, &[300, 1 << 40, u64::MAX]) })
}

fn query([_, owner, kind, a, b, c, d, e]: Seed) -> Query {
    let list = list(owner);
    let window = Window { high: time(a).max(time(b)), low: time(a).min(time(b)) };
    let limit = pick(c, &[0, 1, 3, 20, 70, 6000]);
    match kind % 8 {
        0 => Query::Object(list.id1),
        1 => Query::Count(list),
        2 => Query::Get { list, id2s: [id2(c)].into_iter().collect(), window: Window::ALL },
        3 => Query::Get { list, id2s: [c, d, e].map(id2).into_iter().collect(), window },
        4 | 5 => Query::Range { list, pos: pick(d, &[0, 0, 0, 2, 30, 90, u64::MAX]), limit },
        _ => Query::TimeRange { list, window, limit },
    }
}

fn write(seed @ [_, owner, kind, a, b, c, ..]: Seed) -> Write {
    let (list, id) = (list(owner), list(owner).id1);
    let text = "x".repeat(pick(c, &[0, 1, 5, 40, 300]));
    match kind % 16 {
        0..5 => add(seed, Values::new()),
        5..8 => add(seed, Values::new().set("note", text.as_str())),
        8..12 => Write::DeleteEdge(list, id2(a)),
        12 => Write::ChangeType(list, id2(a), pick(b, &ASSOC_TYPES)),
        13 => {
            let values = Values::new().set("name", text.as_str());
            Write::AddObject { otype: USER, id: Some(id), values }
        }
        14 => Write::UpdateObject {
            id,
            if_version: pick(a, &[None, None, Some(2)]),
            unset: pick(b, &[None, Some("name")]).into_iter().map(str::to_owned).collect(),
            values: Values::new().set("karma", i64::from(c) - 100),
        },
        _ => Write::DeleteObject(id),
    }
}

fn add([_, owner, _, a, b, _, d, _]: Seed, values: Values) -> Write {
    use Condition::{Always, IfAbsent, IfNewer, IfNotOlder, IfPresent};
    let condition = pick(d, &[Always, Always, Always, IfAbsent, IfPresent, IfNewer, IfNotOlder]);
    Write::AddEdge { list: list(owner), id2: id2(a), time: time(b), condition, values }
}
