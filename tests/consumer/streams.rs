//! A stream for each partition.

use futures_lite::StreamExt;
use futures_lite::future::block_on;
use kmeta::{ConsumerEvent, PartitionStream};

use crate::rig::*;

#[track_caller]
fn next_of(stream: &mut PartitionStream) -> i64 {
    number(&block_on(stream.next()).unwrap().unwrap())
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
