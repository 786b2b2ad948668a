//! Waits. Polling their futures by hand fixes each interleaving; threads cover the blocking twins.

use std::pin::pin;
use std::thread;

use futures_lite::future::block_on;
use kmeta::driver::{LeaderHint, Step};
use kmeta::{ErrorCode, ErrorKind, FetchReason, Metadata, NodeId, Reader, Snapshot, Subscriber, TopicHandle};

use crate::support::fake_broker::PATIENCE;
use crate::support::model::{Reply, failed_topic, reply, topic};
use crate::support::sim::{FOREVER, Sim, at_once, config, ms, poll_once, secs};

fn world() -> Reply {
    reply([topic("t", &[(1, 5)])])
}

#[test]
fn await_update_returns_once_the_version_is_higher() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let (metadata, seen) = (sim.metadata.clone(), sim.metadata.request_update());
    let mut waiter = pin!(metadata.await_update_async(seen, FOREVER));
    sim.fail();
    assert!(poll_once(waiter.as_mut()).is_none());
    sim.round(&world());
    assert_eq!(poll_once(waiter).unwrap().unwrap(), metadata.version());
    assert_eq!(metadata.await_update(seen, ms(0)).unwrap(), metadata.version());
}

#[test]
fn refresh_waits_for_a_full_fetch_that_began_after_it() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let metadata = sim.metadata.clone();
    let earlier = sim.send();
    let mut refresh = pin!(metadata.refresh_async(FOREVER));
    assert!(poll_once(refresh.as_mut()).is_none());

    sim.answer(earlier, &world()).unwrap();
    metadata.apply_leader_hints(&[LeaderHint::new("t", 0, NodeId::new(2), 6)], &[]).unwrap();
    metadata.request_creation(&metadata.track("new").unwrap());
    assert_eq!(sim.round(&world()).reason, FetchReason::CreateTopic);
    metadata.rebootstrap();
    sim.fail();
    assert!(poll_once(refresh.as_mut()).is_none());
    sim.round(&world());
    assert_eq!(poll_once(refresh).unwrap().unwrap(), metadata.version());
}

#[test]
fn await_topic_keeps_asking_and_never_creates() {
    for code in [3, 5, -1] {
        let mut sim = Sim::new(config());
        let metadata = sim.metadata.clone();
        let mut waiter = pin!(metadata.await_topic_async("t", FOREVER));
        for _ in 0..8 {
            assert!(poll_once(waiter.as_mut()).is_none());
            let round = sim.round(&reply([failed_topic("t", code)]));
            assert!(round.waited <= secs(1) && !round.request.creates);
        }
        assert!(poll_once(waiter.as_mut()).is_none());
        assert!(sim.round(&world()).waited >= ms(800), "a waiter must not defeat the backoff");
        assert_eq!(sim.leaders(&poll_once(waiter).unwrap().unwrap()), Ok(vec![(1, 5)]));
    }
}

