//! The assocdb engine: typed objects and newest-first association lists, with exact counts and
//! automatic inverses.
//!
//! Open a [`Shard`] and use it through the [`Graph`] trait. A write is on disk when it returns, and
//! writes from concurrent threads share one sync.
//!
//! ```
//! use assocdb::{Declaration, Graph, Id, Kind, Shard, Time, Value, Values};
//!
//! # let dir = tempfile::tempdir()?;
//! let graph = Shard::open(dir.path())?;
//! let user = graph.declare_object(Declaration::new("user").field("name", Kind::Text))?;
//! let follows = graph.declare_assoc(Declaration::new("follows").inverse("followed_by"))?;
//! let followed_by = graph.schema().assoc_named("followed_by")?;
//!
//! let ada = graph.add_object(user, Values::new().set("name", "Ada"))?;
//! graph.add_edge(Id(7), follows, ada, Time(100), Values::new())?;
//! graph.add_edge(Id(8), follows, ada, Time(200), Values::new())?;
//!
//! assert_eq!(graph.count(ada, followed_by)?, 2);
//! let newest = graph.range(ada, followed_by, 0, 1)?;
//! assert_eq!((newest[0].id2, newest[0].time), (Id(8), Time(200)));
//!
//! let object = graph.object(ada)?.expect("just added");
//! let schema = graph.schema();
//! assert_eq!(schema.object(user)?.value(&object.fields, "name"), Some(Value::Text("Ada")));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Two seams let the other parts be replaced: a shard keeps its rows in a [`store::Store`], and is
//! itself a [`source::Source`], which is what a cache sits on.

mod bookmarks;
mod change;
mod declaration;
mod error;
mod fields;
pub mod format;
mod graph;
mod ids;
pub mod limits;
mod overlay;
mod query;
mod read;
#[cfg(feature = "rocksdb")]
mod rebuild;
mod row;
mod rules;
mod schema;
mod shard;
pub mod source;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod value;
mod verify;
mod write;

pub use bookmarks::Bookmarks;
pub use change::{Change, EdgeEffect, Effect, Record};
pub use declaration::{Declaration, FieldDeclaration};
pub use error::{Class, Error, Result, quoted};
pub use fields::{Fields, FieldsRef, Values};
pub use graph::Graph;
pub use ids::{AssocType, Id, List, ObjectType, Place, Stamp, Time, Window};
pub use query::{Answer, Ids, Query, ScanCursor};
pub use read::answer;
pub use row::{Edge, EdgeRef, Head, Object, ObjectRef};
pub use schema::{FieldDef, Role, Schema, TypeDef};
pub use shard::{Retention, Shard};
pub use value::{Kind, Value};
pub use verify::{Report, verify};
pub use write::{Added, Condition, Outcome, Transaction, Write};
