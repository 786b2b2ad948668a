//! Any bytes as a KRaft snapshot, as batches and as metadata records.

#![no_main]

// cargo-fuzz sets the flag, and kmeta has this function only with it.
#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| kmeta::fuzz_metadata_log(input));
