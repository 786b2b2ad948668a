//! Retries at a broker that remembers only a producer's last batch, as Kafka does after a restart.

use std::sync::{Arc, Barrier, Mutex};

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ProduceRequest, ProduceResponse, RequestHeader};
use kafka_protocol::protocol::Decodable;
use kmeta::embedded::{Api, Fault};
use kmeta::{Config, Delivered, Delivery, ErrorCode, Producer, Record};

use crate::rig::*;
use crate::support::proxy::{Exchange, Reaction, scripted};
use crate::tap::Edit;

/// The producer's epoch and the first sequence of the request's only batch.
fn numbers(exchange: &Exchange<'_>) -> (i16, i32) {
    let mut frame = Bytes::copy_from_slice(&exchange.request);
    RequestHeader::decode(&mut frame, 2).unwrap();
    let request = ProduceRequest::decode(&mut frame, exchange.version).unwrap();
    let batch = request.topic_data[0].partition_data[0].records.as_ref().unwrap();
    (i16::from_be_bytes([batch[51], batch[52]]), i32::from_be_bytes(batch[53..57].try_into().unwrap()))
}

/// Records 1 to 5 are in flight together and get no reply. The first `written` reach the log.
/// From then on, a retry of any of those but the last is answered with `code`.
fn restart_with_five_in_flight(
    rig: &Rig,
    config: Config,
    written: i32,
    code: ErrorCode,
) -> (Producer, Vec<Delivery>) {
    let has_restarted = Arc::new(Mutex::new(false));
    let config = scripted(config.batch_size(0), move |exchange| {
        if exchange.api != ApiKey::Produce {
            return exchange.forward();
        }
        let mut has_restarted = has_restarted.lock().unwrap();
        match numbers(exchange) {
            (0, sequence @ 1..) if !*has_restarted => {
                if sequence <= written {
                    exchange.forward();
                }
                *has_restarted = sequence == 5;
                if *has_restarted { Reaction::HangUp } else { Reaction::StaySilent }
            }
            (0, sequence) if (1..written).contains(&sequence) => {
                exchange.edit(|response: &mut ProduceResponse| {
                    response.responses[0].partition_responses[0].error_code = code.get();
                })
            }
            _ => exchange.forward(),
        }
    });
    let producer = rig.warm(config);
    let deliveries = send_all(&producer, 0, 1..6);
    (producer, deliveries)
}

fn out_of_order(response: &mut ProduceResponse) {
    response.responses[0].partition_responses[0].error_code = 45;
}

fn delivered(deliveries: Vec<Delivery>) -> Vec<Delivered> {
    deliveries.into_iter().map(|delivery| fate(delivery).unwrap()).collect()
}

#[test]
fn batches_that_the_broker_has_forgotten_are_proved_by_the_one_that_it_remembers() {
    for written in 0..=5 {
        let rig = Rig::new(1, 1);
        let config = rig.config().retries(1);
        let (producer, deliveries) =
            restart_with_five_in_flight(&rig, config, written, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
        let delivered = delivered(deliveries);
        rig.assert_log(0, 0..6);
        for (number, delivered) in (1..).zip(delivered) {
            assert_eq!(delivered.offset(), (number >= written).then_some(number.into()));
            assert!(!delivered.may_be_duplicate());
        }
        assert_eq!(offset(send(&producer, 0, 6)), 6);
    }
}

#[test]
fn batches_that_are_all_out_of_order_are_not_in_the_log_and_are_sent_anew() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.tapped().batch_size(0));
    rig.stall();
    rig.inject(Fault::drop_request(Api::Produce).times(1));
    let deliveries = send_all(&producer, 0, 1..4);
    rig.await_sent(4);
    // As from a new leader that lacks record 0.
    (0..3).for_each(|_| rig.tap.edit(Edit::Change(out_of_order)));
    rig.await_requests(Api::Produce, 2);
    rig.clear_faults();
    assert!(delivered(deliveries).iter().all(|delivered| !delivered.may_be_duplicate()));
    assert_eq!(rig.tap.numbers()[4..], [(0, 1), (0, 2), (0, 3), (1, 0), (1, 1), (1, 2)]);
}

