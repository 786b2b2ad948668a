//! What both coordinators share: their state is that of a partition's log, for as long as this node leads it.

use std::collections::BTreeMap;

use super::log_settings;
use crate::broker_side::cache::View;
use crate::broker_side::coordinator::{Entry, Identity};
use crate::broker_side::log::{Log, LogError, LogSettings, Valid};
use crate::broker_side::server::Server;
use crate::records::Batch;
use crate::sync::Mutex;
use crate::time::unix_ms;
use crate::{ErrorCode, NodeId, Partition, TopicId};

/// A shard is valid for as long as its log is of this topic, and ends at this offset.
type LogMark = (Option<TopicId>, i64);

pub(super) trait Replay: Default {
    fn replay_batch(&mut self, batch: Batch<'_>) -> Result<(), LogError>;
}

/// By partition.
#[derive(Default)]
pub(super) struct Shards<S>(pub(super) Mutex<BTreeMap<i32, (S, LogMark)>>);

/// The log of a shard.
pub(super) struct ShardLog<'a> {
    pub(super) log: &'a mut Log,
    partition: Partition<'a>,
    settings: LogSettings,
}

impl ShardLog<'_> {
    pub(super) fn append(&mut self, batch: Valid) -> Result<(), LogError> {
        let epoch = self.partition.leader_epoch().unwrap_or(-1);
        self.log.append(batch, self.partition.topic().id(), epoch, &self.settings).map(drop)
    }

    pub(super) fn write(
        &mut self,
        entries: &[Entry],
        transaction: Option<Identity>,
    ) -> Result<(), ErrorCode> {
        let records = entries.iter().map(|(key, value)| (&key[..], value.as_deref()));
        let batch = Valid::own(records, unix_ms(), |header| {
            if let Some(identity) = transaction {
                header.set_transactional();
                (header.producer_id, header.producer_epoch) = identity;
                header.base_sequence = 0;
            }
        });
        self.append(batch).map_err(coordinator_error)
    }
}

/// The partition of a group or a transactional id: by Java's string hash, whose least value counts as 0.
pub(super) fn partition_of<'a>(view: &'a View, topic: &str, key: &str) -> Option<Partition<'a>> {
    let topic = view.cluster().topic(topic)?;
    let hash = key.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    topic.partition(hash.checked_abs().unwrap_or(0).checked_rem(topic.partition_count() as i32)?)
}

impl Server {
    /// Loads the shard from its log if need be. Dropping one ends the requests that it holds.
    pub(super) fn with_shard<S: Replay, T>(
        &self,
        shards: &Shards<S>,
        partition: Partition<'_>,
        work: impl FnOnce(&mut S, &mut ShardLog<'_>) -> T,
    ) -> Result<T, ErrorCode> {
        let mut shards = shards.0.lock();
        let known = shards.remove(&partition.id());
        if partition.leader_id() != Some(NodeId::new(self.id))
            || self.record_state().peers.know_successor(partition)
        {
            return Err(ErrorCode::NOT_COORDINATOR);
        }
        let settings = log_settings(&self.shared.configs.of_topic(partition.topic().name(), self.id));
        let topic = partition.topic().id();
        let outcome = self.with_log(partition, |log| {
            let mut shard = match known.filter(|(_, mark)| *mark == (topic, log.end_offset())) {
                Some((shard, _)) => shard,
                None => {
                    let mut shard = S::default();
                    log.for_each_batch(|batch| shard.replay_batch(batch))?;
                    shard
                }
            };
            let value = work(&mut shard, &mut ShardLog { log, partition, settings });
            shards.insert(partition.id(), (shard, (topic, log.end_offset())));
            Ok(value)
        });
        outcome.map_err(coordinator_error)
    }
}

fn coordinator_error(error: LogError) -> ErrorCode {
    match error.code {
        ErrorCode::NOT_LEADER_OR_FOLLOWER => ErrorCode::NOT_COORDINATOR,
        ErrorCode::INVALID_PRODUCER_EPOCH => error.code,
        _ => ErrorCode::COORDINATOR_NOT_AVAILABLE,
    }
}
