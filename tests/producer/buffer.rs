//! `buffer.memory`, and what each kind of send does when it is used up.

use std::pin::pin;
use std::thread;
use std::time::Instant;

use futures_lite::future::{block_on, poll_once};
use kmeta::{ErrorKind, Producer, Record};

use crate::rig::*;

const MEMORY: usize = 20_000;

/// Gives the number of the first record that found no room. They start at 1.
fn fill(producer: &Producer, topic: &str) -> u32 {
    let is_refused = |number: &u32| {
        let sent = producer.try_send(Record::new(topic).value(&noise(*number, 100)));
        assert!(producer.stats().buffered_bytes() <= MEMORY);
        sent.is_err_and(|error| error.kind() == ErrorKind::BufferFull)
    };
    (1..MEMORY as u32 / 100).find(is_refused).expect("more was taken than fits")
}

#[test]
fn a_full_buffer_refuses_try_send_at_once_and_the_others_after_max_block() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config().buffer_memory(MEMORY).max_block(ms(50)));
    rig.stall();
    let end = fill(&producer, "t");
    let record = Record::new("t").value(&[0; 2000]);
    for is_async in [false, true] {
        let started = Instant::now();
        let sent = if is_async { block_on(producer.send_async(record)) } else { producer.send(record) };
        assert_eq!(sent.unwrap_err().kind(), ErrorKind::BufferFull);
        assert!(started.elapsed() >= ms(50));
    }
    rig.clear_faults();
    producer.flush(PATIENCE).unwrap();
    rig.assert_log(0, 0..end);
    assert_eq!(producer.stats().buffered_bytes(), 0);
}

#[test]
fn a_waiting_send_goes_on_once_there_is_room_and_a_dropped_one_sends_nothing() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config().buffer_memory(MEMORY));
    rig.stall();
    let end = fill(&producer, "t");
    let value = noise(end, 2000);
    let record = Record::new("t").value(&value);
    assert!(block_on(poll_once(producer.send_async(record))).is_none());
    let mut task = pin!(producer.send_async(record));
    assert!(block_on(poll_once(&mut task)).is_none());
    thread::scope(|scope| {
        let blocked = scope.spawn(|| producer.send(record).unwrap());
        thread::sleep(ms(50));
        assert!(!blocked.is_finished());
        rig.clear_faults();
        block_on(task).unwrap();
    });
    producer.flush(PATIENCE).unwrap();
    rig.assert_log(0, (0..=end).chain([end]));
}

#[test]
fn a_waiting_send_is_not_woken_while_no_memory_is_freed() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config().buffer_memory(MEMORY).max_block(ms(300)));
    rig.stall();
    fill(&producer, "t");
    let (mut task, mut polls) = (pin!(producer.send_async(Record::new("t").value(&[0; 2000]))), 0);
    let sent = block_on(std::future::poll_fn(|context| {
        polls += 1;
        task.as_mut().poll(context)
    }));
    assert!(sent.is_err() && polls <= 5, "{polls}");
}

#[test]
fn closing_or_expiry_ends_a_sends_wait_for_room() {
    let rig = Rig::new(1, 1);
    let (config, record) =
        (rig.config().buffer_memory(MEMORY).max_block(HOUR), Record::new("nope").value(&[0; 2000]));
    let producer = rig.producer(config.clone());
    fill(&producer, "nope");
    thread::scope(|scope| {
        let blocked = scope.spawn(|| producer.send(record));
        producer.close(ms(50)).unwrap_err();
        assert_eq!(blocked.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
    });
    let producer = rig.producer(config.delivery_timeout(ms(50)));
    (0..20).for_each(|_| drop(producer.send(record).unwrap()));
    assert!(producer.stats().failed() > 0);
}

#[test]
fn records_for_an_unknown_topic_count_too() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(rig.config().buffer_memory(MEMORY));
    let end = fill(&producer, "later");
    rig.create_topic("later", 1, 1).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_eq!((rig.numbers("later", 0), producer.stats().buffered_bytes()), (Vec::from_iter(1..end), 0));
}

#[test]
fn records_that_have_waited_do_not_count_twice_as_they_move_into_their_batch() {
    let (rig, (tell, told)) = (Rig::new(1, 1), std::sync::mpsc::channel());
    let config = rig.config().buffer_memory(10 * MEMORY).batch_size(10 * MEMORY);
    let producer = rig.meddling(config, move |own| tell.send(own.stats().buffered_bytes()).unwrap());
    let record = Record::new("later").value(&[0; 5000]);
    let accepted = std::iter::from_fn(|| producer.try_send(record).ok()).count();
    rig.create_topic("later", 1, 1).unwrap();
    producer.flush(PATIENCE).unwrap();
    let counts = Vec::from_iter(told.try_iter());
    assert_eq!(counts.len(), accepted);
    assert!(counts.iter().all(|count| *count <= 10 * MEMORY + 5000), "{counts:?}");
}

#[test]
fn batches_stop_lingering_when_a_send_needs_their_memory() {
    let rig = Rig::new(1, 50);
    let producer = rig.producer(lingering(rig.config()).buffer_memory(MEMORY));
    (0..2000).for_each(|number| drop(send(&producer, number as i32 % 50, number)));
    producer.flush(PATIENCE).unwrap();
    rig.assert_log(7, (7..2000).step_by(50));
}

#[test]
fn a_large_batch_size_does_not_starve_many_partitions() {
    let rig = Rig::new(1, 50);
    let producer = rig.warm(lingering(rig.config()).batch_size(1 << 20).buffer_memory(1 << 20));
    (0..50).for_each(|partition| drop(producer.try_send(Record::new("t").partition(partition)).unwrap()));
    assert!(producer.stats().buffered_bytes() <= 50 * 1024);
}
