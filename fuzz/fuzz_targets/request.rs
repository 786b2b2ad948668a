//! Any bytes as a request to the embedded cluster, without the size prefix.

#![no_main]

// cargo-fuzz sets the flag, and kmeta has this function only with it.
#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| kmeta::fuzz_request(input));
