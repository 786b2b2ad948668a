//! The state that only one thread at a time may touch, and the one place where snapshots are published.

use std::sync::Arc;

use super::Shared;
use super::fetch::Plan;
use super::registry::Entry;
use super::rotation::Rotation;
use super::schedule::Schedule;
use super::tracked::Tracked;
use crate::cluster::Nodes;
use crate::publish::{RetiredCells, RetiredSnapshots};
use crate::{Cluster, Config, Stats, Topic, Version, sync};

pub(super) struct Writer {
    pub(super) current: sync::Arc<Cluster>,
    pub(super) tracked: Tracked,
    pub(super) schedule: Schedule,
    pub(super) rotation: Rotation,
    pub(super) in_flight: Option<Plan>,
    pub(super) fetch_count: u64,
    pub(super) counted: Stats,
    retired_snapshots: RetiredSnapshots<Cluster>,
    retired_cells: RetiredCells<Topic>,
}

/// The next snapshot, and the entries whose cells must follow it.
pub(super) struct Draft {
    pub(super) cluster: Cluster,
    touched: Vec<Arc<Entry>>,
}

impl Draft {
    pub(super) fn put(&mut self, entry: &Arc<Entry>, topic: Topic) {
        self.cluster.topics.put(Arc::new(topic));
        self.touched.push(entry.clone());
    }

    pub(super) fn remove(&mut self, entry: Arc<Entry>) {
        self.cluster.topics.remove(&entry.label);
        self.touched.push(entry);
    }

    /// Replaces the broker list. Each topic refers to it and has its available partitions computed
    /// from it, so those that weren't made for it are copied.
    pub(super) fn set_nodes(&mut self, nodes: &Arc<Nodes>, tracked: &mut Tracked) {
        if Arc::ptr_eq(&self.cluster.nodes, nodes) {
            return;
        }
        self.cluster.nodes = nodes.clone();
        for state in tracked.iter_mut() {
            if let Some(topic) = self.cluster.topics.by_label(&state.entry.label)
                && !Arc::ptr_eq(topic.nodes(), nodes)
            {
                self.put(&state.entry, topic.edited(&[], nodes));
            }
        }
    }
}

impl Writer {
    pub(super) fn new(first: sync::Arc<Cluster>, config: &Config) -> Self {
        Self {
            tracked: Tracked::default(),
            schedule: Schedule::new(config),
            rotation: Rotation::new(first.nodes.clone(), config),
            in_flight: None,
            fetch_count: 0,
            counted: Stats::default(),
            retired_snapshots: RetiredSnapshots::new(),
            retired_cells: RetiredCells::new(),
            current: first,
        }
    }

    pub(super) fn draft(&self) -> Draft {
        Draft { cluster: self.current.successor(), touched: Vec::new() }
    }

    /// `serves` is the `refresh` ticket that this snapshot satisfies, if any.
    pub(super) fn publish(&mut self, shared: &Shared, draft: Draft, serves: Option<u64>) -> Version {
        let Draft { cluster, touched } = draft;
        let version = cluster.version;
        shared.published.announce(version.get());
        for entry in touched {
            entry.cell.store(cluster.topics.by_label(&entry.label).cloned(), &mut self.retired_cells);
        }
        self.current = sync::Arc::new(cluster);
        shared.published.replace(self.current.clone(), &mut self.retired_snapshots);
        if let Some(ticket) = serves {
            shared.progress.serve(ticket);
        }
        shared.progress.signal.notify();
        self.reclaim();
        version
    }

    pub(super) fn reclaim(&mut self) {
        self.retired_snapshots.reclaim();
        self.retired_cells.reclaim();
    }

    pub(super) fn has_garbage(&self) -> bool {
        !self.retired_snapshots.is_empty() || !self.retired_cells.is_empty()
    }

    pub(super) fn forget(&mut self, shared: &Shared, name: &str) -> bool {
        let Some(entry) = shared.registry.remove_if(name, |_| true) else {
            return false;
        };
        self.tracked.remove(&entry);
        if self.current.topics.by_label(&entry.label).is_some() {
            let mut draft = self.draft();
            draft.remove(entry);
            self.publish(shared, draft, None);
        } else {
            // Nothing to unpublish, but whoever waits for the topic must stop.
            shared.progress.signal.notify();
        }
        true
    }
}
