//! Deleting a topic: its marker, the brokers' confirmations, and then its nodes.

use super::Active;
use crate::broker_side::controller::Outcome;
use crate::broker_side::controller::configs::Entity;
use crate::broker_side::controller::layout;
use crate::broker_side::controller::state::{Selection, TopicInfo};
use crate::broker_side::controller::store::{Op, StoreError, Watch};

/// The mark of a deletion that no broker has been told of.
const UNANNOUNCED: u64 = u64::MAX;

impl Active<'_> {
    pub(super) fn on_deletions(&mut self) -> Outcome {
        self.mark_deletions()?;
        self.announce(|topic| topic.deletion == Some(UNANNOUNCED));
        Ok(())
    }

    pub(super) fn mark_deletions(&mut self) -> Outcome {
        let marked = self.session.children(layout::DELETIONS, Watch::Yes)?.unwrap_or_default();
        if marked.iter().any(|name| !self.reign.state.topics.contains_key(name)) {
            // The topic may be so new that its own notice is still in the queue.
            self.on_topics()?;
        }
        let is_enabled = self.shared.configs.of_broker(self.id).flag("delete.topic.enable");
        self.reign.has_deletions |= !marked.is_empty();
        let mut pointless = Vec::new();
        for name in marked {
            match self.reign.state.topics.get_mut(&name).filter(|_| is_enabled) {
                Some(topic) => drop(topic.deletion.get_or_insert(UNANNOUNCED)),
                None => pointless.push(Op::delete(layout::child(layout::DELETIONS, name))),
            }
        }
        self.write_each(pointless)
    }

    /// Again for all, since a replica that has just started must confirm too.
    pub(super) fn announce_deletions(&mut self) {
        self.announce(|topic| topic.deletion.is_some());
    }

    fn announce(&mut self, fits: impl Fn(&TopicInfo) -> bool) {
        let topics = self.reign.state.topics.iter().filter(|(_, topic)| fits(topic));
        let selection: Selection =
            topics.map(|(name, topic)| (name.clone(), (0..topic.partitions.len()).collect())).collect();
        if !selection.is_empty() {
            self.send(Some(&selection), |_| true);
            let mark = self.reign.queues.mark();
            self.reign
                .state
                .topics
                .values_mut()
                .filter(|topic| fits(topic))
                .for_each(|topic| topic.deletion = Some(mark));
        }
    }

    /// Removes each topic whose replicas have all confirmed. A dead replica holds its topic up.
    pub(in crate::broker_side::controller) fn finish_deletions(&mut self) -> Outcome {
        self.reign.has_deletions = self.reign.has_deletions
            && self.reign.state.topics.values().any(|topic| topic.deletion.is_some());
        if !self.reign.has_deletions {
            return Ok(());
        }
        let is_confirmed = |topic: &TopicInfo| {
            let mut replicas = topic.partitions.iter().flat_map(|partition| &partition.replicas);
            topic.deletion.is_some_and(|mark| replicas.all(|id| self.reign.queues.has_confirmed(*id, mark)))
        };
        let confirmed = self.reign.state.topics.iter().filter(|(_, topic)| is_confirmed(topic));
        confirmed
            .map(|(name, _)| name.clone())
            .collect::<Vec<_>>()
            .iter()
            .try_for_each(|name| self.remove(name))
    }

    fn remove(&mut self, name: &str) -> Outcome {
        // An empty write, so that a deposed controller touches no records.
        self.write(Vec::new())?;
        let id = self.reign.state.topics[name].id;
        self.shared
            .replicas
            .delete_topic(name, id)
            .map_err(|error| StoreError::Failed(format!("can't delete the logs of {name}: {error}")))?;

        let folder = layout::partitions_path(name);
        let numbers = self.session.children(&folder, Watch::No)?;
        let partitions = numbers.iter().flatten().map(|number| layout::child(&folder, number));
        let subtree = partitions.flat_map(|partition| [layout::child(&partition, "state"), partition]);
        self.write_each(subtree.chain(numbers.as_ref().map(|_| folder.clone())).map(Op::delete).collect())?;

        // Together, so that a new topic of this name can't meet the old one's marker or settings.
        let entity = Entity::Topic(name.to_owned());
        let mut ops = vec![Op::delete(layout::child(layout::TOPICS, name))];
        let (marker, config) = (layout::child(layout::DELETIONS, name), entity.path());
        if self.session.read_one(&config, Watch::No)?.is_some() {
            ops.extend([Op::delete(config), entity.notification()]);
        }
        ops.extend(self.session.read_one(&marker, Watch::No)?.map(|_| Op::delete(marker)));
        self.write(ops)?;
        self.reign.state.topics.remove(name);
        tracing::info!(topic = name, "deleted");
        Ok(())
    }
}
