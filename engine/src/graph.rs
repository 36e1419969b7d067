//! The blocking API for programs that embed a graph.

use std::sync::Arc;

use crate::{
    Added, Answer, AssocType, Condition, Declaration, Edge, Id, List, Object, ObjectType, Outcome,
    Query, Result, Schema, Time, Transaction, Values, Window, Write,
};

/// Takes the variant that a request of one kind always gets.
macro_rules! expect {
    ($reply:expr, $variant:path) => {
        match $reply {
            $variant(value) => Ok(value),
            other => unreachable!("{other:?} does not answer this request"),
        }
    };
}

/// A graph of objects and association lists: a [`crate::Shard`], or a cache over one.
///
/// The three required methods can do everything; the others are the common cases, typed.
pub trait Graph {
    /// The declared types.
    fn schema(&self) -> Arc<Schema>;

    /// Answers a query. The answer reflects every write that returned before the call.
    fn query(&self, query: Query) -> Result<Answer>;

    /// Applies all the writes or none, and returns an outcome for each once they are durable.
    fn transact(&self, writes: Transaction) -> Result<Vec<Outcome>>;

    /// Applies one write.
    fn write(&self, write: Write) -> Result<Outcome> {
        Ok(self.transact(vec![write])?[0])
    }

    /// Declares an object type, or extends it.
    fn declare_object(&self, declaration: Declaration) -> Result<ObjectType> {
        let name = declaration.name.clone();
        self.write(Write::DeclareObject(declaration.into()))?;
        self.schema().object_named(name)
    }

    /// Declares an association type and its inverse, or extends them.
    fn declare_assoc(&self, declaration: Declaration) -> Result<AssocType> {
        let name = declaration.name.clone();
        self.write(Write::DeclareAssoc(declaration.into()))?;
        self.schema().assoc_named(name)
    }

    /// Adds an object, and returns the id that it was given.
    fn add_object(&self, otype: ObjectType, values: Values) -> Result<Id> {
        expect!(self.write(Write::AddObject { otype, id: None, values })?, Outcome::Id)
    }

    /// Sets some fields of an object, and returns its new version.
    fn update_object(&self, id: Id, values: Values) -> Result<u64> {
        let update = Write::UpdateObject { id, if_version: None, unset: Vec::new(), values };
        expect!(self.write(update)?, Outcome::Version)
    }

    /// Deletes an object but not its edges, and returns whether it existed.
    fn delete_object(&self, id: Id) -> Result<bool> {
        expect!(self.write(Write::DeleteObject(id))?, Outcome::Existed)
    }

    /// Adds or replaces an edge and its inverse.
    fn add_edge(
        &self,
        id1: Id,
        atype: AssocType,
        id2: Id,
        time: Time,
        values: Values,
    ) -> Result<Added> {
        let (list, condition) = (List { id1, atype }, Condition::Always);
        expect!(self.write(Write::AddEdge { list, id2, time, condition, values })?, Outcome::Added)
    }

    /// Deletes an edge and its inverse, and returns whether it existed.
    fn delete_edge(&self, id1: Id, atype: AssocType, id2: Id) -> Result<bool> {
        expect!(self.write(Write::DeleteEdge(List { id1, atype }, id2))?, Outcome::Existed)
    }

    /// The object with this id.
    fn object(&self, id: Id) -> Result<Option<Object>> {
        expect!(self.query(Query::Object(id))?, Answer::Object)
    }

    /// The exact length of a list.
    fn count(&self, id1: Id, atype: AssocType) -> Result<u64> {
        expect!(self.query(Query::Count(List { id1, atype }))?, Answer::Count)
    }

    /// Those edges from `id1` to `id2s` that exist, in list order.
    fn get(&self, id1: Id, atype: AssocType, id2s: &[Id]) -> Result<Vec<Edge>> {
        let (list, window) = (List { id1, atype }, Window::ALL);
        expect!(self.query(Query::Get { list, id2s: id2s.into(), window })?, Answer::Edges)
    }

    /// Up to `limit` edges of a list, after its `pos` newest.
    fn range(&self, id1: Id, atype: AssocType, pos: u64, limit: u64) -> Result<Vec<Edge>> {
        expect!(self.query(Query::Range { list: List { id1, atype }, pos, limit })?, Answer::Edges)
    }

    /// The `limit` newest edges of a list inside a window.
    fn time_range(
        &self,
        id1: Id,
        atype: AssocType,
        window: Window,
        limit: u64,
    ) -> Result<Vec<Edge>> {
        let list = List { id1, atype };
        expect!(self.query(Query::TimeRange { list, window, limit })?, Answer::Edges)
    }
}
