//! The sender, through faults and time.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

use super::brokers::{BROKERS, Health};
use super::world::{Fault, Logged, World, config, numbered};
use super::{for_each_seed, ms, secs};
use crate::wire::messages::Api;
use crate::{Acks, Compression, Delivery, ErrorCode, ErrorKind, Producer};

const PASSING_CODES: [ErrorCode; 5] = [
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::CORRUPT_MESSAGE,
];

type Reached = BTreeMap<&'static str, usize>;

fn send(producer: &Producer, partition: i32) -> Delivery {
    producer.try_send(numbered(&[0; 4]).partition(partition)).unwrap()
}

/// With a short `delivery.timeout.ms`, records may fail, and must then be in the log at most once.
fn schedule(seed: u64, reached: &mut Reached) -> Vec<Logged> {
    let partitions = 1 + seed as i32 % 5;
    let mut world = World::new(seed, partitions);
    world.has_jitter = true;
    let may_expire = seed.is_multiple_of(3);
    let config = config()
        .delivery_timeout(if may_expire { secs(3) } else { secs(3000) })
        .max_in_flight_requests_per_connection(world.rng.usize(1..=5))
        .batch_size(world.rng.choice([0, 200, 16384]).unwrap())
        .max_request_size(world.rng.choice([300, 1 << 20]).unwrap())
        .linger(ms(world.rng.choice([0, 5, 500]).unwrap()));
    // At this level every batch goes through the workers' board.
    let slow_codec =
        config.clone().compression_type(Compression::Lz4).set("compression.level", "10").unwrap();
    let (hear, heard) = mpsc::channel();
    let producer = world.producer(if seed.is_multiple_of(4) { slow_codec } else { config });
    let producer = producer.with_listener(move |number, fate| {
        let partition = fate.map_or_else(|error| error.partition(), |delivered| Some(delivered.partition()));
        hear.send((partition, number)).unwrap();
    });

    let (report, fates) = mpsc::channel();
    let mut sent = 0_u32;
    for _ in 0..20 {
        for _ in 0..world.rng.u8(..12) {
            let value = [&sent.to_be_bytes()[..], &[0; 40]].concat();
            let report = report.clone();
            let delivery =
                producer.try_send(numbered(&value).key(&[world.rng.u8(..)]).tag(sent.into())).unwrap();
            delivery.on_done(move |fate| report.send((sent, fate)).unwrap());
            sent += 1;
        }
        let apis = [Api::Produce, Api::Produce, Api::Produce, Api::Metadata, Api::InitProducerId];
        *reached.entry(world.disturb(&apis, &PASSING_CODES)).or_default() += 1;
        let pause = ms(world.rng.choice([0, 1, 4, 150, 2000]).unwrap());
        world.run_for(pause);
    }
    world.heal_brokers();
    let closed = world.block_on(producer.close_async(secs(3000)));
    // Requests that were given up may still be served.
    world.run_for(secs(60));

    let logs = Vec::from_iter((0..partitions as usize).map(|partition| world.brokers.numbers(partition)));
    assert!(logs.iter().all(|log| log.is_sorted_by(|a, b| a < b)), "doubled or reordered: {logs:?}");
    let mut heard = Vec::from_iter(heard.try_iter());
    heard.sort_by_key(|(partition, _)| *partition);
    assert!(
        heard.len() == sent as usize && heard.is_sorted_by(|a, b| a < b),
        "heard out of order: {heard:?}"
    );
    let fates = BTreeMap::from_iter(fates.try_iter());
    assert_eq!(fates.len(), sent as usize);
    for (number, fate) in &fates {
        match fate {
            Ok(delivered) => {
                let log = &logs[delivered.partition() as usize];
                let position = log.iter().position(|stored| stored == number).expect("it is lost");
                assert!(
                    delivered.offset().is_none_or(|offset| offset == position as i64),
                    "{number}: {delivered:?}"
                );
            }
            Err(error) => assert!(may_expire && error.kind() == ErrorKind::TimedOut, "{number}: {error}"),
        }
    }
    let stats = producer.stats();
    assert_eq!((stats.delivered() + stats.failed(), stats.buffered_bytes()), (sent.into(), 0));
    assert_eq!(closed.is_err(), stats.failed() > 0);
    *reached.entry("expired records").or_default() += stats.failed() as usize;
    *reached.entry("duplicates refused").or_default() += world.brokers.duplicates;
    world.log
}

#[test]
fn no_schedule_of_faults_loses_doubles_or_reorders_a_record() {
    let mut reached = Reached::new();
    if for_each_seed(300, 20_000, |seed| drop(schedule(seed, &mut reached))) {
        assert!(reached.len() == 13 && reached.values().all(|count| *count >= 50), "{reached:#?}");
    }
}

#[test]
fn a_seed_gives_the_same_requests_at_the_same_times() {
    for seed in 0..10 {
        assert_eq!(schedule(seed, &mut Reached::new()), schedule(seed, &mut Reached::new()));
    }
}

/// Its producer has a connection to each leader, and an id.
fn warm(config: crate::Config, partitions: i32) -> (World, Producer) {
    let mut world = World::new(1, partitions);
    let producer = world.producer(config);
    (0..partitions).for_each(|partition| drop(send(&producer, partition)));
    world.block_on(producer.flush_async(Duration::MAX)).unwrap();
    world.run_for(secs(5));
    world.log.clear();
    (world, producer)
}

