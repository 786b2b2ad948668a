//! OffsetCommit and OffsetFetch. Offsets never expire.

use std::collections::{BTreeMap, BTreeSet};

use crate::broker_side::coordinator::Group;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::wire::messages::offsets::{
    CommittedPartition, CommittedTopic, FetchedOffset, OffsetCommitRequest, OffsetCommitResponse,
    OffsetFetchRequest, OffsetFetchResponse, OffsetToCommit, TopicOffsets,
};
use crate::wire::messages::payloads::OffsetValue;
use crate::{Cluster, ErrorCode};

/// Kafka's `offset.metadata.max.bytes`.
const MAX_METADATA_BYTES: usize = 4096;

fn check(cluster: &Cluster, topic: &str, offset: &OffsetToCommit) -> Result<(), ErrorCode> {
    cluster.partition(topic, offset.partition).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    if offset.metadata.as_ref().is_some_and(|text| text.len() > MAX_METADATA_BYTES) {
        Err(ErrorCode::OFFSET_METADATA_TOO_LARGE)
    } else {
        Ok(())
    }
}

impl Handler for OffsetCommitRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let all = self
            .topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(move |offset| (&topic.name, offset)));
        // Of several for one partition, the last counts.
        let valid: BTreeMap<_, _> = all
            .filter(|(name, offset)| check(view.cluster(), name, offset).is_ok())
            .map(|(name, offset)| ((name, offset.partition), offset))
            .collect();
        let stored = call.with_group(&self.group, |group, moment| {
            group.may_commit(&self.member, self.generation, moment.now)?;
            let changes = valid.into_iter().map(
                |((name, partition), OffsetToCommit { offset, leader_epoch, metadata, .. })| {
                    let metadata = metadata.clone().unwrap_or_default();
                    (
                        (name.clone(), partition),
                        Some(OffsetValue {
                            offset: *offset,
                            leader_epoch: *leader_epoch,
                            metadata,
                            committed_at: moment.unix_ms,
                            expires_at: -1,
                        }),
                    )
                },
            );
            group.set_offsets(changes.collect(), moment)
        });
        let topics = self.topics.iter().map(|topic| {
            let outcome = |offset| {
                call.refusal
                    .or(check(view.cluster(), &topic.name, offset).and(stored).err())
                    .unwrap_or_default()
            };
            let partitions = topic
                .partitions
                .iter()
                .map(|offset| CommittedPartition { partition: offset.partition, error: outcome(offset) });
            CommittedTopic { name: topic.name.clone(), partitions: partitions.collect() }
        });
        call.reply::<Self>(&OffsetCommitResponse { throttle_ms: 0, topics: topics.collect() })
    }
}

impl OffsetFetchRequest {
    /// Without a group, each wanted partition gets the error.
    fn offsets(&self, group: Result<&Group, ErrorCode>) -> Vec<TopicOffsets> {
        let mut wanted = BTreeMap::<&str, BTreeSet<i32>>::new();
        match &self.topics {
            Some(topics) => topics
                .iter()
                .for_each(|topic| wanted.entry(&topic.name).or_default().extend(&topic.partitions)),
            None => group
                .iter()
                .flat_map(|group| group.offsets.keys())
                .for_each(|(name, partition)| wanted.entry(name).or_default().extend([partition])),
        }
        let topics = wanted.into_iter().map(|(name, partitions)| {
            let mut key = (name.to_owned(), 0);
            let partitions = partitions.into_iter().map(|partition| {
                key.1 = partition;
                match group.map(|group| group.offsets.get(&key)) {
                    Ok(Some(value)) => FetchedOffset {
                        partition,
                        offset: value.offset,
                        leader_epoch: value.leader_epoch,
                        metadata: Some(value.metadata.clone()),
                        error: ErrorCode::NONE,
                    },
                    none => FetchedOffset {
                        partition,
                        error: none.err().unwrap_or_default(),
                        ..Default::default()
                    },
                }
            });
            TopicOffsets { name: name.to_owned(), partitions: partitions.collect() }
        });
        topics.collect()
    }
}

impl Handler for OffsetFetchRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().flatten().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        call.reply::<Self>(&match call.with_group(&self.group, |group, _| Ok(self.offsets(Ok(group)))) {
            Ok(topics) => OffsetFetchResponse { topics, ..Default::default() },
            // v1 has no error of its own.
            Err(error) => OffsetFetchResponse {
                throttle_ms: 0,
                topics: if call.version < 2 { self.offsets(Err(error)) } else { Vec::new() },
                error,
            },
        })
    }
}
