//! The client, the producer and the consumer, against the versions that Kafka 3.9 speaks.

use std::process::Command;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, TopicName};

use super::cluster::{Kafka, PATIENCE, PLAINTEXT, facts, run, text, until_equal};
use crate::{Client, Config, Consumer, OffsetReset, Producer, Query, Record};

/// In the order of their ids.
const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

fn producer(kafka: &Kafka, codec: &str) -> Producer {
    let settings = [("enable.idempotence", "true"), ("compression.type", codec), ("linger.ms", "60000")];
    let config =
        settings.iter().try_fold(Config::new(&kafka.bootstrap), |it, (key, value)| it.set(key, value));
    Producer::connect(config.unwrap()).unwrap()
}

/// Sends one batch to each of two partitions, and gives the records as the readers print them.
fn send(producer: &Producer, topic: &str, label: &str) -> Vec<String> {
    producer.partitions_for(topic).unwrap();
    let send_one = |number: i32| {
        let (key, value) = (format!("{label}-{number}"), label.repeat(20));
        let delivery =
            producer.send(Record::new(topic).partition(number % 2).key(&key).value(&value)).unwrap();
        (delivery, key, value)
    };
    let sent: Vec<_> = (0..40).map(send_one).collect();
    producer.flush(PATIENCE).unwrap();
    let lines = sent.into_iter().map(|(delivery, key, value)| {
        let delivered = delivery.wait().unwrap();
        format!("{} {} {key} {value}", delivered.partition(), delivered.offset().unwrap())
    });
    lines.collect()
}

fn sorted(lines: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut lines: Vec<String> = lines.into_iter().map(Into::into).collect();
    lines.sort_unstable();
    lines
}

fn read_with_kcat(kafka: &Kafka, topic: &str) -> Vec<String> {
    let args = ["-b", &kafka.bootstrap, "-C", "-e", "-q", "-t", topic, "-f", "%p %o %k %s\n"];
    sorted(run(Command::new("kcat").args(args)).lines())
}

#[test]
#[ignore = "needs Kafka 3.9: scripts/kafka/older"]
fn a_client_follows_a_topic() {
    let kafka = Kafka::take();
    let topic = kafka.create("followed", &[&[1, 2], &[2, 1]]);
    let client =
        Client::connect(Config::new(&kafka.bootstrap).set("metadata.max.age.ms", "200").unwrap()).unwrap();
    let _handle = client.metadata().await_topic(&topic, PATIENCE).unwrap();
    // Kafka 4 would answer in version 13.
    assert_eq!(client.query(Query::default(), PATIENCE).unwrap().api_version(), 12);

    kafka.expand(&topic, &[2, 1]);
    let theirs = kafka.ask(1, PLAINTEXT, Query::default().topics([&topic]));
    until_equal("the client to catch up", || (facts(&client.metadata().snapshot()), facts(&theirs)));
}

#[test]
#[ignore = "needs Kafka 3.9: scripts/kafka/older"]
fn an_idempotent_producer_writes_each_codec() {
    let kafka = Kafka::take();
    let (topic, mut sent) = (kafka.create("codecs", &[&[1, 2], &[2, 1]]), Vec::new());
    for (id, codec) in (0..).zip(CODECS) {
        let (producer, first_offset) = (producer(&kafka, codec), sent.len() as i64 / 2);
        sent.extend(send(&producer, &topic, codec));

        let wanted =
            FetchPartition::default().with_fetch_offset(first_offset).with_partition_max_bytes(1 << 20);
        let wanted = FetchTopic::default().with_topic(TopicName(text(&topic))).with_partitions(vec![wanted]);
        let mut response = kafka.call(1, &FetchRequest::default().with_topics(vec![wanted]), 12);
        let batch = response.responses.remove(0).partitions.remove(0).records.unwrap();
        let (codec_id, producer_id) = (batch[22] & 7, i64::from_be_bytes(batch[43..51].try_into().unwrap()));
        assert_eq!(codec_id, id, "{codec}");
        assert!(producer_id >= 0, "{codec}");
    }
    assert_eq!(read_with_kcat(&kafka, &topic), sorted(sent));
}

#[test]
#[ignore = "needs Kafka 3.9: scripts/kafka/older"]
fn a_group_reads_each_codec_and_resumes_from_its_commits() {
    let kafka = Kafka::take();
    let topic = kafka.create("grouped", &[&[1, 2], &[2, 1]]);
    // The second member would start with the first one's records if it missed the commits.
    for codecs in [&CODECS[..], &CODECS[..1]] {
        let sent = sorted(codecs.iter().flat_map(|codec| send(&producer(&kafka, codec), &topic, codec)));
        let config = Config::new(&kafka.bootstrap).group_id(&topic).auto_offset_reset(OffsetReset::Earliest);
        let mut consumer = Consumer::connect(config).unwrap();
        consumer.subscribe([&topic]).unwrap();
        let read = sorted(sent.iter().map(|_| {
            let record = consumer.poll(PATIENCE).unwrap().unwrap();
            let [key, value] = [record.key(), record.value()].map(|it| str::from_utf8(it.unwrap()).unwrap());
            format!("{} {} {key} {value}", record.partition(), record.offset())
        }));
        assert_eq!(read, sent);
        consumer.close(PATIENCE).unwrap();
    }
}
