//! Records of the change log.
#![no_main]

use assocdb::Record;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(record) = assocdb_fuzz::round_trip::<Record>(bytes) {
        assert!(record.effects().all(|(position, _)| position <= record.end().position));
        assert!(record.weight() > 0);
    }
});
