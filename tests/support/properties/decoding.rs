//! Decoding, compared with the `kafka-protocol` crate. That crate aborts on wild counts, so it gets only valid responses.

use bytes::Bytes;
use kafka_protocol::messages::{BrokerId, MetadataResponse};
use kafka_protocol::protocol::{Decodable, Encodable};
use kmeta::Cluster;

use super::super::dice::Dice;
use super::super::model::{Broker, Partition, Reply, Topic};
use super::super::sim::leaders;

/// What `kafka-protocol` reads from `body`, less what a snapshot doesn't keep.
pub fn read_by_kafka_protocol(mut body: &[u8], version: i16) -> Reply {
    let message = MetadataResponse::decode(&mut body, version).unwrap();
    let ids = |ids: Vec<BrokerId>| ids.into_iter().map(|id| id.0).collect();
    let brokers = message.brokers.into_iter().map(|broker| Broker {
        id: broker.node_id.0,
        host: broker.host.to_string(),
        port: broker.port.try_into().unwrap(),
        rack: broker.rack.map(|rack| rack.to_string()),
    });
    let topics = message.topics.into_iter().filter_map(|topic| {
        let partitions =
            topic.partitions.into_iter().filter(|_| topic.error_code == 0).map(|partition| Partition {
                id: partition.partition_index,
                error: partition.error_code,
                leader: partition.leader_id.0.max(-1),
                epoch: partition.leader_epoch.max(-1),
                replicas: ids(partition.replica_nodes),
                isr: ids(partition.isr_nodes),
                offline: ids(partition.offline_replicas),
            });
        let (name, id) = (topic.name?.to_string(), topic.topic_id.as_u128());
        Some(Topic {
            name,
            id,
            error: topic.error_code,
            internal: topic.is_internal,
            partitions: partitions.collect(),
        })
    });
    let (cluster_id, controller) =
        (message.cluster_id.map(|id| id.to_string()), message.controller_id.0.max(-1));
    Reply { cluster_id, controller, brokers: brokers.collect(), topics: topics.collect(), ..Reply::default() }
        .sorted()
}

/// Each response is decoded twice. A tagged field on each partition keeps the second off every
/// fast path, so this also shows that those give what the general path gives.
pub fn decodes_as_kafka_protocol_does(bytes: &[u8]) {
    let mut dice = Dice(bytes);
    let version = 13 - i16::from(dice.below(14));
    let mut message = dice.reply().to_message();
    if version >= 12 && dice.one_in(8) {
        message.topics.iter_mut().take(1).for_each(|topic| topic.name = None);
    }
    for is_tagged in [false, true].into_iter().filter(|is_tagged| !is_tagged || version >= 9) {
        if is_tagged {
            let field = || (i32::from(dice.below(200)), Bytes::from(dice.list(3, |dice| dice.below(255))));
            let mut fields = std::iter::repeat_with(field);
            message.unknown_tagged_fields.extend(fields.next());
            message.brokers.iter_mut().for_each(|broker| broker.unknown_tagged_fields.extend(fields.next()));
            for topic in &mut message.topics {
                topic.unknown_tagged_fields.extend(fields.by_ref().take(2));
                topic
                    .partitions
                    .iter_mut()
                    .for_each(|partition| partition.unknown_tagged_fields.extend(fields.next()));
            }
        }
        let mut body = Vec::new();
        message.encode(&mut body, version).unwrap();
        let (cluster, expected) =
            (Cluster::decode(&body, version).unwrap(), read_by_kafka_protocol(&body, version));
        assert_eq!(Reply::of(&cluster), expected);
        for topic in &expected.topics {
            assert_eq!(leaders(cluster.topic(&topic.name).unwrap()), expected.routes_of(topic));
        }
    }
}
