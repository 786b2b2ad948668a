//! Asking the brokers to create a topic. A request that waits out a backoff can outlive its reason, and
//! could then only undo a deletion.

use std::sync::Weak;

use super::demand::Want;
use super::{Metadata, TopicHandle};
use crate::Topic;

/// A request to create a topic, until it is sent.
pub(crate) enum Wish {
    WhileMissing,
    /// The snapshot has the topic's partitions, so only the caller can know whether it exists.
    Regardless,
    /// A producer's. That holds the token while its records wait, and asks again by itself.
    #[cfg_attr(not(feature = "producer"), expect(dead_code, reason = "only a producer has records"))]
    ForRecords(Weak<()>),
}

impl Wish {
    pub(super) fn has_lapsed(&self, topic: Option<&Topic>) -> bool {
        let is_found = has_partitions(topic) && topic.and_then(Topic::error).is_none();
        match self {
            Self::WhileMissing => is_found,
            Self::Regardless => false,
            Self::ForRecords(token) => is_found || token.strong_count() == 0,
        }
    }

    /// Whether a later wish may take its place. A caller who asks only once must not lose that to a producer.
    pub(super) fn yields_to(&self, later: &Self) -> bool {
        matches!(self, Self::ForRecords(_)) || !matches!(later, Self::ForRecords(_))
    }
}

fn has_partitions(topic: Option<&Topic>) -> bool {
    topic.is_some_and(|topic| topic.partition_count() > 0)
}

impl Metadata {
    /// Asks the brokers, once, to create the topic unless it exists. Call it when a record is
    /// waiting for the topic; no other call, and no periodic refresh, ever creates one.
    /// If the topic has no partitions now, and gets them before the request is sent, it is not sent.
    ///
    /// It needs [`Config::allow_auto_create_topics`](crate::Config::allow_auto_create_topics) and the
    /// brokers' `auto.create.topics.enable`.
    pub fn request_creation(&self, topic: &TopicHandle) {
        let is_known = has_partitions(topic.find_in(&self.snapshot()));
        self.wish_for_creation(topic, if is_known { Wish::Regardless } else { Wish::WhileMissing });
    }

    pub(crate) fn wish_for_creation(&self, topic: &TopicHandle, wish: Wish) {
        if self.shared.config.allow_auto_create_topics {
            self.shared.registry.request_creation(topic, wish);
            self.shared.demand.raise(Want::POLL);
        }
    }
}
