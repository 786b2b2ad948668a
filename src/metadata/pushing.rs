//! Snapshots from a source that knows the whole cluster and says what has changed. No merge rule applies.

use std::mem;
use std::sync::Arc;

use super::publisher::Draft;
use super::{Metadata, Shared};
use crate::cluster::{Nodes, Partitions, TopicHead, check_name};
use crate::{Cluster, Config, Error, ErrorCode, Node, Topic};

/// The next snapshot.
pub(crate) struct Push<'a> {
    shared: &'a Shared,
    draft: Draft<'a>,
    /// Tracked names that no topic has.
    missing: &'a mut Vec<Arc<str>>,
    is_changed: bool,
}

impl Metadata {
    /// For a source that needs no address.
    pub(crate) fn unseeded() -> Self {
        Self::starting_at(Cluster::with_nodes(Arc::default()), Config::default())
    }

    /// Publishes what `edit` does, unless that changes nothing.
    pub(crate) fn push(
        &self,
        cluster_id: Option<&Arc<str>>,
        edit: impl FnOnce(&mut Push<'_>),
    ) -> Result<(), Error> {
        let shared = &*self.shared;
        let writer = &mut *shared.writer()?;
        let mut draft = Draft::open(shared);
        let is_changed = mem::replace(&mut draft.cluster.id, cluster_id.cloned()) != draft.cluster.id;
        let old_nodes = draft.cluster.nodes.clone();
        let mut push = Push { shared, draft, missing: &mut writer.missing, is_changed };
        edit(&mut push);
        if !Arc::ptr_eq(push.nodes(), &old_nodes) {
            push.renew_stale_topics();
        }
        if push.is_changed {
            push.draft.publish(None, &mut writer.garbage);
        } else {
            shared.publisher.hand_over(&mut writer.garbage);
            writer.garbage.reclaim();
        }
        Ok(())
    }
}

/// For a source that has a connection.
#[cfg(feature = "client")]
impl Metadata {
    /// Counts the calls of `refresh`.
    pub(crate) fn last_ticket(&self) -> u64 {
        self.shared.demand.last_ticket()
    }

    /// Says that all is published that had happened when `ticket` was read.
    pub(crate) fn serve(&self, ticket: u64) {
        self.shared.progress.serve(ticket);
        self.shared.progress.signal.notify();
    }

    pub(crate) fn clear_failures(&self) {
        self.shared.progress.clear_failures();
    }

    /// A fatal one ends every wait.
    pub(crate) fn record_failure(&self, error: &Error, is_fatal: bool) {
        self.shared.progress.record_failure(error, is_fatal);
    }
}

impl Push<'_> {
    pub(crate) fn nodes(&self) -> &Arc<Nodes> {
        &self.draft.cluster.nodes
    }

    pub(crate) fn reserve(&mut self, topics: usize) {
        self.draft.reserve(topics);
    }

    /// For a change that no snapshot shows, so that subscribers look.
    pub(crate) fn make_version(&mut self) {
        self.is_changed = true;
    }

    pub(crate) fn published_names(&self) -> impl Iterator<Item = &str> {
        self.draft.cluster.topics().map(Topic::name)
    }

    /// Those that are newly tracked, or missing. Each must be put or removed.
    pub(crate) fn names_in_doubt(&mut self) -> Vec<Arc<str>> {
        let arrivals = self.shared.registry.take_arrivals().tracked;
        let mut names = mem::take(self.missing);
        names.extend(arrivals.iter().map(|entry| entry.label.name().into()));
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Call it before any `put`. A broker would name any one of them as the controller.
    pub(crate) fn set_brokers(&mut self, sorted: Vec<Node>) {
        let cluster = &mut self.draft.cluster;
        if cluster.nodes() != sorted {
            cluster.controller = sorted.first().map(Node::id);
            cluster.nodes = Arc::new(Nodes::new(sorted));
            self.is_changed = true;
        }
    }

    /// `partitions` must have been made for [`nodes`](Self::nodes).
    pub(crate) fn put(&mut self, name: &str, head: TopicHead, partitions: Partitions) {
        let registry = &self.shared.registry;
        let entry = registry.entry(name).unwrap_or_else(|| registry.batch().discover(name));
        let published = self.draft.cluster.topics.by_label(&entry.label);
        if published.is_none_or(|old| old.head() != head || !old.arrays().is_identical(&partitions)) {
            self.draft.put(&entry, Topic::new(entry.label.clone(), self.nodes().clone(), head, partitions));
            self.is_changed = true;
        }
    }

    /// While a handle to it lives, it stays with the error that a broker would give.
    pub(crate) fn remove(&mut self, name: &Arc<str>) {
        if let Some(entry) = self.shared.registry.remove_if(name, |entry| !entry.has_handles()) {
            self.is_changed |= self.draft.cluster.topics.by_label(&entry.label).is_some();
            self.draft.remove(entry);
        } else if self.shared.registry.entry(name).is_some() {
            let error = check_name(name)
                .map_or(ErrorCode::INVALID_TOPIC_EXCEPTION, |()| ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            self.put(name, TopicHead { error, ..TopicHead::default() }, Partitions::empty());
            self.missing.push(name.clone());
        }
    }

    /// Each topic refers to the broker list.
    fn renew_stale_topics(&mut self) {
        let nodes = self.nodes().clone();
        for topic in
            self.draft.cluster.topics.clone().iter().filter(|topic| !Arc::ptr_eq(topic.nodes(), &nodes))
        {
            if let Some(entry) = self.shared.registry.entry(topic.name()) {
                self.draft.put(&entry, topic.edited(&[], &nodes));
            }
        }
    }
}
