//! What the producer does about each answer of a broker.

use std::time::Instant;

use kmeta::embedded::{Api, Fault};
use kmeta::{Config, Delivery, ErrorCode, ErrorKind, Producer, Record};

use crate::rig::*;
use crate::tap::Edit;
use crate::warnings::Warnings;

/// Has records 1 to 5 in flight together, with this fault for the first.
fn five_in_flight(rig: &Rig, config: Config, fault: Fault) -> (Producer, Vec<Delivery>) {
    let producer = rig.warm(config.batch_size(0));
    rig.take_requests();
    rig.stall();
    rig.inject(fault.times(1));
    let deliveries = send_all(&producer, 0, 1..6);
    rig.await_sent(6);
    rig.await_requests(Api::Produce, 1);
    rig.clear_faults();
    (producer, deliveries)
}

#[test]
fn a_passing_error_is_retried_with_the_same_bytes_and_only_a_stale_route_refreshes() {
    let (stale, others) =
        ([3, 5, 6, 9, 13, 56, 72, 74, 100, 103], [2, 7, 14, 15, 16, 19, 20, 41, 51, 75, 78, 89]);
    for code in stale.into_iter().chain(others) {
        let rig = Rig::new(1, 1);
        let producer = rig.warm(rig.tapped());
        producer.metadata().refresh(PATIENCE).unwrap();
        let stale_refreshes = || {
            let stats = producer.metadata().stats(Instant::now());
            stats
                .refreshes()
                .find(|(reason, _)| *reason == kmeta::FetchReason::StaleRoute)
                .map_or(0, |(_, count)| count)
        };
        let before = stale_refreshes();
        rig.refuse(ErrorCode::new(code), 2);
        assert_eq!((offset(send(&producer, 0, 1)), producer.stats().retries()), (1, 2), "{code}");
        let sent = rig.tap.sent();
        assert!(sent[2..].iter().all(|retry| retry.bytes == sent[1].bytes));
        if stale.contains(&code) {
            eventually("it refreshes", || stale_refreshes() > before);
        } else {
            assert_eq!(stale_refreshes(), before, "{code}");
        }
    }
}

#[test]
fn retries_back_off_and_run_out() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.tapped().retries(2).retry_backoff(ms(50)).retry_backoff_max(ms(1000)));
    rig.refuse(ErrorCode::NOT_ENOUGH_REPLICAS, 3);
    assert_eq!(failure(send(&producer, 0, 1)), (ErrorKind::Broker, Some(ErrorCode::NOT_ENOUGH_REPLICAS)));
    let sent = rig.tap.sent();
    assert!(
        sent.len() == 4 && sent[2].time - sent[1].time >= ms(40) && sent[3].time - sent[2].time >= ms(80)
    );
    assert_eq!(offset(send(&producer, 0, 2)), 1);
}

#[test]
fn a_lost_reply_doubles_a_record_only_without_idempotence() {
    for (is_idempotent, log) in [(true, &[0, 1][..]), (false, &[0, 1, 1])] {
        let rig = Rig::new(1, 1);
        let producer = rig.warm(rig.config().enable_idempotence(is_idempotent));
        rig.inject(Fault::drop_reply(Api::Produce).times(1));
        assert_eq!(offset(send(&producer, 0, 1)), log.len() as i64 - 1);
        assert_eq!(rig.numbers("t", 0), log);
    }
}

#[test]
fn a_request_that_times_out_is_sent_again_and_written_once() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config().request_timeout(ms(300)));
    rig.inject(Fault::delay_reply(Api::Produce, HOUR).times(1));
    assert_eq!(offset(send(&producer, 0, 1)), 1);
    rig.assert_log(0, 0..2);
}

