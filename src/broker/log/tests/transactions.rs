//! Markers, the last stable offset and the index of aborted transactions.

use super::*;
use crate::broker_side::log::Marker;

impl Fixture {
    /// Two records.
    fn transact(&mut self, producer_id: i64, sequence: i32) {
        let batch = edited(sized(100, 1), |header| {
            (header.producer_id, header.producer_epoch, header.base_sequence) = (producer_id, 0, sequence);
            header.set_transactional();
        });
        self.append(&batch).unwrap();
    }

    fn end(&mut self, producer_id: i64, is_commit: bool) {
        let marker = Marker { producer_id, producer_epoch: 0, is_commit, coordinator_epoch: 9 };
        self.log.append(marker.batch(1), None, 0, &self.settings).unwrap();
    }

    /// The producers of the aborted transactions that a fetch of one segment lists.
    fn aborted_from(&self, offset: i64) -> Vec<i64> {
        self.log.read_stable(offset, usize::MAX, true).unwrap().1.iter().map(|it| it.producer_id).collect()
    }

    fn committed(&self) -> Vec<i64> {
        let mut offsets = Vec::new();
        self.log.for_each_committed(|_, record| offsets.push(record.offset)).unwrap();
        offsets
    }
}

/// Each batch has a segment. Producer 1 has 0 to 1 aborted at 7, producer 2 has 2 to 3 aborted at 4 and 5 to 6 committed at 8.
fn interleaved() -> Fixture {
    let mut fixture = Fixture::new(LogSettings { segment_bytes: 100, ..SETTINGS });
    fixture.transact(1, 0);
    fixture.transact(2, 0);
    fixture.end(2, false);
    fixture.transact(2, 2);
    assert_eq!((fixture.log.last_stable_offset(), fixture.committed()), (0, vec![]));
    fixture.end(1, false);
    assert_eq!(fixture.log.last_stable_offset(), 5);
    fixture.end(2, true);
    fixture
}

#[test]
fn a_fetch_lists_the_aborts_of_later_segments_also_after_a_restart_without_their_files() {
    let mut fixture = interleaved();
    // A second marker changes nothing.
    fixture.end(1, false);
    let entry = fs::read(fixture.path(7, "txnindex")).unwrap();
    assert_eq!(entry, [&[0, 0][..], &[1_i64, 0, 7, 5].map(i64::to_be_bytes).concat()].concat());
    assert_eq!(names(fixture.folder.path()).iter().filter(|name| name.ends_with("txnindex")).count(), 2);
    for synced_to in [CLEAN, UNCLEAN] {
        assert_eq!(
            [0, 2, 5, 8].map(|offset| fixture.aborted_from(offset)),
            [vec![1], vec![2, 1], vec![1], vec![]]
        );
        assert_eq!((fixture.log.last_stable_offset(), fixture.committed()), (10, vec![5, 6]));
        fs::remove_file(fixture.path(7, "txnindex")).unwrap();
        fixture.reopen(synced_to);
        assert_eq!(fs::read(fixture.path(7, "txnindex")).unwrap(), entry);
    }
}

#[test]
fn a_torn_marker_leaves_its_transaction_open() {
    let mut fixture = interleaved();
    edit_file(&fixture.path(7, "log"), |bytes| bytes.truncate(70));
    fixture.reopen(UNCLEAN);
    assert_eq!((fixture.log.last_stable_offset(), fixture.path(7, "txnindex").exists()), (0, false));
    assert!(fixture.log.read_stable(0, usize::MAX, true).unwrap().0.is_empty());
}

#[test]
fn retention_leaves_an_open_transaction_open() {
    let mut fixture =
        Fixture::new(LogSettings { segment_bytes: 100, retention_bytes: Some(100), ..SETTINGS });
    fixture.transact(1, 0);
    fixture.fill(100, [1, 1]);
    fixture.log.apply_retention(&fixture.settings, NOW).unwrap();
    assert_eq!((fixture.offsets(), fixture.log.last_stable_offset()), ((4, 6), 4));
    fixture.end(1, true);
    assert_eq!(fixture.log.last_stable_offset(), 7);
}
