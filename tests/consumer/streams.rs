//! A stream for each partition.

use futures_lite::StreamExt;
use futures_lite::future::{block_on, poll_once};
use kmeta::{ConsumerEvent, PartitionStream};

use crate::rig::*;

#[track_caller]
fn next_of(stream: &mut PartitionStream) -> i64 {
    let mut next = None;
    eventually("a record comes", || {
        next = block_on(poll_once(stream.next()));
        next.is_some()
    });
    number(&next.unwrap().unwrap().unwrap())
}

#[test]
fn a_stream_that_nobody_reads_holds_up_no_other_partition() {
    let rig = Rig::new(1, 3);
    for partition in 0..3 {
        (0..100).for_each(|number| rig.append(partition, &Batch::of([format!("{number:2000}")])));
    }
    let mut consumer = rig.consumer(rig.config().prefetch_max_bytes(40_000).max_partition_fetch_bytes(5000));
    consumer.assign([T0, T1, ("t", 2)]).unwrap();
    let [mut idle, mut busy] = [T0, T1].map(|key| consumer.split(key).unwrap());
    assert_eq!(consumer.split(T0).unwrap_err().kind(), ErrorKind::InvalidInput);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..100).for_each(|number| assert_eq!(next_of(&mut busy), number)));
        expect(&mut consumer, 0..100);
    });
    assert_eq!((next_of(&mut idle), idle.topic_partition().partition()), (0, 0));
}

#[test]
fn a_commit_leaves_out_the_record_that_a_stream_is_working_on_and_a_dropped_stream_gives_that_back() {
    let rig = Rig::filled(10);
    let mut consumer = rig.reader(rig.grouped());
    expect(&mut consumer, 0..2);
    let mut stream = consumer.split(T0).unwrap();
    assert_eq!([next_of(&mut stream), next_of(&mut stream)], [2, 3]);
    assert!(consumer.poll(ms(20)).unwrap().is_none());
    consumer.commit(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 3);
    drop(stream);
    expect(&mut consumer, 3..10);
}

#[test]
fn a_stream_follows_seeks_and_pauses_tells_of_the_end_and_ends_with_its_partition() {
    let rig = Rig::filled(5);
    let mut consumer = rig.reader(rig.config().enable_partition_eof(true));
    let mut stream = consumer.split(T0).unwrap();
    assert_eq!(next_of(&mut stream), 0);
    consumer.seek(T0, Position::Offset(3)).unwrap();
    assert_eq!(next_of(&mut stream), 3);
    consumer.pause(T0).unwrap();
    assert!(stream.poll_event(ms(20)).unwrap().is_none());
    consumer.resume(T0).unwrap();
    assert!(
        matches!(stream.poll_event(PATIENCE).unwrap(), Some(ConsumerEvent::Records(records)) if records.len() == 1)
    );
    assert!(matches!(
        stream.poll_event(PATIENCE).unwrap(),
        Some(ConsumerEvent::EndOfPartition { offset: 5, .. })
    ));
    let waiting = std::thread::spawn(move || {
        (block_on(stream.next()).is_none(), stream.poll_event(HOUR).unwrap_err().kind())
    });
    consumer.assign([T0; 0]).unwrap();
    assert_eq!(waiting.join().unwrap(), (true, ErrorKind::Closed));
}

#[test]
fn a_stream_ends_when_the_consumer_is_dropped_or_its_thread_ends() {
    let rig = Rig::new(1, 1);
    for end in [drop, |consumer: Consumer| consumer.metadata().close()] {
        let mut consumer = rig.reader(rig.config());
        let mut stream = consumer.split(T0).unwrap();
        end(consumer);
        assert!(block_on(stream.next()).is_none());
    }
}

#[test]
fn many_streams_that_stall_leave_memory_for_the_last_and_lose_nothing() {
    let rig = Rig::new(1, 9);
    for partition in 0..9 {
        (0..10).for_each(|number| rig.append(partition, &Batch::of([format!("{number:4000}")])));
    }
    let mut consumer = rig.consumer(rig.config().prefetch_max_bytes(50_000).max_partition_fetch_bytes(4100));
    consumer.assign((0..9).map(|partition| ("t", partition))).unwrap();
    let mut streams = Vec::from_iter((0..9).map(|partition| consumer.split(("t", partition)).unwrap()));
    streams.iter_mut().for_each(|stream| assert_eq!(next_of(stream), 0));
    for stream in streams.iter_mut().rev() {
        (1..10).for_each(|number| assert_eq!(next_of(stream), number));
    }
}

#[test]
fn a_dropped_stream_gives_back_all_that_was_not_stored() {
    let rig = Rig::filled(10);
    let mut consumer = rig.reader(rig.grouped().enable_auto_offset_store(false));
    let mut stream = consumer.split(T0).unwrap();
    block_on(stream.next()).unwrap().unwrap().store_offset().unwrap();
    assert_eq!([next_of(&mut stream), next_of(&mut stream)], [1, 2]);
    drop(stream);
    expect(&mut consumer, 1..10);
    consumer.commit(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 1);
}

#[test]
fn a_stream_gives_nothing_once_its_partition_is_lost_although_nobody_polls_the_consumer() {
    let rig = Rig::filled(10);
    let mut consumer = rig.member(rig.grouped().max_poll_interval(ms(400))).0;
    expect(&mut consumer, 0..1);
    let mut stream = consumer.split(T0).unwrap();
    assert_eq!(next_of(&mut stream), 1);
    eventually("it has left", || rig.state() == "Empty");
    assert!(stream.poll_event(ms(50)).unwrap().is_none());
}
