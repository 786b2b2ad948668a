//! A Metadata response as plain data. The `kafka-protocol` crate, not kmeta, turns it into bytes.

use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{
    BrokerId, MetadataRequest, MetadataResponse, RequestHeader, ResponseHeader, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use kmeta::{Cluster, ErrorCode, NodeId, NodeIds};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub cluster_id: Option<String>,
    pub controller: i32,
    pub brokers: Vec<Broker>,
    pub topics: Vec<Topic>,
    pub throttle_ms: i32,
    pub error: i16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Broker {
    pub id: i32,
    pub host: String,
    pub port: u16,
    pub rack: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topic {
    pub name: String,
    pub id: u128,
    pub error: i16,
    pub internal: bool,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    pub id: i32,
    pub error: i16,
    pub leader: i32,
    pub epoch: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub offline: Vec<i32>,
}

pub fn broker(id: i32) -> Broker {
    Broker { id, host: format!("broker-{id}.test"), port: 9092, rack: None }
}

/// A topic with id 1, and a partition for each leader and epoch.
pub fn topic(name: &str, leaders: &[(i32, i32)]) -> Topic {
    let partitions = (0..).zip(leaders).map(|(id, &(leader, epoch))| Partition {
        id,
        leader,
        epoch,
        replicas: vec![1, 2, 3],
        isr: vec![1, 2, 3],
        ..Partition::default()
    });
    Topic { name: name.into(), id: 1, partitions: partitions.collect(), ..Topic::default() }
}

pub fn failed_topic(name: &str, error: i16) -> Topic {
    Topic { name: name.into(), error, ..Topic::default() }
}

/// From brokers 1 to 3 of cluster "one".
pub fn reply(topics: impl IntoIterator<Item = Topic>) -> Reply {
    let (brokers, topics) = ((1..=3).map(broker).collect(), topics.into_iter().collect());
    Reply { cluster_id: Some("one".into()), controller: 1, brokers, topics, ..Reply::default() }
}

impl Topic {
    pub fn with_id(self, id: u128) -> Self {
        Self { id, ..self }
    }

    pub fn of(topic: &kmeta::Topic) -> Self {
        let partitions = topic.partitions().map(Partition::of).collect();
        let id = topic.id().map_or(0, |id| u128::from_be_bytes(id.to_bytes()));
        Self {
            name: topic.name().into(),
            id,
            error: code(topic.error()),
            internal: topic.is_internal(),
            partitions,
        }
    }
}

impl Partition {
    pub fn of(partition: kmeta::Partition<'_>) -> Self {
        Self {
            id: partition.id(),
            error: code(partition.error()),
            leader: partition.leader_id().map_or(-1, NodeId::get),
            epoch: partition.leader_epoch().unwrap_or(-1),
            replicas: ids(partition.replicas()),
            isr: ids(partition.isr()),
            offline: ids(partition.offline_replicas()),
        }
    }
}

impl Broker {
    pub fn of(node: &kmeta::Node) -> Self {
        Self {
            id: node.id().get(),
            host: node.host().into(),
            port: node.port(),
            rack: node.rack().map(Into::into),
        }
    }

    pub fn to_node(&self) -> kmeta::Node {
        kmeta::Node::new(NodeId::new(self.id), &self.host, self.port, self.rack.as_deref())
    }
}

pub fn code(code: Option<ErrorCode>) -> i16 {
    code.map_or(0, ErrorCode::get)
}

pub fn ids(ids: NodeIds<'_>) -> Vec<i32> {
    ids.map(NodeId::get).collect()
}

impl Reply {
    /// All that a snapshot holds, sorted.
    pub fn of(cluster: &Cluster) -> Self {
        let reply = Self {
            cluster_id: cluster.id().map(Into::into),
            controller: cluster.controller_id().map_or(-1, NodeId::get),
            brokers: cluster.nodes().iter().map(Broker::of).collect(),
            topics: cluster.topics().map(Topic::of).collect(),
            ..Self::default()
        };
        reply.sorted()
    }

    pub fn sorted(mut self) -> Self {
        self.brokers.sort_by_key(|broker| broker.id);
        self.topics.sort_by(|a, b| a.name.cmp(&b.name));
        self.topics.iter_mut().for_each(|topic| topic.partitions.sort_by_key(|partition| partition.id));
        self
    }

    /// Each partition's leader, if that is listed, and its epoch.
    pub fn routes_of(&self, topic: &Topic) -> Vec<(i32, i32)> {
        let listed =
            |leader| self.brokers.iter().find(|broker| broker.id == leader).map_or(-1, |broker| broker.id);
        topic.partitions.iter().map(|partition| (listed(partition.leader), partition.epoch)).collect()
    }

    pub fn with_brokers(self, ids: &[i32]) -> Self {
        Self { brokers: ids.iter().copied().map(broker).collect(), ..self }
    }

    pub fn with_cluster_id(self, id: &str) -> Self {
        Self { cluster_id: Some(id.into()), ..self }
    }

    /// What a broker that knows `self` answers to `request`.
    pub fn answering(&self, request: &Request) -> Self {
        let Some(names) = &request.topics else { return self.clone() };
        let known: std::collections::HashMap<_, _> =
            self.topics.iter().map(|topic| (&topic.name, topic)).collect();
        let topics = names
            .iter()
            .map(|name| known.get(name).map_or_else(|| failed_topic(name, 3), |topic| (*topic).clone()));
        Self {
            topics: topics.collect(),
            cluster_id: self.cluster_id.clone(),
            brokers: self.brokers.clone(),
            ..*self
        }
    }

    pub fn to_message(&self) -> MetadataResponse {
        let text = |text: &String| StrBytes::from_string(text.clone());
        let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect();
        let brokers = self.brokers.iter().map(|broker| {
            MetadataResponseBroker::default()
                .with_node_id(BrokerId(broker.id))
                .with_host(text(&broker.host))
                .with_port(broker.port.into())
                .with_rack(broker.rack.as_ref().map(text))
        });
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|partition| {
                MetadataResponsePartition::default()
                    .with_error_code(partition.error)
                    .with_partition_index(partition.id)
                    .with_leader_id(BrokerId(partition.leader))
                    .with_leader_epoch(partition.epoch)
                    .with_replica_nodes(ids(&partition.replicas))
                    .with_isr_nodes(ids(&partition.isr))
                    .with_offline_replicas(ids(&partition.offline))
            });
            MetadataResponseTopic::default()
                .with_error_code(topic.error)
                .with_name(Some(TopicName(text(&topic.name))))
                .with_topic_id(uuid::Uuid::from_u128(topic.id))
                .with_is_internal(topic.internal)
                .with_partitions(partitions.collect())
        });
        MetadataResponse::default()
            .with_throttle_time_ms(self.throttle_ms)
            .with_brokers(brokers.collect())
            .with_cluster_id(self.cluster_id.as_ref().map(text))
            .with_controller_id(BrokerId(self.controller))
            .with_topics(topics.collect())
            .with_error_code(self.error)
    }

    pub fn body(&self, version: i16) -> Vec<u8> {
        let mut body = Vec::new();
        self.to_message().encode(&mut body, version).unwrap();
        body
    }

    /// With the header for correlation id 0.
    pub fn frame(&self, version: i16) -> Vec<u8> {
        frame(&self.body(version), version, 0)
    }
}

