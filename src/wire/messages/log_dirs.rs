//! DescribeLogDirs and AlterReplicaLogDirs.

use super::codec::structures;
use super::offsets::{CommittedTopic, TopicPartitions};
use super::{Api, Request};
use crate::ErrorCode;

impl Request for DescribeLogDirsRequest {
    const API: Api = Api::DescribeLogDirs;
    type Response = DescribeLogDirsResponse;
}

impl Request for AlterReplicaLogDirsRequest {
    const API: Api = Api::AlterReplicaLogDirs;
    type Response = AlterReplicaLogDirsResponse;
}

structures! {
    DescribeLogDirsRequest {
        topics: Option<Vec<TopicPartitions>>,
    }

    DescribeLogDirsResponse {
        throttle_ms: i32,
        error: ErrorCode [3..],
        dirs: Vec<LogDir>,
    }

    LogDir {
        error: ErrorCode,
        path: String,
        topics: Vec<TopicSizes>,
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
    }

    TopicSizes {
        name: String,
        partitions: Vec<ReplicaSize>,
    }

    ReplicaSize {
        partition: i32,
        bytes: i64,
        offset_lag: i64,
        is_future: bool,
    }

    AlterReplicaLogDirsRequest {
        dirs: Vec<ReplicasToMove>,
    }

    ReplicasToMove {
        path: String,
        topics: Vec<TopicPartitions>,
    }

    AlterReplicaLogDirsResponse {
        throttle_ms: i32,
        topics: Vec<CommittedTopic>,
    }
}
