//! What a record holds, and the ways to learn its fate.

use std::sync::mpsc;
use std::thread;
use std::time::UNIX_EPOCH;

use futures_lite::future::block_on;
use kmeta::embedded::Api;
use kmeta::{Acks, Compression, ErrorKind, Header, Record};

use crate::rig::*;
use crate::support::raw_client::decode_records;

#[test]
fn null_and_empty_fields_stay_apart_and_headers_keep_their_order_and_repeats() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(rig.config());
    let headers = [Header::new("a", "1"), Header::null("a"), Header::new("", ""), Header::new("a", "1")];
    let t = Record::new("t");
    // The first round may wait for the topic, and the second goes straight into a batch.
    for _ in 0..2 {
        for record in [t.key("k").value("v").headers(&headers), t.key("k"), t.key("").value(""), t] {
            producer.send(record).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }
    let stored = rig.records("t", 0).unwrap();
    let fields: Vec<_> =
        stored.iter().map(|record| (record.key(), record.value(), record.headers().count())).collect();
    let [k, v, one, empty] = ["k", "v", "1", ""].map(|text| Some(text.as_bytes()));
    assert_eq!(fields, [(k, v, 4), (k, None, 0), (empty, empty, 0), (None, None, 0)].repeat(2));
    for record in [&stored[0], &stored[4]] {
        let headers =
            record.headers().map(|header| (str::from_utf8(header.raw_key()).unwrap(), header.value()));
        assert_eq!(Vec::from_iter(headers), [("a", one), ("a", None), ("", empty), ("a", one)]);
    }
}

#[test]
fn a_timestamp_is_the_given_one_or_the_time_of_the_send() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(lingering(rig.config()));
    let now = || UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let before = now();
    let given = [before, 0, before + 1000, 5];
    given.iter().for_each(|time| drop(producer.send(Record::new("t").timestamp(*time)).unwrap()));
    producer.send(Record::new("t")).unwrap();
    let after = now();
    producer.flush(PATIENCE).unwrap();
    let stored: Vec<_> = rig.records("t", 0).unwrap().iter().map(|record| record.timestamp()).collect();
    assert_eq!(stored[..4], given);
    assert!((before..=after).contains(&stored[4]));
}

