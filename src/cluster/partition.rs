//! The two views of one partition: all of it, and the little that a send needs.

use std::fmt;

use super::{Leadership, Node, NodeId, NodeIds, Topic};
use crate::ErrorCode;

/// Where a record goes: its partition, and that partition's leader and epoch from one snapshot.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route {
    partition: i32,
    leader: i32,
    epoch: i32,
}

impl Route {
    #[inline]
    pub(crate) fn new(partition: i32, Leadership { leader, epoch }: Leadership) -> Self {
        Self { partition, leader, epoch }
    }

    /// The partition. A key keeps its partition while that has no leader.
    #[inline]
    pub fn partition(self) -> i32 {
        self.partition
    }

    /// The leader's id, or `None` if there is none or it is missing from the broker list.
    /// [`Topic::leader`] gives its address.
    #[inline]
    pub fn leader_id(self) -> Option<NodeId> {
        NodeId::unless_negative(self.leader)
    }

    /// The leader epoch, or `None` if the broker gave none that can be trusted.
    #[inline]
    pub fn leader_epoch(self) -> Option<i32> {
        (self.epoch >= 0).then_some(self.epoch)
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route")
            .field("partition", &self.partition)
            .field("leader_id", &self.leader_id())
            .field("leader_epoch", &self.leader_epoch())
            .finish()
    }
}

/// One partition of a [`Topic`].
#[derive(Clone, Copy)]
pub struct Partition<'a> {
    topic: &'a Topic,
    index: usize,
}

impl<'a> Partition<'a> {
    #[inline]
    pub(super) fn new(topic: &'a Topic, index: usize) -> Self {
        Self { topic, index }
    }

    /// The topic that it belongs to.
    #[inline]
    pub fn topic(self) -> &'a Topic {
        self.topic
    }

    /// The partition's number.
    #[inline]
    pub fn id(self) -> i32 {
        self.index as i32
    }

    /// The leader, if there is one and it is in the broker list.
    #[inline]
    pub fn leader(self) -> Option<&'a Node> {
        self.topic.leader(self.id())
    }

    /// The leader's id as the broker reported it, even if that broker isn't listed.
    pub fn leader_id(self) -> Option<NodeId> {
        NodeId::unless_negative(self.topic.arrays().reported(self.index).leader)
    }

    /// The leader epoch, if known.
    pub fn leader_epoch(self) -> Option<i32> {
        self.topic.route_to(self.id()).ok()?.leader_epoch()
    }

    /// The partition's own error. It doesn't keep a listed leader from being used.
    pub fn error(self) -> Option<ErrorCode> {
        self.topic.arrays().error(self.index).unless_none()
    }

    /// All replicas, the preferred leader first.
    pub fn replicas(self) -> NodeIds<'a> {
        self.topic.arrays().replicas().of(self.index).replicas
    }

    /// The replicas that are in sync.
    pub fn isr(self) -> NodeIds<'a> {
        self.topic.arrays().replicas().of(self.index).isr
    }

    /// The replicas whose broker or disk is down.
    pub fn offline_replicas(self) -> NodeIds<'a> {
        self.topic.arrays().replicas().of(self.index).offline
    }
}

impl fmt::Debug for Partition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partition")
            .field("topic", &self.topic.name())
            .field("id", &self.id())
            .field("leader_id", &self.leader_id())
            .field("leader_epoch", &self.leader_epoch())
            .field("error", &self.error())
            .field("replicas", &self.replicas())
            .field("isr", &self.isr())
            .field("offline_replicas", &self.offline_replicas())
            .finish()
    }
}
