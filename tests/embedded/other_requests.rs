//! The admin requests that only other clients send.

use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kafka_protocol::messages::describe_topic_partitions_request::Cursor;

use crate::requests::*;
use crate::versions::versions;

#[test]
fn alter_configs_replaces_all_overrides_or_none() {
    let cluster = three();
    let mut client = at(&cluster, 2);
    for version in versions::<AlterConfigsRequest>(&mut client) {
        cluster.set_topic_config("t", "retention.ms", "5").unwrap();
        let mut replace = |value| {
            let config =
                AlterableConfig::default().with_name(text("segment.ms")).with_value(Some(text(value)));
            let resource =
                AlterConfigsResource::default().with_resource_type(2).with_resource_name(text("t"));
            let request =
                AlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![config])]);
            (client.call(&request, version).responses[0].error_code, client.config(2, "t", "retention.ms").0)
        };
        assert_eq!(replace("soon"), (ErrorCode::INVALID_CONFIG.get(), "5".into()));
        assert_eq!(replace("7"), (0, "604800000".into()));
        assert_eq!(client.config(2, "t", "segment.ms"), ("7".into(), 1));
    }
}

#[test]
fn a_broker_tells_who_it_is_and_what_its_log_dir_holds() {
    let cluster = three();
    cluster.seed("t", [kmeta::embedded::SeedRecord::new().partition(0)]).unwrap();
    let mut client = at(&cluster, 2);
    assert_eq!(client.config(4, "2", "broker.id"), ("2".into(), 4));
    assert_eq!(
        client.config(4, "3", "advertised.listeners").0,
        format!("PLAINTEXT://{}", cluster.address(3).unwrap())
    );
    let folder = client.config(4, "2", "log.dirs").0;
    let size = std::fs::metadata(format!("{folder}/t-0/{:020}.log", 0)).unwrap().len() as i64;
    for version in versions::<DescribeLogDirsRequest>(&mut client) {
        let dir = &client.call(&DescribeLogDirsRequest::default().with_topics(None), version).results[0];
        assert_eq!((dir.log_dir.as_str(), dir.topics[0].partitions[0].partition_size), (&*folder, size));
    }
    for version in versions::<AlterReplicaLogDirsRequest>(&mut client) {
        for (path, partition, code) in [(&*folder, 0, 0), (&folder, 99, 9), ("/elsewhere", 0, 57)] {
            let topic = AlterReplicaLogDirTopic::default()
                .with_name(topic_name("t"))
                .with_partitions(vec![partition]);
            let dir = AlterReplicaLogDir::default().with_path(text(path)).with_topics(vec![topic]);
            let response = client.call(&AlterReplicaLogDirsRequest::default().with_dirs(vec![dir]), version);
            assert_eq!(response.results[0].partitions[0].error_code, code);
        }
    }
}

#[test]
fn pages_of_any_size_give_each_partition_once() {
    let cluster =
        EmbeddedCluster::builder().topic("b", 3, 2).topic("a", 2, 1).topic("c", 1, 1).start().unwrap();
    let mut client = at(&cluster, 1);
    for limit in 1..=7 {
        let mut request = DescribeTopicPartitionsRequest::default().with_response_partition_limit(limit);
        let mut pages = Vec::new();
        loop {
            let response = client.call(&request, 0);
            let named = response.topics.iter().flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|it| format!("{}{}", topic.name.as_ref().unwrap().0, it.partition_index))
            });
            pages.push(Vec::from_iter(named));
            let Some(next) = response.next_cursor else { break };
            request.cursor = Some(
                Cursor::default().with_topic_name(next.topic_name).with_partition_index(next.partition_index),
            );
        }
        assert_eq!(pages, Vec::from_iter(["a0", "a1", "b0", "b1", "b2", "c0"].chunks(limit as usize)));
    }
}

#[test]
fn the_resources_that_have_settings_are_listed() {
    let cluster = three();
    let listed = |kinds| {
        let response =
            at(&cluster, 1).call(&ListConfigResourcesRequest::default().with_resource_types(kinds), 1);
        Vec::from_iter(response.config_resources.iter().map(|it| it.resource_name.to_string()))
    };
    assert_eq!(listed(vec![]), ["t", "1", "2", "3"]);
    assert_eq!(listed(vec![2]), ["t"]);
}
