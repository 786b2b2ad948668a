//! Every version and every kind of request, on the real broker.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use kmeta::driver::{FrameDecoder, Step};
use kmeta::{Config, ErrorCode, ErrorKind, Metadata, Node, NodeId, Query};

use crate::cluster::{Kafka, fresh_name};
use crate::support::fake_broker::PATIENCE;
use crate::support::model::{Reply, Topic};

fn exchange(broker: &Node, request: &[u8]) -> Vec<u8> {
    let mut socket = TcpStream::connect(broker.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(request).unwrap();
    let (mut frames, mut buffer) = (FrameDecoder::new(&Config::default()), [0; 4096]);
    loop {
        let count = socket.read(&mut buffer).unwrap();
        assert_ne!(count, 0, "the broker hung up");
        frames.push(&buffer[..count]);
        if let Some(frame) = frames.next_frame().unwrap() {
            return frame.into();
        }
    }
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn every_metadata_version_gives_the_same_topic_and_v13_is_negotiated() {
    let (kafka, name) = (Kafka::take(), fresh_name("versions"));
    kafka.create(&name, 3);
    let newest = kafka.client().query(Query::default(), PATIENCE).unwrap();
    assert_eq!(newest.api_version(), 13);
    let topic = newest.cluster().topic(&name).unwrap();
    let mut body = newest.body();
    let theirs: kafka_protocol::messages::MetadataResponse =
        kafka_protocol::protocol::Decodable::decode(&mut body, 13).unwrap();
    let theirs =
        theirs.topics.into_iter().find(|topic| topic.name.as_ref().unwrap().as_str() == name).unwrap();
    let mut their_partitions = theirs.partitions;
    their_partitions.sort_by_key(|partition| partition.partition_index);
    let ours = Reply { topics: vec![Topic::of(topic)], ..Reply::default() }.to_message().topics.remove(0);
    assert_eq!((ours.topic_id, ours.partitions), (theirs.topic_id, their_partitions));

    for version in 0..=13 {
        for all_topics in [true, false].into_iter().filter(|all_topics| *all_topics || version >= 4) {
            let metadata =
                Metadata::new(Config::new(&kafka.bootstrap).metadata_all_topics(all_topics)).unwrap();
            let handle = metadata.track(&name).unwrap();
            let Step::Fetch(mut fetch) = metadata.poll(Instant::now()) else { panic!("no fetch is due") };
            let request = fetch.request(version, 5).unwrap();
            let response = exchange(fetch.broker(), &request);
            metadata.update(fetch, &response, Instant::now()).unwrap();

            let mut expected = Topic::of(topic).with_id(if version >= 10 { Topic::of(topic).id } else { 0 });
            expected.partitions.iter_mut().filter(|_| version < 9).for_each(|partition| partition.epoch = -1);
            assert_eq!(handle.with_topic(Topic::of), Ok(expected), "v{version}");
        }
    }
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn a_broker_that_is_not_the_expected_one_demands_a_rebootstrap() {
    let kafka = Kafka::take();
    let client = kafka.client();
    client.metadata().refresh(PATIENCE).unwrap();
    let one = client.metadata().snapshot().node(NodeId::new(1)).unwrap().clone();
    for (expected_id, code) in [(1, None), (2, Some(ErrorCode::REBOOTSTRAP_REQUIRED))] {
        let mut handshake =
            client.metadata().handshake(&Node::new(NodeId::new(expected_id), one.host(), one.port(), None));
        let frame = exchange(&one, &handshake.request(1));
        assert_eq!(
            handshake.response(&frame).map(Option::unwrap).err().map(|error| error.code().unwrap()),
            code
        );
    }
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn topics_are_created_only_on_request_and_each_name_gets_its_own_verdict() {
    let (kafka, wanted) = (Kafka::take(), fresh_name("wanted"));
    let client =
        kmeta::Client::connect(Config::new(&kafka.bootstrap).metadata_fail_on_unknown_topic(true)).unwrap();
    let mut names: Vec<_> = (0..4999).map(|n| format!("{wanted}-{n}")).collect();
    names.push("bad name".into());
    let codes: Vec<_> = client
        .metadata()
        .await_topics(&names, PATIENCE)
        .into_iter()
        .map(|result| result.unwrap_err())
        .collect();
    assert!(
        codes[..4999]
            .iter()
            .all(|error| (error.kind(), error.code()) == (ErrorKind::Topic, Some(ErrorCode::new(3))))
    );
    assert_eq!(codes[4999].code(), Some(ErrorCode::INVALID_TOPIC_EXCEPTION));
    drop(client);

    let client = kafka.client();
    let _looked_at = client.metadata().track(&names[0]).unwrap();
    client.metadata().request_creation(&client.metadata().track(&wanted).unwrap());
    client.metadata().await_topic(&wanted, PATIENCE).unwrap();
    let listed = kafka.topics(&["--list"]);
    assert_eq!(listed.lines().filter(|name| name.starts_with(&wanted)).collect::<Vec<_>>(), [&wanted]);
}
