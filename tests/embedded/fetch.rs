//! Reading records, finding offsets, and retention.

use std::time::{Duration, Instant};

use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};

use crate::requests::*;
use crate::versions::versions;

fn long_poll(offset: i64, min_bytes: i32) -> FetchRequest {
    fetch(offset).with_min_bytes(min_bytes).with_max_wait_ms(FOREVER_MS)
}

#[test]
fn a_long_poll_waits_for_its_time_when_nothing_comes() {
    let (cluster, started) = (three(), Instant::now());
    let fetched = at(&cluster, 1).fetch(&long_poll(0, 1).with_max_wait_ms(100));
    assert!(started.elapsed() >= Duration::from_millis(100));
    assert_eq!((fetched.error_code, offsets(&fetched)), (0, vec![]));
}

#[test]
fn a_long_poll_is_woken_once_appends_reach_its_minimum() {
    let (cluster, batch) = (three(), Batch::of(["a"]));
    let mut consumer = at(&cluster, 1);
    consumer.send(&long_poll(0, 2 * batch.encode().len() as i32), 12).unwrap();
    await_arrival(&cluster, Api::Fetch);
    (0..2).for_each(|_| _ = at(&cluster, 1).append(&batch));
    assert_eq!(offsets(&consumer.receive::<FetchRequest>(12).unwrap().responses[0].partitions[0]), [0, 1]);
}

#[test]
fn a_long_poll_is_woken_by_a_leader_move_and_told_where_to_go() {
    let cluster = three();
    let (mut consumer, mut request) = (at(&cluster, 1), long_poll(0, 1));
    request.topics[0].topic_id = topic_id(&cluster, "t");
    consumer.send(&request, 16).unwrap();
    await_arrival(&cluster, Api::Fetch);
    cluster.move_leader("t", 0, 2).unwrap();
    let response = consumer.receive::<FetchRequest>(16).unwrap();
    let fetched = &response.responses[0].partitions[0];
    assert_eq!(
        (fetched.error_code, fetched.current_leader.leader_id.0, fetched.current_leader.leader_epoch),
        (6, 2, 1)
    );
    assert_eq!(response.node_endpoints[0].port, i32::from(cluster.address(2).unwrap().port()));
}

#[test]
fn a_long_poll_does_not_wait_at_the_end_of_an_old_segment() {
    let cluster = three();
    cluster.set_topic_config("t", "segment.bytes", "100").unwrap();
    let mut client = at(&cluster, 1);
    (0..10).for_each(|_| _ = client.append(&Batch::of(["a"])));
    assert_eq!(offsets(&client.fetch(&long_poll(0, 200)))[0], 0);
}

#[test]
fn byte_limits_hold_except_for_the_first_batch() {
    let cluster = EmbeddedCluster::builder().brokers(1).topic("t", 2, 1).start().unwrap();
    let (mut client, batch) = (at(&cluster, 1), Batch::of(["a"]).encode());
    for partition in [0, 0, 0, 1, 1, 1] {
        client.produce(&produce("t", partition, batch.clone()));
    }
    let size = batch.len() as i32;
    for (in_all, in_each, expected) in
        [(1, 1, [1, 0]), (0, 0, [1, 0]), (9 * size, 2 * size + 1, [2, 2]), (4 * size, 9 * size, [3, 1])]
    {
        let mut request = fetch(0).with_max_bytes(in_all);
        let first = request.topics[0].partitions[0].clone().with_partition_max_bytes(in_each);
        request.topics[0].partitions = vec![first.clone(), first.with_partition(1)];
        let fetched = client.call(&request, 12).responses.remove(0).partitions;
        assert_eq!(fetched.iter().map(|it| offsets(it).len()).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_wrong_offset_epoch_or_session_is_refused_at_once() {
    let cluster = three();
    cluster.move_leader("t", 0, 2).unwrap();
    let mut client = at(&cluster, 2);
    for (offset, epoch, code) in [(1, 1, 1), (-1, 1, 1), (0, 0, 74), (0, 2, 75)] {
        let mut request = long_poll(offset, 1);
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        assert_eq!(client.fetch(&request).error_code, code);
    }
    assert_eq!(client.call(&fetch(0).with_session_id(5).with_session_epoch(1), 12).error_code, 70);
    assert_eq!(at(&cluster, 1).call(&list_offsets(LATEST), 7).topics[0].partitions[0].error_code, 6);
}

#[test]
fn offsets_are_found_by_end_and_by_time() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    assert_eq!([EARLIEST, LATEST, 0, -3].map(|time| client.offset_at(time)), [0, 0, -1, -1]);
    client.append(&Batch::of(["a", "b"]).timestamps([100, 300]));
    client.append(&Batch::of(["c", "d", "e"]).timestamps([200, 500, 400]));
    let times = [EARLIEST, LATEST, 0, 100, 101, 301, 500, 501, -3];
    assert_eq!(times.map(|time| client.offset_at(time)), [0, 5, 0, 0, 1, 3, 3, -1, 3]);
    assert_eq!(client.call(&list_offsets(-3), 6).topics[0].partitions[0].error_code, 35);
}

#[test]
fn retention_by_size_and_then_by_time_moves_the_start_and_keeps_the_end() {
    let builder = EmbeddedCluster::builder().brokers(1).topic("t", 1, 1).set("log.segment.bytes", "100");
    let cluster = builder.set("log.retention.check.interval.ms", "5").start().unwrap();
    let (mut client, batch) = (at(&cluster, 1), Batch::of(["a"]));
    (0..5).for_each(|_| _ = client.append(&batch));
    cluster.set_topic_config("t", "retention.bytes", &(2 * batch.encode().len()).to_string()).unwrap();
    eventually("two segments are left", || client.offset_at(EARLIEST) == 3);
    assert_eq!((client.fetch(&fetch(2)).error_code, client.fetch(&fetch(3)).log_start_offset), (1, 3));

    cluster.set_topic_config("t", "retention.ms", "1").unwrap();
    eventually("nothing is left", || client.offset_at(EARLIEST) == 5);
    assert!(stored(&cluster).is_empty());
    assert_eq!(client.append(&batch), (0, 5));
}

#[test]
fn the_ends_of_epochs_show_a_truncation_at_every_version() {
    let cluster = three();
    let mut client = at(&cluster, 1);
    client.append(&Batch::of(["a", "b"]));
    client.append(&Batch::of(["c", "d"]));
    cluster.truncate_log("t", 0, 3).unwrap();
    assert_eq!((client.append(&Batch::of(["e"])), epoch(&cluster)), ((0, 2), 1));
    assert_eq!(stored(&cluster), ["a", "b", "e"]);
    for version in versions::<OffsetForLeaderEpochRequest>(&mut client) {
        let mut end = |(current, epoch)| {
            let partition = OffsetForLeaderPartition::default()
                .with_current_leader_epoch(current)
                .with_leader_epoch(epoch);
            let topic =
                OffsetForLeaderTopic::default().with_topic(topic_name("t")).with_partitions(vec![partition]);
            let request = OffsetForLeaderEpochRequest::default().with_topics(vec![topic]);
            let end = client.call(&request, version).topics.remove(0).partitions.remove(0);
            (end.error_code, end.leader_epoch, end.end_offset)
        };
        assert_eq!(
            [(1, 0), (-1, 1), (1, 2), (0, 0), (2, 0)].map(&mut end),
            [(0, 0, 2), (0, 1, 3), (0, -1, -1), (74, -1, -1), (75, -1, -1)]
        );
    }
    assert_eq!(cluster.truncate_log("t", 1, 0).unwrap_err().kind(), ErrorKind::InvalidInput);
}
