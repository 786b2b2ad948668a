//! What is told of a group.

use std::collections::BTreeMap;

use crate::{GroupProtocol, NodeId, TopicPartition};

/// From [`Admin::list_groups`](crate::admin::Admin::list_groups).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupListing {
    pub(super) id: String,
    pub(super) state: String,
    pub(super) protocol: Option<GroupProtocol>,
    pub(super) protocol_type: String,
    pub(super) coordinator: NodeId,
}

impl GroupListing {
    /// Its `group.id`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// In Kafka's words, such as `Stable` or `Empty`. Before Kafka 2.6, a listing leaves it empty.
    pub fn state(&self) -> &str {
        &self.state
    }

    /// `None` for a share group or a streams group.
    pub fn protocol(&self) -> Option<GroupProtocol> {
        self.protocol
    }

    /// Such as `consumer` or `connect`. It is empty if the group has only ever had offsets.
    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    /// The broker that holds it.
    pub fn coordinator(&self) -> NodeId {
        self.coordinator
    }
}

/// From [`Admin::describe_groups`](crate::admin::Admin::describe_groups).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupDescription {
    pub(super) listing: GroupListing,
    pub(super) assignor: String,
    pub(super) members: Vec<GroupMember>,
    pub(super) partitions: BTreeMap<TopicPartition, GroupPartition>,
}

impl GroupDescription {
    /// Its id, state, protocol and coordinator.
    pub fn listing(&self) -> &GroupListing {
        &self.listing
    }

    /// Such as `range`. It is empty for a classic group that isn't stable.
    pub fn assignor(&self) -> &str {
        &self.assignor
    }

    /// Sorted by id.
    pub fn members(&self) -> &[GroupMember] {
        &self.members
    }

    /// Each partition that is assigned, or has a committed offset.
    pub fn partitions(&self) -> &BTreeMap<TopicPartition, GroupPartition> {
        &self.partitions
    }

    /// The sum over the partitions that have a committed offset. `None` if none has, or if the end of one is unknown.
    pub fn lag(&self) -> Option<i64> {
        let mut read = self.partitions.values().filter(|partition| partition.committed.is_some()).peekable();
        read.peek()?;
        read.try_fold(0, |sum: i64, partition| Some(sum.saturating_add(partition.lag()?)))
    }
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMember {
    pub(super) id: String,
    pub(super) instance_id: Option<String>,
    pub(super) client_id: String,
    pub(super) host: String,
    pub(super) assignment: Vec<TopicPartition>,
}

impl GroupMember {
    /// Its member id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its `group.instance.id`, if it is static.
    pub fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }

    /// Its `client.id`.
    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    /// Its address as the coordinator sees it, such as `/10.0.0.7`.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its partitions, in order.
    pub fn assignment(&self) -> &[TopicPartition] {
        &self.assignment
    }
}

/// How far a group has read one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupPartition {
    pub(super) committed: Option<i64>,
    pub(super) end: Option<i64>,
    pub(super) member_id: Option<String>,
}

impl GroupPartition {
    /// The next offset that the group will read.
    pub fn committed(&self) -> Option<i64> {
        self.committed
    }

    /// The high watermark. `None` if the partition is gone or denied, or no leader has answered in time.
    pub fn end(&self) -> Option<i64> {
        self.end
    }

    /// From the committed offset to the end, if both are known.
    pub fn lag(&self) -> Option<i64> {
        Some(self.end?.saturating_sub(self.committed?).max(0))
    }

    /// The member to which it is assigned.
    pub fn member_id(&self) -> Option<&str> {
        self.member_id.as_deref()
    }
}
