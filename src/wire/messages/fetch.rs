//! Fetch.

use bytes::Bytes;

use super::codec::structures;
use super::{Api, CurrentLeader, Endpoint, Request, outcome};
use crate::{ErrorCode, TopicId};

impl Request for FetchRequest {
    const API: Api = Api::Fetch;
    type Response = FetchResponse;

    /// From v13 on, it names topics only by id, and some brokers give none.
    fn newest_version(&self) -> i16 {
        if self.topics.iter().all(|topic| topic.id.is_some()) { i16::MAX } else { 12 }
    }

    fn held_ms(&self) -> i32 {
        self.max_wait_ms
    }
}

outcome!(FetchResponse: error, partitions);

structures! {
    FetchRequest {
        replica_id: i32 [..=14] = -1,
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32,
        isolation_level: i8,
        session_id: i32 [7..],
        session_epoch: i32 [7..] = -1,
        topics: Vec<TopicToFetch>,
        forgotten: Vec<ForgottenTopic> [7..],
        rack: String [11..],
    }

    TopicToFetch {
        name: String [..=12],
        id: Option<TopicId> [13..],
        partitions: Vec<PartitionToFetch>,
    }

    PartitionToFetch {
        partition: i32,
        current_leader_epoch: i32 [9..] = -1,
        offset: i64,
        last_fetched_epoch: i32 [12..] = -1,
        log_start_offset: i64 [5..] = -1,
        max_bytes: i32,
    }

    ForgottenTopic {
        name: String [..=12],
        id: Option<TopicId> [13..],
        partitions: Vec<i32>,
    }

    FetchResponse {
        throttle_ms: i32,
        error: ErrorCode [7..],
        session_id: i32 [7..],
        topics: Vec<FetchedTopic>;
        0 => endpoints: Vec<Endpoint> [16..],
    }

    FetchedTopic {
        name: String [..=12],
        id: Option<TopicId> [13..],
        partitions: Vec<FetchedPartition>,
    }

    FetchedPartition {
        partition: i32,
        error: ErrorCode,
        high_watermark: i64 = -1,
        last_stable_offset: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        aborted: Option<Vec<AbortedTransaction>>,
        preferred_replica: i32 [11..] = -1,
        records: Bytes;
        0 => diverging_epoch: EpochEnd [12..],
        1 => current_leader: CurrentLeader [12..],
    }

    AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }

    EpochEnd {
        epoch: i32 = -1,
        end_offset: i64 = -1,
    }
}
