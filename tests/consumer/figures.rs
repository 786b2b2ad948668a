//! The figures of a producer and a consumer under load, on real sockets.

use kmeta::{BrokerStats, Client, ConnectionState, Producer, Query, Record};

use crate::rig::*;

const RECORDS: usize = 3000;
const VALUE: [u8; 100] = [0; 100];

/// It has written to a partition on each of three brokers.
fn loaded_producer(rig: &Rig) -> Producer {
    let producer = Producer::connect(rig.config()).unwrap();
    for number in 0..RECORDS {
        producer.send(Record::new("t").partition(number as i32 % 3).value(&VALUE)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    producer
}

#[test]
fn each_broker_that_has_work_is_listed_with_its_requests_and_bytes() {
    let rig = Rig::new(3, 3);
    let producer = loaded_producer(&rig);
    let mut consumer = rig.consumer(rig.config());
    consumer.assign((0..3).map(|partition| ("t", partition))).unwrap();
    (0..RECORDS).for_each(|_| drop(next(&mut consumer)));

    let sent = BrokerStats::bytes_sent as fn(&BrokerStats) -> u64;
    for (all, payload) in
        [(producer.broker_stats(), sent), (consumer.broker_stats(), BrokerStats::bytes_received)]
    {
        assert_eq!(Vec::from_iter(all.iter().map(|stats| stats.broker().id().get())), [1, 2, 3]);
        for stats in &all {
            assert_eq!((stats.state(), stats.errors()), (ConnectionState::Ready, 0));
            assert!(payload(stats) > (RECORDS / 3 * VALUE.len()) as u64, "{stats:?}");
            assert!(stats.requests() > 0 && stats.round_trips().p99().is_some(), "{stats:?}");
        }
    }
    producer.close(PATIENCE).unwrap();
    let is_disconnected = |stats: &BrokerStats| stats.state() == ConnectionState::Disconnected;
    eventually("it is disconnected", || producer.broker_stats().iter().all(is_disconnected));
}

#[test]
fn a_query_of_one_broker_with_no_time_names_that_broker() {
    let rig = Rig::new(1, 1);
    let client = Client::connect(rig.config()).unwrap();
    let broker = client.query(Query::new(), PATIENCE).unwrap().broker().clone();
    let error = client.query(Query::new().broker(broker.clone()), ms(0)).unwrap_err();
    assert!(error.to_string().contains(&broker.port().to_string()), "{error}");
}

#[cfg(feature = "metrics")]
#[test]
fn the_adapter_reports_each_figure() {
    let rig = Rig::new(3, 3);
    let producer = loaded_producer(&rig);
    let broker = producer.broker_stats().remove(1);
    let batches = producer.batch_stats();
    let values = crate::recorder::Values::default();
    metrics::with_local_recorder(&values, || {
        broker.record("p");
        batches.record("p");
        producer.stats().record("p");
    });
    let counters = [
        ("kmeta_broker_requests_total p 2", broker.requests()),
        ("kmeta_broker_sent_bytes_total p 2", broker.bytes_sent()),
        ("kmeta_broker_received_bytes_total p 2", broker.bytes_received()),
        ("kmeta_broker_errors_total p 2", 0),
        ("kmeta_broker_round_trip_seconds_count p 2", broker.round_trips().count()),
        ("kmeta_producer_delivered_total p", RECORDS as u64),
        ("kmeta_producer_failed_total p", 0),
        ("kmeta_producer_retries_total p", 0),
        ("kmeta_producer_batch_bytes_count p", batches.sizes().count()),
        ("kmeta_producer_uncompressed_bytes_total p", batches.uncompressed_bytes()),
        ("kmeta_producer_wait_for_room_seconds_count p", 0),
    ];
    for (name, value) in counters {
        assert_eq!(values.counter(name), value, "{name}");
    }
    let gauges = [
        ("kmeta_broker_state p 2 ready", 1.0),
        ("kmeta_broker_state p 2 backing_off", 0.0),
        ("kmeta_broker_throttle_seconds_total p 2", 0.0),
        ("kmeta_broker_round_trip_seconds p 2 0.99", broker.round_trips().p99().unwrap().as_secs_f64()),
        ("kmeta_producer_batch_bytes p 1", batches.sizes().max().unwrap() as f64),
        ("kmeta_producer_compression_ratio p", 1.0),
        ("kmeta_producer_queue_seconds_sum p", batches.queue_times().sum().as_secs_f64()),
    ];
    for (name, value) in gauges {
        assert_eq!(values.gauge(name), value, "{name}");
    }
    producer.close(PATIENCE).unwrap();
}
