//! OffsetForLeaderEpoch.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for OffsetForLeaderEpochRequest {
    const API: Api = Api::OffsetForLeaderEpoch;
    type Response = OffsetForLeaderEpochResponse;
}

outcome!(OffsetForLeaderEpochResponse: partitions);

structures! {
    OffsetForLeaderEpochRequest {
        replica_id: i32 [3..] = -1,
        topics: Vec<TopicToCheck>,
    }

    TopicToCheck {
        name: String,
        partitions: Vec<EpochToCheck>,
    }

    EpochToCheck {
        partition: i32,
        current_leader_epoch: i32 = -1,
        leader_epoch: i32,
    }

    OffsetForLeaderEpochResponse {
        throttle_ms: i32,
        topics: Vec<CheckedTopic>,
    }

    CheckedTopic {
        name: String,
        partitions: Vec<CheckedEpoch>,
    }

    CheckedEpoch {
        error: ErrorCode,
        partition: i32,
        leader_epoch: i32 = -1,
        end_offset: i64 = -1,
    }
}
