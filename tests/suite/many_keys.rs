//! Many keys in one call give what `route` gives for each.

use kmeta::{
    Cluster, ErrorCode, ErrorKind, KeyColumn, LookupError, Node, PartitionSpec, Partitioner, Route,
    RowGroups, StandardPartitioner, Topic, TopicSpec,
};

use crate::support::workload::KeySet;

/// One topic, "t". Every seventh partition has no leader.
fn cluster(partitions: i32, broker: i32, first_epoch: i32) -> Cluster {
    let builder = Cluster::builder().broker(Node::new(broker.into(), "kafka", 9092, None));
    let specs = (0..partitions).map(|number| {
        let spec = PartitionSpec::new(number).leader_epoch(first_epoch + number);
        if number % 7 == 6 { spec } else { spec.leader(broker) }
    });
    builder.topic(specs.fold(TopicSpec::new("t"), TopicSpec::partition)).build().unwrap()
}

fn one_by_one(topic: &Topic, keys: &[&[u8]]) -> Vec<Route> {
    keys.iter().map(|key| topic.route(key).unwrap()).collect()
}

fn grouped(routes: &[Route]) -> Vec<(Route, Vec<usize>)> {
    let mut rows: Vec<usize> = (0..routes.len()).collect();
    rows.sort_by_key(|row| routes[*row].partition());
    rows.chunk_by(|a, b| routes[*a] == routes[*b]).map(|rows| (routes[rows[0]], rows.to_vec())).collect()
}

fn listed(groups: &RowGroups) -> Vec<(Route, Vec<usize>)> {
    groups.iter().map(|(route, rows)| (route, rows.to_vec())).collect()
}

#[test]
fn every_form_agrees_with_route_for_any_number_and_length_of_keys() {
    // The last two don't fit in the four-byte layout.
    let clusters = [
        cluster(1, 1, 0),
        cluster(12, 1, 0),
        cluster(5000, 300, 0),
        cluster(9, 70_000, 0),
        cluster(9, 1, 32_760),
    ];
    let mut groups = RowGroups::new();
    for topic in clusters.iter().map(|cluster| cluster.topic("t").unwrap()) {
        for lens in [0..=0, 0..=5, 8..=8, 4..=15, 16..=16, 36..=36, 5..=40, 0..=300, 1000..=1100] {
            for count in [0, 1, 11, 12, 16, 17, 127, 128, 129, 300] {
                let set = KeySet::new(count, lens.clone());
                let keys = set.slices();
                let column = KeyColumn::new(&set.bytes, &set.offsets).unwrap();
                let expected = one_by_one(topic, &keys);

                let mut routes = Vec::new();
                topic.route_many(&keys, &mut routes).unwrap();
                topic.route_many(column, &mut routes).unwrap();
                topic.route_many(keys.iter().map(|key| key.to_vec()), &mut routes).unwrap();
                assert!(routes == expected.repeat(3), "{topic:?}, {count} keys of {lens:?} bytes");

                topic.group_rows(&keys, &mut groups).unwrap();
                assert_eq!(listed(&groups), grouped(&expected));
                topic.group_rows(column, &mut groups).unwrap();
                assert_eq!(listed(&groups), grouped(&expected));
            }
        }
    }
}

#[test]
fn one_huge_key_among_short_ones_is_routed_like_them() {
    let cluster = cluster(100, 1, 0);
    let topic = cluster.topic("t").unwrap();
    let set = KeySet::new(40, 16..=16);
    let huge = vec![7; 9 << 20];
    let mut keys = set.slices();
    keys.insert(20, &huge);
    let mut routes = Vec::new();
    topic.route_many(&keys, &mut routes).unwrap();
    assert_eq!(routes, one_by_one(topic, &keys));
}

