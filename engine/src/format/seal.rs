//! The seal: the one file of a data directory that is not RocksDB's.
//!
//! It marks the directory as ours, gives its format version, and says how far the log is known to
//! reach. RocksDB alone cannot tell a log that lost its end from one that never had it.

use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::VERSION;

const MAGIC: [u8; 8] = *b"assocdb\n";

/// The contents of the seal file. Every format version keeps this layout.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Seal {
    magic: [u8; 8],
    version: U32,
    position: U64,
    crc32: U32,
}

const _: () = assert!(size_of::<Seal>() == 24);

/// Why a seal cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadSeal {
    /// Its length, mark or checksum is wrong.
    Damaged,
    /// It is whole, and gives this other format version.
    Version(u32),
}

impl Seal {
    /// A seal that vouches for the log up to `position`.
    pub fn new(position: u64) -> Self {
        let (version, position) = (VERSION.into(), position.into());
        let seal = Self { magic: MAGIC, version, position, crc32: 0.into() };
        Self { crc32: seal.checksum().into(), ..seal }
    }

    /// The position that a seal file vouches for.
    pub fn parse(bytes: &[u8]) -> Result<u64, BadSeal> {
        match Self::read_from_bytes(bytes) {
            Ok(seal) if seal.magic != MAGIC || seal.crc32 != seal.checksum() => {
                Err(BadSeal::Damaged)
            }
            Ok(seal) if seal.version != VERSION => Err(BadSeal::Version(seal.version.get())),
            Ok(seal) => Ok(seal.position.get()),
            Err(_) => Err(BadSeal::Damaged),
        }
    }

    fn checksum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..std::mem::offset_of!(Self, crc32)])
    }
}
