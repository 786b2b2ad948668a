//! The consumer's figures.

use super::TopicPartition;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Counts {
    pub(super) fetched_records: u64,
    pub(super) fetched_bytes: u64,
    pub(super) rebalances: u64,
    pub(super) losses: u64,
    pub(super) commits: u64,
    pub(super) failed_commits: u64,
}

/// From [`ConsumerHandle::stats`](crate::ConsumerHandle::stats). Counts are since the consumer was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConsumerStats {
    pub(super) counts: Counts,
    pub(super) prefetched_bytes: usize,
    pub(super) partitions: Vec<PartitionStats>,
}

impl ConsumerStats {
    /// The records in the batches that were fetched, whether or not they were given out.
    pub fn fetched_records(&self) -> u64 {
        self.counts.fetched_records
    }

    /// The bytes of those batches, as they came.
    pub fn fetched_bytes(&self) -> u64 {
        self.counts.fetched_bytes
    }

    /// How much of `prefetch.max.bytes` the responses take that haven't been read to their end.
    pub fn prefetched_bytes(&self) -> usize {
        self.prefetched_bytes
    }

    /// How many assignments the group has given it.
    pub fn rebalances(&self) -> u64 {
        self.counts.rebalances
    }

    /// How often it has lost its partitions, with no chance to commit.
    pub fn losses(&self) -> u64 {
        self.counts.losses
    }

    /// Commits that the coordinator confirmed.
    pub fn commits(&self) -> u64 {
        self.counts.commits
    }

    /// Commits that failed, those in the background included.
    pub fn failed_commits(&self) -> u64 {
        self.counts.failed_commits
    }

    /// The assigned partitions, in order.
    pub fn partitions(&self) -> &[PartitionStats] {
        &self.partitions
    }

    /// The sum of the lags that are known.
    pub fn lag(&self) -> i64 {
        self.partitions.iter().filter_map(PartitionStats::lag).fold(0, i64::saturating_add)
    }

    /// Reports these figures to the recorder of `metrics` 0.25, under names that start with `kmeta_consumer_` and
    /// with the label `client`. Lags come as their sum and their greatest: a partition's gauge would outlive its assignment.
    #[cfg(feature = "metrics")]
    pub fn record(&self, client: &str) {
        let labels = || vec![metrics::Label::new("client", client.to_owned())];
        metrics::counter!("kmeta_consumer_fetched_records_total", labels()).absolute(self.fetched_records());
        metrics::counter!("kmeta_consumer_fetched_bytes_total", labels()).absolute(self.fetched_bytes());
        metrics::counter!("kmeta_consumer_rebalances_total", labels()).absolute(self.rebalances());
        metrics::counter!("kmeta_consumer_losses_total", labels()).absolute(self.losses());
        metrics::counter!("kmeta_consumer_commits_total", labels()).absolute(self.commits());
        metrics::counter!("kmeta_consumer_failed_commits_total", labels()).absolute(self.failed_commits());
        metrics::gauge!("kmeta_consumer_prefetched_bytes", labels()).set(self.prefetched_bytes as f64);
        metrics::gauge!("kmeta_consumer_assigned_partitions", labels()).set(self.partitions.len() as f64);
        metrics::gauge!("kmeta_consumer_lag", labels()).set(self.lag() as f64);
        let greatest = self.partitions.iter().filter_map(PartitionStats::lag).max();
        metrics::gauge!("kmeta_consumer_max_lag", labels()).set(greatest.unwrap_or(0) as f64);
    }
}

/// Where a consumer stands in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionStats {
    pub(super) partition: TopicPartition,
    pub(super) position: Option<i64>,
    pub(super) end: Option<i64>,
    pub(super) committed: Option<i64>,
    pub(super) is_paused: bool,
}

impl PartitionStats {
    /// Which one it is.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// As [`Consumer::position`](crate::Consumer::position).
    pub fn position(&self) -> Option<i64> {
        self.position
    }

    /// As [`Consumer::lag`](crate::Consumer::lag).
    pub fn lag(&self) -> Option<i64> {
        Some(self.end?.saturating_sub(self.position?).max(0))
    }

    /// The group's offset, as this consumer has last read or committed it outside a transaction.
    pub fn committed(&self) -> Option<i64> {
        self.committed
    }

    /// Whether it is paused.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }
}