#[test]
fn a_retry_at_a_broker_that_has_forgotten_the_producer_is_marked_as_a_possible_double() {
    let rig = Rig::new(1, 1);
    let (producer, deliveries) =
        restart_with_five_in_flight(&rig, rig.config(), 2, ErrorCode::UNKNOWN_PRODUCER_ID);
    assert!(delivered(deliveries).iter().all(Delivered::may_be_duplicate));
    rig.assert_log(0, [0, 1, 2, 1, 2, 3, 4, 5]);
    assert!(!fate(send(&producer, 0, 6)).unwrap().may_be_duplicate());
}

#[test]
fn a_retry_is_marked_as_a_possible_double_only_without_idempotence() {
    for is_idempotent in [true, false] {
        let rig = Rig::new(1, 1);
        let producer = rig.producer(rig.config().enable_idempotence(is_idempotent));
        // This one has waited for its topic.
        rig.inject(Fault::drop_reply(Api::Produce).times(1));
        assert_eq!(fate(send(&producer, 0, 0)).unwrap().may_be_duplicate(), !is_idempotent);
        assert!(!fate(send(&producer, 0, 1)).unwrap().may_be_duplicate());
    }
}

#[test]
fn a_batch_in_doubt_that_later_ones_have_followed_is_never_numbered_anew() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.tapped().batch_size(0));
    rig.stall();
    rig.inject(Fault::fail_reply(Api::Produce, ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND).times(1));
    rig.tap.edit(Edit::Change(|_| {}));
    rig.tap.edit(Edit::Change(|_| {}));
    rig.tap.edit(Edit::Change(out_of_order));
    let mut deliveries = send_all(&producer, 0, 1..3);
    rig.await_sent(3);
    rig.await_requests(Api::Produce, 2);
    rig.clear_faults();
    let error = fate(deliveries.remove(0)).unwrap_err();
    assert!(error.to_string().contains("likely in the log already"), "{error}");
    assert_eq!(offsets(deliveries), [2]);
    rig.assert_log(0, 0..3);
}

#[test]
fn a_retry_of_records_so_old_that_a_broker_may_forget_their_producer_is_marked_as_a_possible_double() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config());
    let send_old = || fate(producer.send(Record::new("t").timestamp(1)).unwrap()).unwrap();
    assert!(!send_old().may_be_duplicate());
    rig.inject(Fault::drop_reply(Api::Produce).times(1));
    assert!(send_old().may_be_duplicate());
}

/// As if the broker had forgotten the producer: it refuses record 1, takes record 2, and then finds 1 out of order.
#[test]
fn a_refused_batch_is_never_proved_by_the_one_behind_it() {
    let codes = [ErrorCode::NOT_ENOUGH_REPLICAS, ErrorCode::NOT_LEADER_OR_FOLLOWER];
    for (code, is_surely_unwritten) in codes.into_iter().zip([true, false]) {
        let rig = Rig::new(1, 1);
        let script = Mutex::new(vec![0, code.get(), ErrorCode::REQUEST_TIMED_OUT.get(), 45, 0].into_iter());
        let has_sent_both = Arc::new(Barrier::new(2));
        let gate = has_sent_both.clone();
        let producer = rig.producer(scripted(rig.config().batch_size(0), move |exchange| {
            if exchange.api != ApiKey::Produce {
                return exchange.forward();
            }
            let answer = script.lock().unwrap().next().unwrap_or(0);
            if answer == code.get() {
                gate.wait();
            }
            exchange.edit(|response: &mut ProduceResponse| {
                response.responses[0].partition_responses[0].error_code = answer;
            })
        }));
        fate(producer.send(Record::new("t").timestamp(1)).unwrap()).unwrap();
        let first = send(&producer, 0, 1);
        send(&producer, 0, 2);
        std::thread::sleep(ms(200));
        has_sent_both.wait();
        // It is either sent anew, and so has an offset, or fails.
        let offset = fate(first).map(|delivered| delivered.offset().unwrap());
        assert_eq!(offset.is_ok(), is_surely_unwritten, "{offset:?}");
    }
}
