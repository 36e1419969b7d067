//! The Redis wire protocol, versions 2 and 3.

mod inline;
mod reply;
mod request;

pub use reply::Replies;
pub use request::{Request, Requests};
