//! Leaders and epochs that are learned from responses other than Metadata.

use std::sync::Arc;

use super::demand::Want;
use super::edits::{self, Edit};
use super::publisher::Draft;
use super::{Metadata, Shared};
use crate::cluster::{Leadership, NONE, Nodes};
use crate::{Cluster, Error, Node, NodeId, TopicId};

/// A partition's new leader, as a Produce or Fetch response names it beside an error (KIP-951).
#[derive(Clone, Copy, Debug)]
pub struct LeaderHint<'a> {
    topic: &'a str,
    topic_id: Option<TopicId>,
    partition: i32,
    leadership: Leadership,
}

impl<'a> LeaderHint<'a> {
    /// A hint with the values from the wire. One whose leader or epoch is -1 is passed over.
    pub fn new(topic: &'a str, partition: i32, leader: NodeId, epoch: i32) -> Self {
        Self { topic, topic_id: None, partition, leadership: Leadership { leader: leader.get(), epoch } }
    }

    /// The id that the topic had when the request was sent. If the topic has been recreated since,
    /// the hint is about the old one, and is passed over.
    #[must_use]
    pub fn topic_id(self, topic_id: Option<TopicId>) -> Self {
        Self { topic_id, ..self }
    }

    /// `None` unless the hint is about a topic of `cluster`, and has a higher epoch.
    fn to_edit(self, cluster: &Cluster, shared: &Shared) -> Option<Edit> {
        let topic = cluster.topics.by_name(self.topic)?;
        let is_recreated = self.topic_id.zip(topic.id()).is_some_and(|(then, now)| then != now);
        // A topic that is being forgotten has lost its entry already.
        let entry =
            shared.registry.entry(self.topic).filter(|entry| Arc::ptr_eq(&entry.label, topic.label()))?;
        let partition = self.partition.try_into().ok()?;
        let edit = Edit { entry, topic_id: topic.id(), partition, leadership: self.leadership };
        (!is_recreated && edit.is_news_for(topic)).then_some(edit)
    }
}

impl Metadata {
    /// Applies the leader hints of one response at once, with the broker endpoints that came with
    /// them, and asks for a full update unless none names a leader. Returns how many partitions got a new entry.
    ///
    /// A hint counts only if its epoch is above the known one, its partition is known, and its
    /// leader's address is known or in `endpoints`. Endpoints never remove a broker.
    ///
    /// It doesn't wait for a response that is being decoded, unless `endpoints` change the broker list.
    ///
    /// # Errors
    /// If the metadata is closed.
    pub fn apply_leader_hints(&self, hints: &[LeaderHint<'_>], endpoints: &[Node]) -> Result<usize, Error> {
        let applied = self.shared.apply_hints(hints, endpoints)?;
        // Every response has the field. Refreshes that bring no news would only grow the backoff.
        if hints.iter().any(|hint| hint.leadership.leader >= 0) {
            self.shared.demand.raise(Want::STALE_ROUTE);
        }
        Ok(applied)
    }

    /// Takes a leader epoch that was seen elsewhere, such as in a committed offset. If it is above
    /// the known one, the cached leader is hidden until a response has caught up, a full update is
    /// asked for, and this returns true. A partition with no known epoch is left alone.
    ///
    /// # Errors
    /// If the metadata is closed.
    pub fn observe_leader_epoch(&self, topic: &str, partition: i32, epoch: i32) -> Result<bool, Error> {
        self.shared.progress.ensure_open()?;
        let mut publishing = self.shared.publisher.lock();
        let hint = LeaderHint::new(topic, partition, NodeId::new(NONE), epoch);
        let Some(edit) = hint.to_edit(publishing.current(), &self.shared) else {
            return Ok(false);
        };
        publishing.publish_edits(&self.shared, &[edit]);
        drop(publishing);
        self.shared.demand.raise(Want::STALE_ROUTE);
        Ok(true)
    }
}

impl Shared {
    fn apply_hints(&self, hints: &[LeaderHint<'_>], endpoints: &[Node]) -> Result<usize, Error> {
        self.progress.ensure_open()?;
        let mut publishing = self.publisher.lock();
        let nodes = with_endpoints(&publishing.current().nodes, endpoints);
        let edits = self.edits(hints, publishing.current(), &nodes);
        if edits.is_empty() {
            return Ok(0);
        }
        if Arc::ptr_eq(&nodes, &publishing.current().nodes) {
            publishing.publish_edits(self, &edits);
            return Ok(edits.len());
        }
        drop(publishing);
        self.apply_hints_with_brokers(hints, endpoints)
    }

    /// A new broker list copies every topic, which is the writer's kind of work.
    fn apply_hints_with_brokers(&self, hints: &[LeaderHint<'_>], endpoints: &[Node]) -> Result<usize, Error> {
        let mut writer = self.writer()?;
        let mut draft = Draft::open(self);
        let nodes = with_endpoints(&draft.cluster.nodes, endpoints);
        let edits = self.edits(hints, &draft.cluster, &nodes);
        if !edits.is_empty() {
            draft.set_nodes(&nodes, &mut writer.tracked);
            draft.edit(&edits);
            draft.publish(None, &mut writer.garbage);
        }
        Ok(edits.len())
    }

    fn edits(&self, hints: &[LeaderHint<'_>], cluster: &Cluster, nodes: &Nodes) -> Vec<Edit> {
        let is_listed = |leader| leader >= 0 && nodes.contains(NodeId::new(leader));
        let usable = hints.iter().filter(|hint| is_listed(hint.leadership.leader));
        let mut edits = usable.filter_map(|hint| hint.to_edit(cluster, self)).collect();
        edits::sort(&mut edits);
        edits
    }
}

/// The broker list with `endpoints` added or overwritten; the same list if they tell nothing new.
fn with_endpoints(nodes: &Arc<Nodes>, endpoints: &[Node]) -> Arc<Nodes> {
    let brokers = endpoints.iter().filter(|endpoint| !endpoint.is_seed());
    if brokers.clone().all(|endpoint| nodes.get(endpoint.id()) == Some(endpoint)) {
        return nodes.clone();
    }
    Arc::new(Nodes::new(brokers.chain(nodes.all()).cloned().collect()))
}
