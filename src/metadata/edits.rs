//! A new leader or epoch for one partition, which can be applied to any snapshot.

use std::sync::Arc;

use super::registry::Entry;
use crate::cluster::{Leadership, NONE};
use crate::{Cluster, Topic, TopicId};

#[derive(Clone)]
pub(super) struct Edit {
    pub(super) entry: Arc<Entry>,
    /// Of the topic that it is about, which may have been recreated since.
    pub(super) topic_id: Option<TopicId>,
    pub(super) partition: u32,
    pub(super) leadership: Leadership,
}

impl Edit {
    pub(super) fn is_news_for(&self, topic: &Topic) -> bool {
        let known = topic.arrays().leaders().get(self.partition as usize);
        // An epoch alone takes a leader away, which it may only if that one's epoch is known.
        let is_comparable = |known: &Leadership| self.leadership.leader != NONE || known.epoch >= 0;
        topic.id() == self.topic_id
            && known.filter(is_comparable).is_some_and(|known| self.leadership.epoch > known.epoch.max(NONE))
    }
}

fn is_same_topic(a: &Edit, b: &Edit) -> bool {
    Arc::ptr_eq(&a.entry, &b.entry)
}

/// Groups them by topic, and keeps the highest epoch of each partition.
pub(super) fn sort(edits: &mut Vec<Edit>) {
    edits.sort_by_key(|edit| (edit.entry.label.slot(), edit.partition, -edit.leadership.epoch));
    edits.dedup_by(|a, b| is_same_topic(a, b) && a.partition == b.partition);
}

/// Each topic's entry once, if the edits are sorted.
pub(super) fn entries(edits: &[Edit]) -> impl Iterator<Item = &Arc<Entry>> {
    edits.chunk_by(is_same_topic).map(|of_topic| &of_topic[0].entry)
}

/// Applies those of the sorted edits that are news to `cluster`.
pub(super) fn apply(cluster: &mut Cluster, edits: &[Edit]) {
    for of_topic in edits.chunk_by(is_same_topic) {
        let Some(topic) = cluster.topics.by_label(&of_topic[0].entry.label) else { continue };
        let news = of_topic.iter().filter(|edit| edit.is_news_for(topic));
        let news: Vec<_> = news.map(|edit| (edit.partition, edit.leadership)).collect();
        if !news.is_empty() {
            let edited = topic.edited(&news, &cluster.nodes);
            cluster.topics.put(Arc::new(edited));
        }
    }
}
