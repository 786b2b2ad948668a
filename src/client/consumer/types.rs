//! The plain values of the consumer's interface.

use super::ConsumedRecord;
pub(super) use crate::{Position, TopicPartition};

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
