//! What a backlog, a pause or a kept record costs the rest, by counts.

use kafka_protocol::records::Compression;

use crate::rig::*;

const RECORD_BYTES: usize = 1000;
const FETCH_BYTES: usize = 100_000;

/// In batches of 20 records.
fn backlog(count: i64, codec: Compression) -> Rig {
    let rig = Rig::new(1, 2);
    for first in (0..count).step_by(20) {
        rig.append(
            0,
            &Batch::of((first..first + 20).map(|number| format!("{number:RECORD_BYTES$}"))).codec(codec),
        );
    }
    rig
}

#[test]
fn a_quiet_partitions_record_comes_within_one_fetch_of_a_backlog_counted_inflated() {
    for codec in [Compression::None, Compression::Zstd] {
        let rig = backlog(3000, codec);
        let mut consumer = rig.consumer(rig.config().max_partition_fetch_bytes(FETCH_BYTES));
        consumer.assign([T0, T1]).unwrap();
        expect(&mut consumer, 0..10);
        rig.write(1, 0..1);
        eventually("it has been fetched", || consumer.lag(T1) == Some(1));
        let before = std::iter::repeat_with(|| next(&mut consumer))
            .take_while(|record| record.partition() == 0)
            .count();
        assert!(before * RECORD_BYTES <= FETCH_BYTES, "{before} records came first with {codec:?}");
    }
}

#[test]
fn short_pauses_fetch_nothing_twice() {
    let rig = backlog(3000, Compression::None);
    let mut consumer = rig.consumer(rig.config().max_partition_fetch_bytes(FETCH_BYTES).fetch_max_wait(HOUR));
    consumer.assign([T0, T1]).unwrap();
    for first in (0..3000).step_by(50) {
        expect(&mut consumer, first..first + 50);
        consumer.pause(T0).unwrap();
        assert!(consumer.poll(ms(2)).unwrap().is_none());
        consumer.resume(T0).unwrap();
    }
    assert_eq!(consumer.handle().stats().fetched_records(), 3000);
}

#[test]
fn batches_over_each_brokers_share_pass_the_limit_by_one_at_most() {
    let rig = Rig::of(builder(8).topic("t", 8, 1));
    (0..24).for_each(|number| rig.append(number % 8, &Batch::of([vec![0; 300_000]])));
    let mut consumer = rig.consumer(rig.config().prefetch_max_bytes(700_000));
    consumer.assign((0..8).map(|partition| ("t", partition))).unwrap();
    for read in 1..=24 {
        next(&mut consumer);
        std::thread::sleep(ms(10));
        let stats = consumer.handle().stats();
        assert!(stats.prefetched_bytes() <= 1_000_000 && stats.fetched_records() <= read + 3, "{stats:?}");
    }
}

#[test]
fn a_detached_record_lets_its_response_go_and_still_stores_its_offset() {
    let rig = Rig::filled(2);
    let mut consumer = rig.reader(rig.grouped().enable_auto_offset_store(false));
    let shared = next(&mut consumer);
    let detached = shared.detached();
    let response = shared.value_bytes().unwrap();
    drop(shared);
    expect(&mut consumer, 1..2);
    reach_end(&mut consumer);
    eventually("nothing else holds the response", || response.is_unique());
    assert!(number(&detached) == 0 && detached.store_offset().unwrap());
}
