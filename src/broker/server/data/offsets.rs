//! OffsetCommit, TxnOffsetCommit and OffsetFetch.

use std::collections::{BTreeMap, BTreeSet};

use super::shards::partition_of;
use crate::acl::{Operation, ResourceType};
use crate::broker_side::cache::OFFSETS_TOPIC;
use crate::broker_side::coordinator::{Group, Sender};
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::each_once;
use crate::time::unix_ms;
use crate::wire::messages::offsets::{
    CommittedPartition, CommittedTopic, FIRST_WITH_GROUPS, FetchedGroup, FetchedOffset, OffsetCommitRequest,
    OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, TopicOffsets, TopicPartitions,
};
use crate::wire::messages::payloads::OffsetValue;
use crate::wire::messages::transactions::{
    FIRST_V2_OFFSET_COMMIT, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use crate::{Cluster, ErrorCode, Partition};

/// Kafka's `offset.metadata.max.bytes`.
const MAX_METADATA_BYTES: usize = 4096;

/// One topic's offsets, from either request.
type Wanted<'a> = (&'a str, Vec<(i32, OffsetValue)>);

fn value(partition: i32, offset: i64, leader_epoch: i32, metadata: &Option<String>) -> (i32, OffsetValue) {
    let metadata = metadata.clone().unwrap_or_default();
    (partition, OffsetValue { offset, leader_epoch, metadata, committed_at: unix_ms(), expires_at: -1 })
}

/// Hands the offsets that are valid to `store`, and gives each one's outcome.
fn commit(
    call: &Call<'_>,
    topics: &[Wanted<'_>],
    store: impl FnOnce(Vec<((String, i32), Option<OffsetValue>)>) -> Result<(), ErrorCode>,
) -> Vec<CommittedTopic> {
    let view = call.server.cache.view();
    let check = |topic: &str, (partition, value): &(i32, OffsetValue)| {
        call.authorize_topic(Operation::Read, topic)?;
        view.cluster().partition(topic, *partition).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        if value.metadata.len() > MAX_METADATA_BYTES {
            Err(ErrorCode::OFFSET_METADATA_TOO_LARGE)
        } else {
            Ok(())
        }
    };
    let all = topics.iter().flat_map(|(name, offsets)| offsets.iter().map(move |offset| (*name, offset)));
    // Of several for one partition, the last counts.
    let valid: BTreeMap<_, _> = all
        .filter(|(name, offset)| check(name, offset).is_ok())
        .map(|(name, (partition, value))| ((name, *partition), value))
        .collect();
    let changes = valid
        .into_iter()
        .map(|((name, partition), value)| ((name.to_owned(), partition), Some(value.clone())));
    let stored = call.refusal.map_or_else(|| store(changes.collect()), Err);
    let outcomes = topics.iter().map(|(name, offsets)| {
        let partitions = offsets.iter().map(|offset| {
            let error = call.refusal.or(check(name, offset).and(stored).err()).unwrap_or_default();
            CommittedPartition { partition: offset.0, error }
        });
        CommittedTopic { name: (*name).to_owned(), partitions: partitions.collect() }
    });
    outcomes.collect()
}

impl Handler for OffsetCommitRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_group(Operation::Read, &self.group)
    }

    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let wanted = self.topics.iter().map(|topic| {
            let offsets = topic
                .partitions
                .iter()
                .map(|it| value(it.partition, it.offset, it.leader_epoch, &it.metadata));
            (&*topic.name, offsets.collect())
        });
        let topics = commit(call, &Vec::from_iter(wanted), |changes| {
            call.with_group(Operation::Read, &self.group, |group, moment| {
                let sender = Sender::new(&self.member, &self.instance, self.generation);
                group.may_commit(sender, call.version, moment.now)?;
                group.set_offsets(changes, None, moment)
            })
        });
        call.reply::<Self>(&OffsetCommitResponse { throttle_ms: 0, topics })
    }
}

