//! Async calls that could always go on still let their executor do other things.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::thread;

use futures_core::Stream;
use kmeta::{Delivery, Error, Producer, Record};

use crate::rig::*;
use crate::support::sim::{at_once, poll_once};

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

fn sending_rig() -> (Rig, Producer) {
    let rig = Rig::new(1, 1);
    let producer = Producer::connect(rig.config()).unwrap();
    (rig, producer)
}

fn offsets(deliveries: impl IntoIterator<Item = Result<Delivery, Error>>) -> Vec<i64> {
    deliveries.into_iter().map(|delivery| delivery.unwrap().wait().unwrap().offset().unwrap()).collect()
}

#[test]
fn sending_yields_though_there_is_room_and_a_result_that_is_there_never_does() {
    let (_rig, producer) = sending_rig();
    let mut deliveries = Vec::new();
    let sent = longest_run(async || deliveries.push(producer.send_async(Record::new("t")).await.unwrap()));
    assert!(sent <= 64, "{sent}");
    producer.close(PATIENCE).unwrap();
    let offsets = deliveries.into_iter().map(|delivery| at_once(delivery).unwrap().offset().unwrap());
    assert!(offsets.eq(0..CALLS as i64));
}

type Sending<'a> = Pin<Box<dyn Future<Output = Result<Delivery, Error>> + 'a>>;

/// Sends until one yields, and gives that one and how many went before.
fn send_until_one_yields(producer: &Producer) -> (Sending<'_>, i64) {
    let attempt = |sent| {
        let mut send: Sending<'_> = Box::pin(producer.send_async(Record::new("t")));
        poll_once(send.as_mut()).is_none().then_some((send, sent))
    };
    (0..).find_map(attempt).unwrap()
}

#[test]
fn sends_that_are_joined_keep_their_order_in_whatever_order_they_are_polled_again() {
    for seed in 0..20 {
        let (_rig, producer) = sending_rig();
        let (first, before) = send_until_one_yields(&producer);
        let mut sends = vec![first];
        for _ in 0..5 {
            sends.push(Box::pin(producer.send_async(Record::new("t"))));
            assert!(poll_once(sends.last_mut().unwrap().as_mut()).is_none(), "it must not overtake");
        }
        // As `tokio::join!`, which starts each round at another of its futures.
        let mut results = Vec::from_iter(sends.iter().map(|_| None));
        for round in seed.. {
            for index in (0..sends.len()).map(|step| (round + step) % 6) {
                if results[index].is_none() {
                    results[index] = poll_once(sends[index].as_mut());
                }
            }
            if results.iter().all(Option::is_some) {
                break;
            }
        }
        assert_eq!(offsets(results.into_iter().flatten()), Vec::from_iter(before..before + 6));
    }
}

#[test]
fn a_send_that_is_dropped_or_put_aside_while_it_yields_sends_nothing_and_holds_up_no_other() {
    for is_dropped in [true, false] {
        let (_rig, producer) = sending_rig();
        let (yielding, before) = send_until_one_yields(&producer);
        let _put_aside = Some(yielding).filter(|_| !is_dropped);
        let next = futures_lite::future::block_on(producer.send_async(Record::new("t")));
        assert_eq!(offsets([next]), [before]);
    }
}

#[test]
fn sends_that_each_have_a_waker_of_their_own_never_yield_and_so_keep_their_order() {
    // As in `FuturesOrdered` and a long `join_all`, which may poll the rest later, or on another thread.
    let (_rig, producer) = sending_rig();
    for _ in 0..CALLS {
        let waker = Waker::from(Arc::new(Wakes::default()));
        let send = pin!(producer.send_async(Record::new("t")));
        assert!(send.poll(&mut Context::from_waker(&waker)).is_ready());
        thread::sleep(std::time::Duration::from_micros(30));
    }
}

#[test]
fn a_send_that_yields_holds_up_no_other_task() {
    let (_rig, producer) = sending_rig();
    let (_yielding, _) = send_until_one_yields(&producer);
    let waker = Waker::from(Arc::new(Wakes::default()));
    let of_another_task = pin!(producer.send_async(Record::new("t")));
    assert!(of_another_task.poll(&mut Context::from_waker(&waker)).is_ready());
}
