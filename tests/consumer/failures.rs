//! Leaders that move, logs that shrink, and batches that can't be read.

use std::fs;

use kafka_protocol::records::Compression;

use crate::rig::*;

#[test]
fn moved_and_killed_leaders_are_followed() {
    for fetch_version in [11, 18] {
        let rig = Rig::new(3, 1);
        rig.cap_version(Api::Fetch, fetch_version);
        let mut consumer = rig.reader(rig.config());
        for (leader, first) in [(1, 0), (2, 2), (3, 4)] {
            rig.move_leader("t", 0, leader).unwrap();
            rig.write(0, first..first + 2);
            expect(&mut consumer, first..first + 2);
        }
        rig.kill_broker(3).unwrap();
        rig.write(0, 6..8);
        expect(&mut consumer, 6..8);
    }
}

#[test]
fn broken_connections_are_retried_without_a_word() {
    let rig = Rig::filled(3);
    for api in
        [Api::FindCoordinator, Api::JoinGroup, Api::SyncGroup, Api::OffsetFetch, Api::ListOffsets, Api::Fetch]
    {
        rig.inject(Fault::drop_request(api).times(1));
    }
    expect(&mut rig.member(rig.grouped()).0, 0..3);
}

#[test]
fn a_recreated_topic_is_read_from_its_start_even_across_a_pause() {
    for is_paused in [false, true] {
        let rig = Rig::filled(3);
        let mut consumer = rig.reader(rig.config());
        expect(&mut consumer, 0..3);
        if is_paused {
            consumer.pause(T0).unwrap();
        }
        rig.delete_topic("t").unwrap();
        rig.create_topic("t", 1, 1).unwrap();
        rig.write(0, 10..15);
        if is_paused {
            consumer.metadata().refresh(PATIENCE).unwrap();
            consumer.resume(T0).unwrap();
        }
        expect(&mut consumer, 10..15);
    }
}

/// The log had the offsets 0 to 5 in the old epoch, and now has 3 to 8 in the new, so only the epochs show the cut.
fn cut_and_refill(rig: &Rig) {
    rig.truncate_log("t", 0, 4).unwrap();
    rig.write(0, 13..19);
}

fn six_read(config: impl Fn(&Rig) -> Config) -> (Rig, Consumer) {
    let rig = Rig::filled(3);
    rig.write(0, 3..6);
    let mut consumer = rig.reader(config(&rig));
    consumer.seek(T0, Position::Beginning).unwrap();
    expect(&mut consumer, 0..6);
    (rig, consumer)
}

#[test]
fn after_a_truncation_it_goes_on_from_the_cut() {
    let (rig, mut consumer) = six_read(Rig::config);
    cut_and_refill(&rig);
    let record = next(&mut consumer);
    assert_eq!((record.offset(), number(&record), record.leader_epoch()), (3, 13, Some(1)));
    expect(&mut consumer, 14..19);
}

#[test]
fn a_committed_offset_is_checked_for_truncation() {
    let (rig, mut consumer) = six_read(Rig::grouped);
    consumer.close(PATIENCE).unwrap();
    cut_and_refill(&rig);
    expect(&mut rig.reader(rig.grouped()), 13..19);
}

#[test]
fn a_truncation_is_an_error_if_nothing_may_be_reset() {
    let (rig, mut consumer) = six_read(|rig| rig.config().auto_offset_reset(OffsetReset::None));
    cut_and_refill(&rig);
    let error = failure(&mut consumer);
    assert!(
        error.kind() == ErrorKind::NoOffset && error.to_string().contains("truncated to offset 3"),
        "{error}"
    );
    consumer.seek(T0, Position::Offset(3)).unwrap();
    expect(&mut consumer, 13..19);
}

#[track_caller]
fn assert_corrupt(consumer: &mut Consumer, words: &str) {
    let error = failure(consumer);
    let has = |words| error.to_string().contains(words);
    assert!(
        error.kind() == ErrorKind::Corrupt && has("partition 0 of topic \"t\", at offset 2") && has(words),
        "{error}"
    );
}

#[test]
fn a_damaged_batch_fails_until_it_is_sought_past_while_others_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::of(builder(1).data_dir(folder.path()).topic("t", 2, 1));
    rig.write(0, 0..2);
    rig.append(0, &Batch::of(["2", "victim"]));
    rig.write(0, 4..6);
    let segment = folder.path().join("logs/t-0/00000000000000000000.log");
    let mut bytes = fs::read(&segment).unwrap();
    let victim = bytes.windows(6).position(|window| window == b"victim").unwrap();
    bytes[victim] ^= 1;
    fs::write(&segment, bytes).unwrap();

    let mut consumer = rig.consumer(rig.config());
    consumer.assign([T0, T1]).unwrap();
    expect(&mut consumer, 0..2);
    assert_corrupt(&mut consumer, "CRC");
    rig.write(1, 10..11);
    let other = (0..60).find_map(|_| consumer.poll(PATIENCE).ok()).flatten();
    assert_eq!(other.as_ref().map(number), Some(10));
    assert_corrupt(&mut consumer, "the next one starts at offset 4");
    assert_eq!(consumer.position(T0), Some(2));
    consumer.seek(T0, Position::Offset(4)).unwrap();
    expect(&mut consumer, 4..6);
}

#[test]
fn a_batch_that_inflates_past_the_limit_fails_until_it_is_sought_past() {
    for codec in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        let rig = Rig::filled(2);
        rig.append(0, &Batch::of([vec![0; 60_000]]).codec(codec));
        rig.write(0, 3..4);
        let mut consumer = rig.reader(rig.config().fetch_max_inflated_bytes(50_000));
        expect(&mut consumer, 0..2);
        assert_corrupt(&mut consumer, "50000 bytes");
        consumer.seek(T0, Position::Offset(3)).unwrap();
        expect(&mut consumer, 3..4);
    }
}

#[test]
fn damage_that_the_broker_finds_is_reported_too() {
    let rig = Rig::filled(3);
    rig.inject(Fault::fail_request(Api::Fetch, ErrorCode::CORRUPT_MESSAGE));
    let mut consumer = rig.reader(rig.config());
    consumer.seek(T0, Position::Offset(2)).unwrap();
    assert_corrupt(&mut consumer, "damaged");
}

fn assert_denied_while_it_lasts(api: Api, code: ErrorCode) {
    let rig = Rig::filled(1);
    rig.inject(Fault::fail_request(api, code));
    let (mut consumer, _) = rig.member(rig.grouped());
    assert_eq!([(); 2].map(|()| failure(&mut consumer).code()), [Some(code); 2]);
    assert!(failure(&mut consumer).broker().is_some());
    rig.clear_faults();
    let record = (0..60).find_map(|_| consumer.poll(PATIENCE).ok()).flatten();
    assert_eq!(record.as_ref().map(number), Some(0));
}

#[test]
fn a_denied_topic_is_an_error_while_it_lasts() {
    assert_denied_while_it_lasts(Api::Fetch, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
}

#[test]
fn a_denied_group_is_an_error_while_it_lasts() {
    assert_denied_while_it_lasts(Api::FindCoordinator, ErrorCode::GROUP_AUTHORIZATION_FAILED);
}
