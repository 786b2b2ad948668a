//! Index entries, rolling, retention and failed writes.

use super::*;

#[test]
fn a_batch_is_indexed_after_more_than_4096_bytes() {
    let mut fixture = Fixture::new(SETTINGS);
    // The fifth batch follows exactly 4096 bytes, which is not enough.
    fixture.fill(1024, [10, 50, 20, 50, 30, 40, 5, 5, 5, 5, 5, 60, 5, 5, 5, 70, 80]);
    assert_eq!(fixture.index(0), [(11, 5120), (21, 10240), (31, 15360)]);
    assert_eq!(fixture.time_index(0), [(50, 3), (70, 31)]);
    fixture.log.close().unwrap();
    assert_eq!(fixture.time_index(0), [(50, 3), (70, 31), (80, 33)]);
}

#[test]
fn the_first_batch_is_never_indexed() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.fill(4097, [1]);
    assert_eq!(fixture.index(0), []);
    fixture.fill(100, [2]);
    assert_eq!(fixture.index(0), [(3, 4097)]);
}

#[test]
fn entries_are_relative_to_their_segment() {
    let fixture = Fixture::three_segments();
    assert_eq!(fixture.index(6), [(3, 100), (5, 200)]);
    assert_eq!(fixture.time_index(6), [(50, 3), (60, 5)]);
}

#[test]
fn rolls_before_the_segment_would_exceed_its_size() {
    let mut fixture = Fixture::new(LogSettings { segment_bytes: 300, ..SETTINGS });
    fixture.fill(100, [1, 3, 2, 4]);
    fixture.fill(101, [5]);
    fixture.fill(100, [6]);
    assert_eq!(fixture.bases(), [0, 6, 10]);
    assert_eq!(fixture.time_index(0), [(3, 3)]);
}

#[test]
fn rolls_when_a_batch_is_too_far_past_the_first() {
    let mut fixture = Fixture::new(LogSettings { segment_ms: 1000, ..SETTINGS });
    fixture.fill(100, [500, 1, 1500]);
    fixture.reopen(UNCLEAN);
    fixture.fill(100, [1501]);
    assert_eq!(fixture.bases(), [0, 6]);
}

#[test]
fn rolls_when_the_offset_index_is_full() {
    let mut fixture = Fixture::new(LogSettings { index_bytes: 39, index_interval: 0, ..SETTINGS });
    fixture.fill(100, [7; 6]);
    assert_eq!((fixture.bases(), fixture.index(0).len()), (vec![0, 10], 4));
}

#[test]
fn rolls_when_the_time_index_has_one_slot_left() {
    let mut fixture = Fixture::new(LogSettings { index_bytes: 39, index_interval: 0, ..SETTINGS });
    fixture.fill(100, 1..=4);
    assert_eq!((fixture.bases(), fixture.time_index(0).len()), (vec![0, 6], 2));
}

#[test]
fn rolls_before_a_relative_offset_would_overflow() {
    let (mut fixture, max) = (Fixture::new(SETTINGS), i64::from(i32::MAX));
    fs::write(fixture.path(0, "log"), edited(sized(100, 1), |header| header.base_offset = max - 3)).unwrap();
    fixture.reopen(UNCLEAN);
    fixture.fill(100, [2, 3]);
    assert_eq!(fixture.bases(), [0, max + 1]);
}

fn retain(
    fixture: &mut Fixture,
    retention_bytes: Option<u64>,
    retention_ms: Option<i64>,
    now: i64,
) -> Vec<i64> {
    fixture.log.apply_retention(&LogSettings { retention_bytes, retention_ms, ..SETTINGS }, now).unwrap();
    fixture.bases()
}

