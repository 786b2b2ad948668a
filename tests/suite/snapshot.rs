//! Lookups in one snapshot.

use kmeta::{Cluster, ErrorCode, LookupError, Node, NodeId, Topic, TopicId};

use crate::support::model::{self, Reply, failed_topic, reply, topic};

fn decode(reply: &Reply) -> Cluster {
    Cluster::decode(&reply.body(12), 12).unwrap()
}

fn names<'a>(topics: impl Iterator<Item = &'a Topic>) -> Vec<&'a str> {
    topics.map(Topic::name).collect()
}

#[test]
fn a_bootstrap_cluster_knows_only_its_seeds() {
    let cluster = Cluster::bootstrap("unresolvable.invalid:1,[::1]:2").unwrap();
    assert!(cluster.is_bootstrap() && cluster.nodes().iter().all(Node::is_seed));
    assert_eq!(cluster.node(NodeId::new(-1)).unwrap().address(), "unresolvable.invalid:1");
    assert_eq!(cluster.node(NodeId::new(-2)).unwrap().address(), "[::1]:2");
    assert_eq!((cluster.id(), cluster.controller(), cluster.topics().count()), (None, None, 0));
}

#[test]
fn partitions_leaders_and_nodes_are_found() {
    let cluster = decode(&reply([topic("a", &[(2, 7), (-1, 8), (9, 9)]), topic("b", &[(2, 0)]).with_id(2)]));
    assert_eq!(cluster.controller().unwrap().id(), NodeId::new(1));
    assert_eq!(cluster.leader("a", 0).unwrap().address(), "broker-2.test:9092");
    assert_eq!(cluster.partition("a", 1).unwrap().leader_epoch(), Some(8));
    for (topic, partition) in [("a", 3), ("a", -1), ("a", i32::MIN), ("c", 0)] {
        assert!(cluster.partition(topic, partition).is_none() && cluster.leader(topic, partition).is_none());
    }

    let a = cluster.topic("a").unwrap();
    assert_eq!((a.partition_count(), a.available_partitions()), (3, &[0][..]));
    assert_eq!(a.route_to(3), Err(LookupError::NoSuchPartition));
    let mut on_two: Vec<_> =
        cluster.partitions_on(NodeId::new(2)).map(|p| (p.topic().name(), p.id())).collect();
    on_two.sort();
    assert_eq!(on_two, [("a", 0), ("b", 0)]);
    assert_eq!(cluster.partitions_on(NodeId::new(9)).count(), 0);

    let id = |id: u128| TopicId::from_bytes(id.to_be_bytes()).unwrap();
    assert_eq!(cluster.topic_by_id(id(2)).unwrap().name(), "b");
    assert!(cluster.topic_by_id(id(3)).is_none());
}

#[test]
fn an_unlisted_leader_is_reported_but_is_no_route() {
    let cluster = decode(&Reply { controller: 9, ..reply([topic("a", &[(9, 4)])]) });
    let partition = cluster.partition("a", 0).unwrap();
    assert_eq!((partition.leader_id(), partition.leader()), (Some(NodeId::new(9)), None));
    let route = partition.topic().route(b"key").unwrap();
    assert_eq!((route.partition(), route.leader_id(), route.leader_epoch()), (0, None, Some(4)));
    assert_eq!((cluster.controller_id(), cluster.controller()), (Some(NodeId::new(9)), None));
}

#[test]
fn topics_are_listed_by_kind() {
    let internal = model::Topic { internal: true, ..topic("__consumer_offsets", &[(1, 0)]) };
    let cluster = decode(&reply([
        failed_topic("denied", 29),
        failed_topic("?", 17),
        failed_topic("gone", 3),
        internal,
    ]));
    assert_eq!(names(cluster.unauthorized_topics()), ["denied"]);
    assert_eq!(names(cluster.invalid_topics()), ["?"]);
    assert_eq!(names(cluster.internal_topics()), ["__consumer_offsets"]);
    assert_eq!(
        cluster.topic("gone").unwrap().route(b"key"),
        Err(LookupError::Unavailable(ErrorCode::new(3)))
    );
}

#[test]
fn any_broker_id_is_found_and_kept_in_replica_lists() {
    let ids = [0, 1023, 1024, 65_535, 65_536, i32::MAX];
    let mut wide = topic("wide", &[(i32::MAX, 0)]);
    (wide.partitions[0].replicas, wide.partitions[0].isr) = (ids.into(), vec![65_536, -1]);
    let world = reply([wide]).with_brokers(&ids);
    let cluster = decode(&world);
    assert_eq!(Reply::of(&cluster), world);
    assert!(ids.iter().all(|id| cluster.node(NodeId::new(*id)).is_some_and(|node| node.id().get() == *id)));
    assert!([i32::MIN, -1, 1, 1025, i32::MAX - 1].iter().all(|id| cluster.node(NodeId::new(*id)).is_none()));
}

#[test]
fn a_topic_of_any_size_has_its_available_partitions() {
    for count in [4096, 4097, 100_000] {
        let cluster = decode(&reply([topic("big", &vec![(1, 0); count])]));
        assert!(cluster.topic("big").unwrap().available_partitions().iter().copied().eq(0..count as i32));
    }
}
