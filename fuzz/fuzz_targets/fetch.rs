//! Any bytes as a Fetch response, as record batches, and as the other answers that clients read.

#![no_main]

// cargo-fuzz sets the flag, and kmeta has this function only with it.
#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    kmeta::fuzz_fetch(input);
});
