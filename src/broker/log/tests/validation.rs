//! Which batches a producer may send, and how their records are read.

use super::*;
use crate::broker_side::log::fuzz::batch_of;
use crate::records::{Batch, BatchFault};

fn refusal(batch: &[u8], settings: LogSettings) -> Option<ErrorCode> {
    validate(batch, &settings, NOW).err().map(|error| error.code)
}

#[test]
fn records_read_as_they_were_written_in_every_codec() {
    // The value spans several of xerial's and LZ4's blocks.
    let mut written =
        records(&[1_700_000_000_000, 1_700_000_000_900, 1_699_000_000_000], &b"0123456789".repeat(9000));
    (written[0].key, written[1].value) = (None, None);
    written[2].headers.extend([("a".into(), Some(Bytes::from_static(b"1"))), ("b".into(), None)]);
    for bytes in in_every_codec(&written) {
        let batch = Batch::parse(&bytes).unwrap();
        let payload = batch.payload(1 << 20).unwrap();
        let read: Vec<_> = batch.records(&payload).map(Result::unwrap).collect();
        assert_eq!(read.len(), 3);
        for (read, written) in read.iter().zip(&written) {
            assert_eq!((read.offset, read.timestamp), (written.offset, written.timestamp));
            assert_eq!((read.key, read.value), (written.key.as_deref(), written.value.as_deref()));
            assert!(
                read.headers()
                    .eq(written.headers.iter().map(|(key, value)| (key.as_bytes(), value.as_deref())))
            );
        }
        assert_eq!(validate(&bytes, &SETTINGS, NOW).unwrap().bytes, bytes);
    }
}

#[test]
fn no_codec_inflates_past_the_limit() {
    let all = in_every_codec(&records(&[1], &[0; 200_000]));
    let len = all[0].len() - HEADER_BYTES;
    for bytes in &all[1..] {
        let batch = Batch::parse(bytes).unwrap();
        assert_eq!(batch.payload(len).unwrap().len(), len);
        for limit in [0, 1000, len - 1] {
            let fault = batch.payload(limit).unwrap_err();
            assert_eq!(fault, BatchFault::Inflates { limit });
            assert_eq!(LogError::from(fault).code, ErrorCode::MESSAGE_TOO_LARGE);
        }
    }
}

#[test]
fn a_payload_that_is_cut_short_is_invalid_in_every_codec() {
    for bytes in in_every_codec(&records(&[1, 2], b"value")) {
        for len in HEADER_BYTES..bytes.len() {
            let cut = edited(bytes[..len].to_vec(), |_| {});
            assert_eq!(
                refusal(&cut, SETTINGS),
                Some(ErrorCode::INVALID_RECORD),
                "codec {}, {len} of {}",
                bytes[22],
                bytes.len()
            );
        }
    }
}

#[test]
fn a_snappy_block_cannot_claim_more_than_it_holds() {
    let bytes = edited([&sized(100, 1)[..HEADER_BYTES], b"\xff\xff\xff\xff\x07\0x"].concat(), |header| {
        header.attributes = 2
    });
    let fault = Batch::parse(&bytes).unwrap().payload(usize::MAX).unwrap_err();
    assert!(fault.to_string().contains("claims more"), "{fault}");
}

#[test]
fn a_bad_checksum_is_corrupt() {
    for at in [17, 21, 40, 99] {
        let mut batch = sized(100, 1);
        batch[at] ^= 1;
        assert_eq!(refusal(&batch, SETTINGS), Some(ErrorCode::CORRUPT_MESSAGE));
    }
}

#[test]
fn anything_but_one_whole_batch_is_invalid() {
    let batch = sized(100, 1);
    let mut old_format = batch.clone();
    old_format[16] = 1;
    for bytes in [&[][..], &batch[..60], &batch[..99], &batch.repeat(2), &old_format] {
        assert_eq!(refusal(bytes, SETTINGS), Some(ErrorCode::INVALID_RECORD));
    }
}

