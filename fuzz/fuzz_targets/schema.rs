//! Stored types, and everything that is done with a schema that was read from them.
#![no_main]

use assocdb::format::values;
use assocdb::{Declaration, FieldsRef, Kind, Schema, TypeDef, Values};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assocdb_fuzz::round_trip::<TypeDef>(bytes);
    let (mut rest, mut schema) = (bytes, Schema::default());
    while values::take(&mut rest).and_then(|def| schema.define(def)).is_ok() {}
    for def in schema.types() {
        let row = FieldsRef::parse(rest).unwrap_or_default();
        assert!(def.read(row).count() <= def.fields.len());
        let _ = def.encode(row, &[], &def.read(row).collect::<Values>());
        let _ = Declaration::new(&def.name).field("extra", Kind::Int).assoc(&schema);
    }
});
