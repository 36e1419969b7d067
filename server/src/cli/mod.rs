//! The subcommands, and what they share.

pub mod bench;
pub mod export;
pub mod import;
mod password;
pub mod query;
mod remote;
pub mod repair;
pub mod serve;
mod sheet;
mod target;
pub mod verify;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7380";
