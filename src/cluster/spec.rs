//! Topics and partitions as a user describes them to a [`ClusterBuilder`](super::ClusterBuilder).

use std::collections::BTreeMap;

use super::{Leadership, NONE, NodeId, Nodes, Partition, Partitions, PartitionsBuilder, Row, Topic};
use super::{TopicHead, TopicId, Word};
use crate::ErrorCode;

/// One partition, for a [`TopicSpec`] or [`ClusterBuilder::partition`](super::ClusterBuilder::partition).
#[derive(Clone, Debug)]
#[must_use]
pub struct PartitionSpec {
    pub(super) number: i32,
    leader: Option<NodeId>,
    epoch: i32,
    error: Option<ErrorCode>,
    replicas: Option<Vec<NodeId>>,
    isr: Option<Vec<NodeId>>,
    offline: Vec<NodeId>,
    /// What a broker has reported is taken as it is.
    is_reported: bool,
}

fn node_ids(ids: impl IntoIterator<Item: Into<NodeId>>) -> Vec<NodeId> {
    ids.into_iter().map(Into::into).collect()
}

impl PartitionSpec {
    /// The partition with this number, at leader epoch 0 and without a leader.
    pub fn new(partition: i32) -> Self {
        Self {
            number: partition,
            leader: None,
            epoch: 0,
            error: None,
            replicas: None,
            isr: None,
            offline: Vec::new(),
            is_reported: false,
        }
    }

    /// The leader, which must be one of the cluster's brokers.
    pub fn leader(self, leader: impl Into<NodeId>) -> Self {
        Self { leader: Some(leader.into()), ..self }
    }

    /// The leader epoch; -1 for none.
    pub fn leader_epoch(self, epoch: i32) -> Self {
        Self { epoch, ..self }
    }

    /// The replicas, the preferred leader first. They may name brokers that are down. By default the
    /// leader is the only one.
    pub fn replicas(self, replicas: impl IntoIterator<Item: Into<NodeId>>) -> Self {
        Self { replicas: Some(node_ids(replicas)), ..self }
    }

    /// The replicas that are in sync. By default all are that aren't offline.
    pub fn isr(self, isr: impl IntoIterator<Item: Into<NodeId>>) -> Self {
        Self { isr: Some(node_ids(isr)), ..self }
    }

    /// The replicas whose broker or disk is down. By default there are none.
    pub fn offline_replicas(self, offline: impl IntoIterator<Item: Into<NodeId>>) -> Self {
        Self { offline: node_ids(offline), ..self }
    }

    /// The partition's own error. By default it is `LEADER_NOT_AVAILABLE` without a leader, and else none.
    pub fn error(self, error: ErrorCode) -> Self {
        Self { error: Some(error), ..self }
    }

    fn reported(partition: Partition<'_>) -> Self {
        Self {
            number: partition.id(),
            leader: partition.leader_id(),
            epoch: partition.leader_epoch().unwrap_or(NONE),
            error: Some(partition.error().unwrap_or_default()),
            replicas: Some(partition.replicas().collect()),
            isr: Some(partition.isr().collect()),
            offline: partition.offline_replicas().collect(),
            is_reported: true,
        }
    }

    fn replica_ids(&self) -> &[NodeId] {
        self.replicas.as_deref().unwrap_or(self.leader.as_slice())
    }

