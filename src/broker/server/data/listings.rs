//! DescribeTopicPartitions and ListConfigResources, which newer admin clients use in place of Metadata.

use std::collections::BTreeSet;

use crate::acl::{Operation, ResourceType};
use crate::broker_side::cache::Access;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::cluster::check_name;
use crate::wire::messages::configs::{
    BROKER, ListConfigResourcesRequest, ListConfigResourcesResponse, ListedResource, TOPIC,
};
use crate::wire::messages::describe_topic_partitions::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, DescribedPartition, DescribedTopic,
    PageStart,
};
use crate::{Cluster, ErrorCode, NodeId, NodeIds, Partition, Topic};

/// Kafka's `max.request.partition.size.limit`.
const MAX_PAGE: i32 = 2000;

fn describe(partition: Partition<'_>) -> DescribedPartition {
    let ids = |ids: NodeIds<'_>| ids.map(NodeId::get).collect();
    DescribedPartition {
        partition: partition.id(),
        leader: partition.leader_id().map_or(-1, NodeId::get),
        leader_epoch: partition.leader_epoch().unwrap_or(-1),
        replicas: ids(partition.replicas()),
        isr: ids(partition.isr()),
        offline: ids(partition.offline_replicas()),
        ..Default::default()
    }
}

impl Handler for DescribeTopicPartitionsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let mut names = BTreeSet::from_iter(self.topics.iter().map(|topic| &*topic.name));
        if names.is_empty() {
            names.extend(view.cluster().topics().map(Topic::name).filter(|name| call.may_describe(name)));
        }
        let start = self.cursor.clone().unwrap_or_default();
        let mut room = self.partition_limit.clamp(1, MAX_PAGE) as usize;
        let mut response = DescribeTopicPartitionsResponse::default();
        for name in names.range(&*start.topic..).copied() {
            let first = if name == start.topic { start.partition.max(0) as usize } else { 0 };
            if room == 0 {
                response.next_cursor = Some(PageStart { topic: name.to_owned(), partition: 0 });
                break;
            }
            let mut described = DescribedTopic { name: Some(name.to_owned()), ..Default::default() };
            match call
                .refusal
                .map_or_else(|| call.topic_for(Operation::Describe, view.cluster(), name, None), Err)
            {
                Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) if check_name(name).is_err() => {
                    described.error = ErrorCode::INVALID_TOPIC_EXCEPTION;
                }
                Err(code) => described.error = code,
                Ok(topic) => {
                    described.id = topic.id();
                    described.is_internal = topic.is_internal();
                    described.operations = call.operations(true, ResourceType::Topic, name);
                    described.partitions = topic.partitions().skip(first).take(room).map(describe).collect();
                    room -= described.partitions.len();
                    let next = topic.partition((first + described.partitions.len()) as i32);
                    response.next_cursor =
                        next.map(|it| PageStart { topic: name.to_owned(), partition: it.id() });
                }
            }
            response.topics.push(described);
            if response.next_cursor.is_some() {
                break;
            }
        }
        call.reply::<Self>(&response)
    }
}

impl Handler for ListConfigResourcesRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_cluster(Operation::DescribeConfigs)
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let topics = view
            .cluster()
            .topics()
            .map(|topic| ListedResource { name: topic.name().to_owned(), kind: TOPIC });
        let brokers = view
            .cluster()
            .nodes()
            .iter()
            .map(|node| ListedResource { name: node.id().to_string(), kind: BROKER });
        let is_wanted = |resource: &ListedResource| {
            call.refusal.is_none()
                && call.version > 0
                && (self.kinds.is_empty() || self.kinds.contains(&resource.kind))
        };
        let resources = topics.chain(brokers).filter(is_wanted).collect();
        call.reply::<Self>(&ListConfigResourcesResponse {
            throttle_ms: 0,
            error: call.refusal.unwrap_or_default(),
            resources,
        })
    }
}
