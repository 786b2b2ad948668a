//! Clusters that are built, given other addresses, or encoded. `kafka-protocol` is the other side of the wire.

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use kmeta::driver::LeaderHint;
use kmeta::{
    Change, Cluster, ClusterBuilder, ErrorCode, ErrorKind, LookupError, Metadata, Node, NodeId,
    PartitionSpec, TopicId, TopicSpec,
};

use crate::support::model::{Partition, Reply, broker, failed_topic, reply, topic};
use crate::support::sim::{Sim, config, ms};
use crate::support::workload;

fn three_brokers() -> ClusterBuilder {
    (1..=3).map(|id| broker(id).to_node()).fold(Cluster::builder(), ClusterBuilder::broker)
}

fn id(number: u128) -> TopicId {
    TopicId::from_bytes(number.to_be_bytes()).unwrap()
}

/// With a leader that isn't listed, partition errors, an epoch beyond 16 bits, and a denied topic.
fn odd_world() -> Reply {
    let mut odd = topic("odd", &[(1, 5), (9, 6), (-1, 7), (2, 70_000)]).with_id(2);
    odd.partitions[2].error = 5;
    odd.partitions[3] = Partition { error: 9, isr: vec![2], offline: vec![3], ..odd.partitions[3].clone() };
    reply([failed_topic("denied", 29), odd, topic("plain", &[(1, 0), (2, 1)])])
}

fn decoded(world: &Reply) -> Cluster {
    Cluster::decode(&world.body(13), 13).unwrap()
}

fn read_by_another(body: &[u8], version: i16) -> MetadataResponse {
    let mut body = bytes::Bytes::copy_from_slice(body);
    let mut response = MetadataResponse::decode(&mut body, version).unwrap();
    assert!(body.is_empty());
    response.topics.sort_by(|a, b| a.name.cmp(&b.name));
    response
}

#[test]
fn a_built_cluster_is_the_one_that_a_broker_would_have_sent() {
    let spec = |number, leader, epoch| {
        PartitionSpec::new(number).leader(leader).leader_epoch(epoch).replicas([1, 2, 3])
    };
    let orders = TopicSpec::new("orders")
        .id(id(7))
        .internal(true)
        .partition(spec(2, 1, 4).offline_replicas([3]))
        .partition(spec(0, 2, 40_000).isr([2]).error(ErrorCode::REPLICA_NOT_AVAILABLE))
        .partition(PartitionSpec::new(1));
    let cluster = three_brokers()
        .id("built")
        .controller(2)
        .topic(orders)
        .topic(TopicSpec::new("short").leaders([3]))
        .topic(TopicSpec::new("denied").error(ErrorCode::TOPIC_AUTHORIZATION_FAILED))
        .build()
        .unwrap();

    let mut orders = topic("orders", &[(2, 40_000), (-1, 0), (1, 4)]).with_id(7);
    orders.internal = true;
    orders.partitions[0] = Partition { error: 9, isr: vec![2], ..orders.partitions[0].clone() };
    orders.partitions[1] = Partition { id: 1, error: 5, leader: -1, ..Partition::default() };
    orders.partitions[2] = Partition { isr: vec![1, 2], offline: vec![3], ..orders.partitions[2].clone() };
    let mut short = topic("short", &[]).with_id(0);
    short.partitions.push(Partition { leader: 3, replicas: vec![3], isr: vec![3], ..Partition::default() });
    let expected = Reply {
        controller: 2,
        ..reply([failed_topic("denied", 29), orders, short]).with_cluster_id("built")
    };
    assert_eq!(Reply::of(&cluster), expected);
    assert_eq!(cluster.topic("orders").unwrap().available_partitions(), [0, 2]);
    assert_eq!(cluster.topic_by_id(id(7)).unwrap().name(), "orders");
}