#[test]
fn a_malformed_record_is_refused_by_the_send_and_is_no_failure_of_the_flush() {
    let rig = Rig::new(1, 1);
    let producer = rig.producer(rig.config());
    let (t, long) = (Record::new("t"), "n".repeat(40_000));
    for record in [t.timestamp(-1), t.partition(-1), Record::new(&long)] {
        assert_eq!(producer.send(record).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    producer.close(PATIENCE).unwrap();
}

#[test]
fn a_fate_can_be_waited_for_awaited_called_back_or_ignored() {
    let rig = Rig::new(1, 2);
    let producer = rig.producer(rig.config());
    let delivered = send(&producer, 1, 0).wait().unwrap();
    assert_eq!((delivered.topic(), delivered.partition(), delivered.offset()), ("t", 1, Some(0)));
    let value = 1_u32.to_be_bytes();
    let awaited =
        block_on(async { producer.send_async(Record::new("t").partition(1).value(&value)).await?.await });
    assert_eq!(awaited.unwrap().offset(), Some(1));

    rig.stall();
    let (sender, calls) = mpsc::channel();
    let callback = || {
        let sender = sender.clone();
        move |fate: Result<kmeta::Delivered, _>| {
            sender.send((fate.unwrap().offset(), thread::current())).unwrap()
        }
    };
    send(&producer, 1, 2).on_done(callback());
    let late = send(&producer, 1, 3);
    send(&producer, 1, 4);
    rig.clear_faults();
    block_on(producer.flush_async(PATIENCE)).unwrap();
    late.on_done(callback());
    let calls: Vec<_> = calls.try_iter().collect();
    assert_eq!((calls[0].0, calls[0].1.name()), (Some(2), Some("kmeta-io")));
    assert_eq!((calls[1].0, calls[1].1.id(), calls.len()), (Some(3), thread::current().id(), 2));
    rig.assert_log(1, 0..5);
    assert_eq!(producer.stats().delivered(), 5);
}

#[test]
fn many_threads_and_tasks_each_keep_their_order() {
    let rig = Rig::new(3, 3);
    let producer = rig.producer(rig.config().buffer_memory(16_384).batch_size(500));
    let numbers = |sender: u32| sender * 1000..(sender + 1) * 1000;
    thread::scope(|scope| {
        for sender in 0..4 {
            let producer = &producer;
            scope.spawn(move || {
                numbers(sender).for_each(|number| drop(send(producer, number as i32 % 3, number)))
            });
        }
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let tasks = [4, 5, 6, 7].map(|sender| {
            let producer = producer.clone();
            runtime.spawn(async move {
                for number in numbers(sender) {
                    let value = number.to_be_bytes();
                    producer
                        .send_async(Record::new("t").partition(number as i32 % 3).value(&value))
                        .await
                        .unwrap();
                }
            })
        });
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
    });
    block_on(producer.close_async(PATIENCE)).unwrap();
    for partition in 0..3 {
        let mut log = rig.numbers("t", partition);
        log.sort_by_key(|number| number / 1000);
        assert_eq!(log, Vec::from_iter((partition as u32..8000).step_by(3)));
    }
}

#[test]
fn each_codec_is_read_by_the_broker_and_by_another_decoder() {
    for codec in CODECS {
        let rig = Rig::new(1, 1);
        let producer = rig.producer(lingering(rig.tapped()).batch_size(500_000).compression_type(codec));
        // Several blocks of snappy and of lz4.
        let values: Vec<_> = (0..200).map(|number| noise(number, 50).repeat(20)).collect();
        let headers = [Header::new("h", "v")];
        values
            .iter()
            .for_each(|value| drop(producer.send(Record::new("t").value(value).headers(&headers)).unwrap()));
        producer.flush(PATIENCE).unwrap();
        producer.send(Record::new("t").value(&noise(200, 100)).timestamp(1)).unwrap();
        producer.flush(PATIENCE).unwrap();

        let (stored, batch) = (rig.records("t", 0).unwrap(), rig.tap.sent().remove(0).bytes);
        assert_eq!(batch.len() < 100_000, codec != Compression::None);
        let decoded = decode_records(batch);
        assert_eq!(decoded.len(), 200);
        for ((value, stored), decoded) in values.iter().zip(&stored).zip(decoded) {
            assert_eq!((stored.value(), stored.compression()), (Some(&**value), codec));
            assert_eq!((decoded.value.as_deref(), decoded.headers.len()), (Some(&**value), 1));
        }
        assert_eq!(stored[200].compression(), Compression::None, "{codec:?} can't shrink it");
    }
}

#[test]
fn each_version_of_produce_carries_several_topics_and_partitions() {
    for version in 3..=13 {
        let rig = Rig::of(builder(1).topic("t", 2, 1).topic("u", 2, 1));
        rig.cap_version(Api::Produce, version);
        let producer = rig.producer(lingering(rig.tapped()));
        ["t", "u"].iter().for_each(|topic| drop(producer.partitions_for(topic).unwrap()));
        let places = [("u", 1), ("t", 0), ("u", 0), ("t", 1)];
        let deliveries = places.iter().zip(0..).map(|((topic, partition), number)| {
            producer.send(Record::new(topic).partition(*partition).value(&noise(number, 300))).unwrap()
        });
        let deliveries = deliveries.collect();
        producer.flush(PATIENCE).unwrap();
        assert_eq!(offsets(deliveries), [0; 4]);
        assert_eq!(places.map(|(topic, partition)| rig.numbers(topic, partition)), [[0], [1], [2], [3]]);
        for sent in rig.tap.sent() {
            assert_eq!((sent.request, sent.version, sent.topic.1.is_nil()), (1, version, version < 13));
        }
    }
}

#[test]
fn a_broker_too_old_for_the_request_or_the_codec_fails_the_records() {
    for (version, codec) in [(2, Compression::None), (6, Compression::Zstd)] {
        let rig = Rig::new(1, 1);
        rig.cap_version(Api::Produce, version);
        let producer = rig.producer(rig.config().compression_type(codec));
        assert_eq!(failure(send(&producer, 0, 0)).0, ErrorKind::UnsupportedVersion);
    }
}

#[test]
fn only_acks_all_waits_for_enough_replicas() {
    let rig = Rig::new(2, 1);
    rig.set_topic_config("t", "min.insync.replicas", "2").unwrap();
    rig.shrink_isr("t", 0, 2).unwrap();
    assert_eq!(offset(send(&rig.producer(rig.tapped().acks(Acks::Leader)), 0, 0)), 0);
    let delivery = send(&rig.producer(rig.tapped()), 0, 1);
    rig.await_sent(3);
    rig.assert_log(0, [0]);
    rig.restore_isr("t", 0).unwrap();
    assert_eq!(offset(delivery), 1);
    let sent = rig.tap.sent();
    assert_eq!([0, 1].map(|n| (sent[n].acks, sent[n].producer_id() >= 0)), [(1, false), (-1, true)]);
}

#[test]
fn acks_0_waits_for_no_answer_and_knows_no_offset() {
    let rig = Rig::new(1, 1);
    rig.stall();
    let producer = rig.producer(rig.config().acks(Acks::None));
    (0..20).for_each(|number| assert_eq!(fate(send(&producer, 0, number)).unwrap().offset(), None));
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0, []);
    rig.clear_faults();
    eventually("all are written", || rig.numbers("t", 0) == Vec::from_iter(0..20));
}

#[test]
fn acks_0_finds_a_new_leader_when_the_old_one_hangs_up() {
    let rig = Rig::new(2, 1);
    let producer = rig.warm(rig.config().acks(Acks::None));
    rig.move_leader("t", 0, 2).unwrap();
    eventually("a record reaches the new leader", || {
        fate(send(&producer, 0, 1)).unwrap();
        rig.numbers("t", 0).contains(&1)
    });
}

#[test]
fn a_producer_and_its_futures_can_move_between_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    fn movable(_: impl Send) {}
    shareable::<(kmeta::Producer, kmeta::Delivery, kmeta::Delivered)>();
    let rig = Rig::new(1, 1);
    let producer = rig.producer(rig.config());
    movable((producer.send_async(Record::new("t")), producer.partitions_for_async("t")));
    movable((producer.flush_async(PATIENCE), producer.close_async(PATIENCE)));
}