#[test]
fn retention_by_size_leaves_at_least_the_limit() {
    let mut fixture = Fixture::three_segments();
    assert_eq!(retain(&mut fixture, None, None, NOW), [0, 6, 12]);
    assert_eq!(retain(&mut fixture, Some(601), None, NOW), [0, 6, 12]);
    assert_eq!(retain(&mut fixture, Some(600), None, NOW), [6, 12]);
    assert!(!fixture.path(0, "index").exists() && !fixture.path(0, "timeindex").exists());
    assert_eq!(fixture.log.read(5, 1000, true).unwrap_err().code, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!(fixture.log.find_time(0).unwrap(), Some((6, 40)));
    assert_eq!(fixture.log.find_time(55).unwrap(), Some((10, 60)));
}

#[test]
fn retention_by_time_stops_at_the_first_young_segment() {
    let mut fixture = Fixture::new(LogSettings { segment_bytes: 200, ..SETTINGS });
    fixture.fill(100, [30, 10, 900, 10, 10, 10, 10]);
    assert_eq!(retain(&mut fixture, None, Some(100), 130), [0, 4, 8, 12]);
    assert_eq!(retain(&mut fixture, None, Some(100), 131), [4, 8, 12]);
}

#[test]
fn a_segment_without_timestamps_is_as_old_as_its_file() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.fill(100, [-1]);
    let file = fs::File::options().write(true).open(fixture.path(0, "log")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(10)).unwrap();
    assert_eq!(retain(&mut fixture, None, Some(100), 10_100), [0]);
    assert_eq!(retain(&mut fixture, None, Some(100), 10_101), [2]);
}

#[test]
fn a_log_that_has_expired_whole_keeps_its_next_offset() {
    let mut fixture = Fixture::three_segments();
    assert_eq!(retain(&mut fixture, None, Some(100), NOW), [18]);
    assert_eq!(retain(&mut fixture, Some(0), Some(0), i64::MAX), [18]);
    assert_eq!((fixture.log.max_timestamp(), fixture.log.find_time(0).unwrap()), (None, None));
    fixture.reopen(UNCLEAN);
    assert_eq!(fixture.offsets(), (18, 18));
    assert_eq!(fixture.append(&sized(100, 1)), Ok(18));
}

#[test]
fn retention_frees_space_even_if_it_cannot_roll() {
    let mut fixture = Fixture::three_segments();
    fs::create_dir(fixture.path(18, "index")).unwrap();
    assert!(fixture.log.apply_retention(&LogSettings { retention_ms: Some(0), ..SETTINGS }, NOW).is_err());
    assert_eq!((fixture.bases(), fixture.offsets()), (vec![12], (12, 18)));
}

#[test]
fn a_failed_roll_is_a_storage_error_and_can_be_retried() {
    let mut fixture = Fixture::three_segments();
    fs::create_dir(fixture.path(18, "timeindex")).unwrap();
    assert_eq!(fixture.append(&sized(100, 1)), Err(ErrorCode::KAFKA_STORAGE_ERROR));
    fs::remove_dir(fixture.path(18, "timeindex")).unwrap();
    assert_eq!(fixture.append(&sized(100, 1)), Ok(18));
    assert_eq!(batches(&fixture.log).len(), 10);
}

#[cfg(target_os = "linux")]
fn with_full_disk(fixture: &mut Fixture, extension: &str, batch: &[u8]) -> Result<i64, ErrorCode> {
    let (path, aside) = (fixture.path(0, extension), fixture.path(0, "aside"));
    fs::rename(&path, &aside).unwrap();
    std::os::unix::fs::symlink("/dev/full", &path).unwrap();
    let outcome = fixture.append(batch);
    fs::rename(&aside, &path).unwrap();
    outcome
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_write_is_a_storage_error_and_loses_nothing() {
    let mut fixture = Fixture::new(LogSettings { index_interval: 0, ..SETTINGS });
    fixture.fill(100, [1, 2]);
    let before = files(fixture.folder.path());
    let batch = edited(sized(100, 3), |header| {
        (header.producer_id, header.producer_epoch, header.base_sequence) = (7, 0, 0)
    });
    fixture.leader_epoch = 1;
    assert_eq!(with_full_disk(&mut fixture, "log", &batch), Err(ErrorCode::KAFKA_STORAGE_ERROR));
    assert_eq!((files(fixture.folder.path()), fixture.log.max_timestamp()), (before, Some(2)));

    // The retry must not pass for a duplicate.
    assert_eq!(fixture.append(&batch), Ok(4));
    fixture.reopen(UNCLEAN);
    assert_eq!(fixture.offsets(), (0, 6));
}

#[test]
#[cfg(target_os = "linux")]
fn an_index_that_could_not_be_written_catches_up() {
    let mut fixture = Fixture::new(LogSettings { index_interval: 0, ..SETTINGS });
    fixture.fill(100, [1, 2]);
    assert_eq!(with_full_disk(&mut fixture, "index", &sized(100, 3)), Ok(4));
    fixture.fill(100, [4]);
    assert_eq!(fixture.index(0), [(3, 100), (5, 200), (7, 300)]);
}
