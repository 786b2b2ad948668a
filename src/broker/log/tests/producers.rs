//! Sequences, producer epochs and leader epochs.

use super::*;
use crate::broker_side::log::CleanerSettings;

const OUT_OF_ORDER: Result<i64, ErrorCode> = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);

/// Two records.
fn sent(id: i64, epoch: i16, sequence: i32) -> Vec<u8> {
    edited(sized(100, 1), |header| {
        (header.producer_id, header.producer_epoch, header.base_sequence) = (id, epoch, sequence)
    })
}

#[test]
fn compaction_forgets_neither_a_recent_batch_nor_a_leader_epoch() {
    let mut fixture = Fixture::new(SETTINGS);
    let mut keyed = records(&[1], b"v");
    keyed[0].key = Some(Bytes::from_static(b"k"));
    let sent = |sequence| {
        edited(encode(&keyed, Codec::None), |header| {
            header.producer_id = 7;
            header.producer_epoch = 0;
            header.base_sequence = sequence;
        })
    };
    for (sequence, leader_epoch) in (0..).zip([0, 0, 1, 2]) {
        fixture.leader_epoch = leader_epoch;
        fixture.append(&sent(sequence)).unwrap();
    }
    let settings = CleanerSettings {
        delete_retention_ms: 0,
        min_lag_ms: 0,
        max_lag_ms: i64::MAX,
        min_dirty_ratio: 0.0,
        index_interval: 100,
    };
    fixture.log.compact_now(&settings, NOW).unwrap();
    assert_eq!(fixture.append(&sent(1)), Ok(1));
    fixture.reopen(UNCLEAN);
    assert_eq!(fixture.log.end_of_epoch(1), (1, 3));
}

#[test]
fn the_last_five_batches_are_known_as_duplicates_also_after_a_restart() {
    let mut fixture = Fixture::new(LogSettings { segment_bytes: 200, ..SETTINGS });
    for sequence in (0..12).step_by(2) {
        assert_eq!(fixture.append(&sent(7, 0, sequence)), Ok(sequence.into()));
    }
    for reopen in [None, Some(CLEAN), Some(UNCLEAN)] {
        reopen.into_iter().for_each(|synced_to| fixture.reopen(synced_to));
        for sequence in (2..12).step_by(2) {
            assert_eq!(fixture.append(&sent(7, 0, sequence)), Ok(sequence.into()));
        }
        assert_eq!(fixture.append(&sent(7, 0, 0)), OUT_OF_ORDER);
        assert_eq!(fixture.offsets(), (0, 12));
    }
}

#[test]
fn a_duplicate_gets_the_original_append_time() {
    let mut fixture = Fixture::new(LogSettings { append_time: true, ..SETTINGS });
    fixture.append(&sent(7, 0, 0)).unwrap();
    let later = validate(&sent(7, 0, 0), &fixture.settings, NOW + 1).unwrap();
    let appended = fixture.log.append(later, None, 0, &fixture.settings).unwrap();
    assert_eq!(appended, Appended { base_offset: 0, append_time: Some(NOW) });
}

#[test]
fn gaps_and_overlaps_are_out_of_order() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.append(&sent(7, 0, 0)).unwrap();
    assert_eq!(
        [1, 3, 2].map(|sequence| fixture.append(&sent(7, 0, sequence))),
        [OUT_OF_ORDER, OUT_OF_ORDER, Ok(2)]
    );
}

#[test]
fn an_unknown_producer_may_start_anywhere() {
    let mut fixture = Fixture::new(SETTINGS);
    assert_eq!(fixture.append(&sent(7, 0, 20)), Ok(0));
    assert_eq!(fixture.append(&sent(7, 0, 40)), OUT_OF_ORDER);
    assert_eq!(fixture.append(&sent(8, 0, 40)), Ok(2));
    fixture.log.apply_retention(&LogSettings { retention_bytes: Some(0), ..SETTINGS }, NOW).unwrap();
    assert_eq!(fixture.append(&sent(7, 0, 40)), Ok(4));
}