#[test]
fn a_header_that_a_plain_producer_would_not_write_is_invalid() {
    let edits: [fn(&mut BatchHeader); 10] = [
        |header| header.base_offset = 1,
        |header| header.attributes = 5,
        |header| header.attributes = 1 << 4,
        |header| header.attributes = 1 << 5,
        |header| header.count = 0,
        |header| header.count = -1,
        |header| header.last_offset_delta = 2,
        |header| (header.count, header.last_offset_delta) = (1, 0),
        |header| (header.count, header.last_offset_delta) = (i32::MAX, i32::MAX - 1),
        |header| (header.producer_id, header.base_sequence) = (7, -1),
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        assert_eq!(
            refusal(&edited(sized(100, 1), edit), SETTINGS),
            Some(ErrorCode::INVALID_RECORD),
            "{number}"
        );
    }
}

#[test]
fn offsets_out_of_order_are_invalid() {
    let mut swapped = records(&[1, 2], b"v");
    swapped.reverse();
    assert_eq!(refusal(&encode(&swapped, Codec::None), SETTINGS), Some(ErrorCode::INVALID_RECORD));
}

#[test]
fn a_length_of_more_than_five_bytes_is_invalid() {
    let plain = batch_of(&[1], 0);
    let padded =
        |length: &[u8]| edited([&plain[..HEADER_BYTES], length, &plain[HEADER_BYTES + 1..]].concat(), |_| {});
    assert_eq!(refusal(&padded(b"\x8c\x80\x80\x80\0"), SETTINGS), None);
    assert_eq!(refusal(&padded(b"\x8c\x80\x80\x80\x80\0"), SETTINGS), Some(ErrorCode::INVALID_RECORD));
}

#[test]
fn a_batch_must_fit_both_size_limits() {
    let limited = |max_batch_bytes, segment_bytes| {
        refusal(&sized(100, 1), LogSettings { max_batch_bytes, segment_bytes, ..SETTINGS })
    };
    assert_eq!(limited(100, 100), None);
    assert_eq!(limited(99, 99), Some(ErrorCode::MESSAGE_TOO_LARGE));
    assert_eq!(limited(100, 99), Some(ErrorCode::RECORD_LIST_TOO_LARGE));
}

#[test]
fn a_compacted_topic_needs_keys() {
    let (compacted, mut both) = (LogSettings { compacted: true, ..SETTINGS }, records(&[1, 2], b"v"));
    assert_eq!(refusal(&encode(&both, Codec::Gzip), compacted), None);
    both[1].key = None;
    assert_eq!(refusal(&encode(&both, Codec::Gzip), SETTINGS), None);
    assert_eq!(refusal(&encode(&both, Codec::Gzip), compacted), Some(ErrorCode::INVALID_RECORD));
}

#[test]
fn a_wrong_greatest_timestamp_is_corrected() {
    let right = encode(&records(&[5, 9, 7], b"v"), Codec::None);
    let wrong = edited(right.clone(), |header| header.max_timestamp = -1);
    assert_eq!(validate(&wrong, &SETTINGS, NOW).unwrap().bytes, right);
}

#[test]
fn only_the_broker_sets_the_append_time() {
    let mut fixture = Fixture::new(LogSettings { append_time: true, ..SETTINGS });
    assert_eq!(
        fixture.append(&edited(sized(100, 1), |header| header.set_append_time(Some(1)))),
        Err(ErrorCode::INVALID_TIMESTAMP)
    );
    assert_eq!(fixture.try_append(&sized(100, 1)).unwrap().append_time, Some(NOW));
    assert_eq!(decode(fixture.log.read(0, 1, true).unwrap())[0].timestamp_type, TimestampType::LogAppend);
    assert_eq!(fixture.log.find_time(2).unwrap(), Some((0, NOW)));
}
