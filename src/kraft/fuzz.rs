//! The fuzz target's way in.

use super::Replay;
use super::image::Image;
use crate::Cluster;
use crate::records::{Batch, BatchHeader, HEADER_BYTES, Records};
use crate::wire::varint::put_record;

/// Takes the input as a snapshot and as batches, and then as records that each follow their length.
pub fn fuzz_metadata_log(input: &[u8]) {
    let mut replay = Replay::new(None);
    let _ = replay.load_snapshot(0, input);
    let _ = replay.apply(input);

    let mut stepwise = Replay::new(Some("A"));
    let mut at_once = Replay::new(Some("A"));
    let mut rest = input;
    let mut payload = Vec::new();
    while let Some(value) = rest.split_off_first().and_then(|len| rest.split_off(..usize::from(*len))) {
        let mut bytes = vec![0; HEADER_BYTES];
        put_record(&mut bytes, 0, 0, None, Some(value), &[0]);
        BatchHeader { base_offset: stepwise.next_offset(), count: 1, ..BatchHeader::default() }
            .seal(&mut bytes);
        if stepwise.apply(&bytes).is_err() {
            break;
        }
        payload.extend_from_slice(&bytes[HEADER_BYTES..]);
        at_once.apply_batch(Batch::parse(&bytes).expect("it is sealed")).expect("the other has taken it");
    }
    // As in a snapshot, where runs of partitions take another path.
    let header = BatchHeader { count: at_once.next_offset() as i32, ..BatchHeader::default() };
    let _ = Image::default().apply_all(Records::new(&header, &payload), &mut 0);
    at_once.publish().expect("it has no failure");
    let [stepwise, at_once] = [stepwise, at_once].map(|replay| replay.metadata().snapshot());
    let differences = Cluster::changes_since(&stepwise, &at_once);
    assert!(differences.is_empty(), "deltas and one publication differ in {differences:?}");
}
