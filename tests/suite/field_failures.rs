//! Failures that users of other Kafka clients reported, reduced to their metadata side.
//!
//! Resolving a name again after a disconnect (KAFKA-12193, KAFKA-15817) is tested in `net::dial`.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;

use kmeta::driver::LeaderHint;
use kmeta::{ErrorCode, FetchReason, NodeId, TopicId};

use crate::support::model::{Reply, broker, failed_topic, reply, topic};
use crate::support::sim::{FOREVER, Sim, config, leaders, ms, poll_once, secs};

const NOT_LEADER: ErrorCode = ErrorCode::NOT_LEADER_OR_FOLLOWER;

fn led_by(leader: i32, epoch: i32) -> Reply {
    reply([topic("t", &[(leader, epoch)])])
}

/// KAFKA-16226.
#[test]
fn leader_and_epoch_come_from_one_snapshot_while_responses_pour_in() {
    let world = |epoch: i32| reply([topic("t", &vec![(epoch % 3 + 1, epoch); 2000])]);
    let (mut sim, handles) = Sim::following(config(), &world(0));
    let (metadata, done) = (sim.metadata.clone(), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut reader = metadata.reader();
                while !done.load(Ordering::SeqCst) {
                    let views = [
                        reader.topic("t").map(leaders),
                        handles[0].with_topic(leaders),
                        metadata.with_topic("t", leaders),
                    ];
                    for view in views.map(Result::unwrap) {
                        assert!(view.iter().all(|entry| *entry == (view[0].1 % 3 + 1, view[0].1)));
                    }
                }
            });
        }
        (1..30).for_each(|epoch| _ = sim.refresh(&world(epoch)));
        done.store(true, Ordering::SeqCst);
    });
}

/// KAFKA-16226. A log line is written under the writers' lock, which lets a test stop a writer there.
#[test]
fn lookups_requests_and_hints_never_wait_for_a_writer() {
    struct Stall(Arc<Barrier>);
    impl std::io::Write for Stall {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.wait();
            self.0.wait();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let (mut sim, handles) = Sim::following(config(), &led_by(1, 0));
    let (metadata, barrier) = (sim.metadata.clone(), Arc::new(Barrier::new(2)));
    let (sent, stall) = (sim.send(), barrier.clone());
    let _second = tracing::Dispatch::new(tracing_subscriber::fmt().with_writer(std::io::sink).finish());
    let logger = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_writer(move || Stall(stall.clone()));
    let writer = thread::spawn(move || {
        tracing::subscriber::with_default(logger.finish(), || sim.answer(sent, &led_by(2, 1)))
    });

    barrier.wait();
    let routes = [metadata.reader().route("t", b""), metadata.route("t", b""), handles[0].route(b"")];
    metadata.request_update();
    metadata.report_error(NOT_LEADER);
    metadata.track("new").unwrap();
    let misses = ["new", "other"].map(|name| metadata.route(name, b"").unwrap_err());
    let hinted = metadata.apply_leader_hints(&[LeaderHint::new("t", 0, NodeId::new(3), 2)], &[]);
    barrier.wait();
    writer.join().unwrap().unwrap();
    assert!(routes.iter().all(Result::is_ok));
    assert_eq!(misses, [kmeta::LookupError::Pending, kmeta::LookupError::Untracked]);
    assert_eq!(hinted.unwrap(), 1);
}

/// KAFKA-12257 and KAFKA-13488.
#[test]
fn a_recreated_topic_is_accepted_whether_or_not_its_old_id_is_remembered() {
    for grace in [secs(30), ms(0)] {
        let (mut sim, handles) =
            Sim::following(config().topic_metadata_propagation_max(grace), &led_by(1, 10));
        sim.refresh(&reply([failed_topic("t", 3)]));
        sim.round(&reply([topic("t", &[(2, 0)]).with_id(2)]));
        assert_eq!(sim.leaders(&handles[0]), Ok(vec![(2, 0)]));
    }
}

/// KAFKA-19397.
#[test]
fn a_late_reply_about_a_recreated_topic_is_still_understood_and_moves_nothing() {
    let (mut sim, handles) = Sim::following(config(), &led_by(1, 10));
    let at_send = sim.metadata.snapshot();
    let old_id = at_send.topic("t").unwrap().id();
    sim.refresh(&reply([topic("t", &[(2, 0)]).with_id(2)]));
    let name = at_send.topic_by_id(old_id.unwrap()).unwrap().name();
    sim.metadata
        .apply_leader_hints(&[LeaderHint::new(name, 0, NodeId::new(3), 11).topic_id(old_id)], &[])
        .unwrap();
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(2, 0)]));
}

