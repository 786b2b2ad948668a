//! The Rust contenders. `go/consumer` and `java/ConsumerContender.java` do the same.

use std::time::Duration;
use std::{io, mem};

use kmeta::{Config, OffsetReset};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tokio::runtime::Builder;

use crate::{PATIENCE, RECORD_BYTES, TOPIC};

pub const COMMAND: &str = "contend";
const COMMIT_EVERY: Duration = Duration::from_millis(100);
/// Larger batches than Java's default of 500 spare the peers some work.
const POLL_RECORDS: i32 = 5000;

/// One reading of the topic. Every record must come, in order.
struct Pass<'a> {
    bootstrap: &'a str,
    group: Option<&'a str>,
    next_offsets: Vec<i64>,
    left: usize,
}

impl Pass<'_> {
    fn partitions(&self) -> std::ops::Range<i32> {
        0..self.next_offsets.len() as i32
    }

    #[inline]
    fn check(&mut self, partition: i32, offset: i64, key: Option<&[u8]>, value: Option<&[u8]>) {
        let bytes = key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
        assert_eq!((offset, bytes), (self.next_offsets[partition as usize], RECORD_BYTES));
        self.next_offsets[partition as usize] += 1;
        self.left -= 1;
    }
}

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

pub fn serve(name: &str, bootstrap: &str, partitions: usize, records: usize) {
    // One thread, so that the async peers wake nobody on another core.
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    for line in io::stdin().lines().map(Result::unwrap) {
        let group = Some(&*line).filter(|group| !group.is_empty());
        let pass = Pass { bootstrap, group, next_offsets: vec![0; partitions], left: records };
        let started = cpu_seconds();
        match name {
            "kmeta" => with_kmeta(pass),
            "rdkafka" => with_rdkafka(pass),
            "krafka" => runtime.block_on(with_krafka(pass)),
            "kacrab" => runtime.block_on(with_kacrab(pass)),
            _ => panic!("{name} is no contender"),
        }
        println!("{}", cpu_seconds() - started);
    }
}

fn with_kmeta(mut pass: Pass<'_>) {
    let config = Config::new(pass.bootstrap)
        .auto_offset_reset(OffsetReset::Earliest)
        .auto_commit_interval(COMMIT_EVERY);
    let mut consumer =
        kmeta::Consumer::connect(pass.group.into_iter().fold(config, Config::group_id)).unwrap();
    match pass.group {
        Some(_) => consumer.subscribe([TOPIC]).unwrap(),
        None => consumer.assign(pass.partitions().map(|partition| (TOPIC, partition))).unwrap(),
    }
    while pass.left > 0 {
        let record = consumer.poll(PATIENCE).unwrap().unwrap();
        pass.check(record.partition(), record.offset(), record.key(), record.value());
    }
    consumer.close(PATIENCE).unwrap();
}

fn with_rdkafka(mut pass: Pass<'_>) {
    let commits = pass.group.is_some().to_string();
    // kmeta always checks CRCs. The rest spares librdkafka work, and its pauses when the queue is full.
    let settings = [
        ("bootstrap.servers", pass.bootstrap),
        ("group.id", pass.group.unwrap_or("unused")),
        ("auto.offset.reset", "earliest"),
        ("check.crcs", "true"),
        ("isolation.level", "read_uncommitted"),
        ("enable.auto.commit", &commits),
        ("enable.auto.offset.store", &commits),
        ("auto.commit.interval.ms", &COMMIT_EVERY.as_millis().to_string()),
        ("enable.metrics.push", "false"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    let config = ClientConfig::from_iter(settings.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let consumer: BaseConsumer = config.create().unwrap();
    let mut partitions = TopicPartitionList::new();
    for partition in pass.partitions() {
        partitions.add_partition_offset(TOPIC, partition, Offset::Beginning).unwrap();
    }
    match pass.group {
        Some(_) => consumer.subscribe(&[TOPIC]).unwrap(),
        None => consumer.assign(&partitions).unwrap(),
    }
    while pass.left > 0 {
        if let Some(record) = consumer.poll(PATIENCE).map(Result::unwrap) {
            pass.check(record.partition(), record.offset(), record.key(), record.payload());
        }
    }
}

async fn with_krafka(mut pass: Pass<'_>) {
    let kafka = krafka::Kafka::builder(pass.bootstrap).connect().await.unwrap();
    let builder = pass.group.map_or_else(|| kafka.consumer_without_group(), |group| kafka.consumer(group));
    let builder = builder.auto_offset_reset(krafka::consumer::AutoOffsetReset::Earliest);
    let builder = builder.max_poll_records(POLL_RECORDS).max_buffered_records(1_000_000);
    let consumer = builder.auto_commit_interval(COMMIT_EVERY).build().await.unwrap();
    match pass.group {
        Some(_) => consumer.subscribe([TOPIC]).await.unwrap(),
        None => consumer.assign(TOPIC, pass.partitions().collect()).await.unwrap(),
    }
    while pass.left > 0 {
        for record in consumer.poll(PATIENCE).await.unwrap() {
            pass.check(record.partition, record.offset, record.key.as_deref(), record.value.as_deref());
        }
    }
    consumer.close().await.unwrap();
}

async fn with_kacrab(mut pass: Pass<'_>) {
    let settings = [
        ("bootstrap.servers", pass.bootstrap),
        ("group.id", pass.group.unwrap_or("unused")),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", &pass.group.is_some().to_string()),
        ("auto.commit.interval.ms", &COMMIT_EVERY.as_millis().to_string()),
        ("max.poll.records", &POLL_RECORDS.to_string()),
    ];
    let mut consumer =
        kacrab::consumer::Consumer::from_map(settings.map(|(key, value)| (key, value.to_owned())))
            .await
            .unwrap();
    match pass.group {
        Some(_) => consumer.subscribe([TOPIC]).unwrap(),
        None => consumer
            .assign(pass.partitions().map(|it| kacrab::common::TopicPartition::new(TOPIC, it)))
            .unwrap(),
    }
    while pass.left > 0 {
        for record in consumer.poll(PATIENCE).await.unwrap() {
            pass.check(record.partition, record.offset, record.key.as_deref(), record.value.as_deref());
        }
    }
    consumer.close().await;
}
