//! Every part of a record, in every codec.

use std::time::UNIX_EPOCH;

use kmeta::{Header, Record};

use super::{connect, create, delete, random_text, read_with_java, read_with_kcat};
use crate::cluster::{Kafka, fresh_name};
use crate::requests::Place;
use crate::support::fake_broker::PATIENCE;

/// In the order of their ids.
const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

#[derive(Clone)]
struct Sample {
    timestamp: i64,
    key: Option<String>,
    value: Option<String>,
    headers: &'static [(&'static str, Option<&'static str>)],
}

impl Sample {
    /// As the readers print it, after the partition and the offset.
    fn line(&self) -> String {
        let sized =
            |field: &Option<String>| field.as_ref().map_or("-1:".into(), |it| format!("{}:{it}", it.len()));
        let headers: Vec<_> =
            self.headers.iter().map(|(key, value)| format!("{key}={}", value.unwrap_or("NULL"))).collect();
        format!("{}\t{}\t{}\t{}", self.timestamp, sized(&self.key), sized(&self.value), headers.join(","))
    }
}

/// Each mix of null, empty and filled parts, with times that jump both ways.
fn small_samples() -> Vec<Sample> {
    let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let mut times = [now, 0, now - 1, 1_234_567_890_123, now + 60_000].into_iter().cycle();
    let header_lists: [&[_]; 3] = [
        &[],
        &[("null", None)],
        &[("twice", Some("1")), ("empty", Some("")), ("twice", None), ("", Some("ß")), ("ü", Some("1"))],
    ];
    let mut samples = Vec::new();
    for key in [None, Some(""), Some("schlüssel")] {
        for value in [None, Some(""), Some("value")] {
            samples.extend(header_lists.map(|headers| Sample {
                timestamp: times.next().unwrap(),
                key: key.map(String::from),
                value: value.map(String::from),
                headers,
            }));
        }
    }
    samples
}

/// Several of snappy's and LZ4's blocks: ones that shrink, ones that don't, and a record that spans some.
fn large_samples() -> Vec<Sample> {
    let mut random = fastrand::Rng::with_seed(2);
    let mut values = vec![random_text(&mut random, 150_000), "x".repeat(150_000)];
    values.extend((0..300).map(|length| random_text(&mut random, length).repeat(3)));
    let fill = |(value, sample)| Sample { value: Some(value), ..sample };
    values.into_iter().zip(small_samples().into_iter().cycle()).map(fill).collect()
}

fn assert_same_lines<'a>(reader: &str, read: impl Iterator<Item = &'a str>, expected: &[String]) {
    let read: Vec<_> = read.collect();
    read.iter()
        .zip(expected)
        .for_each(|(read, sent)| assert!(read == sent, "{reader}: {read:.200}\nsent: {sent:.200}"));
    assert_eq!(read.len(), expected.len(), "{reader}");
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn each_codec_is_stored_and_reads_back_in_java_and_kcat() {
    let (kafka, topic) = (Kafka::take(), fresh_name("formats"));
    // Some timestamps are old enough to expire.
    create(&kafka, &topic, 1, &[("retention.ms", "-1")]);
    let (small, large, mut expected) = (small_samples(), large_samples(), Vec::new());
    for (id, codec) in CODECS.into_iter().enumerate() {
        let producer =
            connect(&kafka, &format!("compression.type={codec}\nbatch.size=1000000\nlinger.ms=60000"));
        producer.partitions_for(&topic).unwrap();
        // A batch that wouldn't shrink is stored as it is.
        for (batch, id, least_bytes) in [(&small[..1], 0, 0), (&small[..], id, 0), (&large[..], id, 64 << 10)]
        {
            let first_offset = expected.len() as i64;
            for sample in batch {
                let header = |&(key, value): &(&'static str, Option<&'static str>)| {
                    value.map_or(Header::null(key), |it| Header::new(key, it))
                };
                let headers: Vec<_> = sample.headers.iter().map(header).collect();
                let record = Record::new(&topic).timestamp(sample.timestamp).headers(&headers);
                let record = sample.key.as_ref().map_or(record, |key| record.key(key));
                producer.send(sample.value.as_ref().map_or(record, |value| record.value(value))).unwrap();
                expected.push(format!("0\t{}\t{}", expected.len(), sample.line()));
            }
            producer.flush(PATIENCE).unwrap();

            let stored = kafka.brokers().fetch(Place::of(&topic), first_offset).records.unwrap();
            let (codec_id, records) =
                (stored[22] & 7, u32::from_be_bytes(stored[57..61].try_into().unwrap()));
            assert_eq!((codec_id as usize, records as usize), (id, batch.len()), "{codec}");
            assert!(stored.len() > least_bytes, "{codec}: {} bytes", stored.len());
        }
    }

    let java = read_with_java(&kafka, &topic);
    assert_same_lines("Java", java.lines().map(|line| line.split_once('\t').unwrap().1), &expected);
    let kcat = read_with_kcat(&kafka, &topic, "%p\t%o\t%T\t%K:%k\t%S:%s\t%h\n");
    assert_same_lines("kcat", kcat.lines(), &expected);
    delete(&kafka, &topic);
}
