//! Compaction, and deleting a log's oldest records.

use std::collections::BTreeMap;

use kmeta::admin::Admin;
use kmeta::embedded::{EmbeddedClusterBuilder, SeedRecord, StoredRecord};
use kmeta::{
    Compression, Config, Consumer, IsolationLevel, OffsetReset, Position, Producer, Record,
    TransactionalProducer,
};
use tempfile::tempdir;

use crate::requests::*;

fn changelog() -> EmbeddedClusterBuilder {
    EmbeddedCluster::builder().brokers(1).topic("t", 1, 1).topic_config("t", "cleanup.policy", "compact")
}

fn config(cluster: &EmbeddedCluster) -> Config {
    Config::new(cluster.bootstrap_servers())
}

/// As in `3:k=v`, and `3:k` for a tombstone.
fn shown(records: Vec<StoredRecord>) -> String {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let shown = records.iter().map(|it| {
        let value = it.value().map(|value| format!("={}", text(value)));
        format!("{}:{}{}", it.offset(), text(it.key().unwrap()), value.unwrap_or_default())
    });
    Vec::from_iter(shown).join(" ")
}

fn log(cluster: &EmbeddedCluster) -> String {
    shown(cluster.records("t", 0).unwrap())
}

/// The offsets of the records that a consumer of committed records gets, until it is at the end.
fn consumed(cluster: &EmbeddedCluster) -> Vec<i64> {
    let config = config(cluster)
        .isolation_level(IsolationLevel::ReadCommitted)
        .auto_offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::connect(config).unwrap();
    consumer.assign([("t", 0)]).unwrap();
    let mut offsets = Vec::new();
    eventually("the consumer is at the end", || {
        offsets.extend(
            consumer.poll_batch(std::time::Duration::from_millis(5)).unwrap().iter().map(|it| it.offset()),
        );
        consumer.lag(("t", 0)) == Some(0)
    });
    offsets
}

#[test]
fn each_keys_last_record_stays_and_a_tombstone_outlasts_its_first_compaction() {
    let folder = tempdir().unwrap();
    let start = || changelog().data_dir(folder.path()).start().unwrap();
    let cluster = start();
    cluster.seed("t", [("a", "1"), ("b", "1"), ("a", "2"), ("c", "1")]).unwrap();
    cluster.seed("t", [SeedRecord::new().key("c").timestamp(7)]).unwrap();
    for _ in 0..2 {
        cluster.compact("t").unwrap();
        assert_eq!(log(&cluster), "1:b=1 2:a=2 4:c");
    }
    assert_eq!(cluster.records("t", 0).unwrap()[2].timestamp(), 7);

    cluster.set_topic_config("t", "delete.retention.ms", "0").unwrap();
    cluster.seed("t", [SeedRecord::new().key("b")]).unwrap();
    cluster.compact("t").unwrap();
    assert_eq!(log(&cluster), "2:a=2 4:c 5:b");
    drop(cluster);
    let cluster = start();
    cluster.compact("t").unwrap();
    assert_eq!(log(&cluster), "2:a=2 4:c");
    assert_eq!(consumed(&cluster), [2, 4]);
    cluster.seed("t", [("d", "1")]).unwrap();
    assert_eq!(log(&cluster), "2:a=2 4:c 6:d=1");
}

#[test]
fn aborted_records_go_and_replace_nothing_and_an_open_transaction_is_left_alone() {
    let cluster = changelog().start().unwrap();
    let mut producer = TransactionalProducer::connect(config(&cluster).transactional_id("writer")).unwrap();
    let mut begin_with = |value: &str| {
        let transaction = producer.begin(PATIENCE).unwrap();
        transaction.send(Record::new("t").key("a").value(value)).unwrap();
        transaction.flush(PATIENCE).unwrap();
        transaction
    };
    cluster.seed("t", [("a", "plain"), ("b", "1")]).unwrap();
    begin_with("committed").commit().wait(PATIENCE).unwrap();
    begin_with("aborted").abort().wait(PATIENCE).unwrap();
    let open = begin_with("open");
    cluster.seed("t", [("b", "2"), ("b", "3")]).unwrap();
    cluster.compact("t").unwrap();
    assert_eq!(log(&cluster), "1:b=1 2:a=committed 6:a=open 7:b=2 8:b=3");
    assert_eq!(consumed(&cluster), [1, 2]);

    open.abort().wait(PATIENCE).unwrap();
    assert_eq!(consumed(&cluster), [1, 2, 7, 8]);
    cluster.compact("t").unwrap();
    assert_eq!(log(&cluster), "2:a=committed 8:b=3");
    assert_eq!(consumed(&cluster), [2, 8]);
}

#[test]
fn a_producer_whose_records_have_all_gone_keeps_its_sequence() {
    let cluster = changelog().start().unwrap();
    let producer = Producer::connect(config(&cluster)).unwrap();
    cluster.inject(Fault::delay_reply(Api::Produce, PATIENCE).times(1));
    cluster.inject(Fault::drop_reply(Api::Produce).times(1));
    let delivery = producer.send(Record::new("t").key("a").value("old")).unwrap();
    eventually("it is written", || log(&cluster) == "0:a=old");
    cluster.seed("t", [("a", "new")]).unwrap();
    cluster.compact("t").unwrap();
    // The answer is lost, and the retry must not bring the old value back.
    cluster.clear_faults();
    assert_eq!(delivery.wait().unwrap().offset(), Some(0));
    assert_eq!(log(&cluster), "1:a=new");
}

