//! The requests that kmeta speaks, with their keys and versions.

use std::fmt;
use std::ops::RangeInclusive;

macro_rules! apis {
    ($($name:ident = $key:literal, $versions:expr, flexible from $flexible:literal;)*) => {
        /// A kind of request in the Kafka protocol.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[allow(clippy::enum_variant_names, reason = "the names are Kafka's")]
        pub enum Api {
            $(#[doc = concat!("API key ", $key, ", versions `", stringify!($versions), "`.")] $name = $key,)*
        }

        impl Api {
            pub(crate) const ALL: &[Self] = &[$(Self::$name),*];

            /// The number that stands for it on the wire.
            pub const fn key(self) -> i16 {
                self as i16
            }

            pub(crate) fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$name => $versions,)*
                }
            }

            pub(crate) fn is_flexible(self, version: i16) -> bool {
                match self {
                    $(Self::$name => version >= $flexible,)*
                }
            }
        }
    };
}

apis! {
    Produce = 0, 3..=13, flexible from 9;
    Fetch = 1, 4..=18, flexible from 12;
    ListOffsets = 2, 1..=7, flexible from 6;
    Metadata = 3, 0..=13, flexible from 9;
    UpdateMetadata = 6, 0..=8, flexible from 6;
    OffsetCommit = 8, 2..=6, flexible from 8;
    OffsetFetch = 9, 1..=7, flexible from 6;
    FindCoordinator = 10, 0..=3, flexible from 3;
    JoinGroup = 11, 0..=4, flexible from 6;
    Heartbeat = 12, 0..=2, flexible from 4;
    LeaveGroup = 13, 0..=2, flexible from 4;
    SyncGroup = 14, 0..=2, flexible from 4;
    DescribeGroups = 15, 0..=5, flexible from 5;
    ListGroups = 16, 0..=4, flexible from 3;
    ApiVersions = 18, 0..=5, flexible from 3;
    CreateTopics = 19, 2..=7, flexible from 5;
    DeleteTopics = 20, 1..=6, flexible from 4;
    InitProducerId = 22, 0..=5, flexible from 2;
    OffsetForLeaderEpoch = 23, 2..=4, flexible from 4;
    DescribeConfigs = 32, 1..=4, flexible from 4;
    CreatePartitions = 37, 0..=3, flexible from 2;
    ElectLeaders = 43, 0..=2, flexible from 2;
    IncrementalAlterConfigs = 44, 0..=1, flexible from 1;
    DescribeCluster = 60, 0..=2, flexible from 0;
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
