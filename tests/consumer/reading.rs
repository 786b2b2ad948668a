//! Records of assigned partitions.

use std::time::Duration;

use bytes::Bytes;
use futures_lite::StreamExt;
use futures_lite::future::{block_on, poll_once};
use kafka_protocol::records::Compression;

use crate::rig::*;
use crate::support::raw_client::text;

#[test]
fn assigned_partitions_are_each_read_in_order() {
    let rig = Rig::new(3, 4);
    (0..4).for_each(|partition| (0..3).for_each(|batch| rig.write(partition, batch * 5..batch * 5 + 5)));
    let mut consumer = rig.consumer(rig.config());
    consumer.assign([3, 0, 1, 0].map(|partition| ("t", partition))).unwrap();
    let mut read = [0; 4];
    for _ in 0..45 {
        let record = next(&mut consumer);
        let expected = &mut read[record.partition() as usize];
        assert_eq!((record.offset(), number(&record)), (*expected, *expected));
        *expected += 1;
    }
    reach_end(&mut consumer);
    assert_eq!((read, partitions(&consumer)), ([15, 15, 0, 15], vec![0, 1, 3]));
}

#[test]
fn assigning_again_keeps_the_position_of_what_stays() {
    let rig = Rig::new(1, 2);
    rig.write(0, 0..4);
    rig.write(1, 10..12);
    let mut consumer = rig.reader(rig.config());
    expect(&mut consumer, 0..2);
    consumer.assign([T0, T1]).unwrap();
    assert_eq!(take(&mut consumer, 3), [2, 3, 10]);
    consumer.assign([T0]).unwrap();
    rig.write(0, 4..5);
    expect(&mut consumer, 4..5);
}

#[test]
fn a_record_has_all_its_fields() {
    let rig = Rig::new(1, 1);
    let mut batch = Batch::of(["value", ""]);
    batch.records[0].key = Some(Bytes::from("key"));
    batch.records[0].headers.extend([(text("a"), Some(Bytes::from("1"))), (text("b"), None)]);
    batch.records[1].value = None;
    rig.append(0, &batch);
    let mut consumer = rig.reader(rig.config());
    let (full, bare) = (next(&mut consumer), next(&mut consumer));
    assert_eq!(
        (full.topic(), full.timestamp(), full.leader_epoch()),
        ("t", batch.records[0].timestamp, Some(0))
    );
    assert_eq!((full.key(), full.value()), (Some(&b"key"[..]), Some(&b"value"[..])));
    assert_eq!(Vec::from_iter(full.headers()), [kmeta::Header::new("a", "1"), kmeta::Header::null("b")]);
    assert_eq!((bare.key(), bare.value(), bare.headers().count()), (None, None, 0));
}

#[test]
fn records_share_the_fetched_buffer_and_outlive_the_consumer() {
    let rig = Rig::filled(1);
    rig.write(0, 1..2);
    let mut consumer = rig.reader(rig.config());
    let (first, second) = (next(&mut consumer), next(&mut consumer));
    drop(consumer);
    let address = |record: &ConsumedRecord| record.value().unwrap().as_ptr().addr();
    assert_eq!(address(&second) - address(&first), Batch::of(["0"]).encode().len());
    assert_eq!(first.value_bytes().unwrap().as_ptr().addr(), address(&first.clone()));
    assert_eq!((number(&first), number(&second)), (0, 1));
}

#[test]
fn async_calls_need_no_runtime_and_lose_nothing_when_dropped() {
    let rig = Rig::new(1, 1);
    let mut consumer = rig.reader(rig.grouped());
    block_on(async {
        assert!(consumer.poll_async(ms(10)).await.unwrap().is_none());
        assert!(poll_once(consumer.poll_async(Duration::MAX)).await.is_none());
        rig.write(0, 0..3);
        for expected in 0..3 {
            assert_eq!(number(&consumer.poll_async(PATIENCE).await.unwrap().unwrap()), expected);
        }
        consumer.commit_async(PATIENCE).await.unwrap();
        assert_eq!(rig.committed(0), 3);
        consumer.commit_offsets_async([(T0, 1)], PATIENCE).await.unwrap();
        assert_eq!(rig.committed(0), 1);
        consumer.close_async(PATIENCE).await.unwrap();
    });
    assert_eq!(rig.committed(0), 3);
}

#[tokio::test]
async fn a_stream_waits_for_records_and_ends_with_the_consumer() {
    let rig = Rig::new(1, 1);
    let (mut consumer, _) = rig.member(rig.grouped());
    for expected in 0..3 {
        assert!(poll_once(consumer.next()).await.is_none());
        rig.write(0, expected..expected + 1);
        let item = tokio::time::timeout(PATIENCE, consumer.next()).await.unwrap();
        assert_eq!(number(&item.unwrap().unwrap()), expected);
    }
    consumer.close_async(PATIENCE).await.unwrap();
    assert!(consumer.next().await.is_none());
}

