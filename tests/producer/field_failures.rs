//! Failures that users of other producers have met.

use std::collections::HashSet;
use std::thread;
use std::time::Instant;

use kmeta::embedded::{Api, Fault};
use kmeta::{ErrorCode, ErrorKind, Producer};

use crate::rig::*;

fn topic_error(producer: &Producer) -> Option<ErrorCode> {
    producer.metadata().refresh(PATIENCE).unwrap();
    producer.metadata().snapshot().topic("t")?.error()
}

#[test]
fn threads_send_to_many_partitions_while_responses_are_applied_back_to_back() {
    let rig = Rig::of(builder(1).topic("t", 2000, 1));
    let producer = rig.warm(rig.config().retry_backoff_max(ms(0)));
    let sending = || (0..2000).for_each(|number| drop(send(&producer, number as i32 % 40 * 50, number)));
    thread::scope(|scope| {
        let senders = [(); 3].map(|()| scope.spawn(sending));
        while !senders.iter().all(|sender| sender.is_finished()) {
            producer.metadata().refresh(PATIENCE).unwrap();
        }
    });
    producer.flush(PATIENCE).unwrap();
    assert_eq!((producer.stats().delivered(), rig.numbers("t", 50).len()), (6001, 150));
}

#[test]
fn queued_records_go_to_a_recreated_topic_whose_epochs_start_again() {
    for (version, grace) in [(13, HOUR), (13, ms(0)), (12, HOUR), (12, ms(0))] {
        let rig = Rig::new(2, 1);
        rig.cap_version(Api::Produce, version);
        (0..10).for_each(|turn| rig.move_leader("t", 0, 2 - turn % 2).unwrap());
        let producer = rig.warm(rig.tapped().topic_metadata_propagation_max(grace));
        rig.delete_topic("t").unwrap();
        assert_eq!(topic_error(&producer), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
        let queued = send(&producer, 0, 1);
        rig.create_topic("t", 1, 2).unwrap();
        assert_eq!((offset(queued), topic_error(&producer)), (0, None));
        assert_eq!(offset(send(&producer, 0, 2)), 1);
        assert_eq!(rig.tap.numbers().last().unwrap().0, 1);
    }
}

#[test]
fn a_reply_that_names_the_old_topic_id_still_ends_its_batch_once() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.config());
    rig.inject(Fault::delay_reply(Api::Produce, HOUR));
    let delivery = send(&producer, 0, 1);
    eventually("it is written", || rig.numbers("t", 0).len() == 2);
    rig.delete_topic("t").unwrap();
    rig.create_topic("t", 1, 1).unwrap();
    producer.metadata().refresh(PATIENCE).unwrap();
    rig.clear_faults();
    assert_eq!((offset(delivery), producer.stats().delivered(), producer.stats().retries()), (1, 2, 0));
    rig.assert_log(0, []);
}

