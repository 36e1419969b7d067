//! The stored format: key order, the bytes of each record, and a directory that version 1 wrote.
//!
//! If one of these fails, the format has changed. That needs a new version and a migration, not new
//! expectations.

use std::cmp::Reverse;
use std::fmt::Debug;
use std::ops::ControlFlow::Continue;
use std::path::Path;

use assocdb::format::keys::{self, EdgeKey, IndexKey, ListKey, NumberKey};
use assocdb::format::seal::Seal;
use assocdb::format::values;
use assocdb::store::{self, RocksOptions, RocksStore, Table, Tip};
use assocdb::testing::copy_tree;
use assocdb::{
    AssocType, Class, Declaration, EdgeEffect, Effect, FieldsRef, Graph, Head, Id, Kind, List,
    Object, ObjectType, Place, Record, Schema, Shard, Stamp, Time, Values,
};
use proptest::prelude::*;
use zerocopy::IntoBytes;

/// Numbers that tie, differ in one byte, or sit at an end.
fn number() -> impl Strategy<Value = u64> {
    prop_oneof![any::<u64>(), prop::sample::select(vec![0, 1, 255, 256, 1 << 63, u64::MAX])]
}

fn edge() -> impl Strategy<Value = (List, Place)> {
    (number(), number(), number(), number()).prop_map(|(id1, atype, time, id2)| {
        (List::new(Id(id1), AssocType(atype as u16)), Place { time: Time(time), id2: Id(id2) })
    })
}

proptest! {
    #![proptest_config(assocdb::proptest_cases!(4000))]

    #[test]
    fn key_byte_order_is_list_order(a in edge(), b in edge(), same_list: bool) {
        let b = (if same_list { a.0 } else { b.0 }, b.1);
        let plain = |(list, at): (List, Place)| (list.id1.0, list.atype.0, Reverse(at.time.0), at.id2.0);
        let (key_a, key_b) = (EdgeKey::new(a.0, a.1), EdgeKey::new(b.0, b.1));
        prop_assert_eq!(key_a.as_ref().cmp(key_b.as_ref()), plain(a).cmp(&plain(b)));
        prop_assert_eq!(a.cmp(&b), plain(a).cmp(&plain(b)));
        prop_assert_eq!(key_a.get(), a);
        // A head sorts after the lists before it, and before its own edges.
        prop_assert_eq!(ListKey::new(a.0).as_ref() < key_b.as_ref(), a.0 <= b.0);
    }
}

