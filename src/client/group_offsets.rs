//! What a consumer hands to a transaction.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::TopicPartition;

/// A group's offsets, for a transaction to commit together with its records. `Consumer::offsets_for_transaction` gives them
/// with the member's id and generation, by which the group turns away a member that has lost its partitions (KIP-447).
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupOffsets {
    pub(super) group: String,
    pub(super) membership: Membership,
    /// Each partition's offset, and the leader epoch of the record before it.
    pub(super) offsets: BTreeMap<TopicPartition, (i64, i32)>,
    /// Whether the consumer has given up a partition whose records it had handed out, and whose offset it hadn't.
    pub(super) is_outdated: bool,
    /// Set once a transaction has them.
    pub(super) receipt: Arc<OnceLock<()>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Membership {
    /// Under KIP-848, the member's epoch.
    pub(super) generation: i32,
    pub(super) member: String,
    pub(super) instance: Option<String>,
}

impl Membership {
    pub(super) const OUTSIDER: Self = Self { generation: -1, member: String::new(), instance: None };
}

impl GroupOffsets {
    /// No offsets yet, from outside the group. Only the transactional id then fences a worker that has been replaced,
    /// so each input partition must always go with the same one.
    pub fn new(group: impl Into<String>) -> Self {
        Self {
            group: group.into(),
            membership: Membership::OUTSIDER,
            offsets: BTreeMap::new(),
            is_outdated: false,
            receipt: Arc::default(),
        }
    }

    /// Sets the next offset to read in a partition.
    pub fn offset(mut self, partition: impl Into<TopicPartition>, offset: i64) -> Self {
        self.offsets.insert(partition.into(), (offset, -1));
        self
    }

    /// Each partition and its offset, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&TopicPartition, i64)> {
        self.offsets.iter().map(|(partition, (offset, _))| (partition, *offset))
    }
}
