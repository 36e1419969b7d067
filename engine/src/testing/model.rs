//! The graph rules again, as plainly as possible: no counts, no index, no order but a sort.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{
    Added, Answer, Class, Condition, Edge, Fields, Id, List, Object, Outcome, Query, Schema, Time,
    TypeDef, Value, Values, Write,
};

/// Field values in text form, by name.
type Named = BTreeMap<String, Vec<u8>>;

/// The reference that graphs are compared with. Its schema is fixed, and it allocates no ids.
#[derive(Clone, Debug)]
pub struct Model {
    schema: Arc<Schema>,
    objects: BTreeMap<Id, (crate::ObjectType, u64, Named)>,
    edges: BTreeMap<(List, Id), (Time, Named)>,
}

impl Model {
    /// An empty graph with these types.
    pub fn new(schema: Arc<Schema>) -> Self {
        Self { schema, objects: BTreeMap::new(), edges: BTreeMap::new() }
    }

    /// Every list that is not empty.
    pub fn lists(&self) -> Vec<List> {
        let mut lists: Vec<_> = self.edges.keys().map(|key| key.0).collect();
        lists.dedup();
        lists
    }

    /// The edges of a list, in order.
    pub fn list(&self, list: List) -> Vec<Edge> {
        let def = self.schema.assoc(list.atype).expect("a declared type");
        let rows = self.edges.range((list, Id(0))..=(list, Id(u64::MAX)));
        let mut edges: Vec<_> = rows
            .map(|(&(_, id2), (time, named))| Edge { id2, time: *time, fields: stored(def, named) })
            .collect();
        edges.sort_by_key(|edge| (Reverse(edge.time.0), edge.id2.0));
        edges
    }

    /// The answer to one of the five queries.
    pub fn query(&self, query: &Query) -> Answer {
        let edges = |list| self.list(list).into_iter();
        Answer::Edges(match *query {
            Query::Object(id) => {
                return Answer::Object(self.objects.get(&id).map(|(otype, version, named)| {
                    let fields = stored(self.schema.object(*otype).expect("declared"), named);
                    Object { otype: *otype, version: *version, fields }
                }));
            }
            Query::Count(list) => return Answer::Count(edges(list).len() as u64),
            Query::Get { list, ref id2s, window } => edges(list)
                .filter(|e| id2s.contains(&e.id2) && window.low <= e.time && e.time <= window.high)
                .collect(),
            Query::Range { list, pos, limit } => {
                edges(list).skip(pos as usize).take(limit as usize).collect()
            }
            Query::TimeRange { list, window, limit } => edges(list)
                .filter(|edge| window.low <= edge.time && edge.time <= window.high)
                .take(limit as usize)
                .collect(),
            Query::Scan { .. } | Query::Prefix { .. } => panic!("{query:?} has many right answers"),
        })
    }

    /// Applies all the writes or none.
    pub fn transact(&mut self, writes: &[Write]) -> Result<Vec<Outcome>, Class> {
        if let [write] = writes {
            return Ok(vec![self.write(write)?]);
        }
        let mut copy = self.clone();
        let outcomes = writes.iter().map(|write| copy.write(write)).collect::<Result<_, _>>()?;
        *self = copy;
        Ok(outcomes)
    }

    fn write(&mut self, write: &Write) -> Result<Outcome, Class> {
        let schema = Arc::clone(&self.schema);
        let assoc = |atype| schema.assoc(atype).map_err(|_| Class::NoType);
        let object = |otype| schema.object(otype).map_err(|_| Class::NoType);
        Ok(match *write {
            Write::AddObject { otype, id: Some(id), ref values } => {
                let named = checked(object(otype)?, named(values))?;
                if self.objects.contains_key(&id) {
                    return Err(Class::Conflict);
                }
                self.objects.insert(id, (otype, 1, named));
                Outcome::Id(id)
            }
            Write::UpdateObject { id, if_version, ref unset, ref values } => {
                let (otype, version, fields) = self.objects.get_mut(&id).ok_or(Class::NotFound)?;
                let changed = checked(object(*otype)?, named(values))?;
                if if_version.is_some_and(|expected| expected != *version) {
                    return Err(Class::Conflict);
                }
                fields.retain(|name, _| !unset.contains(name));
                fields.extend(changed);
                *version += 1;
                Outcome::Version(*version)
            }
            Write::DeleteObject(id) => Outcome::Existed(self.objects.remove(&id).is_some()),
            Write::AddEdge { list, id2, time, condition, ref values } => {
                let named = checked(assoc(list.atype)?, named(values))?;
                let old = self.edges.get(&(list, id2)).map(|edge| edge.0);
                Outcome::Added(match (condition, old) {
                    (Condition::IfAbsent, Some(_)) | (Condition::IfPresent, None) => {
                        Added::LeftAlone
                    }
                    (Condition::IfNewer, Some(old)) if old >= time => Added::LeftAlone,
                    (Condition::IfNotOlder, Some(old)) if old > time => Added::LeftAlone,
                    _ => {
                        self.put(list, id2, Some((time, named)));
                        if old.is_some() { Added::Replaced } else { Added::Created }
                    }
                })
            }
            Write::DeleteEdge(list, id2) => {
                let existed = self.edges.contains_key(&(list, id2));
                self.put(list, id2, None);
                Outcome::Existed(existed)
            }
            Write::ChangeType(list, id2, atype) => {
                let Some((time, named)) = self.edges.get(&(list, id2)).cloned() else {
                    return Ok(Outcome::Existed(false));
                };
                let named = checked(assoc(atype)?, named)?;
                self.put(list, id2, None);
                self.put(List { atype, ..list }, id2, Some((time, named)));
                Outcome::Existed(true)
            }
            _ => panic!("the model does not take {write:?}"),
        })
    }

    fn put(&mut self, list: List, id2: Id, edge: Option<(Time, Named)>) {
        let inverse = self.schema.assoc(list.atype).expect("a declared type").inverse();
        let mirror = inverse.map(|atype| (List { id1: id2, atype }, list.id1));
        for key in [Some((list, id2)), mirror].into_iter().flatten() {
            self.edges.remove(&key);
            self.edges.extend(edge.clone().map(|edge| (key, edge)));
        }
    }
}

fn named(values: &Values) -> Named {
    values.iter().map(|(name, text)| (name.to_owned(), text.to_vec())).collect()
}

fn checked(def: &TypeDef, named: Named) -> Result<Named, Class> {
    let declared = |name: &String| def.fields.iter().any(|field| field.name == *name);
    if named.keys().all(declared) { Ok(named) } else { Err(Class::Invalid) }
}

fn stored(def: &TypeDef, named: &Named) -> Fields {
    Fields::from_sorted(def.fields.iter().zip(0..).filter_map(|(field, number)| {
        let value: Value = field.kind.parse(&field.name, named.get(&field.name)?).ok()?;
        Some((number, value))
    }))
}
