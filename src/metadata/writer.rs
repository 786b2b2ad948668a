//! The state that only one thread at a time may touch.

use super::Shared;
use super::fetch::Plan;
use super::publisher::{Draft, Garbage};
use super::rotation::Rotation;
use super::schedule::Schedule;
use super::tracked::Tracked;
use crate::{Cluster, Config, Stats, Topic};

pub(super) struct Writer {
    pub(super) tracked: Tracked,
    pub(super) schedule: Schedule,
    pub(super) rotation: Rotation,
    pub(super) in_flight: Option<Plan>,
    pub(super) fetch_count: u64,
    pub(super) counted: Stats,
    pub(super) garbage: Garbage,
    /// Where snapshots are pushed, the tracked names that no topic has.
    #[cfg(feature = "kraft")]
    pub(super) missing: Vec<std::sync::Arc<str>>,
}

impl Writer {
    pub(super) fn new(first: &Cluster, config: &Config) -> Self {
        Self {
            tracked: Tracked::default(),
            schedule: Schedule::new(config),
            rotation: Rotation::new(first.nodes.clone(), config),
            in_flight: None,
            fetch_count: 0,
            counted: Stats::default(),
            garbage: Garbage::new(),
            #[cfg(feature = "kraft")]
            missing: Vec::new(),
        }
    }

    /// Publishes a copy of `cluster`, with labels of our own. Nothing may be tracked yet.
    pub(super) fn start_with(&mut self, shared: &Shared, cluster: &Cluster) {
        let mut draft = Draft::open(shared);
        draft.cluster.nodes = cluster.nodes.clone();
        draft.cluster.id = cluster.id.clone();
        draft.cluster.controller = cluster.controller;
        draft.reserve(cluster.topics.len());
        for topic in cluster.topics() {
            let entry = shared.registry.batch().discover(topic.name());
            self.tracked.state(&entry).was_given = true;
            let arrays = topic.arrays().clone();
            draft.put(&entry, Topic::new(entry.label.clone(), topic.nodes().clone(), topic.head(), arrays));
        }
        draft.publish(None, &mut self.garbage);
    }

    #[cfg(feature = "admin")]
    pub(super) fn note_deletion(&mut self, shared: &Shared, name: &str) {
        if let Some(entry) = shared.registry.entry(name) {
            self.tracked.state(&entry).history = super::merge::History::Deleted;
        }
    }

    pub(super) fn forget(&mut self, shared: &Shared, name: &str) -> bool {
        let Some(entry) = shared.registry.remove_if(name, |_| true) else {
            return false;
        };
        self.tracked.remove(&entry);
        let mut draft = Draft::open(shared);
        if draft.cluster.topics.by_label(&entry.label).is_some() {
            draft.remove(entry);
            draft.publish(None, &mut self.garbage);
        } else {
            // Nothing to unpublish, but whoever waits for the topic must stop.
            shared.progress.signal.notify();
        }
        true
    }
}
