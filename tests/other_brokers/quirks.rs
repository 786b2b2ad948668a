//! The habits of other brokers, one at a time, before the embedded cluster.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, FetchResponse, ProduceResponse};
use kmeta::embedded::{Api, EmbeddedCluster, Fault};
use kmeta::{
    Acks, Client, Cluster, Config, Consumer, ErrorCode, ErrorKind, OffsetReset, Position, Producer, Query,
    Record,
};

use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::proxy::{Reaction, scripted};
use crate::support::sasl_front::SaslFront;

fn cluster() -> (EmbeddedCluster, Config) {
    let cluster =
        EmbeddedCluster::builder().brokers(1).topic("t", 1, 1).topic("other", 1, 1).start().unwrap();
    let config = Config::new(cluster.bootstrap_servers())
        .group_id("g")
        .auto_offset_reset(OffsetReset::Earliest)
        .fetch_max_wait(Duration::from_millis(20))
        .retry_backoff(Duration::from_millis(5));
    (cluster, config)
}

/// Sends a record, reads it in the group, and commits it.
fn round_trip(config: &Config, value: &str) {
    let producer = Producer::connect(config.clone().delivery_timeout(PATIENCE)).unwrap();
    producer.send(Record::new("t").value(value)).unwrap();
    producer.close(PATIENCE).unwrap();
    let mut consumer = Consumer::connect(config.clone()).unwrap();
    consumer.subscribe(["t"]).unwrap();
    assert_eq!(consumer.poll(PATIENCE).unwrap().unwrap().value(), Some(value.as_bytes()));
    consumer.close(PATIENCE).unwrap();
}

/// Hangs up on the ApiVersions requests that `is_refused` picks, and notes the version of each.
fn hanging_up(
    config: Config,
    is_refused: impl Fn(i16, usize) -> bool + Send + Sync + 'static,
) -> (Config, Arc<Mutex<Vec<i16>>>) {
    let versions = Arc::<Mutex<Vec<i16>>>::default();
    let seen = versions.clone();
    let config = scripted(config, move |exchange| {
        if exchange.api == ApiKey::ApiVersions {
            let mut seen = seen.lock().unwrap();
            seen.push(exchange.version);
            if is_refused(exchange.version, seen.len()) {
                return Reaction::HangUp;
            }
        }
        exchange.forward()
    });
    (config, versions)
}

#[test]
fn a_broker_that_hangs_up_on_new_api_versions_is_dialled_with_an_older_one_from_then_on() {
    // A gateway may offer more than it lets through.
    for (newest, offered) in [(3, 3), (2, 2), (3, 5), (1, 5)] {
        let (cluster, config) = cluster();
        cluster.cap_version(Api::ApiVersions, offered);
        let (config, versions) = hanging_up(config, move |version, _| version > newest);
        round_trip(&config, "one");

        let client = Client::connect(config).unwrap();
        client.metadata().refresh(PATIENCE).unwrap();
        versions.lock().unwrap().clear();
        client.query(Query::new(), PATIENCE).unwrap();
        let expected = if newest == 1 { 0 } else { newest };
        assert!(versions.lock().unwrap().iter().all(|version| *version == expected), "{versions:?}");
    }
}

#[test]
fn one_hang_up_by_chance_costs_no_version() {
    let (_cluster, config) = cluster();
    let (config, versions) = hanging_up(config, |_, count| count == 1);
    let client = Client::connect(config).unwrap();
    client.metadata().refresh(PATIENCE).unwrap();
    client.query(Query::new(), PATIENCE).unwrap();
    assert_eq!(versions.lock().unwrap().last(), Some(&5));
}

#[test]
fn stray_bytes_after_a_response_are_passed_over() {
    let (_cluster, config) = cluster();
    let config = scripted(config, |exchange| match exchange.forward() {
        Reaction::Answer(frame) => Reaction::Answer([&frame[..], &[0]].concat()),
        other => other,
    });
    let response =
        Client::connect(config.clone()).unwrap().query(Query::new(), Duration::from_secs(20)).unwrap();
    assert!(Cluster::decode(response.body(), response.api_version()).unwrap().topic("t").is_some());
    round_trip(&config, "one");
}