#[test]
fn a_batch_lingers_to_the_millisecond_and_takes_its_leaders_others_along() {
    let (mut world, producer) = warm(config().linger(secs(2)), 6);
    let start = world.elapsed();
    send(&producer, 0);
    world.run_for(secs(1));
    let [along, elsewhere] = [3, 1].map(|partition| send(&producer, partition));
    world.block_on(along).unwrap();
    world.block_on(elsewhere).unwrap();
    assert_eq!(Vec::from_iter(world.log.iter().map(|sent| sent.at - start)), [secs(2), secs(3)]);
}

#[test]
fn a_record_expires_on_time_wherever_it_waits_and_says_why() {
    let (mut world, producer) = warm(config(), 3);
    world.faults = vec![(Api::Produce, Fault::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS)); 1000];
    let expire = |world: &mut World, delivery: Delivery, cause: &str| {
        let start = world.elapsed();
        let error = world.block_on(delivery).unwrap_err();
        assert_eq!((error.kind(), world.elapsed() - start), (ErrorKind::TimedOut, secs(120)));
        assert!(error.to_string().contains(cause), "{error}");
    };
    expire(&mut world, send(&producer, 0), "NOT_ENOUGH_REPLICAS");
    expire(&mut world, send(&producer, 9), "the topic has 3 partitions");
    expire(
        &mut world,
        producer.try_send(crate::Record::new("missing")).unwrap(),
        "UNKNOWN_TOPIC_OR_PARTITION",
    );
    BROKERS.for_each(|broker| world.set_health(broker, Health::Down));
    expire(&mut world, send(&producer, 0), "the wire broke");
}

#[test]
fn records_outlast_an_outage_of_ten_minutes() {
    let (mut world, producer) = warm(config().delivery_timeout(secs(900)), 3);
    BROKERS.for_each(|broker| world.set_health(broker, Health::Down));
    let deliveries = [0, 1, 2].map(|partition| send(&producer, partition));
    world.run_for(secs(600));
    world.heal_brokers();
    let healed = world.elapsed();
    assert_eq!(deliveries.map(|delivery| world.block_on(delivery).unwrap().offset()), [Some(1); 3]);
    assert!(world.elapsed() - healed < secs(3));
}

#[test]
fn while_a_broker_throttles_its_records_gather_in_one_batch() {
    let (mut world, producer) = warm(config().linger(Duration::ZERO), 1);
    world.faults.push((Api::Produce, Fault::Throttle(secs(10))));
    world.block_on(send(&producer, 0)).unwrap();
    for _ in 0..20 {
        send(&producer, 0);
        world.run_for(ms(100));
    }
    world.block_on(producer.flush_async(Duration::MAX)).unwrap();
    let [throttled, next] = &world.log[..] else { panic!("{:#?}", world.log) };
    assert_eq!(next.at - throttled.at, secs(10) + ms(2));
}

#[test]
fn without_acks_a_record_ends_once_it_is_written_and_a_stray_answer_does_no_harm() {
    // The model answers even then, as Event Hubs does.
    let (mut world, producer) = warm(config().acks(Acks::None).linger(Duration::ZERO), 1);
    for _ in 0..5 {
        assert_eq!(world.block_on(send(&producer, 0)).unwrap().offset(), None);
        world.run_for(ms(10));
    }
    assert_eq!(world.brokers.partitions[0].end, 6);
    assert!(world.log.iter().all(|sent| sent.connection == world.log[0].connection));
}

#[test]
fn the_figures_give_sizes_compression_and_the_time_in_the_queue() {
    let mut world = World::new(1, 1);
    let producer = world.producer(config().linger(secs(1)).compression_type(Compression::Lz4));
    assert_eq!(producer.batch_stats().compression_ratio(), None);
    for _ in 0..2 {
        (0..10).for_each(|_| drop(producer.try_send(numbered(&[0; 1000])).unwrap()));
        world.faults.push((Api::Produce, Fault::LoseReply));
        world.run_for(secs(3));
    }
    let stats = producer.batch_stats();
    assert_eq!((stats.sizes().count(), producer.stats().retries()), (2, 2));
    // A header, and ten records with nine bytes around their values.
    assert_eq!(stats.uncompressed_bytes(), 2 * (61 + 10 * 1009));
    assert!(stats.sizes().max().unwrap() < 400 && stats.compression_ratio().unwrap() < 0.04, "{stats:?}");
    assert_eq!((stats.queue_times().sum(), stats.waits_for_room().count()), (secs(2), 0));
}

#[test]
fn the_figures_give_the_waits_for_room() {
    let (mut world, producer) = warm(config().buffer_memory(4096).max_block(Duration::MAX), 1);
    world.faults.push((Api::Produce, Fault::DelayRequest(secs(7))));
    for _ in 0..2 {
        world.block_on(producer.send_async(numbered(&[0; 3000]))).unwrap();
    }
    let waits = producer.batch_stats().waits_for_room();
    assert_eq!((waits.count(), waits.sum().as_secs()), (1, 7));
}
