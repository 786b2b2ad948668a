//! Reading by offset and by time.

use super::*;

#[test]
fn lookups_match_a_linear_search() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut fixture = Fixture::new(LogSettings { segment_bytes: 3000, index_interval: 300, ..SETTINGS });
    // Each record's timestamp, and the offsets of its batch.
    let mut model = Vec::new();
    for number in 0..240 {
        let timestamps: Vec<_> =
            (0..random.usize(1..5)).map(|_| number as i64 * 3 + random.i64(0..200)).collect();
        let batch = &in_every_codec(&records(&timestamps, &vec![b'v'; random.usize(..100)]))[number % 6];
        let base = model.len() as i64;
        assert_eq!(fixture.append(batch), Ok(base));
        model.extend(timestamps.iter().map(|timestamp| (*timestamp, base..base + timestamps.len() as i64)));
    }
    assert!(fixture.bases().len() > 10);

    for reopen in [None, Some(CLEAN), Some(UNCLEAN)] {
        reopen.into_iter().for_each(|synced_to| fixture.reopen(synced_to));
        for ((_, batch), offset) in model.iter().zip(0..) {
            let read = decode(fixture.log.read(offset, 1, true).unwrap());
            let expected = batch.clone().map(|offset| (offset, model[offset as usize].0));
            assert!(read.iter().map(|record| (record.offset, record.timestamp)).eq(expected), "{offset}");
        }
        for target in 0..950 {
            let expected = (0..)
                .zip(model.iter().map(|(timestamp, _)| *timestamp))
                .find(|(_, timestamp)| *timestamp >= target);
            assert_eq!(fixture.log.find_time(target).unwrap(), expected, "{target}");
        }
        assert_eq!(fixture.log.max_timestamp(), model.iter().map(|(timestamp, _)| *timestamp).max());
    }
}

#[test]
fn a_read_keeps_to_its_limit_except_for_the_first_batch() {
    let fixture = Fixture::three_segments();
    let len = |max_bytes, at_least_one| fixture.log.read(1, max_bytes, at_least_one).unwrap().len();
    assert_eq!(
        [len(99, false), len(99, true), len(100, false), len(150, true), len(9999, false)],
        [0, 100, 100, 150, 300]
    );
}

#[test]
fn the_end_of_the_log_is_empty_and_beyond_it_is_out_of_range() {
    for (fixture, end) in [(Fixture::new(SETTINGS), 0), (Fixture::three_segments(), 18)] {
        assert!(fixture.log.read(end, 1000, true).unwrap().is_empty());
        for offset in [-1, end + 1] {
            assert_eq!(
                fixture.log.read(offset, 1000, true).unwrap_err().code,
                ErrorCode::OFFSET_OUT_OF_RANGE
            );
        }
    }
}

#[test]
fn a_read_skips_the_gaps_of_a_compacted_log() {
    let mut fixture = Fixture::new(SETTINGS);
    let at = |offset| edited(sized(100, offset), |header| header.base_offset = offset);
    for (base, bytes) in [(0, [at(3), at(8)].concat()), (20, Vec::new()), (30, at(35))] {
        fs::write(fixture.path(base, "log"), bytes).unwrap();
    }
    fixture.reopen(UNCLEAN);
    for (offset, found) in [(0, 3), (5, 8), (10, 35), (25, 35)] {
        assert_eq!(fixture.log.read(offset, 1, true).unwrap(), at(found));
    }
    assert_eq!(fixture.log.find_time(9).unwrap(), Some((35, 35)));
}