#[test]
fn before_metadata_v4_looking_at_a_topic_creates_none_and_sending_does() {
    for version in 0..=3 {
        let (cluster, config) = cluster();
        cluster.cap_version(Api::Metadata, version);
        let client = Client::connect(config.clone().metadata_fail_on_unknown_topic(true)).unwrap();
        client.metadata().refresh(PATIENCE).unwrap();
        let missing = Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        assert_eq!(client.metadata().await_topic("new", PATIENCE).unwrap_err().code(), missing);
        client.metadata().await_topic("t", PATIENCE).unwrap();
        assert!(client.metadata().snapshot().topic("other").is_none());

        let response = client.query(Query::new().topics(["new", "t"]), PATIENCE).unwrap();
        let mut topics =
            Vec::from_iter(response.cluster().topics().map(|topic| (topic.name(), topic.error())));
        topics.sort_by_key(|(name, _)| *name);
        assert_eq!(topics, [("new", missing), ("t", None)]);
        round_trip(&config, "one");
        assert!(cluster.records("new", 0).is_err());

        Producer::connect(config).unwrap().send(Record::new("new")).unwrap().wait().unwrap();
    }
}

#[test]
fn answers_to_requests_that_want_none_are_passed_over() {
    let (cluster, config) = cluster();
    let config = scripted(config.acks(Acks::None), |exchange| {
        if exchange.api != ApiKey::Produce {
            return exchange.forward();
        }
        // After the header and the null transactional id.
        let acks = 10 + "kmeta".len() + 2;
        exchange.request[acks..acks + 2].copy_from_slice(&[0, 1]);
        exchange.edit(|_: &mut ProduceResponse| {})
    });
    let producer = Producer::connect(config).unwrap();
    for count in 1..=10 {
        producer.send(Record::new("t")).unwrap().wait().unwrap();
        eventually("it is written", || cluster.records("t", 0).unwrap().len() == count);
    }
    let requests = cluster.take_requests();
    let mut peers = Vec::from_iter(requests.iter().filter(|it| it.api() == Api::Produce).map(|it| it.peer()));
    peers.dedup();
    assert_eq!(peers.len(), 1, "it dialled again");
}

#[test]
fn a_sasl_refusal_with_null_fields_is_a_refusal() {
    let refusals: [(ApiKey, &[u8]); 2] = [
        (ApiKey::SaslAuthenticate, b"\0\x3a\0\x02no\xff\xff\xff\xff\0\0\0\0\0\0\0\0"),
        (ApiKey::SaslHandshake, b"\0\x21\xff\xff\xff\xff"),
    ];
    for (api, refusal) in refusals {
        let (cluster, config) = cluster();
        cluster.cap_version(Api::ApiVersions, 4);
        let (config, front) = SaslFront::before(config, 0);
        *front.raw_answer.lock().unwrap() = Some((api, refusal));
        let error = Client::connect(config).unwrap().metadata().refresh(Duration::from_secs(20)).unwrap_err();
        assert_eq!((error.kind(), error.is_retriable()), (ErrorKind::Authentication, false), "{error}");
    }
}

#[test]
fn null_strings_and_lists_beside_an_error_do_not_hide_it() {
    let (cluster, config) = cluster();
    cluster.cap_version(Api::JoinGroup, 1);
    let config = scripted(config, |exchange| match exchange.api {
        ApiKey::JoinGroup => exchange.answer_with_bytes(&[&[0, 30][..], &[0xff; 14]].concat()),
        _ => exchange.forward(),
    });
    let mut consumer = Consumer::connect(config).unwrap();
    consumer.subscribe(["t"]).unwrap();
    let error = consumer.poll(Duration::from_secs(20)).unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::GROUP_AUTHORIZATION_FAILED));
}