#[test]
fn a_new_producer_epoch_starts_at_zero_and_fences_the_old() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.append(&sent(7, 0, 0)).unwrap();
    assert_eq!(fixture.append(&sent(7, 1, 2)), OUT_OF_ORDER);
    assert_eq!(fixture.append(&sent(7, 1, 0)), Ok(2));
    fixture.reopen(UNCLEAN);
    for sequence in [0, 2] {
        assert_eq!(fixture.append(&sent(7, 0, sequence)), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    }
}

#[test]
fn sequences_wrap_to_zero() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.fill(100, [1]);
    for (id, last, next) in [(7, i32::MAX - 1, 0), (8, i32::MAX, 1)] {
        let offset = fixture.append(&sent(id, 0, last)).unwrap();
        assert_eq!(fixture.append(&sent(id, 0, next + 1)), OUT_OF_ORDER);
        assert_eq!(fixture.append(&sent(id, 0, next)), Ok(offset + 2));
        assert_eq!(fixture.append(&sent(id, 0, last)), Ok(offset));
    }
}

#[test]
fn a_batch_that_recovery_cut_off_is_written_again() {
    for synced_to in [CLEAN, UNCLEAN] {
        let mut fixture = Fixture::new(SETTINGS);
        for (sequence, leader_epoch) in [(0, 0), (2, 1), (4, 1)] {
            fixture.leader_epoch = leader_epoch;
            fixture.append(&sent(7, 0, sequence)).unwrap();
        }
        edit_file(&fixture.path(0, "log"), |bytes| {
            bytes[190] ^= 1;
            bytes.pop();
        });
        fixture.reopen(synced_to);
        assert_eq!((fixture.offsets(), &*fixture.epoch_checkpoint()), ((0, 2), "0\n1\n0 0\n"));
        assert_eq!(fixture.append(&sent(7, 0, 2)), Ok(2));
        assert_eq!(fixture.offsets(), (0, 4));
    }
}

/// Epochs 1, 3 and 4 start at 0, 4 and 10. Segments start at 0 and 6.
fn three_leaders() -> Fixture {
    let mut fixture = Fixture::new(LogSettings { segment_bytes: 300, ..SETTINGS });
    for epoch in [1, 1, 3, 3, 3, 4] {
        fixture.leader_epoch = epoch;
        fixture.fill(100, [1]);
    }
    fixture
}

#[test]
fn leader_epochs_are_stamped_and_survive_a_restart() {
    let mut fixture = three_leaders();
    for reopen in [None, Some(CLEAN), Some(UNCLEAN)] {
        reopen.into_iter().for_each(|synced_to| fixture.reopen(synced_to));
        assert_eq!(decode(fixture.log.read(4, 1, true).unwrap())[0].partition_leader_epoch, 3);
        assert_eq!([0, 3, 4, 9, 10].map(|offset| fixture.log.epoch_at(offset)), [1, 1, 3, 3, 4]);
        assert_eq!(
            [0, 1, 2, 3, 4].map(|epoch| fixture.log.end_of_epoch(epoch)),
            [(0, 0), (1, 4), (1, 4), (3, 10), (4, 12)]
        );
        assert_eq!(fixture.epoch_checkpoint(), "0\n3\n1 0\n3 4\n4 10\n");
        fixture.leader_epoch = 3;
        assert_eq!(fixture.append(&sized(100, 1)), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    }
}

#[test]
fn no_leader_epoch_ends_before_the_log_starts() {
    let mut fixture = three_leaders();
    fixture.log.apply_retention(&LogSettings { retention_bytes: Some(300), ..SETTINGS }, NOW).unwrap();
    assert_eq!(fixture.log.end_of_epoch(1), (1, 6));
    assert_eq!(fixture.epoch_checkpoint(), "0\n2\n3 6\n4 10\n");
}
