//! When batches leave, and how many are under way.

use std::collections::BTreeMap;
use std::thread;
use std::time::Instant;

use kmeta::embedded::{Api, Fault};
use kmeta::{ErrorCode, ErrorKind, Record};

use crate::rig::*;
use crate::tap::Edit;

#[test]
fn a_full_batch_leaves_at_once_and_the_rest_lingers_until_a_flush() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(lingering(rig.tapped()).batch_size(1000));
    (0..20).for_each(|number| drop(producer.send(Record::new("t").value(&noise(number, 100))).unwrap()));
    eventually("two batches are delivered", || producer.stats().delivered() == 16);
    thread::sleep(ms(50));
    rig.assert_log(0, 0..16);
    producer.flush(PATIENCE).unwrap();
    let sent = rig.tap.sent();
    assert_eq!(Vec::from_iter(sent.iter().map(|sent| sent.count())), [8, 8, 4]);
    assert!(sent.iter().all(|sent| sent.bytes.len() <= 1000));
    assert_eq!(rig.tap.numbers(), [(0, 0), (0, 8), (0, 16)]);
}

#[test]
fn a_lone_record_leaves_once_it_has_lingered() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config().linger(ms(40)));
    for number in 1..4 {
        let started = Instant::now();
        assert_eq!(offset(send(&producer, 0, number)), i64::from(number));
        assert!(started.elapsed() >= ms(40));
    }
}

#[test]
fn no_request_carries_more_than_max_request_size() {
    let rig = Rig::new(1, 10);
    let producer = rig.producer(lingering(rig.tapped()).max_request_size(1000));
    (0..10).for_each(|n| drop(producer.send(Record::new("t").partition(n).value(&[0; 300])).unwrap()));
    producer.flush(PATIENCE).unwrap();
    let mut sizes = BTreeMap::<_, usize>::new();
    rig.tap.sent().iter().for_each(|sent| *sizes.entry(sent.request).or_default() += sent.bytes.len());
    assert!(sizes.len() == 5 && sizes.values().all(|size| *size <= 1000), "{sizes:?}");
}

#[test]
fn one_batch_is_in_flight_until_the_first_answer_and_then_as_many_as_allowed() {
    for allowed in [5, 2] {
        let rig = Rig::new(1, 1);
        let config = if allowed == 5 {
            rig.tapped()
        } else {
            rig.tapped().max_in_flight_requests_per_connection(allowed)
        };
        let producer = rig.producer(config.batch_size(0));
        for (numbers, expected) in [(0..10, 1), (10..20, 10 + allowed)] {
            rig.stall();
            send_all(&producer, 0, numbers);
            rig.await_sent(expected);
            thread::sleep(ms(50));
            assert_eq!(rig.tap.sent().len(), expected);
            rig.clear_faults();
            producer.flush(PATIENCE).unwrap();
        }
        rig.assert_log(0, 0..20);
    }
}

#[test]
fn a_throttled_broker_is_sent_nothing_until_the_time_has_passed() {
    let rig = Rig::new(1, 1);
    rig.tap.edit(Edit::Change(|response| response.throttle_time_ms = 200));
    let producer = rig.warm(rig.tapped());
    assert_eq!(offset(send(&producer, 0, 1)), 1);
    let sent = rig.tap.sent();
    assert!(sent[1].time - sent[0].time >= ms(200));
}

#[test]
fn a_slow_or_dead_broker_holds_up_no_other() {
    for silent_to in [Some(Api::Produce), Some(Api::InitProducerId), None] {
        let rig = Rig::of(builder(2).topic("t", 2, 1));
        let victim = rig.leader_id("t", 0).unwrap().unwrap();
        let producer = rig.producer(rig.config().batch_size(0).request_timeout(HOUR).delivery_timeout(HOUR));
        producer.partitions_for("t").unwrap();
        match silent_to {
            Some(api) => rig.inject(Fault::delay_request(api, HOUR).broker(victim)),
            None => rig.kill_broker(victim).unwrap(),
        }
        let held_up = send_all(&producer, 0, 0..20);
        assert_eq!(offsets(send_all(&producer, 1, 0..20)), Vec::from_iter(0..20));
        rig.assert_log(0, []);
        rig.clear_faults();
        rig.restart_broker(victim).unwrap();
        assert_eq!(offsets(held_up), Vec::from_iter(0..20));
    }
}