#[test]
fn without_a_usable_offset_for_leader_epoch_the_check_is_skipped() {
    // v2 needs a permission on the cluster, which consumers don't have.
    for newest in [-1, 2, 4] {
        let (cluster, config) = cluster();
        cluster.cap_version(Api::OffsetForLeaderEpoch, newest);
        let code = if newest == 4 {
            ErrorCode::UNSUPPORTED_VERSION
        } else {
            ErrorCode::CLUSTER_AUTHORIZATION_FAILED
        };
        cluster.inject(Fault::fail_request(Api::OffsetForLeaderEpoch, code));
        round_trip(&config, "one");
        round_trip(&config, "two");
    }
}

/// A consumer at `from`, whose fetches below offset 20 get this file, and the start of it again as a cut-off batch.
fn reading_old_format(file: &str, from: i64, damage: fn(&mut [u8])) -> (EmbeddedCluster, Consumer) {
    let (cluster, config) = cluster();
    let producer = Producer::connect(config.clone()).unwrap();
    (0..21).for_each(|_| drop(producer.send(Record::new("t").value("new").timestamp(7))));
    producer.close(PATIENCE).unwrap();
    let mut log =
        std::fs::read(format!("{}/tests/vectors/old_formats/{file}.bin", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
    log.extend_from_within(..20);
    damage(&mut log);
    let fetches = AtomicUsize::new(0);
    let config = scripted(config, move |exchange| match exchange.api {
        ApiKey::Fetch if fetches.fetch_add(1, SeqCst) == 0 => {
            exchange.edit(|response: &mut FetchResponse| {
                response.responses[0].partitions[0].records = Some(log.clone().into());
            })
        }
        _ => exchange.forward(),
    });
    let mut consumer = Consumer::connect(config.enable_auto_commit(false)).unwrap();
    consumer.assign([("t", 0)]).unwrap();
    consumer.seek(("t", 0), Position::Offset(from)).unwrap();
    (cluster, consumer)
}

#[test]
fn batches_of_format_v0_and_v1_are_read_as_java_reads_them() {
    let codecs = ["none", "gzip", "snappy", "lz4"];
    let files = ["v0", "v1"].into_iter().flat_map(|format| codecs.map(|codec| format!("{format}-{codec}")));
    for file in files.chain(["v1-gzip-append-time".into()]) {
        for from in [10, 12] {
            let (_cluster, mut consumer) = reading_old_format(&file, from, |_| {});
            for offset in [10, 11, 14, 15, 19].into_iter().filter(|offset| *offset >= from) {
                let record = consumer.poll(PATIENCE).unwrap().unwrap();
                let timestamp = match &*file {
                    "v1-gzip-append-time" => 5000,
                    _ if file.starts_with("v1") => 1000 + offset,
                    _ => -1,
                };
                assert_eq!(
                    (record.offset(), record.timestamp(), record.leader_epoch()),
                    (offset, timestamp, None)
                );
                assert_eq!(record.key(), (offset != 11).then_some(format!("k{offset}").as_bytes()), "{file}");
                assert_eq!(record.value(), (offset != 15).then_some(offset.to_string().as_bytes()), "{file}");
                assert_eq!(record.headers().count(), 0);
            }
            let record = consumer.poll(PATIENCE).unwrap().unwrap();
            assert_eq!((record.offset(), record.value()), (20, Some(&b"new"[..])));
        }
    }
}

#[test]
fn a_damaged_batch_of_an_old_format_says_where_the_next_starts() {
    for (file, next) in [("v0-none", 11), ("v1-gzip", 15)] {
        let (_cluster, mut consumer) = reading_old_format(file, 10, |log| log[24] ^= 1);
        let error = consumer.poll(PATIENCE).unwrap_err();
        let has = |words: &str| error.to_string().contains(words);
        assert!(
            error.kind() == ErrorKind::Corrupt && has("CRC") && has(&format!("starts at offset {next}")),
            "{error}"
        );
    }
}
