//! When a producer asks for its topic to be created. A request that outlives its records can undo a deletion.

use super::brokers::{BROKERS, Health};
use super::world::{World, config, numbered};
use super::{TOPIC, ms, secs};
use crate::wire::messages::{Api, Incoming};
use crate::wire::metadata_question::Question;
use crate::{Config, Delivery, ErrorKind, Producer};

fn creating_requests(world: &World) -> usize {
    let creates = |frame| {
        let incoming = Incoming::decode(&frame).unwrap();
        Question::decode(&incoming.body(true).unwrap(), incoming.version).unwrap().may_create
    };
    world.sent(Api::Metadata).iter().filter(|sent| creates(sent.frame.slice(4..))).count()
}

fn creating_requests_from_now_on(world: &mut World) -> usize {
    world.log.clear();
    world.run_for(secs(10));
    creating_requests(world)
}

/// The topic is missing, and the producer has asked for it.
fn without_topic(config: Config) -> (World, Producer, Delivery) {
    let mut world = World::new(1, 1);
    world.brokers.hides_topic = true;
    let producer = world.producer(config);
    let delivery = producer.try_send(numbered(b"first")).unwrap();
    world.run_until(|world| creating_requests(world) > 0);
    (world, producer, delivery)
}

#[test]
fn none_is_sent_after_the_new_topic_has_taken_the_record() {
    for creation_takes in (0..2000).step_by(50) {
        let (mut world, _producer, delivery) = without_topic(config());
        world.run_for(ms(creation_takes));
        world.brokers.hides_topic = false;
        world.block_on(delivery).unwrap();
        assert_eq!(creating_requests_from_now_on(&mut world), 0, "{creation_takes} ms");
    }
}

#[test]
fn none_is_sent_after_the_record_has_expired() {
    let (mut world, _producer, delivery) =
        without_topic(config().request_timeout(secs(1)).delivery_timeout(secs(3)));
    assert_eq!(world.block_on(delivery).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(creating_requests_from_now_on(&mut world), 0);
}

#[test]
fn a_callers_own_request_outlasts_the_producers_records_and_an_outage() {
    let (mut world, producer, delivery) =
        without_topic(config().request_timeout(secs(1)).delivery_timeout(secs(3)));
    world.run_for(ms(10));
    BROKERS.for_each(|broker| world.set_health(broker, Health::Down));
    producer.metadata().request_creation(&producer.metadata().track(TOPIC).unwrap());
    assert_eq!(world.block_on(delivery).unwrap_err().kind(), ErrorKind::TimedOut);
    world.heal_brokers();
    assert_eq!(creating_requests_from_now_on(&mut world), 1);
}

#[test]
fn none_is_sent_after_a_record_has_gone_by_the_routes_that_a_lagging_broker_denies() {
    let mut world = World::new(1, 1);
    let producer = world.producer(config());
    world.block_on(producer.try_send(numbered(b"first")).unwrap()).unwrap();
    world.brokers.hides_topic = true;
    world.block_on(producer.metadata().refresh_async(secs(60))).unwrap();
    world.block_on(producer.try_send(numbered(b"second")).unwrap()).unwrap();
    assert_eq!(creating_requests_from_now_on(&mut world), 0);
}
