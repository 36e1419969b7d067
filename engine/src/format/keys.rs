//! Row keys, whose byte order is their logical order.
//!
//! Every number is big-endian, so comparing bytes compares numbers. An edge's time is stored with
//! its bits flipped, so the newest edge sorts first and a newest-first range is a forward scan. A
//! list's head has the key that all its edges start with, so it sorts just before them.

use zerocopy::big_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::{AssocType, Class, Id, List, Place, Result, Time};

macro_rules! key {
    ($(#[$doc:meta])* $name:ident[$bytes:literal] { $($field:ident: $type:ty),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
        #[repr(C)]
        pub struct $name { $($field: $type),* }

        const _: () = assert!(size_of::<$name>() == $bytes);

        impl AsRef<[u8]> for $name {
            #[inline]
            fn as_ref(&self) -> &[u8] {
                self.as_bytes()
            }
        }

        impl $name {
            /// Reads a stored key.
            #[inline]
            pub fn parse(bytes: &[u8]) -> Result<Self> {
                Self::read_from_bytes(bytes).map_err(|_| {
                    Class::Storage.error(format!("a key has {} bytes, not {}", bytes.len(), $bytes))
                })
            }
        }
    };
}

key! {
    /// The key of a list's head, and the prefix of its edges and index rows.
    ListKey[10] { id1: U64, atype: U16 }
}
key! {
    /// A place in a list.
    PlaceKey[16] { reversed_time: U64, id2: U64 }
}
key! {
    /// The key of an edge: (id1, atype, reversed time, id2).
    EdgeKey[26] { list: ListKey, place: PlaceKey }
}
key! {
    /// The key of the index row that holds an edge's time: (id1, atype, id2).
    IndexKey[18] { list: ListKey, id2: U64 }
}
key! {
    /// The key of an object (its id), or of a log record (its last position).
    NumberKey[8] { number: U64 }
}

impl ListKey {
    /// Encodes.
    pub fn new(list: List) -> Self {
        Self { id1: list.id1.0.into(), atype: list.atype.0.into() }
    }

    /// Decodes.
    pub fn get(self) -> List {
        List { id1: Id(self.id1.get()), atype: AssocType(self.atype.get()) }
    }
}

impl PlaceKey {
    /// Encodes.
    pub fn new(place: Place) -> Self {
        Self { reversed_time: (!place.time.0).into(), id2: place.id2.0.into() }
    }

    /// Decodes.
    pub fn get(self) -> Place {
        Place { time: Time(!self.reversed_time.get()), id2: Id(self.id2.get()) }
    }
}

impl EdgeKey {
    /// Encodes.
    pub fn new(list: List, place: Place) -> Self {
        Self { list: ListKey::new(list), place: PlaceKey::new(place) }
    }

    /// Decodes.
    pub fn get(self) -> (List, Place) {
        (self.list.get(), self.place.get())
    }
}

impl IndexKey {
    /// Encodes.
    pub fn new(list: List, id2: Id) -> Self {
        Self { list: ListKey::new(list), id2: id2.0.into() }
    }

    /// Decodes.
    pub fn get(self) -> (List, Id) {
        (self.list.get(), Id(self.id2.get()))
    }
}

impl NumberKey {
    /// Encodes.
    pub fn new(number: u64) -> Self {
        Self { number: number.into() }
    }

    /// Decodes.
    pub fn get(self) -> u64 {
        self.number.get()
    }
}

/// The key of the row that says where the log ends.
pub const TIP: &[u8] = b"tip";
/// The key of the row that says how far the log has been trimmed.
pub const TRIMMED: &[u8] = b"trimmed";
/// What the key of every type starts with.
pub const TYPE_PREFIX: &[u8] = b"type";

/// The key of a type's definition.
pub fn type_key(number: u16) -> Vec<u8> {
    [TYPE_PREFIX, &number.to_be_bytes()].concat()
}
