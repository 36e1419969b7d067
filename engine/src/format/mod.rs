//! The bytes on disk. `docs/format.md` lays them out; golden-byte tests pin them.

pub mod keys;
pub mod seal;
pub mod values;

/// The format that this build reads and writes.
pub const VERSION: u32 = 1;