#[test]
fn a_column_takes_arrows_offsets_also_when_sliced() {
    let cluster = cluster(100, 1, 0);
    let topic = cluster.topic("t").unwrap();
    let set = KeySet::new(200, 0..=20);
    let large: Vec<i64> = set.offsets.iter().map(|offset| i64::from(*offset)).collect();
    let mut routes = Vec::new();
    topic.route_many(KeyColumn::new(&set.bytes, &large[50..=150]).unwrap(), &mut routes).unwrap();
    topic.route_many(KeyColumn::<i32>::new(&[], &[]).unwrap(), &mut routes).unwrap();
    assert_eq!(routes, one_by_one(topic, &set.slices()[50..150]));
}

#[test]
fn bad_offsets_are_refused_by_their_number() {
    let cases: [(&[i32], &str); 4] = [
        (&[-1, 2], "number 0 of a column of 4 bytes is outside"),
        (&[0, 3, 2, 4], "number 2 of a column of 4 bytes is below the one before"),
        (&[0, 2, 5], "number 2 of a column of 4 bytes is outside"),
        (&[5], "number 0 of a column of 4 bytes is outside"),
    ];
    for (offsets, expected) in cases {
        let error = KeyColumn::new(b"abcd", offsets).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn each_standard_partitioner_chooses_as_it_does_for_one_key() {
    let cluster = cluster(12, 1, 0);
    let topic = cluster.topic("t").unwrap();
    let set = KeySet::new(300, 1..=40);
    let keys = set.slices();
    for name in ["murmur2", "murmur2_random", "consistent", "consistent_random", "fnv1a", "fnv1a_random"] {
        let mut partitioner: StandardPartitioner = name.parse().unwrap();
        let partitions = keys.iter().map(|key| partitioner.partition(topic, Some(key), None, &cluster));
        let expected: Vec<_> = partitions.map(|partition| topic.route_to(partition).unwrap()).collect();

        let mut routes = Vec::new();
        let mut groups = RowGroups::new();
        let column = KeyColumn::new(&set.bytes, &set.offsets).unwrap();
        topic.route_many_with(&keys, &mut partitioner, &cluster, &mut routes).unwrap();
        topic
            .group_rows_with(column, &mut partitioner as &mut dyn Partitioner, &cluster, &mut groups)
            .unwrap();
        assert_eq!(routes, expected, "{name}");
        assert_eq!(listed(&groups), grouped(&expected), "{name}");
    }
}

#[test]
fn a_failure_leaves_the_routes_as_they_were_and_the_groups_empty() {
    struct FirstByte;
    impl Partitioner for FirstByte {
        fn partition(&mut self, _: &Topic, key: Option<&[u8]>, _: Option<&[u8]>, _: &Cluster) -> i32 {
            key.unwrap()[0].into()
        }
    }
    let denied = TopicSpec::new("denied").error(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    let cluster = cluster(200, 1, 0).to_builder().topic(denied).build().unwrap();
    let topic = cluster.topic("t").unwrap();
    let keys = |last: u8| (0..=last).map(|byte| [byte]);
    let mut routes = Vec::new();
    let mut groups = RowGroups::new();
    topic.route_many_with(keys(2), &mut FirstByte, &cluster, &mut routes).unwrap();
    topic.group_rows(keys(2), &mut groups).unwrap();

    let beyond = Err(LookupError::NoSuchPartition);
    assert_eq!(topic.route_many_with(keys(200), &mut FirstByte, &cluster, &mut routes), beyond);
    assert_eq!(topic.group_rows_with(keys(200), &mut FirstByte, &cluster, &mut groups), beyond);
    assert_eq!(
        cluster.topic("denied").unwrap().route_many(keys(2), &mut routes),
        Err(LookupError::Unavailable(ErrorCode::TOPIC_AUTHORIZATION_FAILED))
    );
    assert_eq!(Vec::from_iter(routes.iter().map(|route| route.partition())), [0, 1, 2]);
    assert_eq!(groups.iter().len(), 0);
}
