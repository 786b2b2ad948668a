//! Partitioners. Java's hash is in `vectors`; librdkafka's are also checked against kcat in the real-Kafka tests.

use std::collections::BTreeSet;

use kmeta::{Cluster, LookupError, Partitioner, StandardPartitioner, Sticky, Topic};

use crate::support::model::{reply, topic};
use crate::support::sim::{Sim, config};

fn cluster(leaders: &[(i32, i32)]) -> Cluster {
    Cluster::decode(&reply([topic("t", leaders)]).body(12), 12).unwrap()
}

/// The partitions that 200 records of a full batch each go to.
fn spread(name: &str, key: Option<&[u8]>, cluster: &Cluster) -> BTreeSet<i32> {
    let mut partitioner = name.parse::<StandardPartitioner>().unwrap().sticky(Sticky::new(1));
    (0..200).map(|_| partitioner.partition(cluster.topic("t").unwrap(), key, None, cluster)).collect()
}

#[test]
fn each_name_hashes_and_treats_missing_keys_as_librdkafka_does() {
    let cluster = cluster(&[(1, 0); 1000]);
    let (murmur2, crc32, fnv1a) = ((0x5067_cf64, 0x106e_08d9), (0x5bbc_7517, 0), (0x0d33_c4e1, 0x7ee3_623b));
    for (name, (of_kafka, of_empty), hashes_empty, hashes_missing) in [
        ("murmur2_random", murmur2, true, false),
        ("murmur2", murmur2, true, true),
        ("consistent_random", crc32, false, false),
        ("consistent", crc32, true, true),
        ("fnv1a_random", fnv1a, true, false),
        ("fnv1a", fnv1a, true, true),
    ] {
        assert_eq!(spread(name, Some(b"kafka"), &cluster), [of_kafka % 1000].into(), "{name}");
        assert_eq!(spread(name, Some(b""), &cluster) == [of_empty % 1000].into(), hashes_empty, "{name}");
        assert_eq!(spread(name, None, &cluster) == [of_empty % 1000].into(), hashes_missing, "{name}");
    }
    assert!(spread("random", Some(b"kafka"), &cluster).len() > 100);
    assert!("murmur3".parse::<StandardPartitioner>().unwrap_err().to_string().contains("consistent_random"));
}

#[test]
fn ignoring_keys_spreads_one_key_whatever_the_hash_and_leaves_round_robin_alone() {
    let cluster = cluster(&[(1, 0); 1000]);
    let chosen = |name: &str, ignores_keys| {
        let config = config().partitioner(name).partitioner_ignore_keys(ignores_keys);
        let mut partitioner = StandardPartitioner::from_config(&config).unwrap().sticky(Sticky::new(1));
        let topic = cluster.topic("t").unwrap();
        BTreeSet::from_iter((0..1000).map(|_| partitioner.partition(topic, Some(b"k"), None, &cluster))).len()
    };
    for name in ["murmur2_random", "murmur2", "consistent", "fnv1a"] {
        assert!(chosen(name, false) == 1 && (100..1000).contains(&chosen(name, true)), "{name}");
    }
    assert_eq!(chosen("round_robin", true), 1000);
}

#[test]
fn hashes_are_reduced_exactly_for_any_partition_count() {
    let mut random = fastrand::Rng::with_seed(1);
    for count in (1..=66).chain([1000, 4095, 65_537]) {
        let cluster = cluster(&vec![(1, 0); count as usize]);
        let (topic, mut crc32) =
            (cluster.topic("t").unwrap(), "consistent".parse::<StandardPartitioner>().unwrap());
        for key in (0..1000).map(|_| random.u64(..).to_be_bytes()) {
            assert_eq!(
                topic.route(&key).unwrap().partition() as u32,
                (kmeta::murmur2(&key) & 0x7fff_ffff) % count
            );
            assert_eq!(
                crc32.partition(topic, Some(&key), None, &cluster) as u32,
                crc32fast::hash(&key) % count
            );
        }
    }
}

#[test]
fn a_key_keeps_its_partition_without_a_leader() {
    let (healthy, leaderless) = (cluster(&[(1, 0); 12]), cluster(&[(-1, 0); 12]));
    assert_eq!(
        spread("murmur2_random", Some(b"key"), &healthy),
        spread("murmur2_random", Some(b"key"), &leaderless)
    );
}

#[test]
fn keyless_records_go_to_partitions_with_a_leader_or_else_to_all() {
    for name in ["random", "round_robin"] {
        assert_eq!(spread(name, None, &cluster(&[(1, 0), (-1, 0), (9, 0), (2, 0)])), [0, 3].into());
        assert_eq!(spread(name, None, &cluster(&[(-1, 0); 3])), [0, 1, 2].into());
    }
    let (cluster, mut round_robin) =
        (cluster(&[(1, 0), (-1, 0), (2, 0)]), "round_robin".parse::<StandardPartitioner>().unwrap());
    assert_eq!(
        [(); 4].map(|()| round_robin.partition(cluster.topic("t").unwrap(), Some(b"key"), None, &cluster)),
        [0, 2, 0, 2]
    );
}

#[test]
fn sticky_stays_for_a_batch() {
    for leader in [1, -1] {
        let (cluster, mut sticky) = (cluster(&[(leader, 0); 1000]), Sticky::new(1000));
        let chosen: Vec<_> =
            (0..400).map(|_| sticky.route(cluster.topic("t").unwrap(), 250).unwrap().partition()).collect();
        assert!(chosen.chunks(4).all(|batch| batch.iter().all(|partition| *partition == batch[0])));
        assert!(chosen.iter().collect::<BTreeSet<_>>().len() > 50);
    }
}

#[test]
fn sticky_leaves_a_partition_that_lost_its_leader_or_is_gone() {
    let mut sticky = Sticky::default();
    for (leaders, expected) in
        [(&[(-1, 0), (-1, 0), (1, 0)][..], 2), (&[(-1, 0), (1, 0), (-1, 0)], 1), (&[(-1, 0)], 0)]
    {
        assert_eq!(sticky.route(cluster(leaders).topic("t").unwrap(), 1).unwrap().partition(), expected);
    }
}

#[test]
fn a_custom_partitioner_sees_the_record_and_cannot_leave_the_topic() {
    struct ByValueLength;
    impl Partitioner for ByValueLength {
        fn partition(
            &mut self,
            topic: &Topic,
            key: Option<&[u8]>,
            value: Option<&[u8]>,
            cluster: &Cluster,
        ) -> i32 {
            assert_eq!((topic.name(), key, cluster.id()), ("t", Some(&b"k"[..]), Some("one")));
            value.map_or(-1, |value| value.len() as i32)
        }
    }
    let (sim, handles) = Sim::following(config(), &reply([topic("t", &[(1, 0), (2, 0)])]));
    let partitioner: &mut dyn Partitioner = &mut ByValueLength;
    for (value, expected) in [
        (Some(&b"v"[..]), Ok(1)),
        (Some(b"vv"), Err(LookupError::NoSuchPartition)),
        (None, Err(LookupError::NoSuchPartition)),
    ] {
        let route = sim.metadata.reader().route_with(&handles[0], partitioner, Some(b"k"), value);
        assert_eq!(route.map(|route| route.partition()), expected);
        assert_eq!(sim.metadata.route_with("t", partitioner, Some(b"k"), value), route);
    }
}
