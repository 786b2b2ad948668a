//! A test's set-up: topics with settings, and records without a producer.

use kmeta::embedded::SeedRecord;
use kmeta::{Config, Producer, Record};

use crate::requests::*;

#[test]
fn seeded_keys_go_where_a_producer_sends_them() {
    let cluster = EmbeddedCluster::builder().topic("seeded", 7, 1).topic("produced", 7, 1).start().unwrap();
    let pairs = Vec::from_iter((0..3000).map(|number| (number.to_string(), "x".repeat(100))));
    cluster.seed("seeded", pairs.clone()).unwrap();
    let producer = Producer::connect(Config::new(cluster.bootstrap_servers())).unwrap();
    for (key, value) in &pairs {
        producer.send(Record::new("produced").key(key).value(value)).unwrap();
    }
    producer.close(PATIENCE).unwrap();
    for partition in 0..7 {
        let keys = |topic| {
            Vec::from_iter(
                cluster.records(topic, partition).unwrap().iter().map(|it| it.key().unwrap().to_vec()),
            )
        };
        assert_eq!(keys("seeded"), keys("produced"));
    }
}

#[test]
fn seeding_wakes_a_fetch_that_waits() {
    let cluster = three();
    let mut client = at(&cluster, leader(&cluster).unwrap());
    let request = fetch(0).with_max_wait_ms(600_000).with_min_bytes(1);
    std::thread::scope(|scope| {
        let fetched = scope.spawn(|| client.fetch(&request));
        await_arrival(&cluster, Api::Fetch);
        cluster.seed("t", [SeedRecord::new().value("v").partition(0)]).unwrap();
        assert_eq!(offsets(&fetched.join().unwrap()), [0]);
    });
}

#[test]
fn if_one_record_is_refused_none_is_written() {
    let builder = EmbeddedCluster::builder().topic("t", 2, 1).topic_config("t", "cleanup.policy", "compact");
    let cluster = builder.topic_config("t", "max.message.bytes", "200").start().unwrap();
    let keyed = || SeedRecord::new().key("k");
    for (record, code) in [
        (SeedRecord::new().partition(1), ErrorCode::INVALID_RECORD),
        (keyed().partition(1).value([0; 200]), ErrorCode::MESSAGE_TOO_LARGE),
        (keyed().partition(2), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    ] {
        assert_eq!(cluster.seed("t", [keyed().partition(0), record]).unwrap_err().code(), Some(code));
    }
    assert_eq!(cluster.records("t", 0).unwrap(), []);
    assert_eq!(cluster.group_offsets("g").unwrap(), [].into());
}

#[test]
fn a_topics_setting_in_the_builder_must_be_valid_and_have_its_topic() {
    let refusal = |topic, key| {
        EmbeddedCluster::builder().topic("t", 1, 1).topic_config(topic, key, "1").start().unwrap_err()
    };
    assert!(refusal("typo", "retention.ms").to_string().contains("not among those to create"));
    assert_eq!(refusal("t", "retention").code(), Some(ErrorCode::INVALID_CONFIG));
}

#[test]
fn names_that_differ_only_in_dots_and_underscores_collide_among_many() {
    let builder = (0..200)
        .fold(EmbeddedCluster::builder(), |builder, number| builder.topic(format!("a.b_{number}"), 1, 1));
    let cluster = builder.topic("_", 1, 1).start().unwrap();
    let code = |name| cluster.create_topic(name, 1, 1).err().and_then(|error| error.code());
    assert_eq!(code("a.b_17"), Some(ErrorCode::TOPIC_ALREADY_EXISTS));
    assert_eq!(["a_b.17", "a.b.199", "a_b_0"].map(code), [Some(ErrorCode::INVALID_TOPIC_EXCEPTION); 3]);
    assert_eq!(["a_b.200", "a_b", "a.b_17.", "__"].map(code), [None; 4]);
}
