//! The producer's settings that are a choice among names.

use super::Config;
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

    /// Whether its cargo feature is on.
    pub(crate) fn is_built(self) -> bool {
        match self {
            Self::None => true,
            Self::Gzip => cfg!(feature = "gzip"),
            Self::Snappy => cfg!(feature = "snappy"),
            Self::Lz4 => cfg!(feature = "lz4"),
            Self::Zstd => cfg!(feature = "zstd"),
        }
    }
}

impl Value for Compression {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &Self::ALL)
    }
}

/// How a [`StandardPartitioner`](crate::StandardPartitioner) places records.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum PartitionerScheme {
    #[default]
    Murmur2Random,
    Murmur2,
    ConsistentRandom,
    Consistent,
    Fnv1aRandom,
    Fnv1a,
    Random,
    RoundRobin,
}

impl PartitionerScheme {
    pub(crate) const ALL: [(&str, Self); 8] = [
        ("murmur2_random", Self::Murmur2Random),
        ("murmur2", Self::Murmur2),
        ("consistent_random", Self::ConsistentRandom),
        ("consistent", Self::Consistent),
        ("fnv1a_random", Self::Fnv1aRandom),
        ("fnv1a", Self::Fnv1a),
        ("random", Self::Random),
        ("round_robin", Self::RoundRobin),
    ];
}

impl Value for PartitionerScheme {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &Self::ALL)
    }
}

/// A `topic.` key never makes a producer refuse its settings, since kmeta 0.1.0 took them with any value.
impl Config {
    pub(crate) fn is_topic_acks_overruled(&self) -> bool {
        self.key("acks").starts_with("topic.")
            && self.acks != Acks::All
            && self.enable_idempotence == Some(true)
    }

    pub(crate) fn is_linger_overruled(&self) -> bool {
        self.key("delivery.timeout.ms").starts_with("topic.") && self.delivery_timeout <= self.linger
    }
}

impl Config {
    /// The level of LZ4's slow compressor, if the settings ask for that one, and the setting that does.
    pub(crate) fn slow_lz4_level(&self) -> Option<(i32, &'static str)> {
        /// Java's default, which stands for its fast compressor.
        const FAST_IN_JAVA: i32 = 9;
        const FIRST_SLOW_IN_LIBRDKAFKA: i32 = 3;
        match (self.compression_lz4_level, self.compression_level) {
            _ if self.compression_type != Compression::Lz4 => None,
            (Some(level), _) => (level.0 != FAST_IN_JAVA).then_some((level.0, "compression.lz4.level")),
            (None, level) => level
                .filter(|level| level.0 >= FIRST_SLOW_IN_LIBRDKAFKA)
                .map(|level| (level.0, "compression.level")),
        }
    }
}
