//! Valid responses, compared with the `kafka-protocol` crate.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kmeta_fuzz::support::properties::decodes_as_kafka_protocol_does(
    input
));
