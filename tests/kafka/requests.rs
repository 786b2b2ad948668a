//! Single requests to three brokers, which may be Kafka's or ours.

use std::cell::Cell;

use bytes::Bytes;
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;
use uuid::Uuid;

use crate::support::fake_broker::eventually;
use crate::support::raw_client::{RawClient, text, topic_name};

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const MAX_TIMESTAMP: i64 = -3;
pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
pub const PREFERRED: i8 = 0;
pub const UNCLEAN: i8 = 1;
const TOPIC_RESOURCE: i8 = 2;
const TIMEOUT_MS: i32 = 30_000;

#[derive(Clone, Copy)]
pub enum Topic<'a> {
    Name(&'a str),
    Id(Uuid),
}

impl Topic<'_> {
    /// The name, the id, and the version of Produce and Fetch that has the one that is given.
    fn on_the_wire(self) -> (Option<TopicName>, Uuid, i16) {
        match self {
            Self::Name(name) => (Some(topic_name(name)), Uuid::nil(), 12),
            Self::Id(id) => (None, id, 13),
        }
    }
}

/// A partition, and the broker to ask about it.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub broker: i32,
    pub topic: Topic<'a>,
    pub partition: i32,
    /// The leader epoch that the request claims to know.
    pub epoch: i32,
}

impl<'a> Place<'a> {
    /// Partition 0 at broker 1.
    pub fn of(topic: &'a str) -> Self {
        Self { broker: 1, topic: Topic::Name(topic), partition: 0, epoch: -1 }
    }
}

fn broker_ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

pub fn counted(name: &str, partitions: i32, replicas: i16) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(topic_name(name))
        .with_num_partitions(partitions)
        .with_replication_factor(replicas)
}

pub fn assigned(name: &str, partitions: &[&[i32]], configs: &[(&str, &str)]) -> CreatableTopic {
    let assignments = partitions.iter().zip(0..).map(|(ids, index)| {
        CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(broker_ids(ids))
    });
    let configs = configs.iter().map(|(key, value)| {
        CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
    });
    counted(name, -1, -1).with_assignments(assignments.collect()).with_configs(configs.collect())
}

pub struct Brokers {
    addresses: Vec<String>,
    pub dead: Cell<Option<i32>>,
}

impl Brokers {
    /// The list is in the order of the ids.
    pub fn at(bootstrap: &str) -> Self {
        Self { addresses: bootstrap.split(',').map(String::from).collect(), dead: Cell::new(None) }
    }

    pub fn call<R: Request>(&self, broker: i32, request: &R, version: i16) -> R::Response {
        RawClient::connect(&self.addresses[broker as usize - 1]).call(request, version)
    }

    fn call_controller<R: Request>(&self, request: &R, version: i16) -> R::Response {
        let cluster = self.call(1, &MetadataRequest::default().with_topics(Some(Vec::new())), 12);
        self.call(cluster.controller_id.0, request, version)
    }

    pub fn metadata(&self, broker: i32, topic: Topic<'_>, may_create: bool) -> MetadataResponseTopic {
        let (name, id, _) = topic.on_the_wire();
        let request = MetadataRequest::default()
            .with_topics(Some(vec![MetadataRequestTopic::default().with_name(name).with_topic_id(id)]))
            .with_allow_auto_topic_creation(may_create);
        self.call(broker, &request, 12).topics.remove(0)
    }

    /// Waits until `holds` at every live broker, and the leaders have taken up their partitions.
    pub fn await_topic(&self, name: &str, holds: impl Fn(&MetadataResponseTopic) -> bool) {
        eventually(&format!("the brokers agree on {name}"), || {
            (1..=3).filter(|id| self.dead.get() != Some(*id)).all(|broker| {
                let topic = self.metadata(broker, Topic::Name(name), false);
                let mut led = topic.partitions.iter().filter(|partition| partition.leader_id == broker);
                holds(&topic)
                    && led.all(|led| {
                        let (partition, epoch) = (led.partition_index, led.leader_epoch);
                        let place = Place { broker, partition, epoch, ..Place::of(name) };
                        self.list_offset(place, LATEST).error_code == 0
                    })
            })
        });
    }

    fn await_partitions(&self, name: &str, count: i32) {
        self.await_topic(name, |topic| topic.partitions.len() == count as usize);
    }

    /// The error, and the counts of partitions and replicas, for each topic.
    pub fn create(&self, topics: &[CreatableTopic], validate_only: bool) -> Vec<(i16, i32, i16)> {
        let request = CreateTopicsRequest::default()
            .with_topics(topics.to_vec())
            .with_timeout_ms(TIMEOUT_MS)
            .with_validate_only(validate_only);
        let results = self.call_controller(&request, 7).topics;
        for created in results.iter().filter(|result| result.error_code == 0 && !validate_only) {
            self.await_partitions(&created.name, created.num_partitions);
        }
        results.iter().map(|it| (it.error_code, it.num_partitions, it.replication_factor)).collect()
    }

