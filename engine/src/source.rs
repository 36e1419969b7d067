//! The seam between a cache and what it sits on.
//!
//! A source never blocks its caller. It calls each [`Done`] once, on any thread, possibly before
//! the request returns. Everything that it says carries a [`Stamp`], so that a cache can order it
//! against the feed:
//!
//! - A reply may be ahead of the feed, but the feed then reaches its stamp or resets.
//! - A reply reflects at least what the feed had delivered when the request was made.
//! - No reply carries a new epoch before the feed has reset to that epoch.

use std::sync::{Arc, Weak};

use crate::{Answer, Outcome, Query, Record, Result, Schema, Stamp, Transaction};

/// One result for each request, and the point in history that they reflect.
#[derive(Debug)]
pub struct Stamped<T> {
    /// The point in history.
    pub stamp: Stamp,
    /// The results, in the order asked.
    pub results: Vec<Result<T>>,
}

/// Takes a source's reply, or the error that every request of the batch met. It must not block.
pub type Done<T> = Box<dyn FnOnce(Result<Stamped<T>>) + Send>;

/// Stamped answers, stamped outcomes, and the ordered feed of changes.
pub trait Source: Send + Sync {
    /// Answers queries from one snapshot. To bound memory it may stop early, after at least one.
    fn fetch(&self, queries: Vec<Query>, done: Done<Answer>);

    /// Runs transactions in order, and replies once they are durable.
    fn submit(&self, transactions: Vec<Transaction>, done: Done<Vec<Outcome>>);

    /// Resets `feed` to the present before returning, then sends it every later change while it lives.
    fn subscribe(&self, feed: Weak<dyn Feed>);
}

/// What a source tells its subscribers, one call at a time and in order.
pub trait Feed: Send + Sync {
    /// The log grew by this record, which is durable.
    fn apply(&self, record: &Record);

    /// History resumes at `stamp`, and what was known before may be wrong.
    fn reset(&self, stamp: Stamp, schema: Arc<Schema>);
}
