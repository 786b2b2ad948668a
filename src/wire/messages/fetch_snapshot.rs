//! FetchSnapshot (KIP-630).

use bytes::Bytes;

use super::codec::structures;
use super::fetch::SnapshotId;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for FetchSnapshotRequest {
    const API: Api = Api::FetchSnapshot;
    type Response = FetchSnapshotResponse;
}

outcome!(FetchSnapshotResponse: error, partitions);

structures! {
    FetchSnapshotRequest {
        replica_id: i32 = -1,
        max_bytes: i32,
        topics: Vec<SnapshotsToFetch>;
        0 => cluster_id: Option<String> [0..],
    }

    SnapshotsToFetch {
        name: String,
        partitions: Vec<SnapshotToFetch>,
    }

    SnapshotToFetch {
        partition: i32,
        current_leader_epoch: i32,
        snapshot: SnapshotId,
        position: i64,
    }

    FetchSnapshotResponse {
        throttle_ms: i32,
        error: ErrorCode,
        topics: Vec<SnapshotChunks>,
    }

    SnapshotChunks {
        name: String,
        partitions: Vec<SnapshotChunk>,
    }

    SnapshotChunk {
        partition: i32,
        error: ErrorCode,
        snapshot: SnapshotId,
        size: i64,
        position: i64,
        bytes: Bytes,
    }
}
