//! Handles with a flush and a listener of their own, and what a result tells.

use std::sync::mpsc::{self, Receiver};
use std::thread;

use futures_lite::future::{block_on, poll_once};
use kmeta::embedded::{Api, Fault};
use kmeta::{Delivered, Error, ErrorCode, ErrorKind, Producer, Record};

use crate::rig::*;

type Heard = Receiver<(u64, Result<Delivered, Error>)>;

fn listening(producer: &Producer) -> (Producer, Heard) {
    let (tell, heard) = mpsc::channel();
    (
        producer.with_listener(move |tag, fate| drop(tell.send((tag, fate.cloned().map_err(Error::clone))))),
        heard,
    )
}

#[test]
fn a_scope_reports_its_own_failures_and_no_others_even_within_one_batch() {
    let rig = Rig::new(1, 1);
    rig.set_topic_config("t", "cleanup.policy", "compact").unwrap();
    let producer = rig.warm_with(lingering(rig.config()), Record::new("t").key("k"));
    let [a, b] = [(); 2].map(|()| producer.scoped());
    for _ in 0..3 {
        b.send(Record::new("t").key("k")).unwrap();
        a.clone().send(Record::new("t")).unwrap();
    }
    b.flush(PATIENCE).unwrap();
    let error = a.flush(PATIENCE).unwrap_err();
    assert!(error.to_string().starts_with("3 records failed"), "{error}");
    assert_eq!((error.topic(), error.partition()), (Some("t"), Some(0)));
    a.flush(PATIENCE).unwrap();
    assert_eq!(producer.flush(PATIENCE).unwrap_err().code(), Some(ErrorCode::INVALID_RECORD));
}

