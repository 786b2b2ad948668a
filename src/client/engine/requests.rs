//! The requests that the client sends, and in which versions. A node has a table of its own.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::wire::messages::Request;
use crate::wire::messages::fetch::FetchRequest;
use crate::wire::messages::find_coordinator::FindCoordinatorRequest;
use crate::wire::messages::init_producer_id::InitProducerIdRequest;
use crate::wire::messages::leader_epoch::OffsetForLeaderEpochRequest;
use crate::wire::messages::list_offsets::ListOffsetsRequest;
use crate::wire::messages::membership::{
    HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest,
};
use crate::wire::messages::offsets::{OffsetCommitRequest, OffsetFetchRequest};
use crate::wire::messages::produce::ProduceRequest;
use crate::wire::throttle;

pub(crate) trait ClientRequest: Request {
    const VERSIONS: RangeInclusive<i16>;

    /// How long the broker that sent this response is to be left alone.
    fn throttle(response: &Self::Response, version: i16) -> Duration;
}

/// Before the version at which the client waits, a broker that throttles delays the response itself (KIP-219).
macro_rules! requests {
    ($($request:ident: $versions:expr, client waits from $waits:literal;)*) => {$(
        impl ClientRequest for $request {
            const VERSIONS: RangeInclusive<i16> = $versions;

            fn throttle(response: &Self::Response, version: i16) -> Duration {
                throttle(response.throttle_ms, version >= $waits)
            }
        }
    )*};
}

requests! {
    ProduceRequest: 3..=13, client waits from 6;
    FetchRequest: 4..=18, client waits from 8;
    ListOffsetsRequest: 1..=7, client waits from 3;
    OffsetCommitRequest: 2..=6, client waits from 4;
    OffsetFetchRequest: 1..=7, client waits from 4;
    FindCoordinatorRequest: 0..=3, client waits from 2;
    JoinGroupRequest: 0..=4, client waits from 3;
    HeartbeatRequest: 0..=2, client waits from 2;
    LeaveGroupRequest: 0..=2, client waits from 2;
    SyncGroupRequest: 0..=2, client waits from 2;
    InitProducerIdRequest: 0..=5, client waits from 1;
    // Before v3, it takes a permission that only brokers have.
    OffsetForLeaderEpochRequest: 3..=4, client waits from 3;
}
