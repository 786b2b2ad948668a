//! Kafka reads our segments, and we read Kafka's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{env, fs};

use kafka_protocol::records::{Compression, Record};
use kmeta::embedded::EmbeddedCluster;
use tempfile::TempDir;

use crate::cluster::{Kafka, fresh_name};
use crate::java::{attempt_tool, run_tool};
use crate::requests::{Brokers, EARLIEST, LATEST, MAX_TIMESTAMP, Place, SET, Topic, assigned};
use crate::support::raw_client::{Batch, decode_records};

pub const DUMP: &str = "org.apache.kafka.tools.DumpLogSegments";
const RECORDS_PER_BATCH: usize = 5;

/// Batches whose timestamps rise on the whole, but not from one record or batch to the next.
fn batches(count: usize, value_bytes: usize) -> Vec<Batch> {
    let (mut random, start) = (fastrand::Rng::with_seed(6), UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
    let batch = |number: usize| {
        let mut value = |_| (0..value_bytes).map(|_| random.alphanumeric()).collect::<String>();
        let batch = Batch::of((0..RECORDS_PER_BATCH).map(&mut value));
        let times = std::iter::repeat_with(|| start - 100_000 + 10 * number as i64 + random.i64(0..60));
        batch.timestamps(times).producer(7, 0, (number * RECORDS_PER_BATCH) as i32)
    };
    (0..count).map(batch).collect()
}

pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let sorted: BTreeSet<_> =
        paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect();
    sorted.into_iter().collect()
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

/// Every line of the tool's three checks that isn't one that it prints for sound files.
fn complaints(folder: &Path) -> Vec<String> {
    let mut complaints = Vec::new();
    let mut check = |option: &str, extensions: &[&str], is_sound: fn(&str) -> bool| {
        let paths = extensions.iter().flat_map(|extension| files(folder, extension));
        let list = paths.map(|path| path.display().to_string()).collect::<Vec<_>>().join(",");
        let (succeeded, printed) = attempt_tool(DUMP, &[option, "--files", &list]);
        let (headings, rest): (Vec<_>, Vec<_>) = printed.lines().partition(|it| it.starts_with("Dumping "));
        complaints.extend(rest.into_iter().filter(|line| !is_sound(line)).map(String::from));
        if !succeeded || headings.len() != list.split(',').count() {
            complaints.push(format!("{option} didn't get through"));
        }
    };
    check("--deep-iteration", &["log"], |line| {
        // It reports a gap from -1 for any segment but the first, also for Kafka's own.
        line.starts_with("Non-consecutive offsets in ")
            || line.starts_with("  -1 is followed by ")
            || line.starts_with("Log starting offset: ")
            || line.starts_with("| offset: ")
            || line.ends_with("isvalid: true")
    });
    check("--index-sanity-check", &["index", "timeindex"], |line| line.ends_with("passed sanity check."));
    check("--verify-index-only", &["index", "timeindex"], |_| false);
    complaints
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn dump_log_segments_verifies_our_logs_and_indexes_and_notices_damage() {
    let data = TempDir::new().unwrap();
    let builder = EmbeddedCluster::builder().data_dir(data.path()).set("log.segment.bytes", "40000");
    let cluster = builder.topic("t", 1, 3).start().unwrap();
    let brokers = Brokers::at(&cluster.bootstrap_servers());
    let codecs =
        [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
    for (number, batch) in batches(150, 200).into_iter().enumerate() {
        let broker = 1 + number as i32 / 50;
        cluster.move_leader("t", 0, broker).unwrap();
        let records = batch.codec(codecs[number % codecs.len()]).encode();
        assert_eq!(brokers.produce(Place { broker, ..Place::of("t") }, -1, records).error_code, 0);
    }
    drop(cluster);

    let folder = data.path().join("logs/t-0");
    assert_eq!(complaints(&folder), [""; 0]);
    let lines_with = |start: &str, path: &PathBuf| {
        let printed = run_tool(DUMP, &["--deep-iteration", "--files", path.to_str().unwrap()]);
        printed.lines().filter(|line| line.starts_with(start)).count()
    };
    let logs = files(&folder, "log");
    assert!(logs.len() >= 4, "{logs:?}");
    assert_eq!(logs.iter().map(|log| lines_with("| offset: ", log)).sum::<usize>(), 150 * RECORDS_PER_BATCH);
    for rolled in &logs[..logs.len() - 1] {
        assert!(lines_with("offset: ", &rolled.with_extension("index")) >= 5);
        assert!(lines_with("timestamp: ", &rolled.with_extension("timeindex")) >= 5);
    }

    // A byte of the first batch's records, of the first entry's offset, and of the first entry's time.
    for (extension, position, expected) in
        [("log", 100, "isvalid: false"), ("index", 3, "Mismatches in"), ("timeindex", 7, "mismatch")]
    {
        let copy = TempDir::new().unwrap();
        copy_files(&folder, copy.path());
        let damaged = &files(copy.path(), extension)[0];
        let mut bytes = fs::read(damaged).unwrap();
        bytes[position] ^= 1;
        fs::write(damaged, bytes).unwrap();
        let complaints = complaints(copy.path());
        assert!(complaints.iter().any(|line| line.contains(expected)), "{extension}: {complaints:?}");
    }
}

/// Where `scripts/kafka/cluster` has broker 1 keep its logs.
fn kafkas_log_folder(kafka: &Kafka) -> PathBuf {
    let path = |key| env::var_os(key).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = || path("XDG_CACHE_HOME").unwrap_or_else(|| path("HOME").unwrap().join(".cache"));
    let port = kafka.bootstrap.split([':', ',']).nth(1).unwrap();
    path("KMETA_CACHE").unwrap_or_else(|| caches().join("kmeta")).join(format!("cluster-{port}/1"))
}

fn fetch_all(brokers: &Brokers, place: Place<'_>) -> Vec<Record> {
    let mut records = Vec::new();
    loop {
        let fetched = brokers.fetch(place, records.len() as i64);
        assert_eq!(fetched.error_code, 0);
        match decode_records(fetched.records.unwrap()) {
            more if more.is_empty() => return records,
            more => records.extend(more),
        }
    }
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn segments_that_kafka_wrote_read_back_whole() {
    let (kafka, topic, data) = (Kafka::take(), fresh_name("segments"), TempDir::new().unwrap());
    let (theirs, place, sent) = (Brokers::at(&kafka.bootstrap), Place::of(&topic), batches(300, 2000));
    assert_eq!(theirs.create(&[assigned(&topic, &[&[1]], &[("segment.bytes", "1048576")])], false)[0].0, 0);
    for (codec, batches) in ["uncompressed", "gzip", "snappy", "lz4", "zstd"].iter().zip(sent.chunks(60)) {
        // So that it is Kafka that compresses.
        assert_eq!(theirs.alter(&topic, (SET, "compression.type", codec), false), 0);
        batches.iter().for_each(|batch| assert_eq!(theirs.produce(place, -1, batch.encode()).error_code, 0));
    }

    let builder = EmbeddedCluster::builder().brokers(1).data_dir(data.path()).topic(&topic, 1, 1);
    drop(builder.clone().start().unwrap());
    let folder = data.path().join(format!("logs/{topic}-0"));
    copy_files(&kafkas_log_folder(&kafka).join(format!("{topic}-0")), &folder);
    let indexes = files(&folder, "index");
    assert!(indexes.len() >= 3, "{indexes:?}");
    assert!(fs::read(indexes.last().unwrap()).unwrap().ends_with(&[0; 1024]), "it isn't preallocated");

    let records = fetch_all(&theirs, place);
    assert!(
        records.iter().map(|it| &it.value).eq(sent.iter().flat_map(|it| &it.records).map(|it| &it.value))
    );
    let near = records.iter().step_by(29).flat_map(|record| [record.timestamp, record.timestamp + 1]);
    let times: Vec<_> = near.chain([EARLIEST, LATEST, MAX_TIMESTAMP, 0, i64::MAX]).collect();
    let offsets =
        |brokers: &Brokers| Vec::from_iter(times.iter().map(|time| brokers.list_offset(place, *time)));
    let their_offsets = offsets(&theirs);
    assert_eq!(theirs.delete(Topic::Name(&topic), None), 0);

    // The first start verifies the files, and the second trusts what the first left.
    for _ in 0..2 {
        let cluster = builder.clone().start().unwrap();
        let ours = Brokers::at(&cluster.bootstrap_servers());
        assert!(fetch_all(&ours, place) == records, "Fetch gives other records than Kafka's");
        let stored = cluster.records(&topic, 0).unwrap();
        let expected = records.iter().map(|it| (it.offset, it.timestamp, it.value.as_deref()));
        assert!(stored.iter().map(|it| (it.offset(), it.timestamp(), it.value())).eq(expected));
        let mut codecs: Vec<_> = stored.iter().map(|record| record.compression()).collect();
        codecs.dedup();
        assert_eq!(codecs.len(), 5, "{codecs:?}");
        for ((time, ours), theirs) in times.iter().zip(offsets(&ours)).zip(&their_offsets) {
            assert_eq!(
                (ours.error_code, ours.offset, ours.timestamp),
                (0, theirs.offset, theirs.timestamp),
                "{time}"
            );
        }
    }

    // The producer's last batch is known from Kafka's files, and the next one follows it.
    let cluster = builder.start().unwrap();
    let (ours, end) = (Brokers::at(&cluster.bootstrap_servers()), records.len() as i64);
    assert_eq!(ours.produce(place, -1, sent[299].encode()).base_offset, end - RECORDS_PER_BATCH as i64);
    assert_eq!(
        ours.produce(place, -1, Batch::of(["next"]).producer(7, 0, end as i32).encode()).base_offset,
        end
    );
}
