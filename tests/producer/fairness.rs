//! Who gets room when the buffer is full.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use futures_lite::future::{block_on, poll_once};
use kmeta::embedded::{Api, Fault};
use kmeta::{ErrorCode, ErrorKind, Producer, Record};

use crate::rig::*;

const MIB: usize = 1 << 20;

fn slow(rig: &Rig, memory: usize) -> Producer {
    let producer = rig.warm(rig.config().buffer_memory(memory).max_block(ms(5000)));
    rig.inject(Fault::delay_reply(Api::Produce, ms(10)));
    producer
}

/// Tasks on one thread send until `total` records are accepted. Gives each one's count, and how often they were polled.
fn share_out(producer: &Producer, tasks: usize, total: usize) -> (Vec<usize>, usize) {
    let left = Rc::new(Cell::new(total));
    let polls = Rc::new(Cell::new(0));
    let local = tokio::task::LocalSet::new();
    let spawn = |_| {
        let (producer, left, polls) = (producer.clone(), left.clone(), polls.clone());
        local.spawn_local(async move {
            let mut sending = pin!(async {
                let mut sent = 0;
                while left.get() > 0 {
                    producer
                        .send_async(Record::new("t").key(&left.get().to_be_bytes()).value(&[0; 1000]))
                        .await
                        .unwrap();
                    left.set(left.get().saturating_sub(1));
                    sent += 1;
                }
                sent
            });
            poll_fn(|context| {
                polls.set(polls.get() + 1);
                sending.as_mut().poll(context)
            })
            .await
        })
    };
    let handles = Vec::from_iter((0..tasks).map(spawn));
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(local);
    (handles.into_iter().map(|handle| block_on(handle).unwrap()).collect(), polls.get())
}

#[test]
fn ten_tasks_on_one_thread_get_room_in_turn() {
    let rig = Rig::new(1, 12);
    let (counts, _) = share_out(&slow(&rig, MIB), 10, 20_000);
    assert!(counts.iter().all(|count| *count >= 500), "{counts:?}");
}

#[test]
fn of_thousands_of_waiting_tasks_only_those_who_can_be_served_are_woken() {
    let rig = Rig::new(1, 12);
    let producer = rig.warm(rig.config().buffer_memory(MIB / 4).max_block(HOUR));
    let (counts, polls) = share_out(&producer, 5000, 10_000);
    // One to start each task, at most one for each wait, and some yielding.
    let records: usize = counts.iter().sum();
    assert!(polls <= 5000 + records + records / 10, "{polls} polls for {records} records");
}

#[test]
fn a_large_record_gets_its_turn_among_small_ones() {
    let rig = Rig::new(1, 12);
    let producer = slow(&rig, MIB);
    let is_over = AtomicBool::new(false);
    let small = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    let _ = producer
                        .send(Record::new("t").key(&small.load(Relaxed).to_be_bytes()).value(&[0; 1000]));
                    small.fetch_add(1, Relaxed);
                }
            });
        }
        eventually("the buffer is full", || producer.batch_stats().waits_for_room().count() > 0);
        let value = vec![0; 900_000];
        let mut large = pin!(producer.send_async(Record::new("t").value(&value)));
        let early = block_on(poll_once(&mut large));
        let before = small.load(Relaxed);
        let sent = early.unwrap_or_else(|| block_on(large));
        let passed = small.load(Relaxed) - before;
        is_over.store(true, Relaxed);
        sent.unwrap();
        // Only into the room that it leaves, once that is set aside.
        assert!(passed < 1000, "{passed}");
    });
}