#[test]
fn what_no_cluster_could_have_is_refused_by_name() {
    let with = |partition| three_brokers().partition("t", partition);
    let led = || PartitionSpec::new(0).leader(1);
    let long = "x".repeat(32_768);
    let cases = [
        (with(PartitionSpec::new(0).leader(4)), r#"topic "t" partition 0 is led by broker 4, which"#),
        (with(PartitionSpec::new(1)), "has partition 1 where 0 is due"),
        (with(PartitionSpec::new(-1)), "has partition -1 where 0 is due"),
        (with(led().leader_epoch(-2)), "the leader epoch -2"),
        (with(led().replicas([2, 3])), "the leader 1, which isn't among its replicas"),
        (with(led().isr([2])), "the in-sync replica 2, which"),
        (with(led().offline_replicas([2])), "the offline replica 2, which"),
        (with(led().replicas([1, 2, 1])), "the replica 1 twice"),
        (with(led().replicas([1, -5])), "the replica -5"),
        (three_brokers().topic(TopicSpec::new("t")), "neither partitions nor an error"),
        (three_brokers().topic(TopicSpec::new(&long).leaders([1])), "a topic's name has 32768 bytes"),
        (
            three_brokers()
                .topic(TopicSpec::new("a").id(id(1)).leaders([1]))
                .topic(TopicSpec::new("b").id(id(1)).leaders([1])),
            r#"topics "a" and "b" have the same id"#,
        ),
        (three_brokers().broker(Node::new(NodeId::new(-1), "h", 1, None)), "can't be negative, as -1 is"),
        (three_brokers().broker(Node::new(4.into(), "", 1, None)), "broker 4 has no host"),
        (three_brokers().broker(Node::new(4.into(), "h", 1, Some(&long))), "the rack of broker 4 has 32768"),
        (three_brokers().id(&long), "the cluster's id has 32768"),
    ];
    for (builder, expected) in cases {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_builder_from_a_cluster_changes_only_what_it_is_told_to() {
    let cluster = decoded(&odd_world());
    assert_eq!(Reply::of(&cluster.to_builder().build().unwrap()), odd_world());

    let moved = PartitionSpec::new(0).leader(2).leader_epoch(1).replicas([1, 2, 3]);
    let changed = cluster.to_builder().partition("plain", moved).build().unwrap();
    let changes = changed.changes_since(&cluster);
    assert!(matches!(changes[..], [Change::LeaderChanged { to, .. }] if to == Some(2.into())), "{changes:?}");

    let smaller = cluster.to_builder().without_broker(1).without_topic("odd").build().unwrap();
    assert_eq!(smaller.topic("plain").unwrap().available_partitions(), [1]);
    assert!(smaller.topic("odd").is_none());
    assert!(Cluster::bootstrap("seed:1").unwrap().to_builder().build().unwrap().nodes().is_empty());
}

#[test]
fn other_addresses_change_nothing_else() {
    let (sim, _handles) = Sim::following(config(), &odd_world());
    let inside = sim.metadata.snapshot();
    let outside = inside.map_addresses(|broker| ("proxy", 19_000 + broker.id().get() as u16)).unwrap();

    let mut expected = Reply::of(&inside);
    for broker in &mut expected.brokers {
        broker.host = "proxy".into();
        broker.port = 19_000 + broker.id as u16;
    }
    assert_eq!(Reply::of(&outside), expected);
    assert_eq!(outside.version(), inside.version());
    assert_eq!(outside.leader("plain", 1).unwrap().address(), "proxy:19002");
    assert_eq!(inside.leader("plain", 1).unwrap().address(), "broker-2.test:9092");
    assert!(inside.map_addresses(|_| ("", 1)).unwrap_err().to_string().contains("broker 1 has no host"));
}

#[test]
fn an_encoded_cluster_reads_as_the_response_that_it_came_from_in_every_version() {
    let mut degraded = workload::degraded();
    degraded.topics.truncate(5);
    for world in [odd_world(), workload::small(), degraded.sorted()] {
        let cluster = decoded(&world);
        for version in 1..=13 {
            let ours = read_by_another(&cluster.encode(version).unwrap(), version);
            assert_eq!(ours, read_by_another(&world.body(version), version), "v{version}");
        }
    }
    // As from Kafka, v0 has only the replicas that are alive.
    let world = reply([topic("t", &[(1, 0)])]).with_brokers(&[1, 2]);
    let partition = read_by_another(&decoded(&world).encode(0).unwrap(), 0).topics[0].partitions[0].clone();
    assert_eq!(partition.error_code, ErrorCode::REPLICA_NOT_AVAILABLE.get());
    assert_eq!(partition.replica_nodes, [1, 2]);
}

#[test]
fn a_request_is_answered_with_the_topics_that_it_names() {
    let cluster = decoded(&odd_world());
    let answer = |topics: Vec<MetadataRequestTopic>| {
        let request = MetadataRequest::default()
            .with_topics(Some(topics))
            .with_include_topic_authorized_operations(true);
        let mut body = Vec::new();
        request.encode(&mut body, 12).unwrap();
        let mut response = b"head".to_vec();
        cluster.answer(&body, 12, &mut response).unwrap();
        let topics = read_by_another(response.strip_prefix(b"head").unwrap(), 12).topics;
        assert!(topics.iter().all(|topic| topic.topic_authorized_operations == i32::MIN));
        Vec::from_iter(topics.iter().map(|topic| (topic.error_code, topic.partitions.len())))
    };
    let named =
        |name| MetadataRequestTopic::default().with_name(Some(TopicName(StrBytes::from_static_str(name))));
    let by_id = |id| MetadataRequestTopic::default().with_name(None).with_topic_id(uuid::Uuid::from_u128(id));
    assert_eq!(
        answer(["a b", "denied", "missing", "odd"].map(named).into()),
        [(17, 0), (29, 0), (3, 0), (0, 4)]
    );
    assert_eq!(answer([99, 2].map(by_id).into()), [(100, 0), (0, 4)]);
    assert_eq!(answer(Vec::new()), []);
}

#[test]
fn what_cannot_be_answered_leaves_the_response_alone() {
    let cluster = decoded(&odd_world());
    let seeds = Cluster::bootstrap("seed:1").unwrap();
    let mut response = b"head".to_vec();
    assert_eq!(cluster.encode(14).unwrap_err().kind(), ErrorKind::UnsupportedVersion);
    assert!(cluster.answer(&[0, 0, 0, 9], 1, &mut response).unwrap_err().to_string().contains("topics"));
    assert!(seeds.answer(&[0; 4], 1, &mut response).unwrap_err().to_string().contains("only seeds"));
    assert_eq!(response, b"head");
}

#[test]
fn metadata_from_a_cluster_serves_every_way_of_reading_without_a_driver() {
    let cluster = decoded(&odd_world());
    let metadata = Metadata::from_cluster(&cluster, config()).unwrap();
    assert_eq!(Reply::of(&metadata.snapshot()), odd_world());

    let plain = metadata.await_topic("plain", ms(0)).unwrap();
    let expected = cluster.topic("plain").unwrap().route(b"key");
    assert_eq!(
        [plain.route(b"key"), metadata.route("plain", b"key"), metadata.reader().route(&plain, b"key")],
        [expected; 3]
    );
    assert_eq!(metadata.route("other", b"key"), Err(LookupError::Untracked));

    let hint = LeaderHint::new("plain", 0, 3.into(), 1);
    assert_eq!(metadata.apply_leader_hints(&[hint], &[]).unwrap(), 1);
    assert_eq!(plain.with_topic(|topic| topic.leader(0).map(Node::id)), Ok(Some(3.into())));
    assert_eq!(cluster.leader("plain", 0).map(Node::id), Some(1.into()));
}

#[test]
fn metadata_from_a_cluster_is_then_refreshed_like_any_other() {
    let start = decoded(&reply([topic("t", &[(1, 4), (1, 4)]), topic("deleted", &[(1, 0)]).with_id(2)]));
    for all_topics in [false, true] {
        let config = config().metadata_all_topics(all_topics).topic_metadata_propagation_max(ms(0));
        let mut sim =
            Sim { metadata: Metadata::from_cluster(&start, config.clone()).unwrap(), ..Sim::new(config) };
        sim.round(&reply([topic("t", &[(2, 5), (2, 3)])]));
        assert_eq!(sim.leaders(&sim.metadata.track("t").unwrap()), Ok(vec![(2, 5), (1, 4)]));
        assert!(sim.metadata.route("deleted", b"").is_err(), "all topics: {all_topics}");
    }
}

#[test]
fn metadata_cannot_start_from_a_cluster_without_a_broker() {
    for cluster in [Cluster::builder().build().unwrap(), Cluster::bootstrap("seed:1").unwrap()] {
        assert!(Metadata::from_cluster(&cluster, config()).unwrap_err().to_string().contains("no broker"));
    }
}
