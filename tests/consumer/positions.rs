//! Seeking, pausing and resetting.

use crate::rig::*;

#[test]
fn seeking_goes_to_an_offset_the_beginning_or_the_end() {
    let rig = Rig::filled(10);
    let mut consumer = rig.reader(rig.config());
    expect(&mut consumer, 0..2);
    assert_eq!((consumer.position(T0), consumer.lag(T0)), (Some(2), Some(8)));
    consumer.seek(T0, Position::Offset(7)).unwrap();
    expect(&mut consumer, 7..9);
    consumer.seek(T0, Position::Beginning).unwrap();
    expect(&mut consumer, 0..2);
    consumer.seek(T0, Position::End).unwrap();
    reach_end(&mut consumer);
    rig.write(0, 10..11);
    expect(&mut consumer, 10..11);
}

#[test]
fn seeking_a_time_finds_the_first_record_from_then_or_else_the_end() {
    let rig = Rig::new(1, 1);
    let now = Batch::of([""]).records[0].timestamp;
    rig.append(0, &Batch::of(["0", "1", "2"]).timestamps([now - 30, now - 20, now - 10]));
    let mut consumer = rig.reader(rig.config());
    for (time, first) in [(now - 20, 1), (now - 19, 2), (0, 0)] {
        consumer.seek(T0, Position::Timestamp(time)).unwrap();
        expect(&mut consumer, first..3);
    }
    consumer.seek(T0, Position::Timestamp(now)).unwrap();
    reach_end(&mut consumer);
    assert_eq!(consumer.position(T0), Some(3));
}

#[test]
fn a_paused_partition_gives_nothing_and_resumes_where_it_was() {
    let rig = Rig::new(1, 2);
    rig.write(0, 0..5);
    let mut consumer = rig.consumer(rig.config());
    consumer.assign([T0, T1]).unwrap();
    expect(&mut consumer, 0..2);
    consumer.pause(T0).unwrap();
    rig.write(1, 10..12);
    expect(&mut consumer, 10..12);
    assert!(consumer.poll(ms(50)).unwrap().is_none());
    consumer.resume(T0).unwrap();
    expect(&mut consumer, 2..5);
}

#[test]
fn earliest_applies_without_an_offset_and_to_one_outside_the_log() {
    let rig = Rig::filled(3);
    let mut consumer = rig.reader(rig.grouped());
    expect(&mut consumer, 0..3);
    consumer.seek(T0, Position::Offset(99)).unwrap();
    expect(&mut consumer, 0..3);
}

#[test]
fn latest_applies_without_an_offset_and_to_one_outside_the_log() {
    let rig = Rig::filled(3);
    let mut consumer = rig.reader(rig.grouped().auto_offset_reset(OffsetReset::Latest));
    reach_end(&mut consumer);
    consumer.seek(T0, Position::Offset(99)).unwrap();
    reach_end(&mut consumer);
    rig.write(0, 3..4);
    expect(&mut consumer, 3..4);
}

#[test]
fn none_fails_until_the_caller_seeks() {
    let rig = Rig::filled(3);
    let mut consumer = rig.reader(rig.grouped().auto_offset_reset(OffsetReset::None));
    assert_eq!((failure(&mut consumer).kind(), consumer.position(T0)), (ErrorKind::NoOffset, None));
    consumer.seek(T0, Position::Offset(99)).unwrap();
    let error = failure(&mut consumer);
    assert!(error.kind() == ErrorKind::NoOffset && error.to_string().contains("offset 99"), "{error}");
    consumer.seek(T0, Position::Offset(1)).unwrap();
    expect(&mut consumer, 1..3);
}
