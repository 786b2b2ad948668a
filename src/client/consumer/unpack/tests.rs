use super::*;
use crate::Compression;
use crate::records::HEADER_BYTES;
use crate::wire::varint::put_record;

const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5 | TRANSACTIONAL;

/// It spans `first..=last`, of which compaction has left `kept`.
fn compacted(first: i64, last: i64, kept: &[i64], attributes: i16, producer_id: i64) -> Vec<u8> {
    let mut bytes = vec![0; HEADER_BYTES];
    for offset in kept {
        put_record(&mut bytes, 0, offset - first, None, Some(b"value"), &[0]);
    }
    let header = BatchHeader::unsent(kept.len() as i32, 0, Compression::None, 0, 0);
    let last_offset_delta = (last - first) as i32;
    BatchHeader { base_offset: first, last_offset_delta, attributes, producer_id, leader_epoch: 7, ..header }
        .seal(&mut bytes);
    bytes
}

fn plain(first: i64, last: i64) -> Vec<u8> {
    compacted(first, last, &Vec::from_iter(first..=last), 0, -1)
}

fn single(offset: i64, attributes: i16, producer_id: i64) -> Vec<u8> {
    compacted(offset, offset, &[offset], attributes, producer_id)
}

/// The offsets given out, the position after them, and the error that ended it. `aborted` has producers and first offsets.
fn unpack(from: i64, bytes: &[u8], aborted: &[(i64, i64)]) -> (Vec<i64>, i64, Option<String>) {
    let aborted =
        aborted.iter().map(|&(producer_id, first_offset)| AbortedTransaction { producer_id, first_offset });
    let place = Place { offset: from, epoch: -1 };
    let mut unpacker =
        Unpacker::new(("t", 3).into(), place, Bytes::copy_from_slice(bytes), aborted.collect(), 1 << 20);
    let mut offsets = Vec::new();
    loop {
        match unpacker.next() {
            Ok(Some(record)) => {
                assert_eq!(unpacker.place, Place { offset: record.offset() + 1, epoch: 7 });
                offsets.push(record.offset());
            }
            end => return (offsets, unpacker.place.offset, end.err().map(|error| error.to_string())),
        }
    }
}

#[test]
fn records_before_the_position_are_passed_over() {
    assert_eq!(unpack(3, &[plain(0, 1), plain(2, 4)].concat(), &[]), (vec![3, 4], 5, None));
    assert_eq!(unpack(9, &plain(0, 1), &[]), (vec![], 9, None));
    assert_eq!(unpack(9, &[], &[]), (vec![], 9, None));
}

#[test]
fn control_batches_are_skipped_and_move_the_position() {
    let bytes = [single(0, TRANSACTIONAL, 1), single(1, CONTROL, 1), plain(2, 2), single(3, CONTROL, 2)];
    assert_eq!(unpack(0, &bytes.concat(), &[]), (vec![0, 2], 4, None));
}

#[test]
fn an_aborted_transaction_is_hidden_from_its_first_offset_to_its_marker() {
    let (data, marker) = (TRANSACTIONAL, CONTROL);
    let log = [
        (data, 1),
        (marker, 1),
        (data, 1),
        (data, 2),
        (0, -1),
        (data, 1),
        (marker, 1),
        (data, 1),
        (marker, 2),
        (data, 2),
        (marker, 1),
        (marker, 2),
    ];
    let batches = Vec::from_iter(
        log.iter().zip(0..).map(|(&(attributes, producer), offset)| single(offset, attributes, producer)),
    );
    let aborted = [(2, 9), (1, 2)];
    assert_eq!(unpack(0, &batches.concat(), &aborted), (vec![0, 3, 4, 7], 12, None));
    assert_eq!(unpack(5, &batches[5..].concat(), &aborted), (vec![7], 12, None));
    assert_eq!(unpack(0, &batches.concat(), &[]).0, [0, 2, 3, 4, 5, 7, 9]);
}

#[test]
fn compacted_gaps_are_crossed_even_at_the_end_of_a_batch() {
    let bytes = [compacted(2, 9, &[4, 6], 0, -1), compacted(20, 29, &[], 0, 5)];
    assert_eq!(unpack(0, &bytes.concat(), &[]), (vec![4, 6], 30, None));
    assert_eq!(unpack(7, &bytes[0], &[]), (vec![], 10, None));
}

#[test]
fn a_cut_off_last_batch_is_left_but_a_cut_off_first_one_is_an_error() {
    let (whole, next) = (plain(0, 1), plain(2, 3));
    for length in 1..next.len() {
        assert_eq!(unpack(0, &[&whole, &next[..length]].concat(), &[]), (vec![0, 1], 2, None));
        let (offsets, position, error) = unpack(2, &next[..length], &[]);
        assert!(offsets.is_empty() && position == 2 && error.unwrap().contains("cut off"));
    }
}

#[test]
fn damage_stops_the_records_and_says_where_to_go_on() {
    let mut damaged = plain(2, 4);
    *damaged.last_mut().unwrap() ^= 1;
    let error = "partition 3 of topic \"t\", at offset 2: the batch fails its CRC check; by its header, the next one starts at offset 5";
    assert_eq!(
        unpack(0, &[plain(0, 1), damaged, plain(5, 5)].concat(), &[]),
        (vec![0, 1], 2, Some(error.into()))
    );

    let (offsets, position, error) = unpack(0, &[compacted(0, 1, &[0, 5], 0, -1), plain(2, 7)].concat(), &[]);
    assert_eq!((offsets, position), (vec![0], 1));
    assert!(error.unwrap().ends_with("starts at offset 2"));
}
