//! Which groups this node coordinates: those whose partition of the offsets topic it leads.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::shards::{Replay, Shards, partition_of};
use crate::broker_side::cache::{OFFSETS_TOPIC, Receipt};
use crate::broker_side::coordinator::{Group, Moment, Rules, Shard};
use crate::broker_side::log::{LogError, Marker, visit_records};
use crate::broker_side::server::Server;
use crate::records::Batch;
use crate::time::unix_ms;
use crate::{ErrorCode, Partition};

const TICK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Groups {
    pub(super) shards: Shards<Shard>,
    touched: Notify,
}

impl Replay for Shard {
    fn replay_batch(&mut self, batch: Batch<'_>) -> Result<(), LogError> {
        if let Some(marker) = batch.header.is_control().then(|| Marker::read(batch.bytes)).flatten() {
            self.end_transaction(marker.producer_id, marker.is_commit);
        }
        let now = Instant::now();
        visit_records(batch, |header, record| {
            let producer_id = header.is_transactional().then_some(header.producer_id);
            self.replay(record.key.unwrap_or_default(), record.value, producer_id, record.timestamp, now)
        })
    }
}

impl Server {
    pub(super) fn with_group<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut Group, &mut Moment<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let view = self.cache.view();
        let partition = partition_of(&view, OFFSETS_TOPIC, id).ok_or(ErrorCode::NOT_COORDINATOR)?;
        self.record_state().groups.touched.notify_one();
        self.with_groups(partition, |shard, moment| work(shard.group(id), moment))?
    }

    pub(crate) fn committed_offsets(&self, id: &str) -> Result<BTreeMap<(String, i32), i64>, ErrorCode> {
        self.with_group(id, |group, _| {
            Ok(group.offsets.iter().map(|(key, it)| (key.clone(), it.offset)).collect())
        })
    }

    pub(super) fn for_each_shard(&self, mut work: impl FnMut(&mut Shard, &mut Moment<'_>)) {
        let view = self.cache.view();
        self.record_state().groups.touched.notify_one();
        for partition in view.cluster().topic(OFFSETS_TOPIC).into_iter().flat_map(|topic| topic.partitions())
        {
            // The others are other nodes'.
            let _ = self.with_groups(partition, &mut work);
        }
    }

    fn with_groups<T>(
        &self,
        partition: Partition<'_>,
        work: impl FnOnce(&mut Shard, &mut Moment<'_>) -> T,
    ) -> Result<T, ErrorCode> {
        let settings = self.shared.configs.of_broker(self.id);
        let rules = Rules {
            initial_delay: Duration::from_millis(settings.number("group.initial.rebalance.delay.ms") as u64),
            min_session_ms: settings.number("group.min.session.timeout.ms"),
            max_session_ms: settings.number("group.max.session.timeout.ms"),
            consumer_heartbeat_ms: settings.number("group.consumer.heartbeat.interval.ms") as i32,
            consumer_session: Duration::from_millis(
                settings.number("group.consumer.session.timeout.ms") as u64
            ),
        };
        self.with_shard(&self.record_state().groups.shards, partition, |shard, log| {
            let write = &mut |entries: &[_], transaction| log.write(entries, transaction);
            work(shard, &mut Moment { now: Instant::now(), unix_ms: unix_ms(), rules, write })
        })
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
                    (self.cache.view(), groups.shards.0.lock().keys().copied().collect::<Vec<_>>());
                has_timers = false;
                for number in loaded {
                    match view.cluster().partition(OFFSETS_TOPIC, number) {
                        Some(partition) => {
                            has_timers |= self.with_groups(partition, Shard::tick).unwrap_or(false)
                        }
                        None => drop(groups.shards.0.lock().remove(&number)),
                    }
                }
            }
        }
    }

    pub(in crate::broker_side::server) async fn expire_offsets(&self) {
        let settings = self.shared.configs.of_broker(self.id);
        let retention_ms = settings.number("offsets.retention.minutes") * 60_000;
        let interval = Duration::from_millis(settings.number("offsets.retention.check.interval.ms") as u64);
        while self.records.is_some() && retention_ms < unix_ms() {
            tokio::time::sleep(interval).await;
            self.for_each_shard(|shard, moment| {
                for group in shard.groups.values_mut() {
                    if let Err(code) = group.expire(retention_ms, moment) {
                        tracing::warn!(%code, "can't drop offsets that have expired");
                    }
                }
            });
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
                    .chain(group.pending.keys())
                    .filter(|(topic, partition)| removed.contains(&(&**topic, *partition)));
                if let Err(code) =
                    group.set_offsets(gone.map(|key| (key.clone(), None)).collect(), None, moment)
                {
                    tracing::warn!(%code, "can't drop the offsets of a deleted topic");
                }
            }
        });
    }
}
