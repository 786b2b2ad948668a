//! Batches, the ends of partitions, and rebalances that wait for the caller.

use kmeta::{ConsumerEvent, GroupProtocol, Rebalance};

use crate::rig::*;

fn numbers(records: &[ConsumedRecord]) -> Vec<i64> {
    records.iter().map(number).collect()
}

#[track_caller]
fn event(consumer: &mut Consumer) -> String {
    match consumer.poll_event(PATIENCE).unwrap().expect("nothing came") {
        ConsumerEvent::Records(records) => format!("{:?}", numbers(&records)),
        ConsumerEvent::EndOfPartition { partition, offset, .. } => {
            format!("{} ends at {offset}", partition.partition())
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_batch_spans_kafkas_batches_up_to_max_poll_records_and_waits_only_for_the_first() {
    let rig = Rig::filled(3);
    rig.write(0, 3..7);
    let mut consumer = rig.reader(rig.grouped().max_poll_records(5));
    assert_eq!(numbers(&consumer.poll_batch(PATIENCE).unwrap()), [0, 1, 2, 3, 4]);
    consumer.commit(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 5);
    assert_eq!(numbers(&futures_lite::future::block_on(consumer.poll_batch_async(HOUR)).unwrap()), [5, 6]);
    assert!(consumer.poll_batch(ms(10)).unwrap().is_empty());
    assert!(Consumer::connect(rig.config().max_poll_records(0)).is_err());
}

#[test]
fn an_error_comes_after_the_batch_before_it() {
    let rig = Rig::filled(2);
    rig.append(0, &Batch::of([vec![0; 60_000]]).codec(kafka_protocol::records::Compression::Gzip));
    let mut consumer = rig.reader(rig.config().fetch_max_inflated_bytes(50_000));
    assert_eq!(numbers(&consumer.poll_batch(PATIENCE).unwrap()), [0, 1]);
    assert_eq!(consumer.poll_batch(ms(0)).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn each_arrival_at_the_end_is_told_once_and_only_if_it_is_asked_for() {
    let rig = Rig::new(1, 1);
    let mut consumer = rig.reader(rig.config().set("enable.partition.eof", "true").unwrap());
    assert_eq!(event(&mut consumer), "0 ends at 0");
    rig.write(0, 0..2);
    assert_eq!([event(&mut consumer), event(&mut consumer)], ["[0, 1]", "0 ends at 2"]);
    assert!(consumer.poll_event(ms(100)).unwrap().is_none());
    consumer.seek(T0, Position::End).unwrap();
    assert_eq!(event(&mut consumer), "0 ends at 2");
    consumer.seek(T0, Position::Offset(0)).unwrap();
    expect(&mut consumer, 0..2);
    assert!(consumer.poll(ms(50)).unwrap().is_none());

    let mut unasked = rig.reader(rig.config());
    assert_eq!(event(&mut unasked), "[0, 1]");
    assert!(unasked.poll_event(ms(100)).unwrap().is_none());
}

#[tokio::test(flavor = "current_thread")]
async fn one_thread_can_await_its_work_before_partitions_go_and_set_where_they_start() {
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let rig = Rig::new(1, 2);
        (0..2).for_each(|partition| rig.write(partition, 0..10));
        let config = rig.grouped().group_protocol(protocol).enable_auto_offset_store(false);
        let mut consumer = rig.member(config.clone()).0;
        let mut unfinished = Vec::new();
        let mut other = None;
        loop {
            match consumer.poll_event_async(PATIENCE).await.unwrap().unwrap() {
                ConsumerEvent::Rebalance(Rebalance::Assigned { partitions, .. }) => {
                    tokio::time::sleep(ms(50)).await;
                    assert_eq!(consumer.handle().stats().fetched_records(), 0);
                    partitions.iter().for_each(|key| consumer.seek(key, Position::Offset(7)).unwrap());
                }
                ConsumerEvent::Records(records) => unfinished.extend(records),
                ConsumerEvent::Rebalance(Rebalance::Revoked { .. }) => break,
                other => panic!("{other:?}"),
            }
            if unfinished.len() == 6 {
                other.get_or_insert_with(|| rig.member(config.clone()).0);
            }
        }
        assert!(unfinished.iter().all(|record| record.offset() >= 7));
        let work = tokio::spawn(async move {
            tokio::time::sleep(ms(300)).await;
            unfinished.iter().all(|record| record.store_offset().unwrap())
        });
        assert!(work.await.unwrap());
        assert_eq!(share(&mut [&mut consumer, &mut other.unwrap()], 2), [[0], [1]]);
        assert_eq!([rig.committed(0), rig.committed(1)], [10; 2]);
    }
}

#[test]
fn closing_after_a_revocation_commits_and_tells_the_callback_nothing_twice() {
    let rig = Rig::filled(3);
    let (mut consumer, log) = rig.member(rig.grouped());
    expect(&mut consumer, 0..3);
    let _other = rig.member(rig.grouped());
    assert!(matches!(
        consumer.poll_event(PATIENCE).unwrap(),
        Some(ConsumerEvent::Rebalance(Rebalance::Revoked { .. }))
    ));
    consumer.close(PATIENCE).unwrap();
    assert_eq!((rig.committed(0), log.lock().unwrap().join(", ")), (3, "assigned [0], revoked [0]".into()));
}