#[test]
fn batches_behind_a_failed_one_follow_it_in_order_under_their_own_numbers() {
    let (api, code) = (Api::Produce, ErrorCode::REQUEST_TIMED_OUT);
    for fault in [
        Fault::fail_request(api, code),
        Fault::fail_reply(api, code),
        Fault::drop_request(api),
        Fault::drop_reply(api),
    ] {
        let rig = Rig::new(1, 1);
        let (producer, mut deliveries) = five_in_flight(&rig, rig.tapped(), fault);
        deliveries.extend(send_all(&producer, 0, 6..9));
        assert_eq!(offsets(deliveries), Vec::from_iter(1..9));
        rig.assert_log(0, 0..9);
        assert!(rig.tap.numbers().iter().all(|(epoch, _)| *epoch == 0));
    }
}

#[test]
fn batches_behind_a_rejected_one_are_numbered_anew_and_spend_no_retry() {
    for code in [17, 29, 87, 47, -1].map(ErrorCode::new) {
        let rig = Rig::new(1, 1);
        let (_, mut deliveries) =
            five_in_flight(&rig, rig.tapped().retries(1), Fault::fail_request(Api::Produce, code));
        assert_eq!(failure(deliveries.remove(0)), (ErrorKind::Rejected, Some(code)));
        assert_eq!(offsets(deliveries), [1, 2, 3, 4]);
        rig.assert_log(0, [0, 2, 3, 4, 5]);
        assert_eq!(rig.tap.numbers()[6..], [(1, 0), (1, 1), (1, 2), (1, 3)]);
    }
}

#[test]
fn a_duplicate_is_a_success_without_an_offset() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.tapped());
    rig.inject(Fault::fail_reply(Api::Produce, ErrorCode::DUPLICATE_SEQUENCE_NUMBER).times(1));
    assert_eq!(fate(send(&producer, 0, 1)).unwrap().offset(), None);
    assert_eq!(offset(send(&producer, 0, 2)), 2);
    assert_eq!(rig.tap.numbers(), [(0, 0), (0, 1), (0, 2)]);
}

#[test]
fn an_oldest_batch_that_is_out_of_order_raises_only_its_partitions_epoch() {
    let rig = Rig::new(1, 2);
    let producer = rig.warm(rig.tapped());
    assert_eq!(offset(send(&producer, 1, 0)), 0);
    rig.refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, 1);
    assert_eq!([0, 1].map(|partition| offset(send(&producer, partition, 1))), [1, 1]);
    assert_eq!(rig.tap.numbers()[2..], [(0, 1), (1, 0), (0, 1)]);
    assert_eq!(rig.requests(Api::InitProducerId).len(), 1);
}

#[test]
fn an_unknown_producer_id_raises_the_epoch_only_if_the_log_start_is_known() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.tapped());
    rig.refuse(ErrorCode::UNKNOWN_PRODUCER_ID, 2);
    rig.tap.edit(Edit::Change(|response| response.responses[0].partition_responses[0].log_start_offset = -1));
    rig.tap.edit(Edit::Change(|response| response.responses[0].partition_responses[0].log_start_offset = 1));
    assert_eq!(offset(send(&producer, 0, 1)), 1);
    assert_eq!(rig.tap.numbers()[1..], [(0, 1), (0, 1), (1, 0)]);
}

#[test]
fn a_partition_that_has_used_up_its_epochs_gets_a_new_producer_id() {
    let rig = Rig::new(1, 1);
    rig.tap.state().granted_epoch = Some(i16::MAX - 1);
    let producer = rig.warm(rig.tapped());
    rig.refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, 2);
    assert_eq!(offset(send(&producer, 0, 1)), 1);
    let [.., before, last] = &rig.tap.sent()[..] else { panic!() };
    assert_eq!((before.numbers(), last.numbers()), ((i16::MAX, 0), (0, 0)));
    assert_ne!(before.producer_id(), last.producer_id());
}

