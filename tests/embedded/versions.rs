//! Every request at every version.

use std::ops::RangeInclusive;

use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::protocol::Request;

use crate::requests::*;
use crate::support::raw_client::encode_request;

fn advertised(client: &mut RawClient, version: i16) -> Vec<(i16, i16, i16)> {
    let apis = client.call(&ApiVersionsRequest::default(), version).api_keys;
    apis.iter().map(|api| (api.api_key, api.min_version, api.max_version)).collect()
}

/// Those that are advertised, and that the codec knows.
pub fn versions<R: Request>(client: &mut RawClient) -> RangeInclusive<i16> {
    let (_, min, max) = advertised(client, 0).into_iter().find(|api| api.0 == R::KEY).unwrap();
    let versions = min.max(R::VERSIONS.min)..=max.min(R::VERSIONS.max);
    assert!(!versions.is_empty());
    versions
}

#[test]
fn only_what_is_served_is_advertised() {
    let cluster = three();
    let expected = [
        (0, 0, 13),
        (1, 4, 18),
        (2, 1, 7),
        (3, 0, 13),
        (8, 2, 9),
        (9, 1, 9),
        (10, 0, 3),
        (11, 0, 9),
        (12, 0, 4),
        (13, 0, 5),
        (14, 0, 5),
        (15, 0, 5),
        (16, 0, 5),
        (17, 0, 1),
        (18, 0, 5),
        (19, 2, 7),
        (20, 1, 6),
        (21, 0, 2),
        (22, 0, 5),
        (23, 2, 4),
        (24, 0, 3),
        (25, 0, 4),
        (26, 0, 5),
        (28, 0, 5),
        (29, 1, 3),
        (30, 1, 3),
        (31, 1, 3),
        (32, 1, 4),
        (33, 0, 2),
        (34, 1, 2),
        (35, 1, 4),
        (36, 0, 2),
        (37, 0, 3),
        (42, 0, 2),
        (43, 0, 2),
        (44, 0, 1),
        (45, 0, 1),
        (46, 0, 0),
        (47, 0, 0),
        (60, 0, 2),
        (61, 0, 0),
        (65, 0, 0),
        (66, 0, 1),
        (68, 0, 1),
        (69, 0, 1),
        (74, 0, 1),
        (75, 0, 0),
    ];
    for version in 0..=4 {
        assert_eq!(advertised(&mut at(&cluster, 1), version), expected);
    }
    assert!(at(&cluster, 1).try_call(&WriteTxnMarkersRequest::default(), 1).is_err());
    assert!(at(&cluster, 1).try_call(&list_offsets(LATEST), 8).is_err());
}

#[test]
fn produce_below_v3_is_advertised_but_refused() {
    let cluster = three();
    for version in 0..=2 {
        let (mut client, mut frame) = (at(&cluster, 1), encode_request(&produce_one("a"), 3, 1));
        frame[3] = version;
        client.send_frame(&frame).unwrap();
        assert!(client.receive_frame().is_err());
    }
    assert!(stored(&cluster).is_empty());
}

#[test]
fn an_api_versions_request_from_the_future_is_told_the_range_in_v0() {
    let cluster = three();
    let (mut client, mut frame) = (at(&cluster, 1), encode_request(&ApiVersionsRequest::default(), 4, 0));
    frame[3] = 99;
    client.send_frame(&frame).unwrap();
    let response = client.receive::<ApiVersionsRequest>(0).unwrap();
    assert_eq!(
        (response.error_code, response.api_keys[0].api_key, response.api_keys[0].max_version),
        (35, 18, 5)
    );
    assert!(client.is_served());
}

#[test]
fn the_cluster_is_described_at_every_version() {
    let cluster = EmbeddedCluster::builder().racks(["a", "b"]).topic("t", 2, 3).start().unwrap();
    let (mut client, controller) = (at(&cluster, 2), cluster.controller_id().unwrap().get());
    let id = cluster.view().unwrap().cluster().id().unwrap().to_owned();
    let addresses = |all: Vec<String>| assert_eq!(all.join(","), cluster.bootstrap_servers());
    for version in versions::<MetadataRequest>(&mut client) {
        let response = client.call(&metadata("t"), version);
        addresses(response.brokers.iter().map(|it| format!("{}:{}", it.host, it.port)).collect());
        let leaders = response.topics[0].partitions.iter().map(|it| (it.leader_id.0, it.isr_nodes.len()));
        assert_eq!(leaders.collect::<Vec<_>>(), [(1, 3), (2, 3)]);
        assert!(version < 1 || response.controller_id.0 == controller);
        assert!(version < 2 || response.cluster_id == Some(text(&id)));
        assert!(version < 10 || response.topics[0].topic_id == topic_id(&cluster, "t"));
    }
    for version in versions::<DescribeClusterRequest>(&mut client) {
        let response = client.call(&DescribeClusterRequest::default(), version);
        assert_eq!(
            (response.error_code, response.controller_id.0, &*response.cluster_id),
            (0, controller, &*id)
        );
        addresses(response.brokers.iter().map(|it| format!("{}:{}", it.host, it.port)).collect());
        assert_eq!(response.brokers.iter().map(|it| it.rack.as_deref().unwrap()).collect::<String>(), "aba");
        assert!(version < 1 || response.endpoint_type == 1);
    }
    assert_eq!(client.call(&DescribeClusterRequest::default().with_endpoint_type(2), 1).error_code, 114);
}