impl TxnOffsetCommitRequest {
    /// The transaction coordinator's refusals become codes that a producer of this version acts on.
    fn verify(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        let view = call.server.cache.view();
        let is_led = |partition: &Partition<'_>| partition.leader_id() == Some(call.server.id.into());
        let partition = partition_of(&view, OFFSETS_TOPIC, &self.group)
            .filter(is_led)
            .ok_or(ErrorCode::NOT_COORDINATOR)?;
        let identity = (self.producer_id, self.producer_epoch);
        let is_v2 = call.version >= FIRST_V2_OFFSET_COMMIT;
        call.server.verify_transaction(&self.transactional_id, identity, partition, is_v2).map_err(|code| {
            match code {
                ErrorCode::TRANSACTION_ABORTABLE if call.version < 4 => ErrorCode::INVALID_TXN_STATE,
                ErrorCode::CONCURRENT_TRANSACTIONS if is_v2 => code,
                _ if code.is_retriable() => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
                _ => code,
            }
        })
    }
}

impl Handler for TxnOffsetCommitRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_transaction(Operation::Write, &self.transactional_id)?;
        call.authorize_group(Operation::Read, &self.group)
    }

    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let wanted = self.topics.iter().map(|topic| {
            let offsets = topic
                .partitions
                .iter()
                .map(|it| value(it.partition, it.offset, it.leader_epoch, &it.metadata));
            (&*topic.name, offsets.collect())
        });
        let topics = commit(call, &Vec::from_iter(wanted), |changes| {
            self.verify(call)?;
            call.with_group(Operation::Read, &self.group, |group, moment| {
                let sender = Sender::new(&self.member, &self.instance, self.generation);
                group.may_commit_in_transaction(sender)?;
                group.set_offsets(changes, Some((self.producer_id, self.producer_epoch)), moment)
            })
        });
        call.reply::<Self>(&TxnOffsetCommitResponse { throttle_ms: 0, topics })
    }
}

impl OffsetFetchRequest {
    /// Without a group, each wanted partition gets the error.
    fn offsets(
        &self,
        call: &Call<'_>,
        topics: Option<&[TopicPartitions]>,
        group: Result<&Group, ErrorCode>,
    ) -> Vec<TopicOffsets> {
        let mut wanted = BTreeMap::<&str, BTreeSet<i32>>::new();
        match topics {
            Some(topics) => topics
                .iter()
                .for_each(|topic| wanted.entry(&topic.name).or_default().extend(&topic.partitions)),
            None => group
                .iter()
                .flat_map(|group| group.offsets.keys())
                .filter(|(name, _)| call.may(Operation::Describe, ResourceType::Topic, name))
                .for_each(|(name, partition)| wanted.entry(name).or_default().extend([partition])),
        }
        let topics = wanted.into_iter().map(|(name, partitions)| {
            let group =
                group.and_then(|group| call.authorize_topic(Operation::Describe, name).map(|()| group));
            let mut key = (name.to_owned(), 0);
            let partitions = partitions.into_iter().map(|partition| {
                key.1 = partition;
                let is_unstable = |group: &Group| self.require_stable && group.pending.has(&key);
                let stable = group.and_then(|it| {
                    if is_unstable(it) { Err(ErrorCode::UNSTABLE_OFFSET_COMMIT) } else { Ok(it) }
                });
                match stable.map(|group| group.offsets.get(&key)) {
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
        let of_groups = self.groups.iter().flat_map(|group| &group.topics);
        self.topics.iter().chain(of_groups).flatten().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        if call.version >= FIRST_WITH_GROUPS {
            let groups = each_once(&self.groups, |wanted| &wanted.group).into_iter().map(|(wanted, _)| {
                let outcome = call.with_group(Operation::Describe, &wanted.group, |group, _| {
                    group.may_fetch(wanted.member.as_deref(), wanted.member_epoch)?;
                    Ok(self.offsets(call, wanted.topics.as_deref(), Ok(group)))
                });
                let error = outcome.as_ref().err().copied().unwrap_or_default();
                FetchedGroup { group: wanted.group.clone(), topics: outcome.unwrap_or_default(), error }
            });
            return call
                .reply::<Self>(&OffsetFetchResponse { groups: groups.collect(), ..Default::default() });
        }
        let wanted = self.topics.as_deref();
        call.reply::<Self>(&match call.with_group(Operation::Describe, &self.group, |group, _| {
            Ok(self.offsets(call, wanted, Ok(group)))
        }) {
            Ok(topics) => OffsetFetchResponse { topics, ..Default::default() },
            // v1 has no error of its own.
            Err(error) => OffsetFetchResponse {
                topics: if call.version < 2 { self.offsets(call, wanted, Err(error)) } else { Vec::new() },
                error,
                ..Default::default()
            },
        })
    }
}
