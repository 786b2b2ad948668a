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
fn sending_and_awaiting_results_and_topics_yield() {
    let rig = Rig::new(1, 1);
    let producer = Producer::connect(rig.config()).unwrap();
    let mut deliveries = Vec::new();
    let sent = longest_run(async || deliveries.push(producer.send_async(Record::new("t")).await.unwrap()));
    producer.flush(PATIENCE).unwrap();
    let awaited = longest_run(async || assert!(deliveries.pop().unwrap().await.is_ok()));
    let found = longest_run(async || drop(producer.metadata().await_topic_async("t", HOUR).await.unwrap()));
    assert!(sent <= 64 && awaited <= 64 && found <= 64, "{sent}, {awaited} and {found}");
    producer.close(PATIENCE).unwrap();
}
