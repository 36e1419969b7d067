//! A packed prefix stays a true prefix of its list under any writes.

use proptest::prelude::*;

proptest! {
    #![proptest_config(assocdb::proptest_cases!(200))]

    #[test]
    fn splicing_keeps_a_true_prefix(script in prop::collection::vec(any::<u8>(), 0..2000)) {
        assocdb_cache::testing::check_packing(&script);
    }
}
