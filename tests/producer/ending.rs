//! Flushing, closing, dropping, expiry, and what callbacks may do.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use kmeta::embedded::{Api, Fault};
use kmeta::{ErrorCode, ErrorKind, Producer, Record};

use crate::rig::*;

#[test]
fn each_handle_reports_a_failure_once_though_nobody_waited_for_it() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(lingering(rig.config()));
    let other = producer.clone();
    rig.refuse(ErrorCode::INVALID_RECORD, 1);
    send_all(&producer, 0, 1..4);
    let error = producer.flush(PATIENCE).unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::Rejected, Some(ErrorCode::INVALID_RECORD)));
    assert!(error.to_string().starts_with("3 records failed"), "{error}");
    producer.flush(PATIENCE).unwrap();
    assert_eq!(other.close(PATIENCE).unwrap_err().code(), Some(ErrorCode::INVALID_RECORD));
    assert_eq!((producer.stats().delivered(), producer.stats().failed()), (1, 3));
}

#[test]
fn records_go_on_after_a_flush_has_timed_out() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(rig.config());
    rig.stall();
    let delivery = send(&producer, 0, 0);
    assert_eq!(producer.flush(ms(20)).unwrap_err().kind(), ErrorKind::TimedOut);
    rig.clear_faults();
    assert_eq!(offset(delivery), 0);
}

#[test]
fn a_flush_does_not_wait_for_the_records_of_a_later_one() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config());
    rig.stall();
    send(&producer, 0, 1);
    let mut first = std::pin::pin!(producer.flush_async(PATIENCE));
    assert!(futures_lite::future::block_on(futures_lite::future::poll_once(&mut first)).is_none());
    thread::sleep(ms(1));
    send_to(&producer, "nope", 0, 0);
    producer.flush(ms(0)).unwrap_err();
    rig.clear_faults();
    futures_lite::future::block_on(first).unwrap();
}

#[test]
fn closing_delivers_what_lingers_and_refuses_more_from_every_clone() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(lingering(rig.config()));
    let other = producer.clone();
    send_all(&producer, 0, 0..5);
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0, 0..5);
    assert_eq!(other.send(Record::new("t")).unwrap_err().kind(), ErrorKind::Closed);
    other.close(PATIENCE).unwrap();
    other.flush(PATIENCE).unwrap();
}

#[test]
fn giving_up_ends_records_in_flight_in_batches_and_without_a_topic() {
    for by_metadata in [false, true] {
        let rig = Rig::new(1, 1);
        let producer = rig.warm(rig.tapped().batch_size(0));
        rig.stall();
        let mut deliveries = send_all(&producer, 0, 1..10);
        deliveries.extend([send_to(&producer, "nope", 0, 0), send(&producer, 9, 0)]);
        rig.await_sent(6);
        if by_metadata {
            producer.metadata().close();
        }
        let error = producer.close(if by_metadata { HOUR } else { ms(10) }).unwrap_err();
        assert!(error.to_string().starts_with("11 records failed"), "{error}");
        deliveries.into_iter().for_each(|delivery| assert_eq!(failure(delivery).0, ErrorKind::Closed));
        assert_eq!(producer.stats().buffered_bytes(), 0);
    }
}

#[test]
fn every_record_accepted_during_a_close_ends() {
    let rig = Rig::new(1, 3);
    for _ in 0..20 {
        let producer = rig.warm(rig.config().buffer_memory(20_000));
        let sending = || Vec::from_iter(std::iter::from_fn(|| producer.send(Record::new("t")).ok()));
        let deliveries = thread::scope(|scope| {
            let senders = [scope.spawn(sending), scope.spawn(sending)];
            eventually("records flow", || producer.stats().delivered() > 1);
            let _ = producer.close(PATIENCE);
            Vec::from_iter(senders.into_iter().flat_map(|sender| sender.join().unwrap()))
        });
        let (stats, accepted) = (producer.stats(), deliveries.len() as u64);
        let delivered = deliveries.into_iter().filter_map(|delivery| delivery.wait().ok()).count() as u64;
        assert_eq!((stats.delivered() - 1, stats.failed()), (delivered, accepted - delivered));
    }
}