#[test]
fn a_record_over_max_request_size_is_refused_by_the_send() {
    let rig = Rig::new(1, 1);
    let config = rig.config();
    for (config, key) in [
        (config.clone().max_request_size(2000), "max.request.size"),
        (config.buffer_memory(2500), "buffer.memory"),
    ] {
        let producer = rig.producer(config);
        let error = producer.send(Record::new("t").value(&[0; 2000])).unwrap_err();
        assert_eq!(
            (error.kind(), error.code()),
            (ErrorKind::InvalidInput, Some(ErrorCode::MESSAGE_TOO_LARGE))
        );
        assert!(error.to_string().contains(key), "{error}");
        let largest =
            (0..2000).rev().find_map(|size| producer.send(Record::new("t").value(&vec![0; size])).ok());
        fate(largest.unwrap()).unwrap();
    }
}

#[test]
fn a_record_that_the_broker_finds_too_large_fails_alone() {
    for (codec, is_idempotent) in CODECS.into_iter().flat_map(|codec| [(codec, true), (codec, false)]) {
        let rig = Rig::new(1, 1);
        rig.set_topic_config("t", "max.message.bytes", "2000").unwrap();
        let config = lingering(rig.config())
            .compression_type(codec)
            .enable_idempotence(is_idempotent)
            .batch_size(8000);
        // Splitting must spend none of the retries.
        let config = if is_idempotent {
            config.retries(1)
        } else {
            config.retries(0).max_in_flight_requests_per_connection(1)
        };
        let (producer, is_large) = (rig.warm(config), |number: &u32| [3, 4, 20, 39].contains(number));
        let headers = [kmeta::Header::new("h", "v")];
        let deliveries = Vec::from_iter((1..40).map(|number| {
            let value = [noise(number, if is_large(&number) { 3000 } else { 4 }), vec![0; 100]].concat();
            let record = Record::new("t").value(&value).headers(&headers).timestamp(100 - i64::from(number));
            (number, producer.send(record).unwrap())
        }));
        assert!(producer.flush(PATIENCE).unwrap_err().to_string().starts_with("4 records failed"));
        rig.assert_log(0, (0..40).filter(|number| !is_large(number)));
        let stored = rig.records("t", 0).unwrap();
        for (sent, delivery) in deliveries {
            if is_large(&sent) {
                assert_eq!(failure(delivery), (ErrorKind::Rejected, Some(ErrorCode::MESSAGE_TOO_LARGE)));
            } else {
                let record = &stored[offset(delivery) as usize];
                assert_eq!(
                    (number(record.value().unwrap()), record.timestamp()),
                    (sent, 100 - i64::from(sent))
                );
                assert_eq!(Vec::from_iter(record.headers()), [kmeta::Header::new("h", "v")]);
            }
        }
    }
}

#[test]
fn a_batch_that_is_split_after_a_lost_reply_is_never_doubled() {
    for was_written in [false, true] {
        let rig = Rig::new(1, 1);
        let producer = rig.warm(lingering(rig.tapped()));
        let lower_limit = || rig.set_topic_config("t", "max.message.bytes", "1000").unwrap();
        if !was_written {
            lower_limit();
        }
        rig.inject(Fault::delay_reply(Api::Produce, HOUR));
        rig.tap.edit(Edit::Lose);
        let deliveries = Vec::from_iter(
            (1..9).map(|number| producer.send(Record::new("t").value(&noise(number, 300))).unwrap()),
        );
        producer.flush(ms(0)).unwrap_err();
        if was_written {
            eventually("the batch is written", || rig.numbers("t", 0).len() == 9);
            lower_limit();
        }
        rig.clear_faults();
        if was_written {
            let in_doubt = (ErrorKind::Rejected, Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
            assert_eq!(Vec::from_iter(deliveries.into_iter().map(failure)), [in_doubt; 8]);
        } else {
            assert_eq!(offsets(deliveries), Vec::from_iter(1..9));
        }
        let next = send(&producer, 0, 9);
        assert_eq!(producer.flush(PATIENCE).is_err(), was_written);
        assert_eq!(offset(next), 9);
        rig.assert_log(0, 0..10);
    }
}
