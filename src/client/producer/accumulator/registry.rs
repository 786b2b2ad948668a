//! The queues of each topic that is in use. Senders cache what they find here.

use std::collections::{BTreeMap, BTreeSet};

use super::{Accumulator, PartitionQueue, Refused, TopicQueues};
use crate::client::producer::results::Promise;
use crate::sync::Arc;
use crate::wire::metadata_request::check_topic_name;

#[derive(Default)]
pub(super) struct Registry {
    topics: BTreeMap<std::sync::Arc<str>, Entry>,
    topic_indexes: Indexes,
    partition_indexes: Indexes,
}

struct Entry {
    queues: Arc<TopicQueues>,
    partitions: BTreeMap<i32, Arc<PartitionQueue>>,
}

/// Gives out the lowest that is free, so that the I/O thread's tables stay short.
#[derive(Default)]
struct Indexes {
    end: usize,
    free: BTreeSet<usize>,
}

impl Indexes {
    fn take(&mut self) -> usize {
        self.free.pop_first().unwrap_or_else(|| {
            self.end += 1;
            self.end - 1
        })
    }

    fn give_back(&mut self, index: usize) {
        self.free.insert(index);
        while self.end > 0 && self.free.remove(&(self.end - 1)) {
            self.end -= 1;
        }
    }
}

impl Accumulator {
    pub(crate) fn topic(&self, name: &str) -> Result<Arc<TopicQueues>, Refused> {
        let mut registry = self.registry.lock();
        let registry = registry.as_mut().ok_or(Refused::Closed)?;
        if let Some(entry) = registry.topics.get(name) {
            return Ok(entry.queues.clone());
        }
        check_topic_name(name).map_err(|error| Refused::Invalid(error.into()))?;
        let queues = Arc::new(TopicQueues::new(name, registry.topic_indexes.take()));
        registry
            .topics
            .insert(queues.name.clone(), Entry { queues: queues.clone(), partitions: BTreeMap::new() });
        Ok(queues)
    }

    pub(crate) fn partition(
        &self,
        topic: &Arc<TopicQueues>,
        number: i32,
    ) -> Result<Arc<PartitionQueue>, Refused> {
        let mut registry = self.registry.lock();
        let Registry { topics, partition_indexes, .. } = registry.as_mut().ok_or(Refused::Closed)?;
        let entry = topics.get_mut(&topic.name).filter(|entry| Arc::ptr_eq(&entry.queues, topic));
        let new = || Arc::new(PartitionQueue::new(topic.clone(), number, partition_indexes.take()));
        Ok(entry.ok_or(Refused::Retired)?.partitions.entry(number).or_insert_with(new).clone())
    }

    pub(crate) fn topic_count(&self) -> usize {
        self.registry.lock().as_ref().map_or(0, |registry| registry.topics.len())
    }

    pub(crate) fn topics_where(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Arc<TopicQueues>> {
        let registry = self.registry.lock();
        let all = registry.iter().flat_map(|registry| &registry.topics);
        all.filter(|(name, _)| is_wanted(name)).map(|(_, entry)| entry.queues.clone()).collect()
    }

    /// Drops the topic, if it has no records here and each partition `is_idle`. Gives the partitions' indexes.
    pub(crate) fn retire(
        &self,
        topic: &TopicQueues,
        mut is_idle: impl FnMut(usize) -> bool,
    ) -> Option<Vec<usize>> {
        topic.retire_if(|| {
            let mut registry = self.registry.lock();
            let registry = registry.as_mut()?;
            let partitions = &registry.topics.get(&topic.name)?.partitions;
            let indexes: Vec<_> = partitions.values().map(|queue| queue.index).collect();
            (indexes.iter().all(|index| is_idle(*index)) && PartitionQueue::retire_all(partitions.values()))
                .then_some(())?;
            registry.topics.remove(&topic.name);
            registry.topic_indexes.give_back(topic.index);
            indexes.iter().for_each(|index| registry.partition_indexes.give_back(*index));
            Some(indexes)
        })
    }

    /// Refuses all records from now on, and gives the promises of those that were left, in their order.
    pub(crate) fn close(&self) -> Vec<Promise> {
        let registry = self.registry.lock().take().unwrap_or_default();
        let mut promises = Vec::new();
        for Entry { queues, partitions } in registry.topics.values() {
            promises.extend(partitions.values().flat_map(|queue| queue.close()).map(|batch| batch.promise));
            promises.extend(queues.close().into_iter().map(|waiting| waiting.promise));
        }
        self.budget.close();
        promises
    }
}
