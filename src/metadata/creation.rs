//! Asking the brokers to create a topic, and for how long that wish holds.

use super::demand::Want;
use super::{Metadata, TopicHandle};
use crate::{ErrorCode, Topic};

/// A request to create a topic, until it is sent.
#[derive(Clone, Copy)]
pub(super) enum Wish {
    /// It ends when the topic appears. Sent after that, it could only undo a deletion.
    WhileMissing,
    /// The snapshot had the topic, so the caller knows of a deletion that the snapshot doesn't.
    Regardless,
}

impl Wish {
    pub(super) fn is_fulfilled_by(self, topic: Option<&Topic>) -> bool {
        matches!(self, Self::WhileMissing) && exists(topic)
    }
}

/// A deleted topic keeps its partitions for a while.
fn exists(topic: Option<&Topic>) -> bool {
    topic.is_some_and(|it| {
        it.partition_count() > 0 && it.error() != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    })
}

impl Metadata {
    /// Asks the brokers, once, to create the topic unless it exists. Call it when a record is
    /// waiting for the topic; no other call, and no periodic refresh, ever creates one.
    /// If a missing topic appears before the request is sent, it is not sent.
    ///
    /// It needs [`Config::allow_auto_create_topics`](crate::Config::allow_auto_create_topics) and the
    /// brokers' `auto.create.topics.enable`.
    pub fn request_creation(&self, topic: &TopicHandle) {
        self.request_creation_as_of(topic, topic.find_in(&self.snapshot()));
    }

    /// `seen` is the topic in the caller's snapshot, which another thread may have replaced since.
    pub(crate) fn request_creation_as_of(&self, topic: &TopicHandle, seen: Option<&Topic>) {
        if self.shared.config.allow_auto_create_topics {
            let wish = if exists(seen) { Wish::Regardless } else { Wish::WhileMissing };
            self.shared.registry.request_creation(topic, wish);
            self.shared.demand.raise(Want::POLL);
        }
    }
}
