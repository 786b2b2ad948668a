//! The producer's settings that are a choice among names.

use super::value::{Value, one_of};

/// Which replicas must have a record before it counts as delivered. No choice waits for a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Acks {
    /// `0`: none. A record counts once it is written to the socket, and can be lost unnoticed.
    None = 0,
    /// `1`: the leader.
    Leader = 1,
    /// `all`: every replica that is in sync, and at least `min.insync.replicas`.
    All = -1,
}

impl Value for Acks {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("all", Self::All), ("-1", Self::All), ("1", Self::Leader), ("0", Self::None)])
    }
}

/// How the records of a batch are compressed. Each codec needs the cargo feature of its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// gzip.
    Gzip,
    /// Snappy, in the xerial framing of Kafka's Java client.
    Snappy,
    /// LZ4 frames.
    Lz4,
    /// Zstandard. It needs Kafka 2.1 or later.
    Zstd,
}

impl Compression {
    /// By their ids on the wire.
    pub(crate) const ALL: [(&str, Self); 5] = [
        ("none", Self::None),
        ("gzip", Self::Gzip),
        ("snappy", Self::Snappy),
        ("lz4", Self::Lz4),
        ("zstd", Self::Zstd),
    ];
}

impl Value for Compression {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &Self::ALL)
    }
}
