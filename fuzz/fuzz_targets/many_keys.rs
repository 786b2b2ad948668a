//! Any keys, through each set of vector instructions that the processor has and through the scalar hash.

#![no_main]

// cargo-fuzz sets the flag, and kmeta has this function only with it.
#[cfg(all(fuzzing, target_arch = "x86_64"))]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    kmeta::fuzz_many_keys(input);
});
