//! Row values: fields, objects, heads, times and the tip.
#![no_main]

use assocdb::store::Tip;
use assocdb::{FieldsRef, Head, Object, Time};
use assocdb_fuzz::round_trip;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(fields) = FieldsRef::parse(bytes) {
        assert!(fields.iter().is_sorted_by(|a, b| a.0 < b.0));
        assert_eq!(fields.iter().next().is_none(), bytes.is_empty());
        fields.iter().for_each(|(_, value)| value.with_text(|_| {}));
    }
    round_trip::<Object>(bytes);
    round_trip::<Head>(bytes);
    round_trip::<Time>(bytes);
    round_trip::<Tip>(bytes);
});