    fn check(&self, nodes: &Nodes) -> Result<(), String> {
        if self.is_reported {
            return Ok(());
        }
        if let Some(leader) = self.leader.filter(|leader| !nodes.contains(*leader)) {
            return Err(format!("is led by broker {leader}, which the cluster doesn't have"));
        }
        if self.epoch < NONE {
            return Err(format!("has the leader epoch {}; the lowest is -1, for none", self.epoch));
        }
        let mut replicas = self.replica_ids().to_vec();
        replicas.sort_unstable();
        if let Some(id) = replicas.first().filter(|id| id.get() < 0) {
            return Err(format!("has the replica {id}; a broker's id can't be negative"));
        }
        if let Some(twice) = replicas.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("has the replica {} twice", twice[0]));
        }
        let roles = [
            ("leader", self.leader.as_slice()),
            ("in-sync replica", self.isr.as_deref().unwrap_or_default()),
            ("offline replica", &self.offline),
        ];
        for (role, ids) in roles {
            if let Some(id) = ids.iter().find(|id| replicas.binary_search(id).is_err()) {
                return Err(format!("has the {role} {id}, which isn't among its replicas"));
            }
        }
        Ok(())
    }

    fn put(&self, rows: &mut PartitionsBuilder) {
        let words = |ids: &[NodeId]| ids.iter().map(|id| id.get().to_be_bytes()).collect::<Vec<Word>>();
        let replicas = words(self.replica_ids());
        let offline = words(&self.offline);
        let online = || replicas.iter().filter(|id| !offline.contains(id)).copied().collect();
        let isr = self.isr.as_deref().map_or_else(online, words);
        let usual_error =
            if self.leader.is_some() { ErrorCode::NONE } else { ErrorCode::LEADER_NOT_AVAILABLE };
        let row = Row {
            error: self.error.unwrap_or(usual_error),
            leadership: Leadership { leader: self.leader.map_or(NONE, NodeId::get), epoch: self.epoch },
            replicas: &replicas[..],
            isr: &isr[..],
            offline: &offline[..],
        };
        rows.put(self.number as u32, row).expect("a map has each number once");
    }
}

/// One topic, for [`ClusterBuilder::topic`](super::ClusterBuilder::topic).
#[derive(Clone, Debug)]
#[must_use]
pub struct TopicSpec {
    pub(super) name: String,
    pub(super) head: TopicHead,
    pub(super) partitions: BTreeMap<i32, PartitionSpec>,
}

impl TopicSpec {
    /// A topic with no id and no partitions yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), head: TopicHead::default(), partitions: BTreeMap::new() }
    }

    /// The topic's id.
    pub fn id(mut self, id: TopicId) -> Self {
        self.head.id = Some(id);
        self
    }

    /// Whether Kafka itself owns the topic.
    pub fn internal(mut self, is_internal: bool) -> Self {
        self.head.internal = is_internal;
        self
    }

    /// An error for the whole topic, such as `TOPIC_AUTHORIZATION_FAILED`. It then needs no partitions.
    pub fn error(mut self, error: ErrorCode) -> Self {
        self.head.error = error;
        self
    }

    /// Gives partitions 0, 1, 2 and so on these leaders, each as the only replica.
    pub fn leaders(self, leaders: impl IntoIterator<Item: Into<NodeId>>) -> Self {
        let partitions = (0..).zip(leaders).map(|(number, leader)| PartitionSpec::new(number).leader(leader));
        partitions.fold(self, Self::partition)
    }

    /// Adds the partition, or replaces the one with its number.
    pub fn partition(mut self, partition: PartitionSpec) -> Self {
        self.partitions.insert(partition.number, partition);
        self
    }

    pub(super) fn reported(topic: &Topic) -> Self {
        let partitions =
            topic.partitions().map(|partition| (partition.id(), PartitionSpec::reported(partition)));
        Self { name: topic.name().into(), head: topic.head(), partitions: partitions.collect() }
    }

    /// The error is what follows the topic's name in a message.
    pub(super) fn to_arrays(
        &self,
        nodes: &Nodes,
        rows: &mut PartitionsBuilder,
    ) -> Result<Partitions, String> {
        rows.begin(self.partitions.len());
        for (expected, (number, partition)) in (0..).zip(&self.partitions) {
            if *number != expected {
                return Err(format!(
                    "has partition {number} where {expected} is due; numbers count up from 0"
                ));
            }
            partition.check(nodes).map_err(|problem| format!("partition {number} {problem}"))?;
            partition.put(rows);
        }
        Ok(rows.finish(nodes).expect("the numbers have no gap"))
    }
}
