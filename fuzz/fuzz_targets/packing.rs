//! Packing a cached list, and splicing writes into it.
#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| assocdb_cache::testing::check_packing(script));
