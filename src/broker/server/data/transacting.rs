//! Which transactions this node coordinates, and what it and the partitions' leaders ask of each other.
//!
//! The nodes call each other directly. All serve on one thread, so no marker can come between a leader's question and its append.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::log_settings;
use super::shards::{Replay, Shards, partition_of};
use crate::broker_side::cache::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::broker_side::coordinator::Identity;
use crate::broker_side::coordinator::transactions::{DueMarker, Surroundings, Transactions};
use crate::broker_side::log::{LogError, Marker, visit_records};
use crate::broker_side::server::Server;
use crate::records::Batch;
use crate::time::unix_ms;
use crate::{ErrorCode, NodeId, Partition};

/// How soon a marker that found no leader is tried again.
const MARKER_BACKOFF: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Coordination {
    shards: Shards<Transactions>,
    touched: Notify,
}

impl Replay for Transactions {
    fn replay_batch(&mut self, batch: Batch<'_>) -> Result<(), LogError> {
        visit_records(batch, |_, record| self.replay(record.key.unwrap_or_default(), record.value))
    }
}

/// The coordinator's side.
impl Server {
    /// If `work` has decided a transaction, its markers are written before this returns, wherever they can be.
    pub(super) fn with_transactions<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut Transactions, &mut Surroundings<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        if id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let view = self.cache.view();
        let partition = partition_of(&view, TRANSACTIONS_TOPIC, id).ok_or(ErrorCode::NOT_COORDINATOR)?;
        let outcome = self.in_partition(partition, work);
        if self.write_markers(partition) {
            self.look_at_transactions_soon();
        }
        outcome
    }

    /// For each of its partitions. Gives whether any transaction lacks markers then.
    pub(super) fn for_all_transactions(
        &self,
        mut work: impl FnMut(&mut Transactions, &mut Surroundings<'_>) -> Result<(), ErrorCode>,
    ) -> bool {
        let view = self.cache.view();
        let mut lacks_markers = false;
        for partition in
            view.cluster().topic(TRANSACTIONS_TOPIC).into_iter().flat_map(|topic| topic.partitions())
        {
            // The others are other nodes'.
            if self.in_partition(partition, &mut work) != Err(ErrorCode::NOT_COORDINATOR) {
                lacks_markers |= self.write_markers(partition);
            }
        }
        lacks_markers
    }

    fn in_partition<T>(
        &self,
        partition: Partition<'_>,
        work: impl FnOnce(&mut Transactions, &mut Surroundings<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let state = self.record_state();
        let max_timeout_ms = self.shared.configs.of_broker(self.id).number("transaction.max.timeout.ms");
        self.with_shard(&state.transactions.shards, partition, |transactions, log| {
            let mut outside = Surroundings {
                unix_ms: unix_ms(),
                coordinator_epoch: partition.leader_epoch().unwrap_or(0),
                max_timeout_ms,
                allows_v2: state.transaction_version.level() >= 2,
                producer_ids: &mut state.producer_ids.lock(),
                write: &mut |entries, transaction| log.write(entries, transaction),
            };
            work(transactions, &mut outside)
        })?
    }

    /// Gives whether any transaction of the partition is left without some of them.
    fn write_markers(&self, partition: Partition<'_>) -> bool {
        let due = self.in_partition(partition, |all, outside| Ok(all.due_markers(outside.coordinator_epoch)));
        let Ok(mut due) = due else { return false };
        due.retain(|due| self.send_marker(due).is_ok());
        self.in_partition(partition, |all, outside| all.complete(&due, outside)).unwrap_or(true)
    }

    fn send_marker(
        &self,
        DueMarker { partition: (topic, number), marker, .. }: &DueMarker,
    ) -> Result<(), ErrorCode> {
        let view = self.cache.view();
        // A topic that has been deleted needs none.
        let Some(partition) = view.cluster().partition(topic, *number) else { return Ok(()) };
        let leader = partition.leader_id().and_then(|id| self.record_state().peers.server(id));
        match leader.ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?.write_marker(topic, *number, *marker) {
            // The producer has written there in a later epoch.
            Err(ErrorCode::INVALID_PRODUCER_EPOCH) => Ok(()),
            outcome => outcome,
        }
    }

    /// Aborts it as if it had timed out. Gives whether it was open.
    pub(crate) fn expire_transaction(&self, id: &str) -> Result<bool, ErrorCode> {
        self.with_transactions(id, |all, outside| all.fence(id, outside))
    }

    /// A partition that it has just been given may have transactions to complete.
    pub(in crate::broker_side::server) fn look_at_transactions_soon(&self) {
        if let Some(state) = &self.records {
            state.transactions.touched.notify_one();
        }
    }

    /// Aborts what is overdue, and writes the markers that are left.
    pub(in crate::broker_side::server) async fn keep_transaction_time(&self) {
        let Some(state) = &self.records else { return };
        let key = "transaction.abort.timed.out.transaction.cleanup.interval.ms";
        let interval = Duration::from_millis(self.shared.configs.of_broker(self.id).number(key) as u64);
        let mut next_check = Instant::now() + interval;
        loop {
            let is_check_due = Instant::now() >= next_check;
            if is_check_due {
                next_check = Instant::now() + interval;
            }
            let lacks_markers =
                self.for_all_transactions(
                    |all, outside| if is_check_due { all.abort_overdue(outside) } else { Ok(()) },
                );
            let wake_at =
                if lacks_markers { next_check.min(Instant::now() + MARKER_BACKOFF) } else { next_check };
            let _ = timeout_at(wake_at, state.transactions.touched.notified()).await;
        }
    }
}

/// A leader's side.
impl Server {
    /// Has the coordinator confirm that the partition is in the transaction, or under the second protocol add it (KIP-890).
    pub(super) fn verify_transaction(
        &self,
        id: &str,
        identity: Identity,
        partition: Partition<'_>,
        is_v2: bool,
    ) -> Result<(), ErrorCode> {
        if self.with_log(partition, |log| Ok(log.producers.has_open(identity.0, identity.1))).unwrap_or(false)
        {
            return Ok(());
        }
        let view = self.cache.view();
        let coordinator = partition_of(&view, TRANSACTIONS_TOPIC, id)
            .and_then(|of_id| self.record_state().peers.server(of_id.leader_id()?))
            .ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
        let partition = (partition.topic().name().to_owned(), partition.id());
        match coordinator
            .with_transactions(id, |all, outside| all.admit(id, identity, partition, is_v2, outside))
        {
            Err(ErrorCode::PRODUCER_FENCED) => Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            outcome => outcome,
        }
    }

    fn write_marker(&self, topic: &str, number: i32, marker: Marker) -> Result<(), ErrorCode> {
        let state = self.record_state();
        let view = self.cache.view();
        let is_led = |it: &Partition<'_>| {
            it.leader_id() == Some(NodeId::new(self.id)) && !state.peers.know_successor(*it)
        };
        let partition = view
            .cluster()
            .partition(topic, number)
            .filter(is_led)
            .ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let batch = marker.batch(unix_ms());
        let written = if topic == OFFSETS_TOPIC {
            self.with_shard(&state.groups.shards, partition, |shard, log| {
                log.append(batch).map(|()| shard.end_transaction(marker.producer_id, marker.is_commit))
            })?
        } else {
            let settings = log_settings(&self.shared.configs.of_topic(topic, self.id));
            let epoch = partition.leader_epoch().unwrap_or(-1);
            self.with_log(partition, |log| {
                log.append(batch, partition.topic().id(), epoch, &settings).map(drop)
            })
        };
        // The last stable offset may have moved.
        self.changed.notify_waiters();
        written.map_err(|error| error.code)
    }
}
