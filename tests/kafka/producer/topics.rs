//! Weaker acks, a topic's size limit, and topics that come and go.

use kmeta::{Delivery, ErrorCode, ErrorKind, Producer, Record};

use super::{connect, create, delete, random_text, read_with_kcat};
use crate::cluster::{Kafka, fresh_name};
use crate::requests::{LATEST, Place, assigned};
use crate::support::fake_broker::{PATIENCE, eventually};

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}-{number}")).collect()
}

fn send(producer: &Producer, topic: &str, values: &[String]) -> Vec<Delivery> {
    values.iter().map(|value| producer.send(Record::new(topic).value(value)).unwrap()).collect()
}

fn offsets(deliveries: Vec<Delivery>) -> Vec<Option<i64>> {
    deliveries.into_iter().map(|delivery| delivery.wait().unwrap().offset()).collect()
}

fn from_zero(count: usize) -> Vec<Option<i64>> {
    (0..count as i64).map(Some).collect()
}

fn values(kafka: &Kafka, topic: &str) -> Vec<String> {
    read_with_kcat(kafka, topic, "%s\n").lines().map(String::from).collect()
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn records_arrive_with_acks_0_and_1_and_only_the_latter_gives_offsets() {
    let (kafka, sent) = (Kafka::take(), numbered("record", 2000));
    for (acks, expected) in [(0, vec![None; sent.len()]), (1, from_zero(sent.len()))] {
        let (topic, producer) =
            (fresh_name("acks"), connect(&kafka, &format!("acks={acks}\nbatch.size=1000")));
        create(&kafka, &topic, 1, &[]);
        let deliveries = send(&producer, &topic, &sent);
        producer.close(PATIENCE).unwrap();
        assert_eq!(offsets(deliveries), expected);
        eventually("the followers have them all", || {
            kafka.brokers().list_offset(Place::of(&topic), LATEST).offset >= sent.len() as i64
        });
        assert_eq!(values(&kafka, &topic), sent);
        delete(&kafka, &topic);
    }
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn a_batch_over_the_topics_limit_is_split_until_only_the_oversized_record_fails() {
    let (kafka, mut random) = (Kafka::take(), fastrand::Rng::with_seed(3));
    // The very first, one amid several batches in flight, and the last.
    let oversized = [0, 400, 999];
    let length = |number| if oversized.contains(&number) { 20_000 } else { 200 };
    let sent: Vec<_> = (0..1000).map(|number| random_text(&mut random, length(number))).collect();
    for codec in ["none", "zstd"] {
        let topic = fresh_name("limit");
        create(&kafka, &topic, 1, &[("max.message.bytes", "10000")]);
        let producer =
            connect(&kafka, &format!("compression.type={codec}\nbatch.size=50000\nlinger.ms=60000"));
        let deliveries = send(&producer, &topic, &sent);
        assert_eq!(producer.flush(PATIENCE).unwrap_err().code(), Some(ErrorCode::MESSAGE_TOO_LARGE));

        let mut expected = Vec::new();
        for (number, delivery) in deliveries.into_iter().enumerate() {
            let fate = delivery.wait().map(|it| it.offset()).map_err(|error| (error.kind(), error.code()));
            if oversized.contains(&number) {
                assert_eq!(fate, Err((ErrorKind::Rejected, Some(ErrorCode::MESSAGE_TOO_LARGE))), "{codec}");
            } else {
                assert_eq!(fate, Ok(Some(expected.len() as i64)), "{codec}: record {number}");
                expected.push(sent[number].clone());
            }
        }
        let later = numbered("later", 10);
        send(&producer, &topic, &later);
        producer.close(PATIENCE).unwrap();
        assert_eq!(values(&kafka, &topic), [expected, later].concat(), "{codec}");
        delete(&kafka, &topic);
    }
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn a_send_creates_its_topic_and_follows_it_through_recreations() {
    let (kafka, topic) = (Kafka::take(), fresh_name("reborn"));
    let producer = connect(&kafka, "batch.size=1000");
    let assert_starts_anew = |life: &str| {
        let sent = numbered(life, 500);
        let deliveries = send(&producer, &topic, &sent);
        producer.flush(PATIENCE).unwrap();
        assert_eq!(offsets(deliveries), from_zero(sent.len()), "{life}");
        kafka.brokers().await_topic(&topic, |topic| topic.partitions.len() == 1);
        assert_eq!(values(&kafka, &topic), sent);
        delete(&kafka, &topic);
    };
    assert_starts_anew("created");
    // The second time only the id changes, and the third time the leader too.
    for (life, leader) in [("recreated", 1), ("in-place", 1), ("moved", 2)] {
        assert_eq!(kafka.brokers().create(&[assigned(&topic, &[&[leader, 3]], &[])], false)[0].0, 0);
        assert_starts_anew(life);
    }
    assert_starts_anew("created-again");
}
