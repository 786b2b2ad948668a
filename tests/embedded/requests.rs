//! The clusters and requests that the tests start from.

use bytes::Bytes;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
pub use kafka_protocol::messages::*;
pub use kmeta::embedded::{Api, EmbeddedCluster, Fault};
pub use kmeta::{ErrorCode, ErrorKind, NodeId};
use uuid::Uuid;

pub use crate::support::fake_broker::{PATIENCE, eventually};
pub use crate::support::raw_client::{Batch, RawClient, decode_records, text, topic_name};

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
/// Longer than a client waits, so that a request which sits it out fails its test.
pub const FOREVER_MS: i32 = 600_000;

/// Three brokers, and a topic "t" with one partition on 1, 2 and 3, led by 1.
pub fn three() -> EmbeddedCluster {
    let cluster = EmbeddedCluster::builder().topic("t", 1, 3).start().unwrap();
    assert_eq!((replicas(&cluster, "t"), leader(&cluster)), (vec![vec![1, 2, 3]], Some(1)));
    cluster
}

pub fn at(cluster: &EmbeddedCluster, broker: i32) -> RawClient {
    RawClient::connect(cluster.address(broker).unwrap())
}

pub fn leader(cluster: &EmbeddedCluster) -> Option<i32> {
    cluster.leader_id("t", 0).unwrap().map(NodeId::get)
}

pub fn epoch(cluster: &EmbeddedCluster) -> i32 {
    cluster.view().unwrap().cluster().partition("t", 0).unwrap().leader_epoch().unwrap()
}

pub fn isr(cluster: &EmbeddedCluster) -> Vec<i32> {
    let view = cluster.view().unwrap();
    let mut isr: Vec<_> = view.cluster().partition("t", 0).unwrap().isr().map(NodeId::get).collect();
    isr.sort();
    isr
}

pub fn replicas(cluster: &EmbeddedCluster, topic: &str) -> Vec<Vec<i32>> {
    let view = cluster.view().unwrap();
    let partitions = view.cluster().topic(topic).unwrap().partitions();
    partitions.map(|partition| partition.replicas().map(NodeId::get).collect()).collect()
}

pub fn has_topic(cluster: &EmbeddedCluster, topic: &str) -> bool {
    cluster.view().unwrap().cluster().topic(topic).is_some()
}

pub fn topic_id(cluster: &EmbeddedCluster, topic: &str) -> Uuid {
    Uuid::from_bytes(cluster.view().unwrap().cluster().topic(topic).unwrap().id().unwrap().to_bytes())
}

pub fn stored(cluster: &EmbeddedCluster) -> Vec<String> {
    let records = cluster.records("t", 0).unwrap();
    records.iter().map(|record| str::from_utf8(record.value().unwrap()).unwrap().to_owned()).collect()
}

pub fn offsets(fetched: &PartitionData) -> Vec<i64> {
    decode_records(fetched.records.clone().unwrap()).iter().map(|record| record.offset).collect()
}

/// Takes from the request log until it has shown this kind.
pub fn await_arrival(cluster: &EmbeddedCluster, api: Api) {
    eventually("the request arrives", || cluster.take_requests().iter().any(|request| request.api() == api));
}

pub fn produce(topic: &str, partition: i32, records: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default().with_index(partition).with_records(Some(records));
    let topic = TopicProduceData::default().with_name(topic_name(topic)).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(FOREVER_MS).with_topic_data(vec![topic])
}

pub fn produce_one(value: &str) -> ProduceRequest {
    produce("t", 0, Batch::of([value]).encode())
}

/// Of partition 0 of "t", without waiting.
pub fn fetch(offset: i64) -> FetchRequest {
    let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default().with_topic(topic_name("t")).with_partitions(vec![partition]);
    FetchRequest::default().with_topics(vec![topic])
}

pub fn list_offsets(timestamp: i64) -> ListOffsetsRequest {
    let partition = ListOffsetsPartition::default().with_timestamp(timestamp);
    let topic = ListOffsetsTopic::default().with_name(topic_name("t")).with_partitions(vec![partition]);
    ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic])
}

pub fn metadata(topic: &str) -> MetadataRequest {
    let topic = MetadataRequestTopic::default().with_name(Some(topic_name(topic)));
    MetadataRequest::default().with_topics(Some(vec![topic]))
}

pub fn new_topic(name: &str, partitions: i32, replicas: i16) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(topic_name(name))
        .with_num_partitions(partitions)
        .with_replication_factor(replicas)
}

pub fn create(topics: impl IntoIterator<Item = CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest::default().with_timeout_ms(FOREVER_MS).with_topics(topics.into_iter().collect())
}

pub fn expand(name: &str, count: i32) -> CreatePartitionsRequest {
    let topic =
        CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(count).with_assignments(None);
    CreatePartitionsRequest::default().with_timeout_ms(FOREVER_MS).with_topics(vec![topic])
}

/// Up to v5.
pub fn delete(names: &[&str]) -> DeleteTopicsRequest {
    let names = names.iter().map(|name| topic_name(name)).collect();
    DeleteTopicsRequest::default().with_timeout_ms(FOREVER_MS).with_topic_names(names)
}

pub fn elect(topic: &str, partition: i32) -> ElectLeadersRequest {
    let topic = TopicPartitions::default().with_topic(topic_name(topic)).with_partitions(vec![partition]);
    ElectLeadersRequest::default().with_timeout_ms(FOREVER_MS).with_topic_partitions(Some(vec![topic]))
}

pub fn describe_config(kind: i8, name: &str, key: &str) -> DescribeConfigsRequest {
    let resource = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(text(name));
    DescribeConfigsRequest::default()
        .with_resources(vec![resource.with_configuration_keys(Some(vec![text(key)]))])
}

/// The operations are 0 to set, 1 to delete, 2 to append and 3 to subtract.
pub fn alter_config(
    kind: i8,
    name: &str,
    operation: i8,
    key: &str,
    value: &str,
) -> IncrementalAlterConfigsRequest {
    let config = AlterableConfig::default()
        .with_name(text(key))
        .with_config_operation(operation)
        .with_value(Some(text(value)));
    let resource = AlterConfigsResource::default().with_resource_type(kind).with_resource_name(text(name));
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![config])])
}

pub fn init_producer_id() -> InitProducerIdRequest {
    InitProducerIdRequest::default().with_transactional_id(None)
}

impl RawClient {
    pub fn produce(&mut self, request: &ProduceRequest) -> PartitionProduceResponse {
        self.call(request, 12).responses.remove(0).partition_responses.remove(0)
    }

    /// Gives the error code and the base offset.
    pub fn append(&mut self, batch: &Batch) -> (i16, i64) {
        let produced = self.produce(&produce("t", 0, batch.encode()));
        (produced.error_code, produced.base_offset)
    }

    pub fn fetch(&mut self, request: &FetchRequest) -> PartitionData {
        self.call(request, 12).responses.remove(0).partitions.remove(0)
    }

    pub fn offset_at(&mut self, timestamp: i64) -> i64 {
        let listed = self.call(&list_offsets(timestamp), 7).topics.remove(0).partitions.remove(0);
        assert_eq!(listed.error_code, 0);
        listed.offset
    }

    /// The value and its source.
    pub fn config(&mut self, kind: i8, name: &str, key: &str) -> (String, i8) {
        let config = self.call(&describe_config(kind, name, key), 4).results.remove(0).configs.remove(0);
        (config.value.unwrap().to_string(), config.config_source)
    }

    pub fn is_served(&mut self) -> bool {
        self.try_call(&ApiVersionsRequest::default(), 0).is_ok()
    }
}
