//! The engine's stated limits. Past one, a request is refused with an error that names it.

/// Bytes in a type or field name.
pub const NAME_BYTES: usize = 64;
/// Object and association types together. An inverse counts as one more.
pub const TYPES: usize = 4096;
/// Fields in a type.
pub const FIELDS: usize = 256;
/// Bytes of default values in a type. Every row of a reply repeats them.
pub const DEFAULTS_BYTES: usize = 4 << 10;
/// Bytes of field values in an object.
pub const OBJECT_BYTES: usize = 1 << 20;
/// Bytes of field values in an edge.
pub const EDGE_BYTES: usize = 64 << 10;
/// Edges that a query may ask for, where the type declares no limit of its own.
pub const DEFAULT_LIMIT: u32 = 6000;
/// The highest limit that a type may declare.
pub const MAX_LIMIT: u32 = 100_000;
/// Bytes of stored fields in the answer to one query.
pub const ANSWER_BYTES: usize = 64 << 20;
/// Bytes of rows that one transaction may write.
pub const TRANSACTION_BYTES: usize = 64 << 20;
/// Bytes of writes waiting to be committed; see [`crate::Write::weight`].
pub const QUEUED_WRITE_BYTES: usize = 128 << 20;
/// Queries waiting for the store.
pub const PENDING_READS: usize = 100_000;