/// librdkafka 4904, and the metadata side of the loss of idempotent records fixed in its 1.9.0.
#[test]
fn routes_and_id_survive_one_lagging_brokers_unknown_topic() {
    let (mut sim, handles) = Sim::following(config(), &led_by(1, 0));
    for answer in [reply([failed_topic("t", 3)]), led_by(1, 0)] {
        sim.refresh(&answer);
        assert_eq!(sim.leaders(&handles[0]), Ok(vec![(1, 0)]));
        assert_eq!(handles[0].with_topic(|topic| topic.id()), Ok(TopicId::from_bytes(1_u128.to_be_bytes())));
        sim.metadata.await_topic("t", ms(0)).unwrap();
    }
}

/// librdkafka 4976.
#[test]
fn every_lookup_follows_a_new_leader_that_is_then_repeated_unchanged() {
    let (mut sim, handles) = Sim::following(config(), &led_by(1, 0));
    let mut reader = sim.metadata.reader();
    for _ in 0..3 {
        sim.metadata.report_error(NOT_LEADER);
        sim.round(&led_by(2, 1));
        assert_eq!(reader.route(&handles[0], b"").unwrap().leader_id(), Some(NodeId::new(2)));
    }
}

/// librdkafka 2786.
#[test]
fn refreshes_do_not_revive_a_deleted_topic_and_it_leaves_the_request() {
    let mut sim = Sim::new(config());
    sim.metadata.request_creation(&sim.metadata.track("t").unwrap());
    assert!(sim.round(&led_by(1, 0)).request.creates);
    let start = sim.now;
    loop {
        let request = sim.round(&reply([])).request;
        assert!(!request.creates && sim.now - start < secs(310));
        if request.names().is_empty() {
            break;
        }
    }
}

/// librdkafka 5178.
#[test]
fn a_healthy_idle_client_never_rebootstraps() {
    let (mut sim, _handles) = Sim::following(
        config().metadata_max_age(secs(300)).metadata_recovery_rebootstrap_trigger(secs(300)),
        &led_by(1, 0),
    );
    for _ in 0..10 {
        let sent = sim.send();
        assert!(sim.is_quiet_for(secs(1)));
        sim.answer(sent, &led_by(1, 0)).unwrap();
    }
    assert_eq!(sim.rebootstraps, 0);
}

/// rust-rdkafka 403 and librdkafka 3009.
#[test]
fn a_topic_error_clears_although_no_leader_changed() {
    for grace in [secs(30), ms(0)] {
        let (mut sim, handles) =
            Sim::following(config().topic_metadata_propagation_max(grace), &led_by(1, 0));
        sim.refresh(&reply([failed_topic("t", 3)]));
        sim.round(&led_by(1, 0));
        assert_eq!(handles[0].with_topic(|topic| (topic.error(), leaders(topic))), Ok((None, vec![(1, 0)])));
        assert!(sim.is_quiet_for(secs(60)));
    }
}

/// rskafka pull request 58.
#[test]
fn a_retry_goes_to_another_broker_than_the_dead_one() {
    for _ in 0..20 {
        let (mut sim, _handles) = Sim::following(config(), &led_by(1, 0));
        let served = sim.refresh(&led_by(1, 0)).broker;
        assert_eq!(sim.fail().broker, served);
        let retry = sim.send();
        assert!(
            retry.fetch.candidates().count() == 2 && retry.fetch.candidates().all(|node| *node != served)
        );
        assert_ne!(*retry.fetch.broker(), served);
    }
}

