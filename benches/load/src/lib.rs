//! Workloads for a social graph, and a client that drives a server with them.
//!
//! `assocdb bench` and the comparison with other systems share this, so they measure the same thing.

mod data;
mod dialect;
mod driver;
mod mix;
pub mod resp;
mod shape;

pub use data::{
    ALL_TYPES, Edge, FOLLOWS, Family, LONG, List, MUTED, Op, SHORT, Seen, Social, Type, payload,
};
pub use dialect::{Assocdb, Dialect};
pub use driver::{Driver, Latencies, Pace, Run};
pub use mix::{Mix, Requests};
pub use shape::Shape;
