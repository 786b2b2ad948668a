//! The consumer's settings that are a choice among names.

use super::value::{Value, one_of};

/// Where a consumer goes when it has no usable offset for a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetReset {
    /// To the oldest record.
    Earliest,
    /// To the end, so that only new records come.
    Latest,
    /// Nowhere: polling fails with [`NoOffset`](crate::ErrorKind::NoOffset).
    None,
}

impl Value for OffsetReset {
    fn parse(text: &str) -> Result<Self, String> {
        if text.starts_with("by_duration:") {
            // Either end in its place would skip or repeat records.
            return Err(
                "kmeta has no by_duration; choose earliest or latest, and seek to a Position::Timestamp"
                    .into(),
            );
        }
        // The other names are librdkafka's.
        let earliest = ["earliest", "smallest", "beginning"].map(|name| (name, Self::Earliest));
        let latest = ["latest", "largest", "end"].map(|name| (name, Self::Latest));
        one_of(text, &[&earliest[..], &latest, &[("none", Self::None), ("error", Self::None)]].concat())
    }
}

/// Which records of transactions a consumer sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IsolationLevel {
    /// All of them.
    ReadUncommitted = 0,
    /// Only those that were committed. It waits at the first transaction that is open.
    ReadCommitted = 1,
}

impl Value for IsolationLevel {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("read_uncommitted", Self::ReadUncommitted), ("read_committed", Self::ReadCommitted)])
    }
}

/// How a consumer's group shares out its partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// All members join, and one of them assigns.
    Classic,
    /// The broker assigns, and no member waits for the whole group (KIP-848). Where the broker or the group
    /// doesn't allow that, the consumer logs a warning and uses the classic protocol.
    Consumer,
}

impl Value for GroupProtocol {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("classic", Self::Classic), ("consumer", Self::Consumer)])
    }
}