/// franz-go 1.21.0.
#[test]
fn a_hint_that_lists_one_broker_leaves_the_others_alone() {
    let (sim, _handles) = Sim::following(config(), &led_by(1, 0));
    let before = sim.metadata.snapshot();
    let applied = sim
        .metadata
        .apply_leader_hints(&[LeaderHint::new("t", 0, NodeId::new(2), 1)], &[broker(2).to_node()]);
    assert_eq!((applied.unwrap(), sim.metadata.snapshot().nodes()), (1, before.nodes()));
}

/// franz-go 1312.
#[test]
fn a_broker_without_topic_ids_gives_none_and_never_a_zero_id() {
    let mut sim = Sim { api_version: 9, ..Sim::new(config()) };
    let handle = sim.metadata.track("t").unwrap();
    sim.round(&led_by(1, 0));
    assert_eq!(handle.with_topic(|topic| topic.id()), Ok(None));
}

/// sarama 3224.
#[test]
fn a_thousand_failing_partitions_cost_only_what_the_backoff_allows() {
    let world = reply([topic("t", &[(1, 0); 1000])]);
    let (mut sim, _handles) = Sim::following(config(), &world);
    let (start, mut requests) = (sim.now, 0);
    while sim.now - start < secs(10) {
        (0..1000).for_each(|_| _ = sim.metadata.report_error(NOT_LEADER));
        let sent = sim.send();
        assert!(sim.is_quiet_for(ms(1)));
        sim.answer(sent, &world).unwrap();
        requests += 1;
    }
    assert!(requests <= 17, "{requests} requests in 10 s");
}

/// kafka-go 1221.
#[test]
fn a_not_leader_error_refreshes_long_before_the_max_age() {
    let (mut sim, handles) = Sim::following(config(), &led_by(1, 0));
    sim.metadata.report_error(NOT_LEADER);
    let round = sim.round(&led_by(2, 1));
    assert!(round.reason == FetchReason::StaleRoute && round.waited <= ms(120));
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(2, 1)]));
}

/// kafkajs 1622 and KAFKA-8662.
#[test]
fn one_bad_topic_harms_no_other() {
    for code in [3, 29, 17] {
        let mut sim = Sim::new(config());
        let metadata = sim.metadata.clone();
        let (mut good, mut bad) = (
            pin!(metadata.await_topic_async("good", FOREVER)),
            pin!(metadata.await_topic_async("bad", FOREVER)),
        );
        assert!(poll_once(good.as_mut()).is_none() && poll_once(bad.as_mut()).is_none());
        sim.round(&reply([failed_topic("bad", code), topic("good", &[(1, 0)])]));
        let good = poll_once(good).unwrap().unwrap();
        let verdict = poll_once(bad).map(|outcome| outcome.unwrap_err().code().unwrap().get());
        assert_eq!(verdict, Some(code).filter(|code| *code != 3));
        sim.refresh(&reply([failed_topic("bad", code), topic("good", &[(2, 1)])]));
        assert_eq!(sim.leaders(&good), Ok(vec![(2, 1)]));
    }
}

/// aiokafka 1127.
#[test]
fn a_key_keeps_its_partition_in_whatever_order_they_are_listed() {
    let (mut sim, handles) = Sim::following(config(), &reply([topic("t", &[(1, 0), (2, 0), (3, 0)])]));
    for rotation in [2, 1] {
        let mut shuffled = topic("t", &[(1, 0), (2, 0), (3, 0)]);
        shuffled.partitions.rotate_left(rotation);
        sim.refresh(&reply([shuffled]));
        let (route, expected) = (handles[0].route(b"kafka").unwrap(), 0x5067_cf64 % 3);
        assert_eq!((route.partition(), route.leader_id()), (expected, Some(NodeId::new(expected + 1))));
    }
}