#[test]
fn a_scope_waits_for_its_earlier_records_wherever_they_are_and_for_no_others() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(lingering(rig.config()));
    send_to(&producer, "nope", 0, 0);
    let mine = producer.scoped();
    let held = send_to(&mine, "later", 0, 0);
    let mut flush = std::pin::pin!(mine.flush_async(PATIENCE));
    assert!(block_on(poll_once(&mut flush)).is_none());
    send_to(&mine, "nope", 0, 1);
    rig.stall();
    rig.create_topic("later", 1, 1).unwrap();
    rig.await_requests(Api::Produce, 1);
    assert!(block_on(poll_once(&mut flush)).is_none());
    rig.clear_faults();
    block_on(flush).unwrap();
    assert!(block_on(poll_once(held)).unwrap().is_ok());
    assert_eq!(mine.flush(ms(10)).unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn a_listener_hears_of_each_record_once_and_in_the_order_of_its_partition() {
    const EACH: u64 = 50_000;
    let rig = Rig::new(3, 6);
    let (producer, heard) = listening(&rig.producer(rig.config()));
    thread::scope(|scope| {
        for first in [0, EACH] {
            let producer = producer.scoped();
            scope.spawn(move || {
                for tag in first..first + EACH {
                    let number = (tag as u32).to_be_bytes();
                    producer.send(Record::new("t").key(&number).value(&number).tag(tag)).unwrap();
                }
                producer.flush(PATIENCE).unwrap();
            });
        }
    });
    let mut logs = vec![Vec::new(); 6];
    for (tag, fate) in heard.try_iter() {
        let delivered = fate.unwrap();
        let log = &mut logs[delivered.partition() as usize];
        assert_eq!(delivered.offset(), Some(log.len() as i64));
        log.push(tag as u32);
    }
    assert_eq!(logs.iter().map(Vec::len).sum::<usize>(), 2 * EACH as usize);
    (0..).zip(logs).for_each(|(partition, log)| rig.assert_log(partition, log));
}

#[test]
fn a_record_that_fails_early_is_heard_of_in_its_place_and_a_panic_harms_nobody() {
    let rig = Rig::new(1, 1);
    rig.set_topic_config("t", "cleanup.policy", "compact").unwrap();
    let plain = rig.warm_with(lingering(rig.config()), Record::new("t").key("k"));
    let (producer, heard) = listening(&plain);
    let panicking = plain.scoped().with_listener(|_, _| panic!("a listener's own panic"));
    for tag in 0..20 {
        producer.send(Record::new("t").optional_key((tag % 7 != 6).then_some("k")).tag(tag)).unwrap();
        panicking.send(Record::new("t").key("k")).unwrap();
    }
    producer.flush(PATIENCE).unwrap_err();
    let fates = Vec::from_iter(heard.try_iter().map(|(tag, fate)| (tag, fate.is_ok())));
    assert_eq!(fates, Vec::from_iter((0..20).map(|tag| (tag, tag % 7 != 6))));
    panicking.flush(PATIENCE).unwrap();
}

#[test]
fn closing_tells_a_listener_of_every_record_that_is_left_and_each_error_names_its_place() {
    let rig = Rig::new(1, 2);
    let (producer, heard) = listening(&rig.warm(rig.config().batch_size(0)));
    rig.inject(Fault::delay_request(Api::Produce, HOUR));
    (0..10).for_each(|tag| drop(producer.send(Record::new("t").partition(1).tag(tag)).unwrap()));
    producer.send(Record::new("nope").tag(10)).unwrap();
    producer.close(ms(10)).unwrap_err();
    let errors = Vec::from_iter(heard.try_iter().map(|(tag, fate)| (tag, fate.unwrap_err())));
    assert!(errors.iter().map(|(tag, _)| *tag).eq(0..=10));
    let refused = producer.send(Record::new("t").partition(0)).unwrap_err();
    for (error, topic, partition, text) in [
        (&errors[0].1, "t", Some(1), "partition 1 of topic \"t\""),
        (&errors[10].1, "nope", None, "topic \"nope\""),
        (&refused, "t", Some(0), "partition 0 of topic \"t\""),
    ] {
        assert_eq!(
            (error.kind(), error.topic(), error.partition()),
            (ErrorKind::Closed, Some(topic), partition)
        );
        assert_eq!(error.to_string().matches(text).count(), 1, "{error}");
    }
}

#[test]
fn a_result_has_the_timestamp_that_the_log_has() {
    for kind in ["CreateTime", "LogAppendTime"] {
        let rig = Rig::new(1, 1);
        rig.set_topic_config("t", "message.timestamp.type", kind).unwrap();
        let (producer, heard) = listening(&rig.producer(rig.config()));
        let records = [Record::new("t").timestamp(7), Record::new("t"), Record::new("t").timestamp(9)];
        // The first time they wait for the topic.
        let sent = [(); 2].map(|()| {
            records.map(|record| producer.send(record).unwrap()).map(|it| fate(it).unwrap().timestamp())
        });
        producer.flush(PATIENCE).unwrap();
        let stored = Vec::from_iter(rig.records("t", 0).unwrap().iter().map(|record| record.timestamp()));
        assert_eq!(sent.concat(), stored);
        assert_eq!(Vec::from_iter(heard.try_iter().map(|(_, fate)| fate.unwrap().timestamp())), stored);
        assert_eq!(stored[0] == 7, kind == "CreateTime");
    }
}

#[test]
fn callbacks_of_several_types_run_in_the_order_in_which_they_were_given() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(lingering(rig.config()));
    let (tell, told) = mpsc::channel();
    for number in 1..=600 {
        let tell = tell.clone();
        match send(&producer, 0, number) {
            delivery if number % 200 < 3 => delivery.on_done(move |_| tell.send(i64::from(number)).unwrap()),
            delivery => delivery.on_done(move |fate| tell.send(fate.unwrap().offset().unwrap()).unwrap()),
        }
    }
    producer.flush(PATIENCE).unwrap();
    assert!(told.try_iter().eq(1..=600));
    assert_eq!(producer.stats().buffered_bytes(), 0);
}

#[test]
fn a_listener_changes_nothing_of_what_a_flush_waits_for() {
    let rig = Rig::new(1, 1);
    let (producer, heard) = listening(&rig.warm(lingering(rig.config())));
    send(&producer.scoped(), 0, 1);
    producer.flush(PATIENCE).unwrap();
    assert_eq!(heard.try_iter().count(), 1);

    let mine = producer.scoped();
    let (own, heard) = listening(&mine);
    send(&own, 0, 2);
    mine.flush(PATIENCE).unwrap();
    assert_eq!(heard.try_iter().count(), 1);
}
