//! KIP-227.

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kmeta::embedded::{Api, Fault};
use kmeta::{Config, ErrorCode, Producer, Record};

use crate::requests::*;

fn fetch(id: i32, epoch: i32, offsets: &[(i32, i64)]) -> FetchRequest {
    let wanted = |(partition, offset): &(i32, i64)| {
        FetchPartition::default()
            .with_partition(*partition)
            .with_fetch_offset(*offset)
            .with_partition_max_bytes(1000)
    };
    let topic = FetchTopic::default()
        .with_topic(topic_name("t"))
        .with_partitions(offsets.iter().map(wanted).collect());
    let topics = if offsets.is_empty() { Vec::new() } else { vec![topic] };
    FetchRequest::default()
        .with_session_id(id)
        .with_session_epoch(epoch)
        .with_max_bytes(1000)
        .with_topics(topics)
}

/// The error, and each partition that is listed with whether it has records.
fn answer(client: &mut RawClient, request: &FetchRequest) -> (i16, Vec<(i32, bool)>) {
    let response = client.call(request, 12);
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    (
        response.error_code,
        partitions
            .map(|it| (it.partition_index, it.records.as_ref().is_some_and(|it| !it.is_empty())))
            .collect(),
    )
}

#[test]
fn a_session_answers_only_what_is_new_and_serves_partitions_in_turn() {
    let cluster = EmbeddedCluster::builder().brokers(1).topic("t", 3, 1).start().unwrap();
    let producer = Producer::connect(Config::new(cluster.bootstrap_servers())).unwrap();
    let write =
        |partition| producer.send(Record::new("t").partition(partition).value("a")).unwrap().wait().unwrap();
    let mut client = at(&cluster, 1);
    let id = client.call(&fetch(0, 0, &[(0, 0), (1, 0), (2, 0)]), 12).session_id;
    assert_eq!(answer(&mut client, &fetch(id, 1, &[])), (0, vec![]));
    for partition in [0, 0, 1] {
        write(partition);
    }
    assert_eq!(answer(&mut client, &fetch(id, 2, &[]).with_max_bytes(1)), (0, vec![(0, true), (1, false)]));
    assert_eq!(answer(&mut client, &fetch(id, 3, &[(0, 1)]).with_max_bytes(1)), (0, vec![(1, true)]));
    let forgotten = ForgottenTopic::default().with_topic(topic_name("t")).with_partitions(vec![0]);
    assert_eq!(
        answer(&mut client, &fetch(id, 4, &[(1, 1)]).with_forgotten_topics_data(vec![forgotten])),
        (0, vec![])
    );
    assert_eq!(answer(&mut client, &fetch(id, 4, &[])).0, 71);
    assert_eq!(client.call(&fetch(id, 5, &[]), 13).error_code, 106);

    // A fault for the topic strikes although the request names none.
    cluster.inject(Fault::fail_request(Api::Fetch, ErrorCode::KAFKA_STORAGE_ERROR).topic("t").times(1));
    let refused = client.call(&fetch(id, 5, &[]), 12);
    assert_eq!(Vec::from_iter(refused.responses[0].partitions.iter().map(|it| it.error_code)), [56; 2]);
    assert_eq!([id, !id].map(|id| answer(&mut client, &fetch(id, 5, &[]))), [(0, vec![]), (70, vec![])]);
}

#[test]
fn with_all_slots_taken_a_fetch_gets_no_session_until_one_is_closed() {
    let builder = EmbeddedCluster::builder().brokers(1).topic("t", 1, 1);
    let cluster = builder.set("max.incremental.fetch.session.cache.slots", "1").start().unwrap();
    let mut client = at(&cluster, 1);
    let mut session = |id, epoch| client.call(&fetch(id, epoch, &[(0, 0)]), 12).session_id;
    let first = session(0, 0);
    assert!(first != 0 && session(0, 0) == 0 && session(first, -1) == 0 && session(0, 0) != 0);
}

#[test]
fn a_quiet_session_learns_of_a_record_behind_many_others_and_of_a_moved_leader() {
    let cluster = EmbeddedCluster::builder().brokers(2).topic("t", 1, 2).topic("u", 1, 2).start().unwrap();
    cluster.move_leader("t", 0, 1).unwrap();
    let producer = Producer::connect(Config::new(cluster.bootstrap_servers()).batch_size(1)).unwrap();
    let mut client = at(&cluster, 1);
    let id = client.call(&fetch(0, 0, &[(0, 0)]), 12).session_id;
    assert_eq!(answer(&mut client, &fetch(id, 1, &[])), (0, vec![]));
    producer.send(Record::new("t").value("a")).unwrap().wait().unwrap();
    (0..1100).for_each(|_| drop(producer.send(Record::new("u").value("a")).unwrap()));
    producer.flush(PATIENCE).unwrap();
    assert_eq!(answer(&mut client, &fetch(id, 2, &[])), (0, vec![(0, true)]));
    assert_eq!(answer(&mut client, &fetch(id, 3, &[(0, 1)])), (0, vec![]));
    cluster.move_leader("t", 0, 2).unwrap();
    assert_eq!(client.call(&fetch(id, 4, &[]), 12).responses[0].partitions[0].error_code, 6);
}
