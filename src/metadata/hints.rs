//! Leaders and epochs that are learned from responses other than Metadata.

use std::sync::Arc;

use super::demand::Want;
use super::writer::{Draft, Writer};
use super::{Metadata, Shared};
use crate::cluster::{Leadership, NONE, Nodes};
use crate::{Cluster, Error, Node, NodeId, Topic, TopicId};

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

    /// The topic, if the hint is about it and its epoch is above `cluster`'s.
    fn news_for<'c>(&self, cluster: &'c Cluster) -> Option<&'c Topic> {
        let topic = cluster.topics.by_name(self.topic)?;
        let is_recreated = self.topic_id.zip(topic.id()).is_some_and(|(then, now)| then != now);
        let known = topic.partition(self.partition)?.leader_epoch().unwrap_or(NONE);
        (!is_recreated && self.leadership.epoch > known).then_some(topic)
    }
}

impl Metadata {
    /// Applies the leader hints of one response at once, with the broker endpoints that came with
    /// them, and asks for a full update unless none names a leader. Returns how many partitions got a new entry.
    ///
    /// A hint counts only if its epoch is above the known one, its partition is known, and its
    /// leader's address is known or in `endpoints`. Endpoints never remove a broker. It waits for
    /// an update in progress.
    ///
    /// # Errors
    /// If the metadata is closed.
    pub fn apply_leader_hints(&self, hints: &[LeaderHint<'_>], endpoints: &[Node]) -> Result<usize, Error> {
        let applied = self.shared.writer()?.apply_hints(&self.shared, hints, endpoints);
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
        let mut writer = self.shared.writer()?;
        let hint = LeaderHint::new(topic, partition, NodeId::new(NONE), epoch);
        let current = writer.current.clone();
        let has_floor =
            |topic: &&Topic| topic.route_to(partition).is_ok_and(|route| route.leader_epoch().is_some());
        let Some(topic) = hint.news_for(&current).filter(has_floor) else {
            return Ok(false);
        };
        let mut draft = writer.draft();
        writer.edit(&mut draft, topic, &[(partition as u32, hint.leadership)], &current.nodes);
        drop(current);
        writer.publish(&self.shared, draft, None);
        drop(writer);
        self.shared.demand.raise(Want::STALE_ROUTE);
        Ok(true)
    }
}

impl Writer {
    fn apply_hints(&mut self, shared: &Shared, hints: &[LeaderHint<'_>], endpoints: &[Node]) -> usize {
        let current = self.current.clone();
        let nodes = with_endpoints(&current.nodes, endpoints);
        let mut news: Vec<_> = hints
            .iter()
            .filter(|hint| hint.leadership.leader >= 0 && nodes.contains(NodeId::new(hint.leadership.leader)))
            .filter_map(|hint| Some((hint.news_for(&current)?, hint.partition as u32, hint.leadership)))
            .collect();
        if news.is_empty() {
            return 0;
        }
        // Of several hints for one partition, the highest epoch comes first and stays.
        news.sort_by_key(|(topic, partition, leadership)| {
            (topic.label().slot(), *partition, -leadership.epoch)
        });
        news.dedup_by_key(|(topic, partition, _)| (topic.label().slot(), *partition));

        let mut draft = self.draft();
        for of_one_topic in news.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
            let edits: Vec<_> =
                of_one_topic.iter().map(|(_, partition, leadership)| (*partition, *leadership)).collect();
            self.edit(&mut draft, of_one_topic[0].0, &edits, &nodes);
        }
        draft.set_nodes(&nodes, &mut self.tracked);
        let applied = news.len();
        // Held any longer, the old snapshot couldn't be freed by this very update.
        drop(current);
        self.publish(shared, draft, None);
        applied
    }

    fn edit(&mut self, draft: &mut Draft, topic: &Topic, edits: &[(u32, Leadership)], nodes: &Arc<Nodes>) {
        if let Some(state) = self.tracked.get_mut(topic.label()) {
            edits.iter().for_each(|(partition, _)| state.history.edited(*partition));
            draft.put(&state.entry, topic.edited(edits, nodes));
        }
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