#[test]
fn await_partition_refreshes_until_the_topic_has_grown() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let metadata = sim.metadata.clone();
    let message = metadata.await_partition("t", 1, ms(0)).unwrap_err().to_string();
    assert!(message.contains(r#"partition 1 of topic "t", which has 1"#), "{message}");
    assert_eq!(metadata.await_partition("t", -1, FOREVER).unwrap_err().kind(), ErrorKind::InvalidInput);

    let mut waiter = pin!(metadata.await_partition_async("t", 1, FOREVER));
    for answer in [world(), reply([topic("t", &[(1, 5), (2, 0)])])] {
        assert!(poll_once(waiter.as_mut()).is_none());
        assert_eq!(sim.round(&answer).reason, FetchReason::Waiter);
    }
    poll_once(waiter).unwrap().unwrap();
}

#[test]
fn a_timeout_carries_the_topics_error_and_the_last_failure() {
    let (mut sim, _handles) = Sim::following(config(), &reply([failed_topic("t", 3)]));
    sim.fail();
    let metadata = &sim.metadata;
    for error in [
        metadata.await_topic("t", ms(5)).unwrap_err(),
        block_on(metadata.await_topic_async("t", ms(5))).unwrap_err(),
    ] {
        assert_eq!(
            (error.kind(), error.code()),
            (ErrorKind::TimedOut, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
        );
        assert!(error.is_retriable() && error.to_string().contains("as the test decided"));
    }
    assert_eq!(metadata.refresh(ms(5)).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(
        block_on(metadata.await_update_async(metadata.version(), ms(5))).unwrap_err().kind(),
        ErrorKind::TimedOut
    );
}

#[test]
fn a_denied_topic_fails_at_once_and_a_retry_finds_the_denial_lifted() {
    let (mut sim, _handles) = Sim::following(config(), &reply([failed_topic("t", 29)]));
    let error = sim.metadata.await_topic("t", FOREVER).unwrap_err();
    assert_eq!(
        (error.kind(), error.code(), error.is_retriable()),
        (ErrorKind::Topic, Some(ErrorCode::new(29)), false)
    );
    assert_eq!(sim.round(&world()).reason, FetchReason::Waiter);
    sim.metadata.await_topic("t", FOREVER).unwrap();
}

#[test]
fn an_unknown_topic_fails_fast_on_request() {
    let (sim, _handles) =
        Sim::following(config().metadata_fail_on_unknown_topic(true), &reply([failed_topic("t", 3)]));
    let error = sim.metadata.await_topic("t", FOREVER).unwrap_err();
    assert_eq!((error.kind(), error.is_retriable()), (ErrorKind::Topic, true));
}

#[test]
fn await_topics_resolves_5000_names_in_one_request_with_a_result_each() {
    let mut names: Vec<_> = (0..5000).map(|n| format!("t{n}")).collect();
    let world = reply(
        names
            .iter()
            .enumerate()
            .map(|(n, name)| if n == 7 { failed_topic(name, 29) } else { topic(name, &[(1, 0)]) }),
    );
    names.extend(["t0".into(), "n".repeat(40_000)]);
    let (mut sim, _) = Sim::following(config(), &reply([]));
    let metadata = sim.metadata.clone();
    let results = thread::scope(|scope| {
        let waiter = scope.spawn(|| metadata.await_topics(&names, PATIENCE));
        // Polling all the while, as a driver may, must not split the batch.
        let mut fetch = std::iter::repeat_with(|| sim.fetch_within(ms(0))).flatten().next().unwrap();
        let request = crate::support::model::Request::decode(&fetch.request(13, 0).unwrap()[4..]);
        assert_eq!(request.names().len(), 5000);
        metadata.update(fetch, &world.frame(13), sim.now).unwrap();
        waiter.join().unwrap()
    });
    let failed: Vec<_> =
        (0..).zip(&results).filter_map(|(n, result)| Some((n, result.as_ref().err()?.kind()))).collect();
    assert_eq!((results.len(), failed), (5002, vec![(7, ErrorKind::Topic), (5001, ErrorKind::InvalidInput)]));
    assert!(
        results.iter().zip(&names).all(|(result, name)| result.iter().all(|handle| handle.name() == name))
    );
}

#[test]
fn await_topics_times_out_only_the_missing() {
    let (sim, _handles) = Sim::following(config(), &world());
    let results = block_on(sim.metadata.await_topics_async(&["missing", "t"], ms(5)));
    assert!(results[0].as_ref().unwrap_err().kind() == ErrorKind::TimedOut && results[1].is_ok());
}

#[test]
fn a_hopeless_failure_reaches_every_waiter_until_a_fetch_succeeds() {
    for kind in [ErrorKind::Authentication, ErrorKind::UnsupportedVersion] {
        let mut sim = Sim::new(config());
        let metadata = sim.metadata.clone();
        thread::scope(|scope| {
            let waiters = [
                scope.spawn(|| metadata.await_topic("t", PATIENCE).map(drop)),
                scope.spawn(|| metadata.refresh(PATIENCE).map(drop)),
            ];
            sim.fail_with(kind);
            assert!(waiters.into_iter().all(|waiter| waiter.join().unwrap().unwrap_err().kind() == kind));
        });
        sim.round(&world());
        assert!(poll_once(pin!(metadata.refresh_async(FOREVER))).is_none());
    }
}

#[test]
fn a_wrong_protocol_ends_waits_only_when_no_seed_is_left() {
    let mut sim = Sim::new(config());
    let metadata = sim.metadata.clone();
    let mut waiter = pin!(metadata.refresh_async(FOREVER));
    sim.fail_with(ErrorKind::WrongProtocol);
    assert!(poll_once(waiter.as_mut()).is_none());
    sim.fail_with(ErrorKind::WrongProtocol);
    assert_eq!(poll_once(waiter).unwrap().unwrap_err().kind(), ErrorKind::WrongProtocol);
}

#[test]
fn forgetting_a_topic_ends_its_waits() {
    let sim = Sim::new(config());
    thread::scope(|scope| {
        let waiter = scope.spawn(|| sim.metadata.await_topic("t", PATIENCE));
        while !sim.metadata.forget("t") {
            thread::yield_now();
        }
        assert!(waiter.join().unwrap().unwrap_err().to_string().contains("forgotten"));
    });
}

#[test]
fn close_wakes_everyone_refuses_what_follows_and_keeps_the_snapshot() {
    let (mut sim, handles) = Sim::following(config(), &world());
    let (metadata, late) = (sim.metadata.clone(), sim.send());
    let version = metadata.version();
    thread::scope(|scope| {
        let waiters = [
            scope.spawn(|| metadata.await_update(version, FOREVER).map(drop)),
            scope.spawn(|| block_on(metadata.refresh_async(FOREVER)).map(drop)),
            scope.spawn(|| metadata.await_topic("other", FOREVER).map(drop)),
            scope.spawn(|| metadata.subscribe().next_update(FOREVER).map(drop)),
        ];
        metadata.close();
        metadata.close();
        assert!(
            waiters.into_iter().all(|waiter| waiter.join().unwrap().unwrap_err().kind() == ErrorKind::Closed)
        );
    });
    assert_eq!(at_once(metadata.await_topic_async("t", FOREVER)).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(sim.answer(late, &world()).unwrap_err().kind(), ErrorKind::Closed);
    assert!(metadata.apply_leader_hints(&[], &[]).is_err() && matches!(metadata.poll(sim.now), Step::Closed));
    assert_eq!((metadata.version(), sim.leaders(&handles[0])), (version, Ok(vec![(1, 5)])));
}

/// Checked by the compiler.
#[expect(dead_code)]
fn futures_are_send_and_readers_are_static(metadata: &Metadata, subscriber: &mut Subscriber) {
    fn send(_: impl Send) {}
    fn shareable<T: Send + Sync + 'static>() {}
    send((metadata.await_update_async(metadata.version(), FOREVER), metadata.refresh_async(FOREVER)));
    send((metadata.await_topic_async("t", FOREVER), metadata.await_topics_async(&["t"], FOREVER)));
    send(subscriber.next_update_async(FOREVER));
    shareable::<(Metadata, Reader, TopicHandle, Snapshot, Subscriber, kmeta::driver::Fetch, kmeta::Error)>();
}
