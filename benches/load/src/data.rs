//! The graphs that the workloads run on. Every row is a function of its index, so any answer can be
//! checked without keeping the graph.

/// An association type.
#[derive(Debug, PartialEq, Eq)]
pub struct Type {
    /// Its name in assocdb.
    pub name: &'static str,
    /// Its number elsewhere. Its inverse has the next.
    pub code: u8,
    /// Whether it has an inverse.
    pub paired: bool,
    /// Whether its edges carry a payload.
    pub data: bool,
}

const fn atype(name: &'static str, code: u8, paired: bool, data: bool) -> Type {
    Type { name, code, paired, data }
}

/// Paired, with no payload: what the test of durable adds writes.
pub const FOLLOWS: &Type = &atype("bench_follows", 0, true, false);
/// Where the mixes move an edge to when they change its type.
pub const MUTED: &Type = &atype("bench_muted", 2, false, true);
const PLAIN: &Type = &atype("bench_plain", 3, false, false);
const TAGGED: &Type = &atype("bench_tagged", 4, true, true);
const FANS: &Type = &atype("bench_fans", 6, false, true);
/// Every type that a workload uses.
pub const ALL_TYPES: [&Type; 5] = [FOLLOWS, MUTED, PLAIN, TAGGED, FANS];

/// The newest time of a stored edge, in Unix milliseconds. The oldest is a year earlier.
pub(crate) const NOW: u64 = 1_767_225_600_000;
const YEAR: u64 = 365 * 24 * 3_600_000;

/// An association list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct List {
    /// Its owner.
    pub id1: u64,
    /// Its type.
    pub atype: &'static Type,
}

/// An edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Its far end.
    pub id2: u64,
    /// Its time.
    pub time: u64,
    /// The size of its [`payload`].
    pub bytes: usize,
}

/// One request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// The length of a list.
    Count(List),
    /// The edge to an id.
    Get(List, u64),
    /// The newest edges, up to a limit.
    Range(List, u64),
    /// The edges since a time, up to a limit.
    Since(List, u64, u64),
    /// An object.
    Object(u64),
    /// Adds or replaces an edge.
    Add(List, Edge),
    /// Deletes an edge.
    Delete(List, Edge),
    /// Moves an edge to [`MUTED`].
    ChangeType(List, Edge),
    /// Adds an object with an id and a size.
    AddObject(u64, usize),
    /// Gives an object a payload of a size.
    UpdateObject(u64, usize),
    /// Deletes an object.
    DeleteObject(u64),
}

/// The answer to a read, in the same form for every system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen {
    /// A count.
    Count(u64),
    /// Edges, newest first.
    Edges(Vec<Edge>),
    /// The size of an object, if there is one.
    Object(Option<usize>),
}

/// SplitMix64's output function, over two numbers.
pub(crate) fn hash(a: u64, b: u64) -> u64 {
    let mut x =
        a.wrapping_mul(0xD134_2543_DE82_EF95).wrapping_add(b).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

/// A random 61-bit id.
pub(crate) fn id(a: u64, b: u64) -> u64 {
    hash(a, b) >> 3
}

/// Random letters, the same each time for one `id`. There are at most 2,048.
pub fn payload(id: u64, bytes: usize) -> &'static [u8] {
    static LETTERS: std::sync::LazyLock<Vec<u8>> =
        std::sync::LazyLock::new(|| (0..1 << 20).map(|n| b'a' + (hash(1, n) % 26) as u8).collect());
    &LETTERS[id as usize % (LETTERS.len() - 2048)..][..bytes]
}

/// Lists of one type, and of one length or spread of lengths.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    /// Keeps its ids apart from those of other families.
    salt: u64,
    atype: &'static Type,
    /// How many lists there are.
    pub lists: u64,
    /// Their length. With `None`, at least 2 and heavy-tailed: half have 4 or more, 1% have 200.
    length: Option<u64>,
}

/// 100,000 lists of 10 edges.
pub const SHORT: Family = Family { salt: 1, atype: PLAIN, lists: 100_000, length: Some(10) };
/// 1,000 lists of 1,000 edges.
pub const LONG: Family = Family { salt: 2, atype: PLAIN, lists: 1000, length: Some(1000) };

impl Family {
    /// One of its lists.
    pub fn list(&self, index: u64) -> List {
        List { id1: id(self.salt, index), atype: self.atype }
    }

    /// How many edges a list starts with.
    pub fn length(&self, list: List) -> u64 {
        self.length.unwrap_or_else(|| (2_000_000 / (1 + hash(list.id1, 0) % 1_000_000)).min(5000))
    }

    /// The edge at a position of a list.
    pub fn edge(&self, list: List, position: u64) -> Edge {
        let (id2, step) = (id(list.id1, position + 1), YEAR / self.length(list).max(1));
        Edge::new(list, id2, NOW - position * step - hash(id2, 1) % step)
    }

    /// The edges of a list, newest first.
    pub fn edges(&self, list: List) -> impl Iterator<Item = Edge> {
        (0..self.length(list)).map(move |position| self.edge(list, position))
    }

    /// Every edge of the family.
    pub fn rows(&self) -> impl Iterator<Item = (List, Edge)> {
        let lists = (0..self.lists).map(|index| self.list(index));
        lists.flat_map(|list| self.edges(list).map(move |edge| (list, edge)))
    }
}

impl Edge {
    /// An edge with TAO's payloads if its type has any: 39.5% are empty, the rest average 98 bytes.
    pub fn new(list: List, id2: u64, time: u64) -> Self {
        let carries = list.atype.data && hash(id2, 2) % 1000 >= 395;
        Self { id2, time, bytes: if carries { 1 + hash(id2, 3) as usize % 195 } else { 0 } }
    }
}

/// The graph of the two mixes.
#[derive(Clone, Copy, Debug)]
pub struct Social {
    /// Empty lists, one-edge lists, lists of several edges, and lists of a million.
    pub families: [Family; 4],
    /// How many objects there are.
    pub objects: u64,
}

impl Social {
    /// At scale 1: 100,000 objects, 100,000 small lists, 300,000 empty ones, and two lists of a million edges.
    pub fn new(scale: f64) -> Self {
        let scaled = |count: u64| ((count as f64 * scale) as u64).max(10);
        let family = |salt, atype, lists, length| Family { salt, atype, lists, length };
        let families = [
            family(3, TAGGED, scaled(300_000), Some(0)),
            family(4, TAGGED, scaled(85_000), Some(1)),
            family(5, TAGGED, scaled(15_000), None),
            family(6, FANS, 2, Some(scaled(1_000_000).min(1_000_000))),
        ];
        Self { families, objects: scaled(100_000) }
    }

    /// An object's id and size. Sizes average 673 bytes.
    pub fn object(&self, index: u64) -> (u64, usize) {
        (id(7, index), 1 + hash(8, index) as usize % 1345)
    }

    /// The writes that store the graph.
    pub fn rows(&self) -> impl Iterator<Item = Op> {
        let objects = (0..self.objects).map(|index| self.object(index));
        let edges = self.families.iter().flat_map(Family::rows);
        objects
            .map(|(id, bytes)| Op::AddObject(id, bytes))
            .chain(edges.map(|(list, edge)| Op::Add(list, edge)))
    }
}
