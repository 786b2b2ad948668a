//! Any bytes as a token endpoint's answer.

#![no_main]

// cargo-fuzz sets the flag, and kmeta has this function only with it.
#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| kmeta::fuzz_token_response(input));
