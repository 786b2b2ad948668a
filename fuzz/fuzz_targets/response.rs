//! Any bytes as a Metadata response, at every version.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kmeta_fuzz::support::properties::response_survives(input));
