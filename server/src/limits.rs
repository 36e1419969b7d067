//! The server's stated limits. Past one, the refusal names it.

/// Bytes in one request. A larger one closes the connection.
pub const REQUEST_BYTES: usize = 16 << 20;
/// Arguments in one request. More close the connection.
pub const ARGUMENTS: usize = 1 << 17;
/// Bytes in one inline request. A longer one closes the connection.
pub const INLINE_BYTES: usize = 64 << 10;
/// Bytes of requests that may wait on a connection that has not given the password.
pub const UNAUTHENTICATED_BYTES: usize = 16 << 10;
/// Bytes in one reply, with the field names and defaults that each row repeats.
pub const REPLY_BYTES: usize = 128 << 20;
/// Connections at once, unless the operator or the system allows fewer.
pub const CONNECTIONS: usize = 20_000;
/// Bytes of requests that a client may send ahead while it reads no replies.
pub const UNREAD_PIPELINE_BYTES: usize = 256 << 20;
/// Bytes of requests and replies that all connections together may buffer, beyond
/// [`FREE_BUFFER_BYTES`] each. The connection that grows past it is closed.
pub const BUFFERED_BYTES: usize = 1 << 30;
/// Bytes that each connection may buffer whatever the others hold.
pub const FREE_BUFFER_BYTES: usize = 256 << 10;
