//! The assocdb network server: RESP in front of a cache. No graph rule lives here.
//!
//! A connection's task moves bytes, its [`Session`] turns them into queries and writes, and one
//! table describes every command.

mod commands;
mod connection;
pub mod limits;
mod render;
pub mod resp;
mod server;
mod session;

pub use server::Server;
pub use session::{Progress, Session};