#[test]
fn sequences_outlive_a_topic_error_a_forgotten_topic_and_a_rebootstrap() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.tapped().topic_metadata_propagation_max(ms(0)));
    rig.inject(Fault::fail_request(Api::Metadata, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    assert_eq!(topic_error(&producer), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    let delivery = send(&producer, 0, 1);
    rig.clear_faults();
    assert_eq!(offset(delivery), 1);
    assert!(producer.metadata().forget("t"));
    assert_eq!(offset(send(&producer, 0, 2)), 2);
    producer.metadata().rebootstrap();
    assert_eq!((topic_error(&producer), offset(send(&producer, 0, 3))), (None, 3));
    assert_eq!(rig.tap.numbers(), [(0, 0), (0, 1), (0, 2), (0, 3)]);
}

#[test]
fn no_record_for_a_new_topic_fails_because_its_leader_has_not_heard_of_it() {
    let rig = Rig::of(builder(2));
    rig.hold_metadata(2).unwrap();
    rig.create_topic("t", 1, 2).unwrap();
    rig.move_leader("t", 0, 2).unwrap();
    let producer = rig.producer(rig.config().bootstrap_servers(rig.address(1).unwrap().to_string()));
    let deliveries = send_all(&producer, 0, 0..5);
    eventually("broker 1 has told of the topic", || {
        // Otherwise broker 2 may be the only one that is ever asked.
        producer.metadata().rebootstrap();
        topic_error(&producer);
        producer.metadata().snapshot().leader("t", 0).is_some()
    });
    eventually("it is turned away", || producer.stats().retries() >= 3);
    rig.release_metadata(2).unwrap();
    assert_eq!(offsets(deliveries), [0, 1, 2, 3, 4]);
}

#[test]
fn queued_batches_follow_a_leader_that_moves_without_a_hint() {
    let rig = Rig::new(2, 1);
    rig.cap_version(Api::Produce, 9);
    let producer = rig.warm(rig.config().batch_size(0).metadata_max_age(HOUR));
    rig.stall();
    let deliveries = send_all(&producer, 0, 1..30);
    rig.move_leader("t", 0, 2).unwrap();
    rig.clear_faults();
    assert_eq!(offsets(deliveries), Vec::from_iter(1..30));
    rig.take_requests();
    assert_eq!(offset(send(&producer, 0, 30)), 30);
    assert_eq!(Vec::from_iter(rig.requests(Api::Produce).iter().map(|request| request.broker().get())), [2]);
}

#[test]
fn a_deleted_topic_does_not_come_back_without_a_send_and_idles_out() {
    let rig = Rig::of(builder(1).set("auto.create.topics.enable", "true").topic("t", 1, 1));
    let producer = rig.warm(rig.config().metadata_max_age(ms(10)).metadata_max_idle(ms(200)));
    producer.metadata().refresh(PATIENCE).unwrap();
    rig.delete_topic("t").unwrap();
    eventually("the topic leaves the requests", || {
        rig.requests(Api::Metadata).iter().any(|request| request.topics().is_empty())
    });
    assert!(rig.leader_id("t", 0).is_err());
    assert_eq!(offset(send(&producer, 0, 1)), 0);
}

#[test]
fn sends_go_on_through_a_kill_a_move_and_a_restart_of_each_broker() {
    let rig = Rig::new(3, 3);
    let producer = rig.warm(rig.config());
    for broker in 1..=3 {
        let first = broker as u32 * 100 - 99;
        send_all(&producer, 0, first..first + 50);
        rig.kill_broker(broker).unwrap();
        producer.flush(PATIENCE).unwrap();
        send_all(&producer, 0, first + 50..first + 100);
        rig.move_broker(broker).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    rig.assert_log(0, 0..=300);
}

#[test]
fn a_leader_hint_closes_no_connection() {
    let rig = Rig::new(3, 3);
    let producer = rig.producer(rig.config());
    assert_eq!([0, 1, 2].map(|partition| offset(send(&producer, partition, 0))), [0; 3]);
    rig.inject(Fault::delay_reply(Api::Produce, HOUR).broker(3));
    let bystander = send(&producer, 2, 1);
    rig.move_leader("t", 0, 2).unwrap();
    assert_eq!(offset(send(&producer, 0, 1)), 1);
    rig.clear_faults();
    assert_eq!(offset(bystander), 1);
    let peers: HashSet<_> =
        rig.requests(Api::Produce).iter().map(|request| (request.broker(), request.peer())).collect();
    assert_eq!((peers.len(), producer.metadata().snapshot().nodes().len()), (3, 3));
}

#[test]
fn produce_names_its_topics_if_metadata_gives_no_ids() {
    let rig = Rig::new(1, 1);
    rig.cap_version(Api::Metadata, 9);
    rig.warm(rig.tapped());
    let sent = rig.tap.sent().remove(0);
    assert_eq!((sent.version, &*sent.topic.0), (12, "t"));
}

#[test]
fn losing_a_broker_costs_refreshes_by_the_backoff_and_not_by_the_partition() {
    let rig = Rig::of(builder(2).topic("t", 2000, 1));
    let producer = rig.warm(rig.config().retry_backoff(ms(100)).retry_backoff_max(ms(100)));
    let victim = rig.leader_id("t", 0).unwrap().unwrap();
    let led =
        producer.partitions_for("t").unwrap().into_iter().filter(|route| route.leader_id() == Some(victim));
    rig.stall();
    assert_eq!(Vec::from_iter(led.map(|route| send(&producer, route.partition(), 1))).len(), 1000);
    let started = Instant::now();
    rig.take_requests();
    rig.kill_broker(victim).unwrap();
    eventually("the loss is known", || producer.metadata().snapshot().node(victim).is_none());
    producer.flush(ms(300)).unwrap_err();
    let refreshes = rig.requests(Api::Metadata).len() as u128;
    assert!(refreshes <= 3 + started.elapsed().as_millis() / 100, "{refreshes}");
}

#[test]
fn a_missing_denied_or_badly_named_topic_fails_only_its_own_records() {
    let rig =
        Rig::of(builder(1).set("auto.create.topics.enable", "true").topic("t", 1, 1).topic("denied", 1, 1));
    let producer = rig.warm(rig.config());
    let (invalid, denied) = (ErrorCode::INVALID_TOPIC_EXCEPTION, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    for name in ["bad name!", ""] {
        assert_eq!(failure(send_to(&producer, name, 0, 0)), (ErrorKind::Topic, Some(invalid)));
    }
    assert_eq!(offset(send(&producer, 0, 1)), 1);

    let producer = rig.warm(rig.config().allow_auto_create_topics(false));
    rig.inject(Fault::fail_request(Api::Produce, denied).topic("denied"));
    send_to(&producer, "missing", 0, 0);
    assert_eq!(failure(send_to(&producer, "denied", 0, 0)), (ErrorKind::Rejected, Some(denied)));
    assert_eq!(offset(send(&producer, 0, 3)), 3);
}

#[test]
fn a_denial_in_the_metadata_fails_records_until_it_is_lifted() {
    let (rig, denied) = (Rig::new(1, 1), ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    rig.inject(Fault::fail_request(Api::Metadata, denied));
    let producer = rig.producer(rig.config());
    assert_eq!(failure(send(&producer, 0, 0)), (ErrorKind::Topic, Some(denied)));
    rig.clear_faults();
    eventually("a record is delivered", || fate(send(&producer, 0, 1)).is_ok());
    rig.assert_log(0, [1]);
}