#[test]
fn records_are_written_read_and_listed_at_every_version() {
    let cluster = three();
    let (mut client, id) = (at(&cluster, 1), topic_id(&cluster, "t"));
    for (version, offset) in versions::<ProduceRequest>(&mut client).zip(0..) {
        let mut request = produce_one("a");
        request.topic_data[0].topic_id = id;
        let topic = client.call(&request, version).responses.remove(0);
        assert!(if version < 13 { topic.name == topic_name("t") } else { topic.topic_id == id });
        let produced = &topic.partition_responses[0];
        assert_eq!((produced.error_code, produced.base_offset, produced.log_append_time_ms), (0, offset, -1));
    }
    for version in versions::<FetchRequest>(&mut client) {
        let mut request = fetch(9);
        request.topics[0].topic_id = id;
        let topic = client.call(&request, version).responses.remove(0);
        assert!(if version < 13 { topic.topic == topic_name("t") } else { topic.topic_id == id });
        let fetched = &topic.partitions[0];
        assert_eq!(
            (fetched.high_watermark, fetched.last_stable_offset, offsets(fetched)),
            (11, 11, vec![9, 10])
        );
    }
    for version in versions::<ListOffsetsRequest>(&mut client) {
        let listed = client.call(&list_offsets(LATEST), version).topics.remove(0).partitions.remove(0);
        assert_eq!(
            (listed.error_code, listed.offset, listed.leader_epoch),
            (0, 11, if version < 4 { -1 } else { 0 })
        );
    }
    for (version, id) in versions::<InitProducerIdRequest>(&mut client).zip(0..) {
        let response = client.call(&init_producer_id(), version);
        assert_eq!((response.error_code, response.producer_id.0, response.producer_epoch), (0, id, 0));
    }
}

#[test]
fn topics_are_created_expanded_and_deleted_at_every_version() {
    let cluster = three();
    let mut client = at(&cluster, 3);
    for version in versions::<CreateTopicsRequest>(&mut client) {
        let name = format!("v{version}");
        let created = client.call(&create([new_topic(&name, 2, 3)]), version).topics.remove(0);
        assert_eq!((created.error_code, replicas(&cluster, &name).len()), (0, 2));
        assert!(version < 5 || (created.num_partitions, created.replication_factor) == (2, 3));
        assert!(version < 7 || created.topic_id == topic_id(&cluster, &name));
    }
    for (version, count) in versions::<CreatePartitionsRequest>(&mut client).zip(2..) {
        assert_eq!(client.call(&expand("t", count), version).results[0].error_code, 0);
        assert_eq!(replicas(&cluster, "t").len(), count as usize);
    }
    for version in versions::<DeleteTopicsRequest>(&mut client) {
        let name = format!("v{}", version + 1);
        let by_id = DeleteTopicState::default().with_name(None).with_topic_id(topic_id(&cluster, &name));
        let request = if version < 6 { delete(&[&name]) } else { delete(&[]).with_topics(vec![by_id]) };
        let deleted = client.call(&request, version).responses.remove(0);
        assert_eq!((deleted.error_code, deleted.name), (0, Some(topic_name(&name))));
        assert!(!has_topic(&cluster, &name));
    }
}

#[test]
fn settings_are_changed_and_leaders_elected_at_every_version() {
    let cluster = three();
    let mut client = at(&cluster, cluster.controller_id().unwrap().get());
    for altering in versions::<IncrementalAlterConfigsRequest>(&mut client) {
        let value = format!("1000{altering}");
        let request = alter_config(TOPIC, "t", 0, "retention.ms", &value);
        assert_eq!(client.call(&request, altering).responses[0].error_code, 0);
        for version in versions::<DescribeConfigsRequest>(&mut client) {
            let request = describe_config(TOPIC, "t", "retention.ms").with_include_synonyms(true);
            let config = client.call(&request, version).results.remove(0).configs.remove(0);
            assert_eq!((config.value, config.config_source), (Some(text(&value)), 1));
            assert_eq!(
                config.synonyms.iter().map(|it| &*it.name).collect::<Vec<_>>(),
                ["retention.ms", "log.retention.ms"]
            );
        }
    }
    for version in versions::<ElectLeadersRequest>(&mut client) {
        cluster.move_leader("t", 0, 2).unwrap();
        let response = client.call(&elect("t", 0), version);
        assert_eq!(
            (response.replica_election_results[0].partition_result[0].error_code, leader(&cluster)),
            (0, Some(1))
        );
    }
}

#[test]
fn a_groups_coordinator_leads_the_partition_of_its_java_hash() {
    let cluster = three();
    let groups = [("test", 48), ("my-group", 12), ("consumer-group", 38), ("polygenelubricants", 0)];
    for ((group, partition), version) in groups.into_iter().zip(0..) {
        let request = FindCoordinatorRequest::default().with_key(group.into());
        crate::support::fake_broker::eventually("the offsets topic exists", || {
            at(&cluster, 1).call(&request, version).error_code == 0
        });
        for leader in 1..=3 {
            cluster.move_leader("__consumer_offsets", partition, leader).unwrap();
            let found = at(&cluster, 1).call(&request, version);
            assert_eq!(
                (found.node_id.0, found.port),
                (leader, cluster.address(leader).unwrap().port().into())
            );
        }
    }
}
