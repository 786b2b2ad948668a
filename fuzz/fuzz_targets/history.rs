//! Responses, hints, failures and clock steps, compared with a plain reference.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kmeta_fuzz::support::properties::history_matches_the_reference(
    input
));