#[test]
fn a_waiter_that_is_dropped_passes_on_its_place_and_its_room() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config().buffer_memory(20_000).max_block(HOUR));
    let large = Record::new("t").value(&[0; 15_000]);
    for is_served in [false, true] {
        rig.stall();
        producer.send(large).unwrap();
        let mut dropped = Box::pin(producer.send_async(large));
        let mut next = pin!(producer.send_async(if is_served { large } else { Record::new("t") }));
        assert!(block_on(poll_once(&mut dropped)).is_none() && block_on(poll_once(&mut next)).is_none());
        assert_eq!(producer.try_send(Record::new("t")).unwrap_err().kind(), ErrorKind::BufferFull);
        if is_served {
            rig.clear_faults();
            producer.flush(PATIENCE).unwrap();
        }
        drop(dropped);
        assert!(block_on(poll_once(&mut next)).unwrap().is_ok());
        rig.clear_faults();
        producer.flush(PATIENCE).unwrap();
    }
}

#[test]
fn a_missing_topic_leaves_the_others_their_room_and_is_named() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config().buffer_memory(MIB).max_block(PATIENCE));
    let mut refused = 0;
    for number in 0..30_000 {
        let topic = if number % 10 == 0 { "nope" } else { "t" };
        if let Err(error) = producer.send(Record::new(topic).value(&[0; 100])) {
            assert_eq!(
                (error.kind(), error.code()),
                (ErrorKind::Topic, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
            );
            assert!(topic == "nope" && error.to_string().contains("\"nope\""), "{error}");
            refused += 1;
        }
    }
    eventually("the others are delivered", || producer.stats().delivered() == 27_001);
    assert!(
        refused > 2000 && producer.stats().buffered_bytes() <= MIB / 2 + 20_000,
        "{refused} {producer:?}"
    );
}

#[test]
fn a_missing_topic_that_had_the_buffer_to_itself_gives_way() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(rig.config().buffer_memory(MIB).max_block(PATIENCE));
    let oldest = producer.send(Record::new("nope")).unwrap();
    while producer.try_send(Record::new("nope")).is_ok() {}
    assert!(producer.stats().buffered_bytes() > MIB - 1000);
    assert_eq!(offset(producer.send(Record::new("t").value(&[0; 500_000])).unwrap()), 0);
    let error = fate(oldest).unwrap_err();
    assert!(error.kind() == ErrorKind::Topic && error.to_string().contains("\"nope\""), "{error}");
}

#[test]
fn a_topic_that_is_being_created_loses_nothing_beside_another() {
    let rig = Rig::of(builder(1).topic("t", 1, 1).set("auto.create.topics.enable", "true"));
    let producer = rig.warm(rig.config().buffer_memory(100_000));
    (0..5000).for_each(|number| drop(send_to(&producer, "new", 0, number)));
    producer.flush(PATIENCE).unwrap();
    assert_eq!(rig.numbers("new", 0), Vec::from_iter(0..5000));
}

#[test]
fn an_old_failure_does_not_fail_the_flush_of_a_later_clone_but_closing_still_tells() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config());
    rig.refuse(ErrorCode::INVALID_RECORD, 1);
    fate(send(&producer.clone(), 0, 1)).unwrap_err();
    for number in 2..4 {
        let handler = producer.clone();
        send(&handler, 0, number);
        handler.flush(PATIENCE).unwrap();
    }
    assert_eq!(producer.clone().close(PATIENCE).unwrap_err().code(), Some(ErrorCode::INVALID_RECORD));
}

#[test]
fn a_callback_can_send_into_free_room_while_others_wait_for_more() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config().buffer_memory(20_000).max_block(HOUR));
    let large = Record::new("t").value(&[0; 15_000]);
    rig.stall();
    let (tell, told) = std::sync::mpsc::channel();
    let inner = producer.clone();
    producer.send(large).unwrap().on_done(move |_| tell.send(inner.send(Record::new("t")).is_ok()).unwrap());
    let mut waiting = pin!(producer.send_async(large));
    assert!(block_on(poll_once(&mut waiting)).is_none());
    rig.clear_faults();
    assert!(told.recv().unwrap() && block_on(waiting).is_ok());
}
