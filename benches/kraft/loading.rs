//! A snapshot of a million partitions, and one change on it.

use std::process::Command;
use std::time::Instant;

use kmeta::kraft::Replay;

use crate::encoding::*;
use crate::quantile;
use crate::support::counting;
use crate::support::process::{self, kafka_script};

const BROKERS: i32 = 100;
const TOPICS: u128 = 10_000;
const PARTITIONS: i32 = 100;
const ROUNDS: usize = 9;
const CHANGES: usize = 20_000;

/// Ids are random, as Kafka's are.
fn topic_id(number: u128) -> u128 {
    fastrand::Rng::with_seed(number as u64).u128(1..)
}

fn replicas(topic: u128, number: i32) -> [i32; 3] {
    [0, 1, 2].map(|step| (topic as i32 * 7 + number + step) % BROKERS + 1)
}

fn million_partitions() -> Vec<u8> {
    let mut values = vec![feature("metadata.version", 25)];
    values.extend(brokers(BROKERS));
    for number in 0..TOPICS {
        let id = topic_id(number);
        values.push(topic(id, &format!("topic-{number:05}")));
        values
            .extend((0..PARTITIONS).map(|partition_number| {
                partition(id, partition_number, &replicas(number, partition_number))
            }));
    }
    // As Kafka batches them.
    snapshot(0, &values, 1024)
}

/// Milliseconds from bytes, milliseconds from decoded records, and the bytes that the image holds.
fn in_java(snapshot: &[u8]) -> [f64; 3] {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, snapshot).unwrap();
    let mut java = Command::new("java");
    java.args(["-Xms3g", "-Xmx3g", "-XX:+UseG1GC", "-cp", kafka_script(&["classpath"], "").trim()]);
    java.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/kraft/LoadSnapshot.java"))
        .arg(file.path())
        .arg(ROUNDS.to_string());
    let figures =
        Vec::from_iter(process::run(&mut java, "").split_whitespace().map(|it| it.parse::<f64>().unwrap()));
    assert_eq!(figures[3], TOPICS as f64 * f64::from(PARTITIONS));
    [figures[0], figures[1], figures[2]]
}

pub fn run() {
    let bytes = million_partitions();
    let load = || {
        let mut replay = Replay::new(None);
        replay.load_snapshot(0, &bytes[..]).unwrap();
        replay
    };
    let mut times = [(); ROUNDS].map(|()| {
        let started = Instant::now();
        let _replay = load();
        started.elapsed().as_secs_f64() * 1e3
    });
    let ours = quantile(&mut times, 0.5);
    let (replay, counts) = counting::count(load);
    let available =
        replay.metadata().snapshot().topics().map(|topic| topic.available_partitions().len()).sum::<usize>();
    assert_eq!(available, TOPICS as usize * PARTITIONS as usize);
    let [held, peak] = [counts.live_bytes, counts.peak_bytes].map(|bytes| bytes as f64 / 1e6);
    println!(
        "kmeta loads {} MB in {ours:.0} ms, and holds {held:.1} MB; at most {peak:.1} MB",
        bytes.len() / 1_000_000
    );
    println!("one partition's change is published in {:.1} µs", one_change(replay));

    let [from_bytes, from_records, image] = in_java(&bytes);
    println!("Kafka loads it in {from_bytes:.0} ms: {:.1} times as long", from_bytes / ours);
    println!(
        "  from records that are decoded already, in {from_records:.0} ms: {:.1} times",
        from_records / ours
    );
    println!("  and holds {:.1} MB: {:.1} times as much", image / 1e6, image / 1e6 / held);
}

/// A new leader and a smaller ISR, in a random partition.
fn one_change(mut replay: Replay) -> f64 {
    let mut log = Log::default();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..CHANGES {
        let (topic, number) = (random.u128(..TOPICS), random.i32(0..PARTITIONS));
        let survivors = &replicas(topic, number)[1..];
        log.add(&[change(
            topic_id(topic),
            number,
            &[(0, ids(survivors)), (1, survivors[0].to_be_bytes().into())],
        )]);
    }
    let first = replay.metadata().version().get();
    let started = Instant::now();
    for batch in &log.batches {
        replay.apply(&batch.bytes).unwrap();
    }
    let micros = started.elapsed().as_secs_f64() * 1e6 / CHANGES as f64;
    assert_eq!(replay.metadata().version().get() - first, CHANGES as u64);
    micros
}
