//! What changed between two snapshots.

use std::sync::Arc;

use super::{Cluster, Node, NodeId, Partition, Topic};
use crate::ErrorCode;

/// One difference between two snapshots. `from` borrows from the older one, `to` from the newer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Change<'a> {
    /// The cluster id became known, or another cluster was adopted.
    #[non_exhaustive]
    ClusterIdChanged { from: Option<&'a str>, to: Option<&'a str> },
    /// A broker joined the list.
    #[non_exhaustive]
    BrokerAdded { broker: &'a Node },
    /// A broker left the list.
    #[non_exhaustive]
    BrokerRemoved { broker: &'a Node },
    /// A broker has another host, port or rack.
    #[non_exhaustive]
    BrokerMoved { from: &'a Node, to: &'a Node },
    /// The controller differs and the previous one is no longer listed. Other changes of the id
    /// are passed over, because a KRaft cluster names a random broker in each response.
    #[non_exhaustive]
    ControllerChanged { from: Option<NodeId>, to: Option<NodeId> },
    /// A topic has partitions, and had none. No other change is given for them.
    #[non_exhaustive]
    TopicAdded { topic: &'a Topic },
    /// A topic lost its partitions: it was deleted, denied or forgotten, or it idled out.
    #[non_exhaustive]
    TopicRemoved { topic: &'a Topic },
    /// A topic no longer has the id that it had. No other change is given for its partitions.
    #[non_exhaustive]
    TopicRecreated { from: &'a Topic, to: &'a Topic },
    /// A topic's error appeared, changed or cleared.
    #[non_exhaustive]
    TopicErrorChanged { topic: &'a Topic, from: Option<ErrorCode>, to: Option<ErrorCode> },
    /// A topic's partition count rose.
    #[non_exhaustive]
    PartitionsAdded { topic: &'a Topic, from: usize, to: usize },
    /// A topic's partition count fell, which is accepted only from brokers that give no topic ids.
    #[non_exhaustive]
    PartitionsRemoved { topic: &'a Topic, from: usize, to: usize },
    /// A partition has another leader, or none. `partition` holds the new epoch.
    #[non_exhaustive]
    LeaderChanged { partition: Partition<'a>, from: Option<NodeId>, to: Option<NodeId> },
    /// A partition has another epoch under the same leader.
    #[non_exhaustive]
    LeaderEpochChanged { partition: Partition<'a>, from: Option<i32>, to: Option<i32> },
    /// A partition's in-sync replicas, or their order, changed.
    #[non_exhaustive]
    IsrChanged { from: Partition<'a>, to: Partition<'a> },
    /// A partition's replicas or offline replicas changed.
    #[non_exhaustive]
    ReplicasChanged { from: Partition<'a>, to: Partition<'a> },
    /// A partition's error appeared, changed or cleared.
    #[non_exhaustive]
    PartitionErrorChanged { partition: Partition<'a>, from: Option<ErrorCode>, to: Option<ErrorCode> },
}

impl Cluster {
    /// What changed since `older`: first the cluster and its brokers, then the topics by name.
    ///
    /// Topics that both snapshots share are skipped unread. Seeds don't count as brokers.
    pub fn changes_since<'a>(&'a self, older: &'a Cluster) -> Vec<Change<'a>> {
        let mut changes = Vec::new();
        if older.id() != self.id() {
            changes.push(Change::ClusterIdChanged { from: older.id(), to: self.id() });
        }
        diff_brokers(older, self, &mut changes);
        if older.controller != self.controller && older.controller.is_none_or(|id| self.node(id).is_none()) {
            changes.push(Change::ControllerChanged { from: older.controller, to: self.controller });
        }

        let ours = self.topics.unshared(&older.topics);
        let theirs = older.topics.unshared(&self.topics);
        let mut names: Vec<_> = ours.chain(theirs).map(|topic| topic.name()).collect();
        names.sort_unstable();
        names.dedup();
        for name in names {
            diff_topic(older.topics.by_name(name), self.topics.by_name(name), &mut changes);
        }
        changes
    }
}

fn diff_brokers<'a>(old: &'a Cluster, new: &'a Cluster, changes: &mut Vec<Change<'a>>) {
    let brokers = |cluster: &'a Cluster| cluster.nodes().iter().filter(|node| !node.is_seed());
    let removed = brokers(old).filter(|broker| new.node(broker.id()).is_none());
    changes.extend(removed.map(|broker| Change::BrokerRemoved { broker }));
    changes.extend(brokers(new).filter_map(|to| match old.node(to.id()) {
        None => Some(Change::BrokerAdded { broker: to }),
        Some(from) => (from != to).then_some(Change::BrokerMoved { from, to }),
    }));
}

fn diff_topic<'a>(old: Option<&'a Arc<Topic>>, new: Option<&'a Arc<Topic>>, changes: &mut Vec<Change<'a>>) {
    if let Some(topic) = new {
        let (from, to) = (old.and_then(|old| old.error()), topic.error());
        if from != to {
            changes.push(Change::TopicErrorChanged { topic, from, to });
        }
    }
    let has_partitions = |topic: &&Arc<Topic>| topic.partition_count() > 0;
    match (old.filter(has_partitions), new.filter(has_partitions)) {
        (None, None) => {}
        (None, Some(topic)) => changes.push(Change::TopicAdded { topic }),
        (Some(topic), None) => changes.push(Change::TopicRemoved { topic }),
        (Some(from), Some(to)) if Arc::ptr_eq(from, to) => {}
        (Some(from), Some(to)) if from.id().is_some() && from.id() != to.id() => {
            changes.push(Change::TopicRecreated { from, to });
        }
        (Some(old), Some(topic)) => {
            let (from, to) = (old.partition_count(), topic.partition_count());
            if to > from {
                changes.push(Change::PartitionsAdded { topic, from, to });
            } else if to < from {
                changes.push(Change::PartitionsRemoved { topic, from, to });
            }
            for (from, to) in old.partitions().zip(topic.partitions()) {
                diff_partition(from, to, changes);
            }
        }
    }
}

fn diff_partition<'a>(from: Partition<'a>, to: Partition<'a>, changes: &mut Vec<Change<'a>>) {
    if from.leader_id() != to.leader_id() {
        changes.push(Change::LeaderChanged { partition: to, from: from.leader_id(), to: to.leader_id() });
    } else if from.leader_epoch() != to.leader_epoch() {
        changes.push(Change::LeaderEpochChanged {
            partition: to,
            from: from.leader_epoch(),
            to: to.leader_epoch(),
        });
    }
    if !from.isr().eq(to.isr()) {
        changes.push(Change::IsrChanged { from, to });
    }
    if !from.replicas().eq(to.replicas()) || !from.offline_replicas().eq(to.offline_replicas()) {
        changes.push(Change::ReplicasChanged { from, to });
    }
    if from.error() != to.error() {
        changes.push(Change::PartitionErrorChanged { partition: to, from: from.error(), to: to.error() });
    }
}
