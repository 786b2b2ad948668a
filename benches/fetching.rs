//! `cargo bench --all-features --bench fetching`: how fair the consumer is, and how much memory it takes.
//! It uses the system's allocator, and reads Linux's `/proc`.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use kmeta::embedded::EmbeddedCluster;
use kmeta::{Compression, Config, ConsumedRecord, Consumer, OffsetReset, Position, Producer, Record};

const PATIENCE: Duration = Duration::from_secs(60);
const BACKLOG: usize = 2_000_000;
const PAUSE: Duration = Duration::from_millis(2);
const RECORDS_BETWEEN_PAUSES: usize = 500;
const MIB: usize = 1 << 20;
const PREFETCH_MIB: usize = 64;

fn cluster(brokers: usize, partitions: usize) -> EmbeddedCluster {
    let builder =
        EmbeddedCluster::builder().brokers(brokers).set("message.max.bytes", (11 * MIB).to_string());
    builder.topic("t", partitions as i32, 1).start().unwrap()
}

/// To the first so many partitions in turn.
fn fill(
    cluster: &EmbeddedCluster,
    partitions: usize,
    records: usize,
    bytes: usize,
    codec: Compression,
) -> Producer {
    let config = Config::new(cluster.bootstrap_servers()).compression_type(codec).max_request_size(11 * MIB);
    let producer = Producer::connect(config).unwrap();
    let value = vec![b'v'; bytes];
    for number in 0..records {
        producer.send(Record::new("t").partition((number % partitions) as i32).value(&value)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    producer
}

fn reader(bootstrap: &str, partitions: usize) -> Consumer {
    let mut consumer =
        Consumer::connect(Config::new(bootstrap).auto_offset_reset(OffsetReset::Earliest)).unwrap();
    consumer.assign((0..partitions as i32).map(|partition| ("t", partition))).unwrap();
    consumer
}

fn next(consumer: &mut Consumer) -> ConsumedRecord {
    consumer.poll(PATIENCE).unwrap().unwrap()
}

fn row(what: &str, measured: f64, target: f64, unit: &str) {
    let verdict = if measured <= target { "met" } else { "**missed**" };
    println!("| {what} | {measured:.1}{unit} | {target:.1}{unit} | {verdict} |");
}

/// The caller is slow enough for the prefetch to be full, and the record has had time to arrive.
fn quiet_beside_backlog(codec: Compression) {
    let cluster = cluster(1, 2);
    let producer = fill(&cluster, 1, BACKLOG, 100, codec);
    let mut consumer = reader(&cluster.bootstrap_servers(), 2);
    next(&mut consumer);
    thread::sleep(Duration::from_millis(700));
    producer.send(Record::new("t").partition(1).value("quiet")).unwrap().wait().unwrap();
    thread::sleep(Duration::from_millis(20));
    let before = (0..).take_while(|_| next(&mut consumer).partition() == 0).count();
    row(
        &format!("records that pass a quiet partition's, codec {codec:?}"),
        (before * 100) as f64 / MIB as f64,
        1.0,
        " MiB",
    );
}

fn seek_when_caught_up() {
    let cluster = cluster(1, 2);
    fill(&cluster, 1, 1, 100, Compression::None);
    let mut consumer = reader(&cluster.bootstrap_servers(), 2);
    next(&mut consumer);
    let waits = (0..20).map(|_| {
        thread::sleep(Duration::from_millis(33));
        let started = Instant::now();
        consumer.seek(("t", 0), Position::Offset(0)).unwrap();
        next(&mut consumer);
        started.elapsed()
    });
    row(
        "from a seek to its record, the longest of 20",
        waits.max().unwrap().as_secs_f64() * 1000.0,
        50.0,
        " ms",
    );
}

/// Against a reader that sleeps as often, and doesn't pause.
fn short_pauses() {
    let cluster = cluster(1, 2);
    let records = BACKLOG / 5;
    fill(&cluster, 1, records, 100, Compression::None);
    for (partitions, what) in [(1, "alone"), (2, "beside an idle partition")] {
        let [plain, pausing] = [false, true].map(|pauses| {
            let mut consumer = reader(&cluster.bootstrap_servers(), partitions);
            let started = Instant::now();
            for _ in 0..records / RECORDS_BETWEEN_PAUSES {
                (0..RECORDS_BETWEEN_PAUSES).for_each(|_| drop(next(&mut consumer)));
                if pauses {
                    consumer.pause(("t", 0)).unwrap();
                    assert!(consumer.poll(PAUSE).unwrap().is_none());
                    consumer.resume(("t", 0)).unwrap();
                } else {
                    thread::sleep(PAUSE);
                }
            }
            [started.elapsed().as_secs_f64(), consumer.handle().stats().fetched_bytes() as f64]
        });
        row(&format!("time with short pauses, {what}"), pausing[0] / plain[0], 1.5, "×");
        row("the bytes that it fetches", pausing[1] / plain[1], 1.5, "×");
    }
}

fn mebibytes(field: &str) -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.split_whitespace().skip_while(|word| *word != field).nth(1).unwrap().parse::<f64>().unwrap()
        / 1024.0
}

/// In a process of its own. It prints the greatest growth.
fn read_and_keep(bootstrap: &str, [partitions, records, kept]: [usize; 3]) {
    let before = mebibytes("VmRSS:");
    let mut consumer = reader(bootstrap, partitions);
    thread::sleep(Duration::from_secs(2));
    let mut keeps = Vec::new();
    for number in 0..records {
        let record = next(&mut consumer);
        keeps.extend((kept > 0 && number % (records / kept) == 0).then(|| record.detached()));
    }
    assert_eq!(keeps.len(), kept);
    println!("{}", mebibytes("VmHWM:") - before);
}

fn resident(what: &str, brokers: usize, records: usize, bytes: usize, kept: usize) {
    let cluster = cluster(brokers, brokers);
    fill(&cluster, brokers, records, bytes, Compression::None);
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["read", &cluster.bootstrap_servers()])
        .args([brokers, records, kept].map(|it| it.to_string()));
    let growth = String::from_utf8(command.output().unwrap().stdout).unwrap().trim().parse().unwrap();
    row(what, growth, (PREFETCH_MIB + 16) as f64 + bytes as f64 / MIB as f64, " MiB");
}

fn main() {
    if let [word, bootstrap, counts @ ..] = &Vec::from_iter(env::args().skip(1))[..]
        && word == "read"
    {
        return read_and_keep(bootstrap, [0, 1, 2].map(|index| counts[index].parse().unwrap()));
    }
    println!("| Measure | Result | Target | |\n|---|--:|--:|---|");
    [Compression::None, Compression::Zstd].into_iter().for_each(quiet_beside_backlog);
    seek_when_caught_up();
    short_pauses();
    resident("resident memory, 100 brokers with records of 1 MB", 100, 400, 1_000_000, 0);
    resident("resident memory, 30 brokers with records of 10 MB", 30, 90, 10_000_000, 0);
    resident("resident memory, keeping 100 `detached` records out of 300 MB", 3, 300_000, 1000, 100);
}