#[test]
fn any_history_reads_the_same_after_compaction_under_each_codec() {
    for codec in
        [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd]
    {
        let mut random = fastrand::Rng::with_seed(codec as u64);
        let builder = changelog().topic_config("t", "segment.bytes", "4000").topic_config(
            "t",
            "delete.retention.ms",
            "0",
        );
        let cluster = builder.start().unwrap();
        let producer = Producer::connect(config(&cluster).compression_type(codec).batch_size(2000)).unwrap();
        let mut expected = BTreeMap::new();
        for round in 0..8 {
            for _ in 0..100 {
                let key = [random.u8(..60)];
                let value = (random.u8(..5) > 0).then(|| vec![round; 100]);
                producer.send(Record::new("t").key(&key).optional_value(value.as_ref())).unwrap();
                expected.insert(key.to_vec(), value);
            }
            producer.flush(PATIENCE).unwrap();
            cluster.compact("t").unwrap();
        }
        cluster.compact("t").unwrap();
        let stored = cluster.records("t", 0).unwrap();
        let mut pairs = Vec::from_iter(
            stored.iter().map(|it| (it.key().unwrap().to_vec(), it.value().map(<[u8]>::to_vec))),
        );
        pairs.sort_unstable();
        assert_eq!(
            pairs,
            Vec::from_iter(expected.into_iter().filter(|(_, value)| value.is_some())),
            "{codec:?}"
        );
        assert!(stored.iter().any(|it| it.compression() == codec));
        assert_eq!(consumed(&cluster), Vec::from_iter(stored.iter().map(StoredRecord::offset)));
    }
}

#[test]
fn the_cleaner_takes_users_topics_only_if_it_is_enabled_and_kafkas_own_always() {
    for is_enabled in [false, true] {
        let builder = changelog().set("log.cleaner.backoff.ms", "1").set("log.segment.bytes", "150");
        let builder =
            builder.set("offsets.topic.num.partitions", "1").set("log.cleaner.min.cleanable.ratio", "0");
        let cluster =
            if is_enabled { builder.set("log.cleaner.enable", "true") } else { builder }.start().unwrap();
        let admin = Admin::connect(config(&cluster)).unwrap();
        for offset in 0..10 {
            cluster.seed("t", [("a", "x".repeat(50))]).unwrap();
            admin
                .reset_group_offsets("g", [(("t", 0), Position::Offset(offset))], PATIENCE)
                .unwrap()
                .into_result()
                .unwrap();
        }
        // The last closed segment and the active one.
        eventually("the offsets are compacted", || {
            cluster.records("__consumer_offsets", 0).unwrap().len() == 2
        });
        eventually("the topic is as it should be", || {
            cluster.records("t", 0).unwrap().len() == if is_enabled { 2 } else { 10 }
        });
        cluster.restart_broker(1).unwrap();
        assert_eq!(cluster.group_offsets("g").unwrap(), [(("t", 0).into(), 9)].into());
    }
}

#[test]
fn only_a_compacted_topic_is_compacted_and_only_beyond_its_least_lag() {
    let cluster = changelog()
        .topic("plain", 1, 1)
        .topic_config("t", "min.compaction.lag.ms", "3600000")
        .start()
        .unwrap();
    assert!(cluster.compact("plain").unwrap_err().to_string().contains("lacks compact"));
    cluster.seed("t", [("a", "1"), ("a", "2")]).unwrap();
    cluster.compact("t").unwrap();
    assert_eq!(log(&cluster), "0:a=1 1:a=2");
}

#[test]
fn deleted_records_stay_deleted_across_a_restart_and_a_new_topic_starts_at_zero() {
    let folder = tempdir().unwrap();
    let builder =
        EmbeddedCluster::builder().brokers(1).topic("t", 1, 1).topic_config("t", "segment.bytes", "100");
    let start = || builder.clone().data_dir(folder.path()).start().unwrap();
    let segments = || {
        std::fs::read_dir(folder.path().join("logs/t-0"))
            .unwrap()
            .flatten()
            .filter(|it| it.path().extension() == Some("log".as_ref()))
            .count()
    };
    let cluster = start();
    for pair in [[("a", "0"), ("a", "1")], [("a", "2"), ("a", "3")]] {
        cluster.seed("t", pair).unwrap();
    }
    assert_eq!(segments(), 2);
    let admin = Admin::connect(config(&cluster)).unwrap();
    admin.delete_records([(("t", 0), Position::Offset(3))], PATIENCE).unwrap().into_result().unwrap();
    drop(cluster);

    let cluster = start();
    assert_eq!((log(&cluster), consumed(&cluster), segments()), ("3:a=3".into(), vec![3], 1));
    assert_eq!(at(&cluster, 1).fetch(&fetch(2)).error_code, ErrorCode::OFFSET_OUT_OF_RANGE.get());
    cluster.delete_topic("t").unwrap();
    cluster.create_topic("t", 1, 1).unwrap();
    cluster.seed("t", [("a", "new")]).unwrap();
    drop(cluster);
    assert_eq!(log(&start()), "0:a=new");
}

#[test]
fn deleting_records_from_a_compacted_log_starts_it_exactly_where_asked() {
    let builder = changelog().topic_config("t", "cleanup.policy", "compact,delete");
    let cluster = builder.topic_config("t", "segment.bytes", "100").start().unwrap();
    for value in ["first", "second", "third", "last"] {
        cluster.seed("t", [("a", value)]).unwrap();
    }
    cluster.compact("t").unwrap();
    let admin = Admin::connect(config(&cluster)).unwrap();
    for offset in [0, 2] {
        let starts = admin.delete_records([(("t", 0), Position::Offset(offset))], PATIENCE).unwrap();
        assert_eq!(Vec::from_iter(starts.into_result().unwrap().into_values()), [offset]);
    }
    assert_eq!(log(&cluster), "3:a=last");
}
