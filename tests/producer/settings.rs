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
fn a_refusal_names_the_keys_as_they_were_written() {
    let rig = Rig::of(builder(1));
    for (settings, message) in [
        ("max.in.flight=0", "max.in.flight: must be at least 1"),
        ("message.max.bytes=10", "message.max.bytes: must be at least 128 bytes"),
        ("queue.buffering.max.kbytes=0", "queue.buffering.max.kbytes: must be at least 1024 bytes"),
        (
            "enable.idempotence=true request.required.acks=1",
            "enable.idempotence: needs request.required.acks=all",
        ),
        (
            "enable.idempotence=true message.send.max.retries=0",
            "enable.idempotence: needs message.send.max.retries above 0",
        ),
        (
            "message.timeout.ms=5 queue.buffering.max.ms=5",
            "message.timeout.ms: must be above queue.buffering.max.ms",
        ),
    ] {
        let error = with(rig.config(), settings).and_then(Producer::connect).unwrap_err();
        assert_eq!(error.to_string(), message);
    }
}

#[test]
fn a_failed_record_names_the_key_as_it_was_written() {
    let rig = Rig::new(1, 1);
    let producer = rig.warm(with(rig.config(), "message.max.bytes=1000 message.timeout.ms=1000").unwrap());
    let too_large = producer.send(Record::new("t").value(&[0; 2000])).unwrap_err().to_string();
    assert!(too_large.contains("message.max.bytes"), "{too_large}");
    rig.stall();
    let late = fate(send(&producer, 0, 1)).unwrap_err().to_string();
    assert!(late.contains("within message.timeout.ms") && !late.contains("request.timeout.ms"), "{late}");
}

#[test]
fn timeouts_that_java_or_kcat_takes_are_fitted_to_each_other() {
    let rig = Rig::of(builder(1));
    for (settings, linger, request, delivery) in [
        ("socket.timeout.ms=60000 message.timeout.ms=5000", "5ms", "4.995s", "5s"),
        ("request.timeout.ms=60000 message.timeout.ms=5000", "5ms", "4.995s", "5s"),
        ("socket.timeout.ms=60000 delivery.timeout.ms=5000", "5ms", "4.995s", "5s"),
        ("delivery.timeout.ms=0", "5ms", "30s", "18446744073709551.615s"),
        ("message.timeout.ms=4", "2ms", "2ms", "4ms"),
        ("request.timeout.ms=200000", "5ms", "200s", "200.005s"),
        ("linger.ms=200000", "200s", "30s", "230s"),
    ] {
        let producer = rig.producer(with(Config::new(rig.bootstrap_servers()), settings).unwrap());
        let shown = format!("{:?}", producer.metadata().config());
        for (field, value) in
            [("linger", linger), ("request_timeout", request), ("delivery_timeout", delivery)]
        {
            assert!(shown.contains(&format!(" {field}: {value},")), "{settings}: {field} in {shown}");
        }
    }
}

#[test]
fn a_topic_key_that_contradicts_another_gives_a_warning_and_no_error() {
    let rig = Rig::new(1, 1);
    for (settings, key) in [
        ("enable.idempotence=true topic.acks=1", "topic.acks"),
        ("linger.ms=20000 topic.message.timeout.ms=20000", "topic.message.timeout.ms"),
    ] {
        let config = with(rig.tapped(), settings).unwrap();
        assert!(config.warnings()[0].starts_with(key), "{:?}", config.warnings());
        rig.warm(config);
        assert_eq!(rig.tap.sent().last().unwrap().acks, -1);
    }
}

#[test]
fn a_higher_compression_level_gives_a_smaller_batch() {
    let rig = Rig::new(1, 1);
    let text = include_str!("../../LICENSE-APACHE");
    let size = |settings: &str| {
        let producer = rig.producer(with(rig.tapped(), settings).unwrap());
        let offset = offset(producer.send(Record::new("t").value(text)).unwrap());
        assert_eq!(rig.records("t", 0).unwrap()[offset as usize].value(), Some(text.as_bytes()));
        rig.tap.sent().last().unwrap().bytes.len()
    };
    for (codec, low, high) in [
        ("gzip", "compression.gzip.level=1 compression.level=9", "compression.gzip.level=9"),
        ("gzip", "compression.level=1", "compression.level=12"),
        ("lz4", "compression.lz4.level=9 compression.level=12", "compression.lz4.level=17"),
        ("lz4", "compression.level=2", "compression.level=3"),
        ("zstd", "compression.zstd.level=-5", "compression.zstd.level=19"),
        ("zstd", "compression.level=1", "topic.compression.level=12"),
    ] {
        let [low, high] = [low, high].map(|level| size(&format!("compression.type={codec} {level}")));
        assert!(high < low, "{codec}: {high} and {low}");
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
