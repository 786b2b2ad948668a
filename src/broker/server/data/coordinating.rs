//! Which groups this node coordinates: those whose partition of the offsets topic it leads.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::log_settings;
use crate::broker_side::cache::{OFFSETS_TOPIC, Receipt, View};
use crate::broker_side::coordinator::{Entry, Group, Moment, Rules, Shard, batch_of};
use crate::broker_side::log::{LogError, LogSettings, validate};
use crate::broker_side::server::Server;
use crate::sync::Mutex;
use crate::time::unix_ms;
use crate::{ErrorCode, NodeId, Partition, TopicId};

const TICK: Duration = Duration::from_millis(20);

/// A shard is valid for as long as its log is of this topic, and ends at this offset.
type LogMark = (Option<TopicId>, i64);

#[derive(Default)]
pub(super) struct Groups {
    /// By partition.
    shards: Mutex<BTreeMap<i32, (Shard, LogMark)>>,
    touched: Notify,
}

/// By Java's string hash, whose least value counts as 0.
pub(super) fn group_partition<'a>(view: &'a View, group: &str) -> Option<Partition<'a>> {
    let topic = view.cluster().topic(OFFSETS_TOPIC)?;
    let hash = group.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    topic.partition(hash.checked_abs().unwrap_or(0).checked_rem(topic.partition_count() as i32)?)
}

impl Server {
    pub(super) fn with_group<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut Group, &mut Moment<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let view = self.cache.view();
        let partition = group_partition(&view, id).ok_or(ErrorCode::NOT_COORDINATOR)?;
        self.record_state().groups.touched.notify_one();
        self.with_shard(partition, |shard, moment| work(shard.group(id), moment))?
    }

    pub(super) fn for_each_shard(&self, mut work: impl FnMut(&mut Shard, &mut Moment<'_>)) {
        let view = self.cache.view();
        self.record_state().groups.touched.notify_one();
        for partition in view.cluster().topic(OFFSETS_TOPIC).into_iter().flat_map(|topic| topic.partitions())
        {
            // The others are other nodes'.
            let _ = self.with_shard(partition, &mut work);
        }
    }

    /// Loads the shard from its log if need be. Dropping one ends the requests that it holds.
    fn with_shard<T>(
        &self,
        partition: Partition<'_>,
        work: impl FnOnce(&mut Shard, &mut Moment<'_>) -> T,
    ) -> Result<T, ErrorCode> {
        let (state, now) = (self.record_state(), Instant::now());
        let mut shards = state.groups.shards.lock();
        let known = shards.remove(&partition.id());
        if partition.leader_id() != Some(NodeId::new(self.id)) || state.peers.know_successor(partition) {
            return Err(ErrorCode::NOT_COORDINATOR);
        }
        let (settings, topic) =
            (self.shared.configs.of_topic(OFFSETS_TOPIC, self.id), partition.topic().id());
        let rules = Rules {
            initial_delay: Duration::from_millis(settings.number("group.initial.rebalance.delay.ms") as u64),
            min_session_ms: settings.number("group.min.session.timeout.ms"),
            max_session_ms: settings.number("group.max.session.timeout.ms"),
        };
        let outcome = self.with_log(partition, |log| {
            let mut shard = match known.filter(|(_, mark)| *mark == (topic, log.end_offset())) {
                Some((shard, _)) => shard,
                None => {
                    let mut shard = Shard::default();
                    log.for_each_record(|_, record| {
                        shard.replay(record.key.unwrap_or_default(), record.value, now)
                    })?;
                    shard
                }
            };
            let mut write = |entries: &[Entry]| {
                // A large group's record must not be held to the limit for producers.
                let (settings, now_ms) =
                    (LogSettings { max_batch_bytes: u64::MAX, ..log_settings(&settings) }, unix_ms());
                let batch = validate(&batch_of(entries, now_ms), &settings, now_ms);
                let appended = batch.and_then(|batch| {
                    log.append(batch, topic, partition.leader_epoch().unwrap_or(-1), &settings)
                });
                appended.map(drop).map_err(group_error)
            };
            let value = work(&mut shard, &mut Moment { now, unix_ms: unix_ms(), rules, write: &mut write });
            shards.insert(partition.id(), (shard, (topic, log.end_offset())));
            Ok(value)
        });
        outcome.map_err(group_error)
    }

    /// Runs the groups' timers, and sleeps while there are none.
    pub(in crate::broker_side::server) async fn keep_group_time(&self) {
        let Some(groups) = self.records.as_ref().map(|state| &state.groups) else { return };
        loop {
            groups.touched.notified().await;
            let mut has_timers = true;
            while has_timers {
                tokio::time::sleep(TICK).await;
                let (view, loaded) =
                    (self.cache.view(), groups.shards.lock().keys().copied().collect::<Vec<_>>());
                has_timers = false;
                for number in loaded {
                    match view.cluster().partition(OFFSETS_TOPIC, number) {
                        Some(partition) => {
                            has_timers |= self.with_shard(partition, Shard::tick).unwrap_or(false)
                        }
                        None => drop(groups.shards.lock().remove(&number)),
                    }
                }
            }
        }
    }

    /// Drops the offsets of deleted partitions, so that a new topic of the same name starts without any.
    pub(in crate::broker_side::server) fn forget_offsets(&self, receipt: &Receipt) {
        if self.records.is_none() || receipt.removed_partitions().next().is_none() {
            return;
        }
        let removed: BTreeSet<_> = receipt.removed_partitions().collect();
        self.for_each_shard(|shard, moment| {
            for group in shard.groups.values_mut() {
                let gone = group
                    .offsets
                    .keys()
                    .filter(|(topic, partition)| removed.contains(&(&**topic, *partition)));
                if let Err(code) = group.set_offsets(gone.map(|key| (key.clone(), None)).collect(), moment) {
                    tracing::warn!(%code, "can't drop the offsets of a deleted topic");
                }
            }
        });
    }
}

fn group_error(error: LogError) -> ErrorCode {
    match error.code {
        ErrorCode::NOT_LEADER_OR_FOLLOWER => ErrorCode::NOT_COORDINATOR,
        _ => ErrorCode::COORDINATOR_NOT_AVAILABLE,
    }
}
