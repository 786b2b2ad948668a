//! What other threads can do with a consumer, and ask of it.

use std::collections::BTreeMap;
use std::thread;

use futures_lite::future::block_on;
use kmeta::TopicPartition;

use crate::rig::*;

fn by_number<T>(found: BTreeMap<TopicPartition, T>) -> Vec<(i32, T)> {
    found.into_iter().map(|(key, value)| (key.partition(), value)).collect()
}

#[test]
fn another_thread_stores_commits_and_resumes_while_a_poll_waits() {
    let rig = Rig::filled(10);
    let mut consumer = rig.member(rig.grouped().enable_auto_offset_store(false)).0;
    let handle = consumer.handle().clone();
    expect(&mut consumer, 0..6);
    handle.pause(T0).unwrap();
    thread::scope(|scope| {
        let polled = scope.spawn(|| number(&next(&mut consumer)));
        assert_eq!([2, 1, 7].map(|offset| handle.store_offset(T0, offset).unwrap()), [true, true, false]);
        handle.commit(PATIENCE).unwrap();
        assert_eq!(rig.committed(0), 2);
        block_on(handle.commit_offsets_async([(T0, 3)], PATIENCE)).unwrap();
        assert_eq!(rig.committed(0), 3);
        handle.store_offset(T0, 6).unwrap();
        handle.commit_in_background().unwrap();
        eventually("it is committed", || handle.stats().partitions()[0].committed() == Some(6));
        assert!(rig.committed(0) == 6 && !polled.is_finished());
        handle.resume(T0).unwrap();
        assert_eq!(polled.join().unwrap(), 6);
    });
    assert!(
        !handle.store_offset(T1, 0).unwrap()
            && handle.store_offset(T0, -1).is_err()
            && handle.pause(T1).is_err()
    );
    drop(consumer);
    let outcomes =
        [handle.commit(PATIENCE), handle.commit_in_background(), handle.watermarks([T0], PATIENCE).map(drop)];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::Closed; 3]);
    eventually("it has left", || rig.state() == "Empty");
}

#[test]
fn queries_need_no_assignment_and_outlast_a_leaders_move() {
    let rig = Rig::new(3, 3);
    rig.append(0, &Batch::of(["0", "1", "2"]).timestamps([10, 20, 30]));
    rig.write(1, 0..1);
    let mut reader = rig.reader(rig.grouped());
    expect(&mut reader, 0..2);
    reader.close(PATIENCE).unwrap();

    let consumer = rig.consumer(rig.grouped());
    let handle = consumer.handle();
    let all = [T0, T1, ("t", 2), T0];
    assert_eq!(by_number(handle.committed(all, PATIENCE).unwrap()), [(0, 2)]);
    assert_eq!(by_number(handle.watermarks(all, PATIENCE).unwrap()), [(0, 0..3), (1, 0..1), (2, 0..0)]);
    rig.kill_broker(rig.leader_id("t", 0).unwrap().unwrap()).unwrap();
    rig.inject(Fault::fail_request(Api::ListOffsets, ErrorCode::NOT_LEADER_OR_FOLLOWER).times(2));
    let times = [(T0, 11), (T1, i64::MAX)];
    assert_eq!(by_number(block_on(handle.offsets_for_times_async(times, PATIENCE)).unwrap()), [(0, 1)]);
    assert!(handle.watermarks([T0; 0], PATIENCE).unwrap().is_empty());
}

#[test]
fn a_query_that_cannot_be_answered_says_why() {
    let rig = Rig::new(1, 1);
    let consumer = rig.consumer(rig.config());
    let handle = consumer.handle();
    for key in [T1, ("missing", 0)] {
        let error = handle.watermarks([key], HOUR).unwrap_err();
        assert!(
            error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) && error.to_string().contains(key.0),
            "{error}"
        );
    }
    let mistakes = [
        handle.committed([T0], HOUR),
        handle.offsets_for_times([(T0, -1)], HOUR),
        handle.offsets_for_times([(("a b", 0), 0)], HOUR),
    ];
    assert_eq!(mistakes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::InvalidInput; 3]);
    for (code, timeout, kind) in [(29, HOUR, ErrorKind::Rejected), (6, ms(200), ErrorKind::TimedOut)] {
        rig.clear_faults();
        rig.inject(Fault::fail_request(Api::ListOffsets, ErrorCode::new(code)));
        assert_eq!(handle.watermarks([T0], timeout).unwrap_err().kind(), kind);
    }
}

#[test]
fn the_lag_is_that_of_each_partition_now_whether_it_is_read_waiting_or_paused() {
    let rig = Rig::new(1, 4);
    (0..4).for_each(|partition| rig.write(partition, 0..100));
    let mut consumer = rig.consumer(rig.grouped());
    consumer.on_rebalance(|consumer, _| drop(consumer.pause(("t", 3))));
    consumer.subscribe(["t"]).unwrap();
    let read = next(&mut consumer).partition();
    next(&mut consumer);
    (0..4).for_each(|partition| rig.write(partition, 100..5100));
    eventually("each lag is true", || {
        (0..4).all(|partition| {
            consumer.lag(("t", partition)) == Some(if partition == read { 5098 } else { 5100 })
        })
    });
    consumer.commit(PATIENCE).unwrap();
    let stats = consumer.handle().stats();
    assert_eq!((stats.lag(), stats.rebalances(), stats.commits(), stats.failed_commits()), (20_398, 1, 1, 0));
    assert!(
        stats.partitions()[3].is_paused() && stats.fetched_records() >= 300 && stats.prefetched_bytes() > 0
    );
    #[cfg(feature = "metrics")]
    {
        let values = crate::recorder::Values::default();
        metrics::with_local_recorder(&values, || stats.record("c"));
        assert_eq!(
            (values.gauge("kmeta_consumer_max_lag c"), values.counter("kmeta_consumer_commits_total c")),
            (5100.0, 1)
        );
    }
}
