//! Warns of topics and partitions that stay missing, for which a client would otherwise wait in silence.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::{Cluster, ErrorCode, Topic};

/// Long enough for a topic that is being created.
const FIRST_WARNING_AFTER: Duration = Duration::from_secs(2);
const REPEAT_AFTER: Duration = Duration::from_secs(300);

/// For each topic, the first partition that was missed, and when to warn.
#[derive(Default)]
pub(crate) struct MissingTopics(HashMap<Box<str>, (i32, Instant)>);

fn lacks(topic: &Topic, partition: i32) -> bool {
    match topic.error() {
        Some(code) => code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        None => topic.partition(partition).is_none(),
    }
}

impl MissingTopics {
    /// Call it again and again while `waiter` has no route to the partition.
    pub(crate) fn note(&mut self, waiter: &str, topic: Option<&Topic>, partition: i32, now: Instant) {
        let Some(topic) = topic.filter(|topic| lacks(topic, partition)) else { return };
        let name = topic.name();
        let (_, warn_at) = self.0.entry(name.into()).or_insert((partition, now + FIRST_WARNING_AFTER));
        if now < *warn_at {
            return;
        }
        *warn_at = now + REPEAT_AFTER;
        if topic.error().is_some() {
            tracing::warn!("topic {name:?} doesn't exist; the {waiter} waits for it");
        } else {
            let count = topic.partition_count();
            tracing::warn!(
                "partition {partition} of topic {name:?}, which has {count}, doesn't exist; the {waiter} waits for it"
            );
        }
    }

    /// Forgets those that have appeared.
    pub(crate) fn follow(&mut self, cluster: &Cluster) {
        self.0
            .retain(|name, (partition, _)| cluster.topic(name).is_some_and(|topic| lacks(topic, *partition)));
    }
}