#[test]
fn dropping_does_not_block_and_the_records_are_still_delivered() {
    let rig = Rig::new(1, 1);
    rig.stall();
    let deliveries = send_all(&rig.producer(lingering(rig.config())), 0, 0..3);
    rig.clear_faults();
    assert_eq!(offsets(deliveries), [0, 1, 2]);
}

#[test]
fn a_callback_may_send_but_not_wait_and_its_panic_harms_nobody() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(lingering(rig.config()).buffer_memory(20_000).max_block(HOUR));
    let ((sender, outcome), inner) = (mpsc::channel(), producer.clone());
    send(&producer, 0, 1).on_done(|_| panic!("a callback's own panic"));
    send(&producer, 0, 2).on_done(move |_| {
        let errors = [
            send(&inner, 0, 3).wait().err(),
            inner.flush(HOUR).err(),
            inner.partitions_for("t").err(),
            inner.send(Record::new("t").value(&[0; 19_000])).err(),
        ];
        sender.send(errors.map(|error| error.unwrap().kind())).unwrap();
    });
    producer.flush(PATIENCE).unwrap();
    use ErrorKind::{BufferFull, InvalidInput};
    assert_eq!(outcome.try_recv().unwrap(), [InvalidInput, InvalidInput, InvalidInput, BufferFull]);
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0, 0..4);
}

#[test]
fn callbacks_that_send_again_after_each_failure_do_not_keep_the_producer_from_ending() {
    static IS_REFUSED: AtomicBool = AtomicBool::new(false);
    fn insist(producer: Producer) {
        match producer.send(Record::new("t")) {
            Ok(delivery) => delivery.on_done(move |_| insist(producer)),
            Err(_) => IS_REFUSED.store(true, Relaxed),
        }
    }
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.tapped().batch_size(0));
    rig.stall();
    (0..10).for_each(|_| insist(producer.clone()));
    rig.await_sent(6);
    producer.metadata().close();
    eventually("the sends are refused", || IS_REFUSED.load(Relaxed));
    assert_eq!(producer.close(PATIENCE).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_record_expires_wherever_it_waits_and_its_error_says_why() {
    let rig = Rig::of(builder(2).topic("t", 2, 1).topic("silent", 1, 1));
    let producer = rig.producer(rig.config().delivery_timeout(ms(300)));
    rig.inject(Fault::fail_request(Api::Produce, ErrorCode::NOT_ENOUGH_REPLICAS).topic("t"));
    let expires = |topic, partition, code: Option<ErrorCode>| {
        // On a slow machine, the first may expire before the cause is known.
        eventually("the cause is named", || {
            let started = Instant::now();
            let (kind, cause) = failure(send_to(&producer, topic, partition, 0));
            assert!(kind == ErrorKind::TimedOut && started.elapsed() >= ms(300));
            cause == code
        })
    };
    expires("nope", 0, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    expires("t", 2, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    expires("t", 0, Some(ErrorCode::NOT_ENOUGH_REPLICAS));
    rig.stall();
    expires("silent", 0, None);
    rig.kill_broker(rig.leader_id("t", 1).unwrap().unwrap()).unwrap();
    expires("t", 1, Some(ErrorCode::LEADER_NOT_AVAILABLE));
    eventually("the memory is free", || producer.stats().buffered_bytes() == 0);
}

#[test]
fn a_record_after_an_expired_one_is_written_whether_or_not_that_was() {
    for fault in [Fault::fail_request, Fault::fail_reply] {
        let rig = Rig::new(1, 1);
        let producer = rig.producer(rig.tapped().delivery_timeout(ms(500)));
        eventually("a record is delivered", || fate(send(&producer, 0, 0)).is_ok());
        rig.inject(fault(Api::Produce, ErrorCode::REQUEST_TIMED_OUT));
        assert_eq!(failure(send(&producer, 0, 1)).0, ErrorKind::TimedOut);
        rig.clear_faults();
        let mut delivered = None;
        eventually("a record is delivered", || {
            delivered = fate(send(&producer, 0, 2)).ok();
            delivered.is_some()
        });
        let log = rig.numbers("t", 0);
        assert_eq!(log[delivered.unwrap().offset().unwrap() as usize], 2);
        assert!(log.is_sorted() && log.iter().filter(|number| **number == 1).count() <= 1, "{log:?}");
    }
}