#[test]
fn all_codecs_are_read_even_from_within_a_batch() {
    let rig = Rig::new(1, 1);
    for (codec, first) in [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd]
        .into_iter()
        .zip((0..).step_by(500))
    {
        rig.append(0, &Batch::of((first..first + 500).map(|number| format!("{number:200}"))).codec(codec));
    }
    assert!(
        rig.records("t", 0).unwrap().iter().all(|record| record.compression() != kmeta::Compression::None)
    );
    let mut consumer = rig.reader(rig.config());
    expect(&mut consumer, 0..2000);
    consumer.seek(T0, Position::Offset(1234)).unwrap();
    expect(&mut consumer, 1234..2000);
}

#[test]
fn every_fetch_version_is_spoken() {
    let rig = Rig::filled(3);
    for version in 4..=18 {
        rig.cap_version(Api::Fetch, version);
        let mut consumer = rig.reader(rig.config().client_id(version.to_string()));
        expect(&mut consumer, 0..3);
        let mut requests = rig.take_requests();
        requests.retain(|request| request.api() == Api::Fetch && request.client_id() == version.to_string());
        assert_eq!(requests[0].version(), version);
    }
}

#[test]
fn a_broker_as_old_as_kafka_2_1_serves_a_group() {
    let rig = Rig::filled(3);
    let caps = [
        (Api::Fetch, 10),
        (Api::ListOffsets, 4),
        (Api::Metadata, 7),
        (Api::OffsetFetch, 5),
        (Api::JoinGroup, 3),
        (Api::OffsetForLeaderEpoch, 2),
    ];
    caps.into_iter().for_each(|(api, version)| rig.cap_version(api, version));
    for number in 0..3 {
        let (mut consumer, _) = rig.member(rig.grouped());
        expect(&mut consumer, number..number + 1);
        consumer.close(PATIENCE).unwrap();
    }
}

#[test]
fn topics_are_fetched_by_name_if_the_metadata_has_no_ids() {
    let rig = Rig::filled(3);
    rig.cap_version(Api::Metadata, 9);
    expect(&mut rig.reader(rig.config()), 0..3);
}

#[test]
fn cut_off_and_oversized_batches_lose_nothing() {
    let rig = Rig::new(1, 2);
    (0..20).for_each(|batch| rig.write(batch as i32 % 2, batch * 3..batch * 3 + 3));
    let size = Batch::of(["10", "11", "12"]).encode().len();
    for limit in [1, size + 5, size + 20, 2 * size - 1] {
        for config in [rig.config().max_partition_fetch_bytes(limit), rig.config().fetch_max_bytes(limit)] {
            let mut consumer = rig.consumer(config);
            consumer.assign([T0, T1]).unwrap();
            assert_eq!(take(&mut consumer, 60), Vec::from_iter(0..60));
        }
    }
}

#[test]
fn prefetching_stops_at_its_limit_until_the_caller_goes_on() {
    let rig = Rig::new(1, 1);
    (0..60).for_each(|number| rig.append(0, &Batch::of([format!("{number:10000}")])));
    let mut consumer = rig.reader(rig.config().prefetch_max_bytes(50_000).max_partition_fetch_bytes(11_000));
    expect(&mut consumer, 0..1);
    std::thread::sleep(ms(200));
    let fetches = rig.take_requests().iter().filter(|request| request.api() == Api::Fetch).count();
    assert!((1..=5).contains(&fetches), "{fetches} batches of 10 kB were fetched");
    expect(&mut consumer, 1..60);
}

#[test]
fn mistakes_are_refused() {
    let rig = Rig::new(1, 1);
    let mut consumer = rig.reader(rig.config());
    let outcomes = [
        consumer.subscribe(["t"]),
        consumer.commit(PATIENCE),
        consumer.assign([("t", -1)]),
        consumer.seek(T1, Position::End),
        consumer.seek(T0, Position::Offset(-1)),
        consumer.seek(T0, Position::Timestamp(-2)),
        consumer.pause(T1),
        Consumer::connect(rig.config().partition_assignment_strategy("sticky")).map(drop),
        Consumer::connect(rig.config().partition_assignment_strategy("range,lottery")).map(drop),
    ];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::InvalidInput; 9]);
    assert_eq!(partitions(&consumer), [0]);
}

#[test]
fn a_consumer_and_its_records_can_be_shared_whatever_its_callback_is() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(kmeta::Consumer, kmeta::ConsumedRecord)>();
    let (rig, rebalances) = (Rig::new(1, 1), std::cell::Cell::new(0));
    rig.reader(rig.config()).on_rebalance(move |_, _| rebalances.set(rebalances.get() + 1));
}
