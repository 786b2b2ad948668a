//! Async calls that could always go on still let their executor do other things.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::thread;

use futures_core::Stream;
use kmeta::{Producer, Record};

use crate::rig::*;
use crate::support::sim::at_once;

const CALLS: usize = 200;

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// The most calls that ran in one poll of a loop that does some work after each. No call may have to wait.
fn longest_run(mut call: impl AsyncFnMut()) -> usize {
    let run = Cell::new(0);
    let mut calls = pin!(async {
        for _ in 0..CALLS {
            call().await;
            run.set(run.get() + 1);
            thread::sleep(std::time::Duration::from_micros(30));
        }
    });
    let wakes = Arc::new(Wakes::default());
    let waker = Waker::from(wakes.clone());
    let mut longest = 0;
    while calls.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
        assert_eq!(wakes.0.swap(0, SeqCst), 1, "it must ask to be polled again");
        longest = longest.max(run.take());
    }
    longest.max(run.get())
}

#[test]
fn polling_yields_and_loses_no_record() {
    let rig = Rig::filled(2 * CALLS as i64 + 1);
    let mut consumer = rig.reader(rig.config());
    let mut numbers = vec![number(&next(&mut consumer))];
    let polled =
        longest_run(async || numbers.push(number(&consumer.poll_async(HOUR).await.unwrap().unwrap())));
    let streamed = longest_run(async || {
        let record = poll_fn(|context| Pin::new(&mut consumer).poll_next(context)).await;
        numbers.push(number(&record.unwrap().unwrap()));
    });
    assert!(polled <= 64 && streamed <= 64, "{polled} and {streamed}");
    assert_eq!(numbers, Vec::from_iter(0..=2 * CALLS as i64));
}

#[test]
fn awaiting_a_known_topic_yields() {
    let rig = Rig::new(1, 1);
    let consumer = rig.consumer(rig.config());
    let metadata = consumer.metadata();
    metadata.await_topic("t", PATIENCE).unwrap();
    let found = longest_run(async || drop(metadata.await_topic_async("t", HOUR).await.unwrap()));
    assert!(found <= 64, "{found}");
}

/// Of sends that are joined, one that yielded would be overtaken by the others.
#[test]
fn a_send_that_finds_room_and_a_result_that_is_there_never_yield() {
    let rig = Rig::new(1, 1);
    let producer = Producer::connect(rig.config()).unwrap();
    let deliveries =
        Vec::from_iter((0..CALLS).map(|_| at_once(producer.send_async(Record::new("t"))).unwrap()));
    producer.close(PATIENCE).unwrap();
    let offsets = deliveries.into_iter().map(|delivery| at_once(delivery).unwrap().offset().unwrap());
    assert!(offsets.eq(0..CALLS as i64));
}
