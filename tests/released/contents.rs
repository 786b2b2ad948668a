//! All that a cluster holds, read with `kafka-protocol` and not with kmeta's own client.

use kafka_protocol::messages::metadata_response::MetadataResponseTopic;

use crate::cluster::{BROKERS, Cluster};
use crate::release::Facts;
use crate::requests::*;

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
/// Where a batch has the low byte of its attributes.
const CODEC_BYTE: usize = 22;
/// DescribeConfigs' source for what was set on the topic itself.
const DYNAMIC_TOPIC_CONFIG: i8 = 1;

pub fn all_topics(cluster: &Cluster) -> MetadataResponse {
    cluster.at(1).call(&MetadataRequest::default().with_topics(None), 12)
}

pub fn name_of(topic: &MetadataResponseTopic) -> &str {
    topic.name.as_ref().unwrap().as_str()
}

pub fn observe(cluster: &Cluster) -> Facts {
    let metadata = all_topics(cluster);
    let mut facts = Facts::from([format!("cluster id {}", metadata.cluster_id.unwrap())]);
    let mut names = Vec::new();
    for topic in &metadata.topics {
        let name = name_of(topic);
        facts.insert(format!("topic {name}: id {}, {} partitions", topic.topic_id, topic.partitions.len()));
        observe_settings(&mut cluster.at(1), name, &mut facts);
        if topic.is_internal {
            continue;
        }
        names.push(name);
        for partition in &topic.partitions {
            let index = partition.partition_index;
            let replicas: Vec<_> = partition.replica_nodes.iter().map(|id| id.0).collect();
            facts.insert(format!("partition {name}/{index}: replicas {replicas:?}"));
            observe_log(&mut cluster.at(partition.leader_id.0), name, index, &mut facts);
        }
    }
    names.sort_unstable();
    facts.insert(format!("topics {names:?}"));
    for broker in BROKERS {
        observe_groups(&mut cluster.at(broker), &mut facts);
    }
    facts
}

fn observe_settings(client: &mut RawClient, topic: &str, facts: &mut Facts) {
    let mut request = describe_config(TOPIC, topic, "");
    request.resources[0].configuration_keys = None;
    for config in client.call(&request, 4).results.remove(0).configs {
        if config.config_source == DYNAMIC_TOPIC_CONFIG {
            facts.insert(format!("topic {topic}: {}={}", config.name, config.value.unwrap()));
        }
    }
}

pub fn offset_at(leader: &mut RawClient, topic: &str, partition: i32, timestamp: i64) -> i64 {
    let mut request = list_offsets(timestamp);
    request.topics[0].name = topic_name(topic);
    request.topics[0].partitions[0].partition_index = partition;
    let listed = leader.call(&request, 7).topics.remove(0).partitions.remove(0);
    assert_eq!(listed.error_code, 0, "ListOffsets of {topic}/{partition}");
    listed.offset
}

/// Each record is looked up by its offset and by its time, so that both indexes count.
fn observe_log(leader: &mut RawClient, topic: &str, partition: i32, facts: &mut Facts) {
    let offsets = offset_at(leader, topic, partition, EARLIEST)..offset_at(leader, topic, partition, LATEST);
    facts.insert(format!("partition {topic}/{partition}: offsets {offsets:?}"));
    for offset in offsets {
        let mut request = fetch(offset);
        request.topics[0].topic = topic_name(topic);
        request.topics[0].partitions[0].partition = partition;
        let fetched = leader.fetch(&request);
        assert_eq!(fetched.error_code, 0, "Fetch of {topic}/{partition}@{offset}");
        let batches = fetched.records.unwrap();
        let codec = CODECS[usize::from(batches[CODEC_BYTE] & 7)];
        let record = decode_records(batches).into_iter().find(|record| record.offset == offset).unwrap();
        facts.insert(format!(
            "record {topic}/{partition}@{offset}: codec {codec}, epoch {}, time {} (first at {}), key {}, value {}, headers [{}]",
            record.partition_leader_epoch,
            record.timestamp,
            offset_at(leader, topic, partition, record.timestamp),
            shown(record.key.as_deref()),
            shown(record.value.as_deref()),
            Vec::from_iter(record.headers.iter().map(|(key, value)| format!("{key}={}", shown(value.as_deref())))).join(", "),
        ));
    }
}

fn shown(bytes: Option<&[u8]>) -> String {
    bytes.map_or("null".into(), |bytes| format!("\"{}\"", bytes.escape_ascii()))
}

fn observe_groups(coordinator: &mut RawClient, facts: &mut Facts) {
    let mut listed = ListGroupsResponse::default();
    eventually("the coordinator has loaded its groups", || {
        listed = coordinator.call(&ListGroupsRequest::default(), 4);
        listed.error_code == 0
    });
    for group in listed.groups {
        let request = OffsetFetchRequest::default().with_group_id(group.group_id.clone()).with_topics(None);
        for topic in coordinator.call(&request, 7).topics {
            facts.extend(topic.partitions.iter().map(|committed| {
                format!(
                    "group {}: {}/{} at {}, epoch {}",
                    group.group_id.0,
                    topic.name.0,
                    committed.partition_index,
                    committed.committed_offset,
                    committed.committed_leader_epoch,
                )
            }));
        }
    }
}