    pub fn expand(&self, name: &str, count: i32, added: Option<&[&[i32]]>, validate_only: bool) -> i16 {
        let assignment =
            |ids: &&[i32]| CreatePartitionsAssignment::default().with_broker_ids(broker_ids(ids));
        let topic = CreatePartitionsTopic::default()
            .with_name(topic_name(name))
            .with_count(count)
            .with_assignments(added.map(|added| added.iter().map(assignment).collect()));
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(TIMEOUT_MS)
            .with_validate_only(validate_only);
        let error = self.call_controller(&request, 3).results[0].error_code;
        if error == 0 && !validate_only {
            self.await_partitions(name, count);
        }
        error
    }

    pub fn delete(&self, topic: Topic<'_>, timeout_ms: Option<i32>) -> i16 {
        let (name, id, _) = topic.on_the_wire();
        let request = DeleteTopicsRequest::default()
            .with_topics(vec![DeleteTopicState::default().with_name(name).with_topic_id(id)])
            .with_timeout_ms(timeout_ms.unwrap_or(TIMEOUT_MS));
        let result = self.call_controller(&request, 6).responses.remove(0);
        if result.error_code == 0 {
            self.await_partitions(&result.name.unwrap(), 0);
        }
        result.error_code
    }

    /// The value and its source, or the error.
    pub fn config(&self, topic: &str, key: &str) -> Result<Option<(String, i8)>, i16> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(topic))
            .with_configuration_keys(Some(vec![text(key)]));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let result = self.call(1, &request, 4).results.remove(0);
        let found =
            result.configs.first().map(|it| (it.value.as_ref().unwrap().to_string(), it.config_source));
        if result.error_code == 0 { Ok(found) } else { Err(result.error_code) }
    }

    /// An edit that is accepted must change the value, since this waits for that.
    pub fn alter(&self, topic: &str, (operation, key, value): (i8, &str, &str), validate_only: bool) -> i16 {
        let before = self.config(topic, key);
        let edit = AlterableConfig::default()
            .with_config_operation(operation)
            .with_name(text(key))
            .with_value(Some(text(value)).filter(|_| operation != DELETE));
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(topic))
            .with_configs(vec![edit]);
        let request = IncrementalAlterConfigsRequest::default()
            .with_resources(vec![resource])
            .with_validate_only(validate_only);
        let error = self.call_controller(&request, 1).responses[0].error_code;
        if error == 0 && !validate_only {
            eventually(&format!("{key} changes"), || self.config(topic, key) != before);
        }
        error
    }

    pub fn elect(&self, kind: i8, topic: &str, partition: i32) -> i16 {
        let named = TopicPartitions::default().with_topic(topic_name(topic)).with_partitions(vec![partition]);
        let request = ElectLeadersRequest::default()
            .with_election_type(kind)
            .with_topic_partitions(Some(vec![named]))
            .with_timeout_ms(TIMEOUT_MS);
        self.call_controller(&request, 2).replica_election_results[0].partition_result[0].error_code
    }

    pub fn produce(&self, place: Place<'_>, acks: i16, records: Bytes) -> PartitionProduceResponse {
        let (name, id, version) = place.topic.on_the_wire();
        let data = PartitionProduceData::default().with_index(place.partition).with_records(Some(records));
        let topic = TopicProduceData::default()
            .with_name(name.unwrap_or_default())
            .with_topic_id(id)
            .with_partition_data(vec![data]);
        let request = ProduceRequest::default()
            .with_acks(acks)
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_data(vec![topic]);
        self.call(place.broker, &request, version).responses.remove(0).partition_responses.remove(0)
    }

    pub fn fetch(&self, place: Place<'_>, offset: i64) -> PartitionData {
        let (name, id, version) = place.topic.on_the_wire();
        let wanted = FetchPartition::default()
            .with_partition(place.partition)
            .with_current_leader_epoch(place.epoch)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(300_000);
        let topic = FetchTopic::default()
            .with_topic(name.unwrap_or_default())
            .with_topic_id(id)
            .with_partitions(vec![wanted]);
        let request = FetchRequest::default().with_topics(vec![topic]);
        self.call(place.broker, &request, version).responses.remove(0).partitions.remove(0)
    }

    pub fn list_offset(&self, place: Place<'_>, time: i64) -> ListOffsetsPartitionResponse {
        let wanted = ListOffsetsPartition::default()
            .with_partition_index(place.partition)
            .with_current_leader_epoch(place.epoch)
            .with_timestamp(time);
        let name = place.topic.on_the_wire().0.expect("ListOffsets has no topic ids");
        let topic = ListOffsetsTopic::default().with_name(name).with_partitions(vec![wanted]);
        let request = ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic]);
        self.call(place.broker, &request, 7).topics.remove(0).partitions.remove(0)
    }
}
