//! Answers that Java's consumer retries, and metadata that is older than the consumer's offset.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use kafka_protocol::messages::{ApiKey, FetchResponse};

use crate::rig::*;
use crate::support::proxy::scripted;

/// Beyond the last code of Kafka 4.4.
const CODES: std::ops::RangeInclusive<i16> = -1..=140;

/// The codes with which one such failed request comes out of `poll`. `provoke` brings that request about.
fn reported(api: Api, prepare: impl Fn(&mut Consumer), provoke: impl Fn(&mut Consumer)) -> Vec<i16> {
    let rig = Rig::filled(2);
    let mut consumer = rig.reader(rig.grouped().fetch_max_wait(ms(1)));
    let is_reported = |code: &i16| {
        consumer.seek(T0, Position::Offset(0)).unwrap();
        next(&mut consumer);
        prepare(&mut consumer);
        rig.inject(Fault::fail_request(api, ErrorCode::new(*code)).times(1));
        provoke(&mut consumer);
        consumer.poll(PATIENCE).map(|record| record.expect("no record came")).is_err()
    };
    CODES.filter(|code| *code != 0).filter(is_reported).collect()
}

#[test]
fn a_failed_lookup_is_retried_unless_it_is_denied_or_the_format_has_no_timestamps() {
    let seek = |consumer: &mut Consumer| consumer.seek(T0, Position::Beginning).unwrap();
    assert_eq!(reported(Api::ListOffsets, |_| {}, seek), [29, 43]);
}

#[test]
fn a_failed_check_for_truncation_is_retried_unless_it_is_denied() {
    let commit_and_stop = |consumer: &mut Consumer| consumer.assign([T0; 0]).unwrap();
    assert_eq!(
        reported(Api::OffsetForLeaderEpoch, commit_and_stop, |consumer| consumer.assign([T0]).unwrap()),
        [29]
    );
}

#[test]
fn a_fetch_is_retried_after_each_code_that_java_retries() {
    for code in [-1, 3, 6, 9, 56, 74, 75, 78, 100, 103] {
        let rig = Rig::filled(1);
        rig.inject(Fault::fail_request(Api::Fetch, ErrorCode::new(code)).times(3));
        expect(&mut rig.reader(rig.config()), 0..1);
    }
}

#[test]
fn a_fetch_that_fails_as_a_whole_is_retried() {
    let rig = Rig::filled(1);
    let codes = std::sync::Mutex::new(vec![-1, 42, 70, 71, 106]);
    let config = scripted(rig.config(), move |exchange| {
        match codes.lock().unwrap().pop_if(|_| exchange.api == ApiKey::Fetch) {
            Some(code) => exchange.answer(&FetchResponse::default().with_error_code(code)),
            None => exchange.forward(),
        }
    });
    expect(&mut rig.reader(config), 0..1);
}

#[test]
fn heartbeats_go_on_while_a_commit_keeps_failing() {
    let faults = [
        Fault::fail_request(Api::OffsetCommit, ErrorCode::COORDINATOR_NOT_AVAILABLE),
        Fault::fail_request(Api::OffsetCommit, ErrorCode::REQUEST_TIMED_OUT),
        Fault::drop_request(Api::OffsetCommit),
        Fault::delay_request(Api::OffsetCommit, HOUR),
    ];
    std::thread::scope(|scope| {
        for fault in faults {
            scope.spawn(|| {
                let rig = Rig::filled(1);
                let (mut consumer, log) = rig.member(rig.grouped().session_timeout(ms(3000)));
                expect(&mut consumer, 0..1);
                rig.inject(fault);
                assert_eq!(consumer.commit(ms(4500)).unwrap_err().kind(), ErrorKind::TimedOut);
                rig.clear_faults();
                consumer.commit(PATIENCE).unwrap();
                assert!(consumer.poll(ms(50)).unwrap().is_none());
                assert_eq!(*log.lock().unwrap(), ["assigned [0]"]);
                assert_eq!(rig.committed(0), 1);
            });
        }
    });
}

#[test]
fn a_commit_is_retried_while_only_the_coordinator_lacks_the_topic() {
    let rig = Rig::filled(1);
    let mut consumer = rig.reader(rig.grouped());
    expect(&mut consumer, 0..1);
    rig.inject(Fault::fail_request(Api::OffsetCommit, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).times(2));
    consumer.commit(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 1);
}

#[test]
fn offsets_are_asked_for_as_stable_at_any_isolation_level() {
    let rig = Rig::filled(1);
    let is_stable = Arc::new(AtomicBool::new(false));
    let seen = is_stable.clone();
    let config = scripted(rig.grouped(), move |exchange| {
        if exchange.api == ApiKey::OffsetFetch {
            // It is the last field, before an empty list of tags.
            seen.store(exchange.request.ends_with(&[1, 0]), SeqCst);
        }
        exchange.forward()
    });
    expect(&mut rig.reader(config), 0..1);
    assert!(is_stable.load(SeqCst));
}

#[test]
fn a_committed_epoch_keeps_the_consumer_from_a_deposed_leader() {
    let rig = Rig::new(2, 1);
    rig.move_leader("t", 0, 1).unwrap();
    let asked_the_deposed = Arc::new(AtomicUsize::new(0));
    let (count, deposed) = (asked_the_deposed.clone(), rig.address(1).unwrap().port());
    let mut late = rig.consumer(scripted(rig.grouped(), move |exchange| {
        let is_for_a_leader = [ApiKey::OffsetForLeaderEpoch, ApiKey::Fetch].contains(&exchange.api);
        count.fetch_add(usize::from(is_for_a_leader && exchange.port == deposed), SeqCst);
        exchange.forward()
    }));
    let _topic = late.metadata().await_topic("t", PATIENCE).unwrap();

    rig.move_leader("t", 0, 2).unwrap();
    rig.write(0, 0..5);
    let mut early = rig.reader(rig.grouped());
    expect(&mut early, 0..3);
    early.close(PATIENCE).unwrap();

    late.assign([T0]).unwrap();
    expect(&mut late, 3..5);
    assert_eq!(asked_the_deposed.load(SeqCst), 0);
}
