//! DeleteGroups and OffsetDelete.

use crate::acl::Operation;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::each_once;
use crate::wire::messages::groups::{DeleteGroupsRequest, DeleteGroupsResponse, DeletedGroup};
use crate::wire::messages::offsets::{
    CommittedPartition, CommittedTopic, OffsetDeleteRequest, OffsetDeleteResponse, TopicPartitions,
};
use crate::{Cluster, ErrorCode};

impl Handler for DeleteGroupsRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let groups = each_once(&self.groups, |id| id).into_iter().map(|(id, _)| {
            let deleted = call.with_group(Operation::Delete, id, |group, moment| group.delete(moment));
            DeletedGroup { group: id.clone(), error: deleted.err().unwrap_or_default() }
        });
        call.reply::<Self>(&DeleteGroupsResponse { throttle_ms: 0, groups: groups.collect() })
    }
}

impl Handler for OffsetDeleteRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let outcome = call.with_group(Operation::Delete, &self.group, |group, moment| {
            let subscribed = group.subscribed_topics(view.cluster())?;
            let check = |name: &str, partition| {
                let topic = call.topic_for(Operation::Read, view.cluster(), name, None)?;
                topic.partition(partition).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
                if subscribed.contains(name) { Err(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC) } else { Ok(()) }
            };
            let allowed = TopicPartitions::each(&self.topics)
                .filter(|(name, partition)| check(name, *partition).is_ok());
            let keys = allowed.map(|(name, partition)| (name.to_owned(), partition));
            let stored = keys.filter(|key| group.offsets.contains_key(key) || group.pending.has(key));
            group.set_offsets(stored.map(|key| (key, None)).collect(), None, moment)?;
            let topics = self.topics.iter().map(|TopicPartitions { name, partitions }| {
                let outcome = |&partition| CommittedPartition {
                    partition,
                    error: check(name, partition).err().unwrap_or_default(),
                };
                CommittedTopic { name: name.clone(), partitions: partitions.iter().map(outcome).collect() }
            });
            Ok(topics.collect())
        });
        let error = outcome.as_ref().err().copied().unwrap_or_default();
        call.reply::<Self>(&OffsetDeleteResponse {
            error,
            throttle_ms: 0,
            topics: outcome.unwrap_or_default(),
        })
    }
}
