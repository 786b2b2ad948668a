//! Topics that are unknown, created, grown and recreated.

use kmeta::embedded::{Api, Fault};
use kmeta::{ErrorCode, ErrorKind};

use crate::rig::*;

#[test]
fn records_for_an_unknown_topic_queue_in_order_without_blocking() {
    let rig = Rig::new(1, 1);
    rig.inject(Fault::delay_request(Api::Metadata, HOUR));
    let producer = rig.producer(rig.config().max_block(ms(0)));
    let mut deliveries = send_all(&producer, 0, 0..500);
    rig.clear_faults();
    deliveries.extend(send_all(&producer, 0, 500..5000));
    assert_eq!(offsets(deliveries), Vec::from_iter(0..5000));
    rig.assert_log(0, 0..5000);
}

#[test]
fn only_a_waiting_record_creates_a_topic_and_only_if_that_is_allowed() {
    let rig = Rig::of(builder(1).set("auto.create.topics.enable", "true"));
    let wary = rig.producer(rig.config().allow_auto_create_topics(false));
    let waiting = send(&wary, 0, 0);
    let producer = rig.producer(rig.config().max_block(ms(50)));
    assert_eq!(producer.partitions_for("t").unwrap_err().kind(), ErrorKind::TimedOut);
    wary.metadata().refresh(PATIENCE).unwrap();
    producer.metadata().refresh(PATIENCE).unwrap();
    assert!(rig.leader_id("t", 0).is_err());
    let mut both = offsets(vec![send(&producer, 0, 1), waiting]);
    both.sort();
    assert_eq!(both, [0, 1]);
}

#[test]
fn an_unknown_topic_can_fail_fast_and_works_once_it_exists() {
    let rig = Rig::of(builder(1));
    let producer = rig.producer(rig.config().metadata_fail_on_unknown_topic(true));
    assert_eq!(
        failure(send(&producer, 0, 0)),
        (ErrorKind::Topic, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
    );
    rig.create_topic("t", 1, 1).unwrap();
    eventually("a record is delivered", || fate(send(&producer, 0, 1)).is_ok());
    rig.assert_log(0, [1]);
}

#[test]
fn partitions_for_gives_each_partition_with_its_leader() {
    let rig = Rig::new(3, 3);
    let producer = rig.producer(rig.config());
    let routes = producer.partitions_for("t").unwrap();
    let leaders =
        Vec::from_iter(routes.iter().map(|route| (route.partition(), route.leader_id().unwrap().get())));
    assert_eq!(leaders, [(0, 1), (1, 2), (2, 3)]);
    assert_eq!(futures_lite::future::block_on(producer.partitions_for_async("t")).unwrap(), routes);
}

#[test]
fn a_partition_beyond_the_count_waits_for_the_topic_to_grow_and_holds_up_no_other() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(rig.config());
    let beyond = send_all(&producer, 2, 0..3);
    assert_eq!(offset(send(&producer, 0, 0)), 0);
    rig.grow_topic("t", 3).unwrap();
    assert_eq!(offsets(beyond), [0, 1, 2]);
    rig.assert_log(2, 0..3);
}

#[test]
fn a_batch_for_a_recreated_topic_does_not_overtake_one_in_flight_to_the_old() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(rig.tapped());
    rig.stall();
    let first = send(&producer, 0, 1);
    rig.await_sent(2);
    rig.delete_topic("t").unwrap();
    rig.create_topic("t", 1, 1).unwrap();
    producer.metadata().refresh(PATIENCE).unwrap();
    let second = send(&producer, 0, 2);
    producer.flush(ms(50)).unwrap_err();
    rig.clear_faults();
    assert_eq!(offsets(vec![first, second]), [0, 1]);
}