fn unhex(hex: &str) -> Vec<u8> {
    let digits: Vec<_> = hex.chars().filter_map(|digit| digit.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()
}

#[track_caller]
fn golden<T>(value: T, hex: &str)
where
    T: bincode::Encode + for<'a> bincode::BorrowDecode<'a, ()> + PartialEq + Debug,
{
    let bytes = unhex(hex);
    assert_eq!(values::encode(&value), bytes);
    assert_eq!(values::decode(&bytes), Ok(value));
    for cut in 0..bytes.len() {
        assert_eq!(values::decode::<T>(&bytes[..cut]).map_err(|e| e.class()), Err(Class::Storage));
    }
}

const LIST: List = List { id1: Id(0x0102), atype: AssocType(3) };
const PLACE: Place = Place { time: Time(0x0405), id2: Id(6) };

#[test]
fn keys_and_the_seal_have_their_golden_bytes() {
    let list = "0000000000000102 0003";
    assert_eq!(ListKey::new(LIST).as_ref(), unhex(list));
    let edge = format!("{list} fffffffffffffbfa 0000000000000006");
    assert_eq!(EdgeKey::new(LIST, PLACE).as_ref(), unhex(&edge));
    assert_eq!(IndexKey::new(LIST, Id(6)).as_ref(), unhex(&format!("{list} 0000000000000006")));
    assert_eq!(NumberKey::new(0x0708).as_ref(), unhex("0000000000000708"));
    assert_eq!(
        [keys::TIP, keys::TRIMMED, &keys::type_key(258)],
        [&b"tip"[..], b"trimmed", b"type\x01\x02"]
    );
    assert_eq!(
        Seal::new(9).as_bytes(),
        unhex("6173736f6364620a 00000001 0000000000000009 e927c208")
    );
}

fn every_kind(name: &str) -> Declaration {
    let kinds = [("f", Kind::Float), ("b", Kind::Bool), ("t", Kind::Text), ("y", Kind::Bytes)];
    kinds
        .into_iter()
        .fold(Declaration::new(name).field_or("i", 7), |d, (name, kind)| d.field(name, kind))
}

fn every_value() -> Values {
    Values::new().set("i", -2).set("f", 0.5).set("b", true).set("t", "é").set("y", &[0xFF][..])
}

#[test]
fn values_have_their_golden_bytes() {
    let (def, _) = every_kind("a").inverse("a").limit(300).assoc(&Schema::default()).unwrap();
    let def_hex = "01 0161 01 0101 fb2c01 05 016900 016601 016202 017403 017904 03 00000e";
    golden(def.clone(), def_hex);

    let fields = def.encode(FieldsRef::default(), &[], &every_value()).unwrap();
    let fields_hex = "000003 0101000000000000e03f 020201 030302c3a9 040401ff";
    assert_eq!(fields.as_bytes(), unhex(fields_hex));
    let object = Object { otype: ObjectType(2), version: 70_000, fields: fields.clone() };
    let object_hex = format!("02 fc70110100 19 {fields_hex}");
    golden(object.clone(), &object_hex);

    let head = Head { count: 2, newest: PLACE, oldest: Place::LAST };
    golden(head, "02 fffffffffffffbfa0000000000000006 ffffffffffffffffffffffffffffffff");
    golden(Time(1 << 40), "fd0000000000010000");
    let stamp = Stamp { epoch: 8, position: 9 };
    golden(Tip { stamp, next_id: Id(10), log_bytes: 11 }, "08 09 0a 0b");

    let new = Some((Time(5), fields));
    let edge = EdgeEffect { list: LIST, id2: Id(6), old: Some(Time(4)), new, count: 1 };
    let changes = vec![
        vec![],
        vec![Effect::Edge(edge), Effect::Object(Id(1), None)],
        vec![Effect::Object(Id(2), Some(object)), Effect::Type(def.into())],
    ];
    golden(
        Record { after: stamp, epoch: 12, time: Time(13), offset_bytes: 14, changes },
        &format!(
            "0809 0c 0d 0e 03  00  02 00 fb020103 06 0104 0105 19 {fields_hex} 01  01 01 00
             02 01 02 01 {object_hex} 02 {def_hex}"
        ),
    );
}

#[test]
fn a_length_that_the_bytes_do_not_back_is_an_error() {
    let endless_changes = unhex("0809 0c 0d 0e fdffffffffffffff7f 00");
    assert!(values::decode::<Record>(&endless_changes).is_err());
    assert!(FieldsRef::parse(&unhex("0004 fdffffffffffffff7f")).is_err());
    assert!(FieldsRef::parse(&unhex("010201 000201")).is_err(), "fields out of order");
}

/// What the checked-in directory holds. It was stopped cleanly after the first half, so that is in
/// table files, and killed after the second, which is in the write-ahead log.
fn history(graph: &Shard, second_half: bool) -> assocdb::Result<()> {
    let user = graph.declare_object(every_kind("user"))?;
    let follows = graph.declare_assoc(every_kind("follows").inverse("followed_by").limit(50))?;
    let friend = graph.declare_assoc(Declaration::new("friend").inverse("friend"))?;
    if second_half {
        graph.update_object(Id(u64::MAX), Values::new().set("t", "two"))?;
        graph.add_edge(Id(1), follows, Id(3), Time(u64::MAX), Values::new())?;
        graph.add_edge(Id(0), friend, Id(0), Time(0), Values::new())?;
        return graph.delete_edge(Id(4), follows, Id(1)).map(drop);
    }
    graph.write(assocdb::Write::AddObject {
        otype: user,
        id: Some(Id(u64::MAX)),
        values: every_value(),
    })?;
    for (id1, id2, time) in [(1, 2, 10), (1, 3, 10), (4, 1, 20)] {
        graph.add_edge(Id(id1), follows, Id(id2), Time(time), every_value())?;
    }
    graph.add_edge(Id(1), friend, Id(u64::MAX), Time(1 << 40), Values::new()).map(drop)
}

/// Every type, row and logged change.
fn contents(dir: &Path) -> Vec<String> {
    let store = RocksStore::open_read_only(dir, RocksOptions::default()).expect("a store");
    let mut lines = Vec::new();
    let mut note = |line: String| {
        lines.push(line);
        Continue(())
    };
    store::read(&store, |view| {
        assert_eq!(assocdb::verify(view)?.problems, 0);
        let _ = view.schema()?.types().try_for_each(|def| note(format!("{def:?}")));
        for table in [Table::Lists, Table::Index, Table::Objects] {
            view.rows(table, &mut |row| note(format!("{row:?}")))?;
        }
        view.log(0, &mut |record| note(format!("{:?}", record.changes)))
    })
    .expect("a readable store");
    lines
}

/// With `ASSOCDB_WRITE_FIXTURE=DIR`, this also saves the directory that the current version writes.
#[test]
fn a_directory_of_version_1_holds_every_row_and_takes_more() {
    let scratch = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| scratch.path().join(name));
    history(&Shard::open(&new).unwrap(), false).unwrap();
    let running = Shard::open(&new).unwrap();
    history(&running, true).unwrap();
    if let Some(dir) = std::env::var_os("ASSOCDB_WRITE_FIXTURE") {
        copy_tree(&new, dir.as_ref());
    }
    drop(running);

    copy_tree(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1"), &old);
    assert_eq!(contents(&old), contents(&new));
    let graph = Shard::open(&old).unwrap();
    let follows = graph.schema().assoc_named("follows").unwrap();
    graph.add_edge(Id(1), follows, Id(9), Time(11), Values::new()).unwrap();
    let ids: Vec<_> =
        graph.range(Id(1), follows, 0, 9).unwrap().iter().map(|edge| edge.id2.0).collect();
    assert_eq!(ids, [3, 9, 2]);
}
