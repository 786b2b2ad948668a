//! Settings that contradict each other, or that the producer can't honour.

use kmeta::embedded::Api;
use kmeta::{Config, Error, ErrorKind, Producer, Record};

use crate::rig::*;

fn with(config: Config, settings: &str) -> Result<Config, Error> {
    settings
        .split(' ')
        .filter_map(|pair| pair.split_once('='))
        .try_fold(config, |config, (k, v)| config.set(k, v))
}

#[test]
fn an_unusable_setting_is_refused_by_name() {
    let rig = Rig::of(builder(1));
    for (settings, words) in [
        ("transactional.id=x", "transactional.id"),
        ("enable.idempotence=true acks=1", "acks=all"),
        ("enable.idempotence=true retries=0", "retries"),
        ("enable.idempotence=true max.in.flight=6", "max.in.flight"),
        ("max.in.flight=0", "max.in.flight"),
        ("buffer.memory=100", "buffer.memory"),
        ("max.request.size=10", "max.request.size"),
        ("delivery.timeout.ms=1000 request.timeout.ms=900 linger.ms=101", "delivery.timeout.ms"),
        ("delivery.timeout.ms=5 linger.ms=5", "delivery.timeout.ms"),
        ("partitioner=sideways", "sideways"),
        ("partitioner.class=com.example.Mine", "partitioner.class"),
        ("compression.type=brotli", "compression.type"),
        ("acks=2", "acks"),
    ] {
        let error = with(rig.config(), settings).and_then(Producer::connect).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words),
            "{settings}: {error}"
        );
    }
}

#[test]
fn idempotence_is_on_unless_it_is_turned_off_or_ruled_out() {
    let rig = Rig::new(1, 1);
    for settings in ["", "acks=1", "retries=0", "max.in.flight=6", "enable.idempotence=false"] {
        rig.warm(with(rig.config(), settings).unwrap());
        assert_eq!(rig.requests(Api::InitProducerId).len(), usize::from(settings.is_empty()), "{settings}");
    }
}

#[test]
fn the_greatest_values_overflow_nothing() {
    let (rig, forever) = (Rig::new(1, 1), std::time::Duration::MAX);
    let config = rig.config().batch_size(usize::MAX).buffer_memory(usize::MAX).max_request_size(usize::MAX);
    let config = config.retries(usize::MAX).delivery_timeout(forever).max_block(forever).linger(forever / 2);
    let producer = rig.warm(config.request_timeout(forever / 4));
    producer.send(Record::new("t")).unwrap();
    producer.close(forever).unwrap();
    assert_eq!(producer.stats().delivered(), 2);
}

#[test]
fn javas_round_robin_class_is_understood() {
    let rig = Rig::new(1, 3);
    let class = "partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner";
    let producer = rig.producer(with(rig.config(), class).unwrap());
    producer.partitions_for("t").unwrap();
    (0..6).for_each(|_| drop(producer.send(Record::new("t").key("k")).unwrap()));
    producer.flush(PATIENCE).unwrap();
    assert_eq!([0, 1, 2].map(|partition| rig.records("t", partition).unwrap().len()), [2; 3]);
}
