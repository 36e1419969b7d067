//! The rules that the model leaves out: declarations, limits and id allocation.

use std::sync::Arc;

use assocdb::store::MemoryStore;
use assocdb::testing::classed;
use assocdb::{
    Class, Declaration, Graph, Id, Kind, List, Outcome, Retention, Role, Shard, Time, Value,
    Values, Write, limits,
};

fn open(store: &MemoryStore) -> Shard {
    Shard::new(Arc::new(store.clone()), Retention::default()).expect("a shard")
}

fn follows() -> Declaration {
    Declaration::new("follows").inverse("followed_by").limit(10).field_or("weight", 1)
}

fn text(bytes: usize) -> Values {
    Values::new().set("body", "x".repeat(bytes).as_str())
}

#[test]
fn a_repeated_declaration_adds_to_both_types_and_keeps_what_it_leaves_out() {
    let store = MemoryStore::default();
    let atype = open(&store).declare_assoc(follows()).unwrap();
    open(&store).add_edge(Id(1), atype, Id(2), Time(3), Values::new()).unwrap();
    let more = Declaration::new("followed_by").field("weight", Kind::Int).field_or("via", "web");
    open(&store).declare_assoc(more).unwrap();

    let graph = open(&store);
    let (schema, edges) = (graph.schema(), graph.range(Id(1), atype, 0, 1).unwrap());
    let def = schema.assoc(atype).unwrap();
    let fields: Vec<_> = def.read(edges[0].fields.as_ref()).collect();
    assert_eq!(fields, [("weight", Value::Int(1)), ("via", Value::Text("web"))]);
    assert!(matches!(def.role, Role::Assoc { limit: 10, inverse: Some(_) }));
}

#[test]
fn a_bad_declaration_is_refused_and_changes_nothing() {
    let graph = open(&MemoryStore::default());
    graph.declare_assoc(follows()).unwrap();
    graph.declare_assoc(Declaration::new("saved").field("tag", Kind::Text)).unwrap();
    graph.declare_object(Declaration::new("user")).unwrap();
    let before = graph.schema();
    let new = Declaration::new;
    let wide = (0..=limits::FIELDS).fold(new("wide"), |d, n| d.field(format!("f{n}"), Kind::Int));
    for (declaration, class) in [
        (new("follows").inverse("other"), Class::Conflict),
        (new("follows").field("extra", Kind::Int).field("weight", Kind::Text), Class::Conflict),
        (new("follows").field_or("weight", 2), Class::Conflict),
        (new("saved").field_or("tag", "none"), Class::Conflict),
        (new("saved").inverse("saved_by"), Class::Conflict),
        (new("fresh").inverse("saved"), Class::Conflict),
        (new("user"), Class::Conflict),
        (new("9lives"), Class::Invalid),
        (new(""), Class::Invalid),
        (new("fresh").inverse("no good"), Class::Invalid),
        (new("fresh").field("a", Kind::Int).field("a", Kind::Int), Class::Invalid),
        (new("fresh").limit(0), Class::Invalid),
        (new("fresh").limit(1 << 32), Class::TooBig),
        (new("fresh").field_or("a", "x".repeat(5000).as_str()), Class::TooBig),
        (Declaration::new("n".repeat(65)), Class::TooBig),
        (wide, Class::TooBig),
    ] {
        assert_eq!(
            classed(graph.declare_assoc(declaration.clone())),
            Err(class),
            "{declaration:?}"
        );
    }
    assert_eq!(classed(graph.declare_object(new("follows"))), Err(Class::Conflict));
    assert_eq!(graph.schema(), before);
}

#[test]
fn a_failed_transaction_takes_back_its_declarations() {
    let graph = open(&MemoryStore::default());
    let update =
        Write::UpdateObject { id: Id(1), if_version: None, unset: vec![], values: text(1) };
    let failing = vec![Write::DeclareAssoc(follows().into()), update];
    let other = vec![Write::DeclareObject(Declaration::new("user").into())];
    let results = graph.transact_all(vec![failing, other]).unwrap();
    assert_eq!(classed(results[0].clone()), Err(Class::NotFound));
    assert_eq!(graph.schema().types().map(|def| &def.name).collect::<Vec<_>>(), ["user"]);
}

#[test]
fn rows_hold_exactly_their_size_limit() {
    let graph = open(&MemoryStore::default());
    let with_body = |name| Declaration::new(name).field("body", Kind::Text).field("n", Kind::Bool);
    let post = graph.declare_object(with_body("post")).unwrap();
    let says = graph.declare_assoc(with_body("says")).unwrap();
    let add = |values| classed(graph.add_edge(Id(1), says, Id(2), Time(0), values)).err();
    assert_eq!([add(text(64 << 10)), add(text((64 << 10) + 1))], [None, Some(Class::TooBig)]);

    let id = graph.add_object(post, text(1 << 20)).unwrap();
    assert_eq!(classed(graph.update_object(id, Values::new().set("n", true))), Err(Class::TooBig));
    assert_eq!(graph.update_object(id, text(5).set("n", true)), Ok(2));
}

#[test]
fn an_answer_past_its_size_limit_is_refused_and_not_shortened() {
    let graph = open(&MemoryStore::default());
    let says = graph.declare_assoc(Declaration::new("says").field("body", Kind::Text)).unwrap();
    for n in 0..1100 {
        graph.add_edge(Id(1), says, Id(n), Time(n), text(64 << 10)).unwrap();
    }
    assert_eq!(graph.range(Id(1), says, 0, 1000).map(|edges| edges.len()), Ok(1000));
    assert_eq!(classed(graph.range(Id(1), says, 0, 1100)), Err(Class::TooBig));
}

#[test]
fn changing_type_needs_a_field_of_the_same_name_and_kind() {
    let graph = open(&MemoryStore::default());
    let from = graph.declare_assoc(Declaration::new("a").field("body", Kind::Text)).unwrap();
    let to = graph.declare_assoc(Declaration::new("b").field("body", Kind::Int)).unwrap();
    graph.add_edge(Id(1), from, Id(2), Time(3), text(1)).unwrap();
    let change = Write::ChangeType(List::new(Id(1), from), Id(2), to);
    assert_eq!(classed(graph.write(change)), Err(Class::Invalid));
    assert_eq!(graph.count(Id(1), from), Ok(1));
}

#[test]
fn allocated_ids_skip_objects_and_are_not_reissued_even_from_an_empty_store() {
    let allocate = |graph: &Shard| {
        let user = graph.declare_object(Declaration::new("user")).unwrap();
        (user, graph.add_object(user, Values::new()).unwrap())
    };
    let graph = open(&MemoryStore::default());
    let (otype, first) = allocate(&graph);
    assert!((1 << 52..1 << 53).contains(&first.0));
    let taken = Id(first.0 + 1);
    let add = Write::AddObject { otype, id: Some(taken), values: Values::new() };
    assert_eq!(graph.write(add), Ok(Outcome::Id(taken)));
    let (_, second) = allocate(&graph);
    assert_eq!(second, Id(first.0 + 2));
    // As after a restore from a backup that was taken before any of this.
    assert!(allocate(&open(&MemoryStore::default())).1 > second);
}
