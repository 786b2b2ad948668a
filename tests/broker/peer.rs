//! The controller's and the client's ends of a conversation with a cache, through `kafka-protocol`.

use std::ops::RangeInclusive;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use kmeta::broker::{MetadataCache, Receipt, View};

use crate::support::model::{Broker, Partition, Reply, Topic, reply};
use crate::updates::{Endpoint, PLAINTEXT, Update};

pub const UPDATE_VERSIONS: RangeInclusive<i16> = 0..=8;
pub const METADATA_VERSIONS: RangeInclusive<i16> = 0..=13;
/// Stands for the null name of a topic in a response.
pub const NULL: &str = "<null>";

/// With brokers 1 to 3 live.
pub fn update(topics: impl IntoIterator<Item = Topic>) -> Update {
    Update::of(&reply(topics))
}

pub fn endpoint(listener: &'static str, protocol: i16, port: u16) -> Endpoint {
    Endpoint { listener, protocol, host: "other.test".into(), port }
}

/// Keeps only these partitions.
pub fn only(numbers: &[i32], mut topic: Topic) -> Topic {
    topic.partitions.retain(|partition| numbers.contains(&partition.id));
    topic
}

pub fn holding(update: &Update) -> MetadataCache {
    let cache = MetadataCache::new("one");
    accept(&cache, update, 8);
    cache
}

/// Returns the partitions that were reported as removed.
pub fn accept(cache: &MetadataCache, update: &Update, version: i16) -> Vec<(String, i32)> {
    let receipt = cache.apply(&update.body(version), version).unwrap();
    assert_eq!(code_of(&receipt, version), 0);
    removed(&receipt)
}

pub fn removed(receipt: &Receipt) -> Vec<(String, i32)> {
    receipt.removed_partitions().map(|(topic, number)| (topic.into(), number)).collect()
}

/// The error code as the controller reads it.
pub fn code_of(receipt: &Receipt, version: i16) -> i16 {
    use kafka_protocol_zk::messages::UpdateMetadataResponse;
    use kafka_protocol_zk::protocol::Decodable;

    let response = receipt.response();
    let mut rest = &response[..];
    let code = UpdateMetadataResponse::decode(&mut rest, version).unwrap().error_code;
    assert_eq!((rest.len(), crate::support::model::code(receipt.refusal())), (0, code));
    code
}

pub fn all_topics(version: i16) -> MetadataRequest {
    MetadataRequest::default().with_topics((version == 0).then(Vec::new))
}

pub fn by_name(names: &[&str]) -> MetadataRequest {
    by_entry(&names.iter().map(|name| (Some(*name), 0)).collect::<Vec<_>>())
}

pub fn by_entry(entries: &[(Option<&str>, u128)]) -> MetadataRequest {
    let topics = entries.iter().map(|(name, id)| {
        MetadataRequestTopic::default()
            .with_name(name.map(|name| TopicName(StrBytes::from_string(name.into()))))
            .with_topic_id(uuid::Uuid::from_u128(*id))
    });
    MetadataRequest::default().with_topics(Some(topics.collect()))
}

pub fn body(request: &MetadataRequest, version: i16) -> Vec<u8> {
    let mut body = Vec::new();
    request.encode(&mut body, version).unwrap();
    body
}

/// The response, and the topics to create.
pub fn exchange(
    view: &View,
    request: &MetadataRequest,
    version: i16,
    listener: &str,
) -> (MetadataResponse, Vec<String>) {
    let mut response = Vec::new();
    let to_create = view.answer(&body(request, version), version, listener, &mut response).unwrap();
    let message = MetadataResponse::decode(&mut &response[..], version).unwrap();
    let mut canonical = Vec::new();
    message.encode(&mut canonical, version).unwrap();
    assert_eq!(response, canonical, "v{version}");
    (message, to_create)
}

pub fn ask(view: &View, request: &MetadataRequest, version: i16, listener: &str) -> Reply {
    plain(&exchange(view, request, version, listener).0)
}

pub fn everything(cache: &MetadataCache) -> Reply {
    ask(&cache.view(), &all_topics(13), 13, PLAINTEXT)
}

/// What is left of `reply` in a response of this version.
pub fn as_of(reply: &Reply, version: i16) -> Reply {
    plain(&MetadataResponse::decode(&mut &reply.body(version)[..], version).unwrap())
}

pub fn plain(response: &MetadataResponse) -> Reply {
    let ids = |ids: &[BrokerId]| ids.iter().map(|id| id.0).collect();
    let brokers = response.brokers.iter().map(|broker| Broker {
        id: broker.node_id.0,
        host: broker.host.to_string(),
        port: broker.port.try_into().unwrap(),
        rack: broker.rack.as_ref().map(StrBytes::to_string),
    });
    let topics = response.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| Partition {
            id: partition.partition_index,
            error: partition.error_code,
            leader: partition.leader_id.0,
            epoch: partition.leader_epoch,
            replicas: ids(&partition.replica_nodes),
            isr: ids(&partition.isr_nodes),
            offline: ids(&partition.offline_replicas),
        });
        Topic {
            name: topic.name.as_ref().map_or(NULL.into(), |name| name.to_string()),
            id: topic.topic_id.as_u128(),
            error: topic.error_code,
            internal: topic.is_internal,
            partitions: partitions.collect(),
        }
    });
    let reply = Reply {
        cluster_id: response.cluster_id.as_ref().map(StrBytes::to_string),
        controller: response.controller_id.0,
        brokers: brokers.collect(),
        topics: topics.collect(),
        throttle_ms: response.throttle_time_ms,
        error: response.error_code,
    };
    reply.sorted()
}
