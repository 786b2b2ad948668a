//! Any bytes as the start of a connection: frames and ApiVersions.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kmeta_fuzz::support::properties::connection_survives(input));
