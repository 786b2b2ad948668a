//! The fuzz targets' properties, on seeded bytes.

use std::panic::catch_unwind;

use crate::support::dice::seeded_bytes;
use crate::support::{count, properties};

fn holds_for_seeds(seeds: u64, property: fn(&[u8])) {
    for seed in 0..seeds {
        assert!(catch_unwind(|| property(&seeded_bytes(seed, 600))).is_ok(), "it fails with seed {seed}");
    }
}

#[test]
fn decoding_agrees_with_kafka_protocol_on_the_fast_and_the_general_path() {
    holds_for_seeds(count(3000, 100_000), properties::decodes_as_kafka_protocol_does);
}

#[test]
fn snapshots_equal_the_reference_and_ones_built_from_scratch_and_events_lead_to_them() {
    holds_for_seeds(count(150, 5000), properties::history_matches_the_reference);
}
