//! Fetch.

use bytes::Bytes;

use super::codec::structures;
use super::{Api, CurrentLeader, Endpoint, NOT_ON_THE_WIRE, Request, outcome};
use crate::{ErrorCode, TopicId};

/// From this version on, it names topics only by id.
pub(crate) const FIRST_WITH_IDS: i16 = 13;
/// The session epochs that ask for a new session, and for none (KIP-227).
pub(crate) const NEW_SESSION: i32 = 0;
pub(crate) const NO_SESSION: i32 = -1;

pub(crate) fn next_session_epoch(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}

impl Request for FetchRequest {
    const API: Api = Api::Fetch;
    type Response = FetchResponse;

    fn newest_version(&self) -> i16 {
        if self.needs_names { FIRST_WITH_IDS - 1 } else { i16::MAX }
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
        session_epoch: i32 [7..] = NO_SESSION,
        topics: Vec<TopicToFetch>,
        forgotten: Vec<ForgottenTopic> [7..],
        rack: String [11..],
        /// Some brokers give topics no ids.
        needs_names: bool [NOT_ON_THE_WIRE];
        0 => cluster_id: Option<String> [12..],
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
        max_bytes: i32;
        1 => high_watermark: Option<i64> [18..],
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
        2 => snapshot: SnapshotId [12..],
    }

    AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }

    SnapshotId {
        end_offset: i64 = -1,
        epoch: i32 = -1,
    }

    EpochEnd {
        epoch: i32 = -1,
        end_offset: i64 = -1,
    }
}
