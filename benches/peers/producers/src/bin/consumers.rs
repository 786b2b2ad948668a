//! Reads the same records with kmeta's consumer and with rdkafka's, and prints the records per second of CPU.
//! It is in this package so that librdkafka is built once.

#[path = "../../../src/page.rs"]
mod page;
#[path = "../../../src/results.rs"]
#[allow(dead_code, reason = "only its statistics and formats fit")]
mod results;

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, mem};

use kmeta::embedded::EmbeddedCluster;
use kmeta::{Config, OffsetReset, Producer, Record};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use results::{number, quantile};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TOPIC: &str = "records";
const PARTITIONS: i32 = 12;
const RECORDS: usize = 4_000_000;
/// These are read before the clock starts.
const WARM_UP: usize = 1_000;
const RECORD_BYTES: usize = 100;
const ROUNDS: usize = 5;
const TARGET: f64 = 2.0;
const PATIENCE: Duration = Duration::from_secs(60);

/// User and system time of all this process's threads.
fn cpu_seconds() -> f64 {
    // SAFETY: all zeros is a valid `timespec`, and the call only writes to it.
    let time = unsafe {
        let mut time: libc::timespec = mem::zeroed();
        assert_eq!(libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time), 0);
        time
    };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// `next` gives a record's partition, offset and size. Every record must come, in order.
fn measure(mut next: impl FnMut() -> (i32, i64, usize)) -> f64 {
    let (mut expected, mut started) = ([0; PARTITIONS as usize], 0.0);
    for count in 0..RECORDS {
        if count == WARM_UP {
            started = cpu_seconds();
        }
        let (partition, offset, bytes) = next();
        assert_eq!((offset, bytes), (expected[partition as usize], RECORD_BYTES));
        expected[partition as usize] += 1;
    }
    (RECORDS - WARM_UP) as f64 / (cpu_seconds() - started)
}

fn size(key: Option<&[u8]>, value: Option<&[u8]>) -> usize {
    key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len)
}

fn with_kmeta(bootstrap: &str) -> f64 {
    let mut consumer =
        kmeta::Consumer::connect(Config::new(bootstrap).auto_offset_reset(OffsetReset::Earliest)).unwrap();
    consumer.assign((0..PARTITIONS).map(|partition| (TOPIC, partition))).unwrap();
    measure(|| {
        let record = consumer.poll(PATIENCE).unwrap().unwrap();
        (record.partition(), record.offset(), size(record.key(), record.value()))
    })
}

fn with_rdkafka(bootstrap: &str) -> f64 {
    // kmeta always checks CRCs. The rest spares librdkafka work, and its pauses when the queue is full.
    let settings = [
        ("bootstrap.servers", bootstrap),
        ("group.id", "unused"),
        ("check.crcs", "true"),
        ("isolation.level", "read_uncommitted"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.metrics.push", "false"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    let consumer: BaseConsumer = settings
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect::<ClientConfig>()
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    (0..PARTITIONS)
        .for_each(|partition| partitions.add_partition_offset(TOPIC, partition, Offset::Beginning).unwrap());
    consumer.assign(&partitions).unwrap();
    measure(|| {
        let record = consumer.poll(PATIENCE).unwrap().unwrap();
        (record.partition(), record.offset(), size(record.key(), record.payload()))
    })
}

fn main() {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => compare(),
        [name, bootstrap] if name == "kmeta" => println!("{}", with_kmeta(bootstrap)),
        [name, bootstrap] if name == "rdkafka" => println!("{}", with_rdkafka(bootstrap)),
        _ => panic!("it takes no arguments"),
    }
}

fn compare() {
    let cluster = EmbeddedCluster::builder().topic(TOPIC, PARTITIONS, 3).start().unwrap();
    let bootstrap = cluster.bootstrap_servers();
    let producer = Producer::connect(Config::new(&bootstrap).linger(PATIENCE)).unwrap();
    producer.partitions_for(TOPIC).unwrap();
    for key in (0..RECORDS as u128).map(u128::to_be_bytes) {
        producer.send(Record::new(TOPIC).key(&key).value(&[b'v'; RECORD_BYTES - 16])).unwrap();
    }
    producer.close(PATIENCE).unwrap();

    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (name, samples) in ["kmeta", "rdkafka"].into_iter().zip(&mut samples) {
            let output = Command::new(env::current_exe().unwrap()).args([name, &bootstrap]).output().unwrap();
            assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
            samples.push(str::from_utf8(&output.stdout).unwrap().trim().parse().unwrap());
        }
    }
    let medians = samples.each_ref().map(|samples| quantile(samples, 0.5));
    let [ours, theirs] = [0, 1].map(|who| {
        let half_range = (quantile(&samples[who], 1.0) - quantile(&samples[who], 0.0)) / 2.0;
        format!("{} ±{:.0}%", number(medians[who]), half_range / medians[who] * 100.0)
    });
    let ratio = medians[0] / medians[1];
    let verdict = if ratio >= TARGET { "met" } else { "**missed**" };
    let table = format!(
        "| Measure | kmeta | rdkafka | Ratio | Target | |\n|---|--:|--:|--:|--:|---|\n\
         | records per CPU second | {ours} | {theirs} | {ratio:.2}× | ≥ {TARGET:.2}× | {verdict} |\n"
    );
    println!("{table}");
    page::replace(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs/benchmarks.md"),
        "the consumers binary",
        &table,
    );
}
