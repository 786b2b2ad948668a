//! What the producer writes to Kafka, as other clients read it.

mod faults;
mod formats;
mod topics;

use kmeta::{Config, Producer};

use crate::cluster::Kafka;
use crate::requests::{Topic, assigned};
use crate::support::process::kafka_script;

fn connect(kafka: &Kafka, settings: &str) -> Producer {
    Producer::connect(Config::new(&kafka.bootstrap).properties(settings).unwrap()).unwrap()
}

/// Partition 0 is led by broker 1, and the others by the next in turn.
pub fn create(kafka: &Kafka, topic: &str, partitions: usize, configs: &[(&str, &str)]) {
    let rotations: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    let replicas: Vec<_> = rotations.into_iter().cycle().take(partitions).collect();
    assert_eq!(kafka.brokers().create(&[assigned(topic, &replicas, configs)], false)[0].0, 0);
}

/// Also so that brokers which later tests restart have less to recover.
pub fn delete(kafka: &Kafka, topic: &str) {
    assert_eq!(kafka.brokers().delete(Topic::Name(topic), None), 0);
}

/// See `Consume.java` for the lines.
pub fn read_with_java(kafka: &Kafka, topic: &str) -> String {
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/Consume.java");
    kafka_script(&["java", program, &kafka.bootstrap, topic], "")
}

fn read_with_kcat(kafka: &Kafka, topic: &str, format: &str) -> String {
    kafka.kcat(
        &["-C", "-e", "-t", topic, "-f", format, "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10"],
        "",
    )
}

fn random_text(random: &mut fastrand::Rng, length: usize) -> String {
    (0..length).map(|_| random.alphanumeric()).collect()
}