#[test]
fn a_denied_cluster_or_unsupported_version_ends_the_producer() {
    for (api, code) in [(Api::Produce, 31), (Api::Produce, 35)] {
        let (rig, code) = (Rig::new(1, 1), ErrorCode::new(code));
        let producer = rig.producer(rig.config());
        rig.inject(Fault::fail_request(api, code).times(1));
        let deliveries = [send_to(&producer, "nope", 0, 0), send(&producer, 0, 0)];
        assert_eq!(deliveries.map(failure), [(ErrorKind::Rejected, Some(code)); 2]);
        assert_eq!(producer.send(Record::new("t")).unwrap_err().code(), Some(code));
        assert_eq!(producer.close(PATIENCE).unwrap_err().code(), Some(code));
    }
}

#[test]
fn a_denied_cluster_fails_only_the_batch_without_idempotence() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(rig.config().enable_idempotence(false));
    rig.refuse(ErrorCode::CLUSTER_AUTHORIZATION_FAILED, 1);
    assert_eq!(failure(send(&producer, 0, 0)).1, Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED));
    assert_eq!(offset(send(&producer, 0, 1)), 0);
}

#[test]
fn a_refused_producer_id_fails_what_is_queued_and_is_asked_for_again() {
    for code in [ErrorCode::CLUSTER_AUTHORIZATION_FAILED, ErrorCode::UNKNOWN_SERVER_ERROR] {
        let rig = Rig::new(1, 1);
        let producer = rig.producer(rig.config());
        rig.inject(Fault::fail_request(Api::InitProducerId, code));
        let deliveries = [send_to(&producer, "nope", 0, 0), send(&producer, 0, 0)];
        assert_eq!(deliveries.map(failure), [(ErrorKind::Rejected, Some(code)); 2]);
        assert_eq!(failure(send(&producer, 0, 1)), (ErrorKind::Rejected, Some(code)));
        rig.clear_faults();
        assert_eq!(offset(send(&producer, 0, 2)), 0);
        rig.assert_log(0, [2]);
    }
}

#[test]
fn a_producer_id_is_asked_for_until_it_comes() {
    let rig = Rig::new(1, 1);
    rig.inject(Fault::fail_request(Api::InitProducerId, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).times(2));
    rig.inject(Fault::drop_reply(Api::InitProducerId).times(1));
    rig.warm(rig.config());
    assert_eq!(rig.requests(Api::InitProducerId).len(), 4);
}

#[test]
fn a_reply_that_leaves_out_a_partition_is_retried() {
    let rig = Rig::new(1, 1);
    rig.tap.edit(Edit::Change(|response| response.responses.clear()));
    assert_eq!(rig.warm(rig.tapped()).stats().retries(), 1);
    rig.assert_log(0, [0]);
}

#[test]
fn a_leader_hint_needs_neither_a_refresh_nor_the_backoff() {
    let rig = Rig::new(2, 1);
    let producer = rig.warm(rig.tapped().retry_backoff(HOUR).retry_backoff_max(HOUR));
    rig.inject(Fault::delay_request(Api::Metadata, HOUR));
    rig.move_leader("t", 0, 2).unwrap();
    assert_eq!(offset(send(&producer, 0, 1)), 1);
    assert_eq!(rig.tap.numbers(), [(0, 0), (0, 1), (0, 1)]);
}

#[test]
fn a_broker_that_has_lost_records_is_warned_of_and_a_gap_of_the_producers_own_is_not() {
    let warnings = Warnings::about("forgetful");
    let rig = Rig::of(builder(1).topic("forgetful", 1, 1));
    let producer = rig.producer(lingering(rig.config()));
    rig.set_topic_config("forgetful", "max.message.bytes", "500").unwrap();
    for size in [10, 1000, 10] {
        producer.send(Record::new("forgetful").value(&noise(0, size))).unwrap();
    }
    producer.flush(PATIENCE).unwrap_err();
    assert_eq!((producer.stats().delivered(), warnings.lines().len()), (2, 0));
    rig.refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, 1);
    send_to(&producer, "forgetful", 0, 1);
    producer.flush(PATIENCE).unwrap();
    assert_eq!(warnings.lines().len(), 1);
}
