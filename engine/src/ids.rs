//! The small values that name things: ids, times, types, lists, and points in a list or in history.

use std::cmp::Ordering;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use bincode::{BorrowDecode, Encode};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Encode, BorrowDecode)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// An object, or either end of an edge. Edges need no objects at their ends.
    Id(u64)
}
number! {
    /// An edge's sort key, chosen by the application. Lists hold the highest time first.
    Time(u64)
}
number! {
    /// The number that the schema gave an association type.
    AssocType(u16)
}
number! {
    /// The number that the schema gave an object type.
    ObjectType(u16)
}

impl Time {
    /// The system clock, in Unix milliseconds.
    pub fn now() -> Self {
        Self(unix_clock().as_millis() as u64)
    }
}

pub(crate) fn unix_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// An association list: the edges of one type that leave one id.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, BorrowDecode,
)]
pub struct List {
    /// Where the edges start.
    pub id1: Id,
    /// Their type.
    pub atype: AssocType,
}

impl List {
    /// The list of `id1`'s edges of type `atype`.
    pub fn new(id1: Id, atype: AssocType) -> Self {
        Self { id1, atype }
    }
}

/// A point in a list. Its `Ord` is list order: time descending, then id2 ascending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The edge's time.
    pub time: Time,
    /// The edge's far end.
    pub id2: Id,
}

impl Place {
    /// No edge sorts before this.
    pub const FIRST: Self = Self { time: Time(u64::MAX), id2: Id(0) };
    /// No edge sorts after this.
    pub const LAST: Self = Self { time: Time(0), id2: Id(u64::MAX) };
}

impl Ord for Place {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.time.cmp(&self.time).then(self.id2.cmp(&other.id2))
    }
}

impl PartialOrd for Place {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The times from `low` to `high`, both included. It is empty if `low` is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The newest time inside.
    pub high: Time,
    /// The oldest time inside.
    pub low: Time,
}

impl Window {
    /// Every time.
    pub const ALL: Self = Self { high: Time(u64::MAX), low: Time(0) };
    /// No time.
    pub const EMPTY: Self = Self { high: Time(0), low: Time(u64::MAX) };

    /// Whether `time` is inside.
    pub fn contains(self, time: Time) -> bool {
        self.low <= time && time <= self.high
    }

    /// The stretch of a list that holds these times.
    pub fn places(self) -> RangeInclusive<Place> {
        Place { time: self.high, ..Place::FIRST }..=Place { time: self.low, ..Place::LAST }
    }
}

/// A point in a shard's history.
///
/// Every opening for writing draws a new random epoch, so a restored or rewound log is never taken
/// for the one that it replaced, even where their positions overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, BorrowDecode)]
pub struct Stamp {
    /// The opening that wrote the change at `position`.
    pub epoch: u64,
    /// How many changes the shard had committed.
    pub position: u64,
}
