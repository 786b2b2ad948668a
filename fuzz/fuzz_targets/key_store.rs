//! Any bytes as a JKS, PKCS#12 or PEM store, and as a broker's certificate.

#![no_main]

// cargo-fuzz sets the flag, and kmeta has this function only with it.
#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| kmeta::fuzz_key_store(input));
