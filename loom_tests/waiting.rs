//! No waiter misses an update, a failure or a close.

use std::pin::pin;
use std::task::{Context, Waker};

use loom::future::block_on;
use loom::thread::{self, JoinHandle};

use super::{FOREVER, Rig, model};
use crate::{Error, ErrorKind, Version};

#[derive(Clone, Copy)]
enum Style {
    Blocking,
    Async,
}

fn spawn_waiter(rig: &Rig, style: Style) -> JoinHandle<Result<Version, Error>> {
    let (metadata, seen) = (rig.metadata.clone(), rig.metadata.version());
    thread::spawn(move || match style {
        Style::Blocking => metadata.await_update(seen, FOREVER),
        Style::Async => block_on(metadata.await_update_async(seen, FOREVER)),
    })
}

fn update_wakes(styles: &'static [Style]) {
    model(move || {
        let rig = Rig::new();
        let fetch = rig.due_fetch();
        let waiters: Vec<_> = styles.iter().map(|style| spawn_waiter(&rig, *style)).collect();
        rig.answer(fetch, &[]);
        for waiter in waiters {
            assert_eq!(waiter.join().unwrap().unwrap().get(), 2);
        }
    });
}

#[test]
fn an_update_wakes_one_blocking_waiter() {
    update_wakes(&[Style::Blocking]);
}

#[test]
fn an_update_wakes_one_async_waiter() {
    update_wakes(&[Style::Async]);
}

#[test]
fn an_update_wakes_two_blocking_waiters() {
    update_wakes(&[Style::Blocking, Style::Blocking]);
}

#[test]
fn an_update_wakes_two_async_waiters() {
    update_wakes(&[Style::Async, Style::Async]);
}

#[test]
fn a_dropped_waiter_does_not_swallow_anothers_wake_up() {
    model(|| {
        let rig = Rig::new();
        let (fetch, metadata, seen) = (rig.due_fetch(), rig.metadata.clone(), rig.metadata.version());
        let quitter = thread::spawn(move || {
            let _ = pin!(metadata.await_update_async(seen, FOREVER))
                .poll(&mut Context::from_waker(Waker::noop()));
        });
        let waiter = spawn_waiter(&rig, Style::Blocking);
        rig.answer(fetch, &[]);
        waiter.join().unwrap().unwrap();
        quitter.join().unwrap();
    });
}

#[test]
fn close_wakes_every_waiter() {
    model(|| {
        let rig = Rig::new();
        let waiters = [Style::Blocking, Style::Async].map(|style| spawn_waiter(&rig, style));
        rig.metadata.close();
        for waiter in waiters {
            assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
        }
    });
}

#[test]
fn close_wakes_the_driver() {
    model(|| {
        let rig = Rig::following(&[]);
        let metadata = rig.metadata.clone();
        let closer = thread::spawn(move || metadata.close());
        assert!(rig.await_fetch().is_none());
        closer.join().unwrap();
    });
}

#[test]
fn a_subscriber_gets_the_update_that_the_closer_saw() {
    model(|| {
        let rig = Rig::new();
        let (fetch, metadata, mut subscriber) =
            (rig.due_fetch(), rig.metadata.clone(), rig.metadata.subscribe());
        let closer = thread::spawn(move || {
            let saw_update = metadata.version().get() == 2;
            saw_update.then(|| metadata.close())
        });
        let subscriber = thread::spawn(move || subscriber.next_update(FOREVER).map(drop));
        rig.answer(fetch, &[]);
        subscriber.join().unwrap().unwrap();
        closer.join().unwrap();
    });
}

#[test]
fn a_hopeless_failure_wakes_a_waiter() {
    model(|| {
        let rig = Rig::new();
        let (fetch, waiter) = (rig.due_fetch(), spawn_waiter(&rig, Style::Blocking));
        rig.metadata.failed_update(fetch, Error::new(ErrorKind::Authentication, "refused"), rig.now);
        assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Authentication);
    });
}

#[test]
fn forgetting_a_topic_wakes_its_waiter() {
    for is_answered in [false, true] {
        model(move || {
            let rig = Rig::following(if is_answered { &["t"] } else { &[] });
            let metadata = rig.metadata.clone();
            let mut waiter = Box::pin(async move { metadata.await_partition_async("t", 1, FOREVER).await });
            // The first poll tracks the topic, which must come before forgetting it.
            assert!(waiter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            let waiter = thread::spawn(move || block_on(waiter));
            assert!(rig.metadata.forget("t"));
            assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Topic);
        });
    }
}