pub fn frame(body: &[u8], version: i16, correlation_id: i32) -> Vec<u8> {
    let mut frame = Vec::new();
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    header.encode(&mut frame, MetadataResponse::header_version(version)).unwrap();
    frame.extend_from_slice(body);
    frame
}

/// A Metadata request, as the `kafka-protocol` crate reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: String,
    /// Sorted; `None` for all.
    pub topics: Option<Vec<String>>,
    pub creates: bool,
}

impl Request {
    /// `frame` has no size prefix.
    pub fn decode(mut frame: &[u8]) -> Self {
        let version = i16::from_be_bytes([frame[2], frame[3]]);
        let header = RequestHeader::decode(&mut frame, MetadataRequest::header_version(version)).unwrap();
        let request = MetadataRequest::decode(&mut frame, version).unwrap();
        assert_eq!((header.request_api_key, frame.len()), (3, 0));
        let topics = request.topics.filter(|topics| version > 0 || !topics.is_empty()).map(|topics| {
            let mut names: Vec<_> = topics.into_iter().map(|topic| topic.name.unwrap().to_string()).collect();
            names.sort();
            names
        });
        let (correlation_id, client_id) = (header.correlation_id, header.client_id.unwrap().to_string());
        Self { version, correlation_id, client_id, topics, creates: request.allow_auto_topic_creation }
    }

    pub fn names(&self) -> Vec<&str> {
        self.topics.as_ref().expect("the request is for all topics").iter().map(String::as_str).collect()
    }
}
