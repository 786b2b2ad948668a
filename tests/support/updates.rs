//! An UpdateMetadata request as plain data. The `kafka-protocol` crate, not kmeta, turns it into bytes.

#![allow(dead_code, reason = "each binary uses a part")]

use kafka_protocol_zk::messages::update_metadata_request::{
    UpdateMetadataBroker, UpdateMetadataEndpoint, UpdateMetadataPartitionState, UpdateMetadataTopicState,
};
use kafka_protocol_zk::messages::{BrokerId, TopicName, UpdateMetadataRequest};
use kafka_protocol_zk::protocol::{Encodable, StrBytes};

use crate::support::model::{Reply, Topic};

/// The leader that marks a partition as deleted.
pub const DELETED: i32 = -2;
/// The type of a request that names every partition.
pub const FULL: i8 = 2;
pub const PLAINTEXT: &str = "PLAINTEXT";
/// By their ids on the wire.
pub const PROTOCOLS: [&str; 4] = [PLAINTEXT, "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

#[derive(Clone, Debug, Default)]
pub struct Update {
    pub controller: i32,
    pub controller_epoch: i32,
    pub broker_epoch: i64,
    pub from_kraft: bool,
    pub kind: i8,
    pub topics: Vec<Topic>,
    pub brokers: Vec<LiveBroker>,
}

#[derive(Clone, Debug)]
pub struct LiveBroker {
    pub id: i32,
    pub rack: Option<String>,
    pub endpoints: Vec<Endpoint>,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub listener: &'static str,
    pub protocol: i16,
    pub host: String,
    pub port: u16,
}

impl Update {
    /// All of `world`, from a controller in epoch 1, with the brokers on one plaintext listener.
    pub fn of(world: &Reply) -> Self {
        let brokers = world.brokers.iter().map(|broker| LiveBroker {
            id: broker.id,
            rack: broker.rack.clone(),
            endpoints: vec![Endpoint {
                listener: PLAINTEXT,
                protocol: 0,
                host: broker.host.clone(),
                port: broker.port,
            }],
        });
        Self {
            controller: world.controller,
            controller_epoch: 1,
            broker_epoch: -1,
            topics: world.topics.clone(),
            brokers: brokers.collect(),
            ..Self::default()
        }
    }

    /// Leaves out what `version` can't say. In v0, each broker needs an endpoint.
    pub fn to_message(&self, version: i16) -> UpdateMetadataRequest {
        let name = |topic: &Topic| TopicName(text(&topic.name));
        let states = |topic: &Topic| -> Vec<_> {
            let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect();
            let states = topic.partitions.iter().map(|partition| {
                UpdateMetadataPartitionState::default()
                    .with_topic_name(if version < 5 { name(topic) } else { TopicName::default() })
                    .with_partition_index(partition.id)
                    .with_controller_epoch(self.controller_epoch)
                    .with_leader(BrokerId(partition.leader))
                    .with_leader_epoch(partition.epoch)
                    .with_isr(ids(&partition.isr))
                    .with_zk_version(partition.epoch)
                    .with_replicas(ids(&partition.replicas))
                    .with_offline_replicas(ids(&partition.offline))
            });
            states.collect()
        };
        let request = UpdateMetadataRequest::default()
            .with_controller_id(BrokerId(self.controller))
            .with_is_k_raft_controller(version >= 8 && self.from_kraft)
            .with_type(self.kind)
            .with_controller_epoch(self.controller_epoch)
            .with_broker_epoch(self.broker_epoch)
            .with_live_brokers(self.brokers.iter().map(|broker| broker.to_message(version)).collect());
        if version < 5 {
            return request.with_ungrouped_partition_states(self.topics.iter().flat_map(states).collect());
        }
        let topics = self.topics.iter().map(|topic| {
            UpdateMetadataTopicState::default()
                .with_topic_name(name(topic))
                .with_topic_id(uuid::Uuid::from_u128(topic.id))
                .with_partition_states(states(topic))
        });
        request.with_topic_states(topics.collect())
    }

    pub fn body(&self, version: i16) -> Vec<u8> {
        let mut body = Vec::new();
        self.to_message(version).encode(&mut body, version).unwrap();
        body
    }
}

impl LiveBroker {
    fn to_message(&self, version: i16) -> UpdateMetadataBroker {
        let broker = UpdateMetadataBroker::default().with_id(BrokerId(self.id));
        if version == 0 {
            return broker
                .with_v0_host(text(&self.endpoints[0].host))
                .with_v0_port(self.endpoints[0].port.into());
        }
        let endpoints = self.endpoints.iter().map(|endpoint| {
            UpdateMetadataEndpoint::default()
                .with_listener(text(endpoint.listener))
                .with_security_protocol(endpoint.protocol)
                .with_host(text(&endpoint.host))
                .with_port(endpoint.port.into())
        });
        broker.with_endpoints(endpoints.collect()).with_rack(self.rack.as_deref().map(text))
    }
}

fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.into())
}
