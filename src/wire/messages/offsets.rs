//! OffsetCommit and OffsetFetch.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for OffsetCommitRequest {
    const API: Api = Api::OffsetCommit;
    type Response = OffsetCommitResponse;
}

impl Request for OffsetFetchRequest {
    const API: Api = Api::OffsetFetch;
    type Response = OffsetFetchResponse;
}

outcome!(OffsetCommitResponse: partitions);
outcome!(OffsetFetchResponse: error, partitions);

structures! {
    OffsetCommitRequest {
        group: String,
        generation: i32 = -1,
        member: String,
        retention_ms: i64 [..=4] = -1,
        topics: Vec<TopicToCommit>,
    }

    TopicToCommit {
        name: String,
        partitions: Vec<OffsetToCommit>,
    }

    OffsetToCommit {
        partition: i32,
        offset: i64,
        leader_epoch: i32 [6..] = -1,
        metadata: Option<String>,
    }

    OffsetCommitResponse {
        throttle_ms: i32 [3..],
        topics: Vec<CommittedTopic>,
    }

    CommittedTopic {
        name: String,
        partitions: Vec<CommittedPartition>,
    }

    CommittedPartition {
        partition: i32,
        error: ErrorCode,
    }

    OffsetFetchRequest {
        group: String,
        topics: Option<Vec<TopicPartitions>>,
        require_stable: bool [7..],
    }

    TopicPartitions {
        name: String,
        partitions: Vec<i32>,
    }

    OffsetFetchResponse {
        throttle_ms: i32 [3..],
        topics: Vec<TopicOffsets>,
        error: ErrorCode [2..],
    }

    TopicOffsets {
        name: String,
        partitions: Vec<FetchedOffset>,
    }

    FetchedOffset {
        partition: i32,
        offset: i64 = -1,
        leader_epoch: i32 [5..] = -1,
        metadata: Option<String> = Some(String::new()),
        error: ErrorCode,
    }
}
