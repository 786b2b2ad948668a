//! The plain values of the consumer's interface.

use std::fmt;
use std::sync::Arc;

use super::ConsumedRecord;

/// One partition of one topic. `("orders", 3)` converts into it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub(super) topic: Arc<str>,
    pub(super) partition: i32,
}

impl TopicPartition {
    /// Partition `partition` of `topic`.
    pub fn new(topic: &str, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.partition
    }
}

impl From<(&str, i32)> for TopicPartition {
    fn from((topic, partition): (&str, i32)) -> Self {
        Self::new(topic, partition)
    }
}

impl From<&Self> for TopicPartition {
    fn from(other: &Self) -> Self {
        other.clone()
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of topic {:?}", self.partition, self.topic)
    }
}

/// Where to [`seek`](super::Consumer::seek).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Position {
    /// The oldest record that the log still has.
    Beginning,
    /// After the newest record.
    End,
    /// This offset. If the log lacks it, `auto.offset.reset` applies.
    Offset(i64),
    /// The first record at or after this time, in milliseconds since 1970; or else the end.
    Timestamp(i64),
}

/// A change of the partitions that the group has given to this member. Under `cooperative-sticky` or
/// `group.protocol=consumer`, it lists only those that come or go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its field")]
pub enum Rebalance {
    /// These are ours now. Nothing has been fetched yet, so this is the time to seek.
    #[non_exhaustive]
    Assigned { partitions: Vec<TopicPartition> },
    /// These are about to go to the group again, so this is the time to commit.
    #[non_exhaustive]
    Revoked { partitions: Vec<TopicPartition> },
    /// These may be another member's already, so committing is too late.
    #[non_exhaustive]
    Lost { partitions: Vec<TopicPartition> },
}

/// What [`poll_event`](super::Consumer::poll_event) gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ConsumerEvent {
    /// At least one, and at most `max.poll.records`. Those of one partition are in order.
    Records(Vec<ConsumedRecord>),
    /// With `enable.partition.eof`: all that the partition had at its last fetch has been given out. The other
    /// polls pass over it.
    #[non_exhaustive]
    EndOfPartition {
        /// The partition.
        partition: TopicPartition,
        /// The offset that its next record will have.
        offset: i64,
    },
    /// It takes effect with the next poll, so there is time to seek, or to finish work and commit.
    Rebalance(Rebalance),
}
