//! Keys and the seal decode to what encodes to the same bytes, and byte order is list order.
#![no_main]

use assocdb::format::keys::{EdgeKey, IndexKey, ListKey, NumberKey};
use assocdb::format::seal::Seal;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(key) = ListKey::parse(bytes) {
        assert_eq!(ListKey::new(key.get()).as_ref(), bytes);
    }
    if let Ok((list, id2)) = IndexKey::parse(bytes).map(IndexKey::get) {
        assert_eq!(IndexKey::new(list, id2).as_ref(), bytes);
    }
    if let Ok(key) = NumberKey::parse(bytes) {
        assert_eq!(NumberKey::new(key.get()).as_ref(), bytes);
    }
    assert!(Seal::parse(bytes).is_err() || bytes.starts_with(b"assocdb\n"));

    let (a, b) = bytes.split_at(bytes.len() / 2);
    if let [Ok(first), Ok(second)] = [a, b].map(|key| EdgeKey::parse(key).map(EdgeKey::get)) {
        assert_eq!(EdgeKey::new(first.0, first.1).as_ref(), a);
        assert_eq!(first.cmp(&second), a.cmp(b));
    }
});
